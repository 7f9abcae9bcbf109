// Put an explorer in an element, in place of the picture that it holds.

import { BowlView } from "./bowl-view.js";
import { Controls } from "./controls.js";
import { formatCount } from "./numbers.js";
import { PointsView } from "./points-view.js";
import { ProgressView } from "./progress-view.js";
import { Readout } from "./readout.js";
import { State } from "./state.js";

const LONGEST_FRAME = 0.1; // seconds; after a pause in drawing, playback does not jump

export function mount(host, { markup, names, x, y, opening }) {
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

  const state = new State({ x: decode(x), y: decode(y), opening }, changed);
  const parts = {
    points: new PointsView(find("points"), state, names),
    bowl: new BowlView(find("bowl"), state),
    progress: new ProgressView(find("progress"), state),
    controls: new Controls(root, state),
    readout: new Readout(root, state),
  };
  const rows = formatCount(state.x.length, "row");
  find("title").textContent = `${names[1]} against ${names[0]}, ${rows}`;
  new ResizeObserver(changed).observe(host);
  host.explorer = { state, ...parts }; // for the browser's console, and for tests
}

/** Base 64 of float64 numbers. */
function decode(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return new Float64Array(bytes.buffer);
}
