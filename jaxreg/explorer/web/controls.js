// The sliders, boxes and buttons. Each writes to the state, and `draw` makes them all show it.

import { MAX_MOMENTUM } from "./address.js";
import { MAX_STEPS } from "./descent.js";
import { clamp, formatCount, formatNumber, roundDown, widening } from "./numbers.js";
import { presets } from "./state.js";

const STEP_DECADES = { below: 3, above: 1 }; // of the limit, that the step's slider covers
const STEP_FOR_A_KEY = 1.1; // a factor
const SHOWN_DIGITS = 4;

const short = (value) => Number(value.toPrecision(SHOWN_DIGITS));

export class Controls {
  constructor(root, state) {
    this.root = root;
    this.state = state;
    this.batchSizes = widening(1, state.x.length, 0.05);
    this.timeline = widening(0, MAX_STEPS, 0.05);
    Object.assign(this.find("step-slider"), { min: -STEP_DECADES.below, max: STEP_DECADES.above });
    this.find("batch-slider").max = this.batchSizes.length - 1;
    this.find("batch-size").max = state.x.length;
    this.find("momentum").max = MAX_MOMENTUM;
    this.find("timeline").max = this.timeline.length - 1;

    const setStep = (stepSize) => stepSize > 0 && state.set({ stepSize });
    const setMomentum = (momentum) => state.set({ momentum });
    const setBatch = (batchSize) => state.setKeepingShareOfLimit({ batchSize });
    this.onNumber("step-size", setStep);
    this.onNumber("step-slider", (decades) => setStep(state.framing.limit * 10 ** decades));
    this.onNumber("momentum", setMomentum);
    this.onNumber("momentum-slider", setMomentum);
    this.onNumber("batch-size", setBatch);
    this.onNumber("batch-slider", (index) => setBatch(this.batchSizes[index]));
    this.onNumber("burn-in", (burnIn) => state.set({ burnIn }));
    this.onNumber("timeline", (index) => {
      const step = this.timeline[index];
      state.goTo(step >= state.run.last ? Infinity : step);
    });
    this.on("average", "change", ({ checked }) => state.set({ average: checked }));
    this.on("sampling", "change", ({ value }) => state.set({ sampling: value }));
    this.on("scaling", "change", ({ value }) =>
      state.setKeepingShareOfLimit({ scaling: value, start: [0, 0] }),
    );

    this.onArrows("step-size", (sign) => setStep(state.settings.stepSize * STEP_FOR_A_KEY ** sign));
    this.onArrows("momentum", (sign) =>
      setMomentum(clamp(Math.round(100 * state.settings.momentum + sign) / 100, 0, MAX_MOMENTUM)),
    );

    for (const [name, { stepSize, batchSize }] of Object.entries(presets(state.x.length))) {
      if (!batchSize) this.find(name).textContent = `Step ${formatNumber(stepSize)}`;
      this.on(name, "click", () => state.showPreset(name));
    }
    this.on("best-momentum", "click", () => state.useBestMomentum());
    this.on("reset", "click", () => state.open(state.opening));
    this.on("put-back", "click", () => state.open({ ...state.settings, moved: [] }));
    this.on("pin", "click", () => state.togglePin());
    this.on("redraw", "click", () => state.set({ seed: state.settings.seed + 1 }));
    this.on("play", "click", () => state.playOrPause());
    this.on("step", "click", () => state.stepOnce());
  }

  find(id) {
    return this.root.getElementById(id);
  }

  on(id, type, handle) {
    this.find(id).addEventListener(type, (event) => handle(event.target));
  }

  /** Leaving a box with what is out of range in it undoes all that was typed on the way. */
  onNumber(id, handle) {
    let before = null;
    this.on(id, "focus", () => (before = this.state.settings));
    this.on(id, "input", (input) => {
      if (input.validity.valid) handle(input.valueAsNumber);
      else if (input.value) input.reportValidity(); // the browser states the range
    });
    this.on(id, "blur", (input) => {
      if (before && !input.validity.valid) this.state.open(before);
      this.state.changed();
    });
  }

  /** By themselves, the arrow keys would add or take 1. */
  onArrows(id, handle) {
    const input = this.find(id);
    input.addEventListener("keydown", (event) => {
      const sign = { ArrowUp: 1, ArrowDown: -1 }[event.key];
      if (!sign) return;
      event.preventDefault();
      handle(sign);
      const { stepSize, momentum } = this.state.settings;
      input.value = short(id === "momentum" ? momentum : stepSize);
    });
  }

  draw() {
    const { settings, limit, framing, step, playing, run, pinned } = this.state;
    const decades = (stepSize) => Math.log10(stepSize / framing.limit);
    const indexOf = (value, list) => list.findIndex((entry) => entry >= value);
    const rows = run.batches ? formatCount(settings.batchSize, "row") : "all rows";

    this.show("step-size", short(settings.stepSize));
    this.show("step-slider", decades(settings.stepSize), formatNumber(settings.stepSize));
    this.show("momentum", short(settings.momentum));
    this.show("momentum-slider", settings.momentum);
    this.show("batch-size", settings.batchSize);
    this.show("batch-slider", indexOf(settings.batchSize, this.batchSizes), rows);
    this.show("burn-in", settings.burnIn);
    this.show("timeline", indexOf(step, this.timeline), `step ${step}`);
    this.show("sampling", settings.sampling);
    this.show("scaling", settings.scaling);
    this.find("average").checked = settings.average;
    this.find("burn-in").disabled = !settings.average;
    this.find("sampling").disabled = !run.batches;
    this.find("redraw").disabled = !run.batches || settings.sampling === "in_order";
    this.find("put-back").hidden = !settings.moved.length;
    this.find("pin").textContent = pinned ? "Unpin" : "Pin this run";
    this.find("pin").disabled = !pinned && run.outcome === "running";
    this.find("play").textContent = playing ? "Pause" : "Play";
    this.find("batch-words").textContent = run.batches
      ? `of ${formatCount(run.problem.n)}`
      : "(all)";

    const { below, above } = STEP_DECADES;
    const along = clamp((decades(limit) + below) / (below + above), 0, 1);
    this.find("step-track").style.setProperty("--limit", along);
    this.find("limit").textContent = `limit ${formatNumber(roundDown(limit, 3))}`;
  }

  show(id, value, words) {
    const control = this.find(id);
    const isBeingTyped = control.type === "number" && control === this.root.activeElement;
    if (!isBeingTyped) control.value = value;
    if (words) control.setAttribute("aria-valuetext", words);
  }
}
