// Put an explorer in an element, in place of the picture that it holds.

import { Address, readAddress } from "./address.js";
import { BowlView } from "./bowl-view.js";
import { Controls } from "./controls.js";
import { ErrorsView } from "./errors-view.js";
import { PointsView } from "./points-view.js";
import { ProgressView } from "./progress-view.js";
import { Readout } from "./readout.js";
import { State } from "./state.js";
import { Theme } from "./theme.js";

const LONGEST_FRAME = 0.1; // seconds; after a pause in drawing, playback does not jump

export function mount(host, { markup, columns, rows, opening }) {
  const root = host.attachShadow({ mode: "open" }); // a notebook's styles stay outside it
  root.innerHTML = markup;
  const find = (id) => root.getElementById(id);

  let [isScheduled, lastTime] = [false, 0];
  function changed() {
    if (!isScheduled) requestAnimationFrame(frame);
    isScheduled = true;
  }
  function frame(time) {
    state.tick(Math.min((time - lastTime) / 1000, LONGEST_FRAME));
    [isScheduled, lastTime] = [false, time];
    for (const part of Object.values(parts)) part.draw();
    if (state.isBusy && host.isConnected) changed();
  }

  const [x, y] = columns.map(({ values }) => decode(values));
  const state = new State({ x, y }, readAddress(opening, x.length).settings, changed);
  const address = new Address(state);
  const theme = new Theme(find("swatch"), changed);
  const parts = {
    address,
    readout: new Readout(root, state, { columns, rows, address }),
    controls: new Controls(root, state),
    points: new PointsView(find("points"), state, theme, columns),
    bowl: new BowlView(find("bowl"), state, theme),
    progress: new ProgressView(find("progress"), state, theme),
    errors: new ErrorsView(find("errors"), state, theme),
  };
  root.querySelector(".explorer").classList.toggle("whole-page", address.isOurs);
  const resizes = new ResizeObserver(changed);
  for (const canvas of root.querySelectorAll("canvas")) resizes.observe(canvas);
  host.explorer = { state, ...parts }; // for the browser's console, and for tests
}

/** Base 64 of float64 numbers. */
function decode(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return new Float64Array(bytes.buffer);
}
