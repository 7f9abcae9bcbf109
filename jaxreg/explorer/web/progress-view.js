// The RSS above its minimum at each step, with the prediction on top. Both axes are logarithmic.

import { Chart, DASHED, DOTTED } from "./chart.js";
import { ARRIVED, MAX_STEPS } from "./descent.js";
import { clamp, formatCount } from "./numbers.js";

const DECADES_ABOVE = 3; // the size of the RSS, after which a diverging curve is cut
const DECADES_BELOW_WITH_NOISE = 7;
const TICKED_STEPS = [0, 1, 10, 100, 1000, MAX_STEPS];
const DECADES_FOR_A_TICK = 3;

export const alongStepAxis = Math.log1p;
export const STEP_AXIS = {
  label: "step",
  range: [0, alongStepAxis(MAX_STEPS)],
  ticks: TICKED_STEPS.map((k) => [alongStepAxis(k), formatCount(k)]),
};

export class ProgressView {
  constructor(canvas, state, theme) {
    this.chart = new Chart(canvas, theme);
    this.state = state;
  }

  draw() {
    const { chart, state } = this;
    const { run, settings, step, predicted } = state;
    const top = Math.log10(run.size) + DECADES_ABOVE;
    const depth = run.batches ? DECADES_BELOW_WITH_NOISE : -Math.log10(ARRIVED);
    const bottom = Math.log10(run.size) - depth;
    const place = (k, excess) => [
      alongStepAxis(k),
      Number.isNaN(excess) ? top + 1 : clamp(Math.log10(excess), bottom - 1, top + 20),
    ];
    const curve = (field, first, last) =>
      state.drawnSteps(first, last).map((k) => place(k, run.steps[k][field]));

    const up = { label: "RSS above minimum", range: [bottom, top], ticks: decades(bottom, top) };
    chart.draw([STEP_AXIS, up], (colours) => {
      const width = run.batches ? 0.8 : 4;
      chart.line(curve("noisyExcess", step, run.last), { colour: colours.ahead, width });
      chart.line(curve("noisyExcess", 0, step), { colour: colours.light, width });
      if (settings.average && step > settings.burnIn) {
        chart.line(curve("excess", settings.burnIn, step), { colour: colours.average, width: 2.5 });
      }
      if (state.pinned) {
        const pinned = state.pinnedSteps.map(({ k, excess }) => place(k, excess));
        chart.line(pinned, { colour: colours.pin, width: 2, dash: DOTTED });
      }
      const prediction = state.drawnSteps(0, MAX_STEPS).map((k) => place(k, predicted.excess[k]));
      chart.line(prediction, { colour: colours.ink, width: 1.2, dash: DASHED });
      if (run.batches && Number.isFinite(predicted.floor) && Math.log10(predicted.floor) > bottom) {
        const ends = [0, MAX_STEPS].map((k) => place(k, predicted.floor));
        chart.line(ends, { colour: colours.accent, width: 1.2 });
        const name = predicted.isSettled ? "noise floor" : "noise floor, not reached";
        chart.label(name, ends[0], { colour: colours.accent, below: true });
      }

      const [x, y] = place(step, run.steps[step].excess);
      if (y <= top) chart.dots([[x, Math.max(y, bottom)]], { colour: colours.accent, radius: 4 });
      if (run.outcome === "diverged") {
        const inside = run.steps.findLastIndex(({ noisyExcess }) => Math.log10(noisyExcess) <= top);
        const [from, to] = [inside, inside + 1].map((k) => place(k, run.steps[k].noisyExcess));
        chart.markDivergence(chart.exit(from, to));
      }
    });
  }
}

function decades(bottom, top) {
  const ticks = [];
  const first = Math.ceil(bottom / DECADES_FOR_A_TICK) * DECADES_FOR_A_TICK;
  for (let power = first; power <= top; power += DECADES_FOR_A_TICK) {
    ticks.push([power, power ? `1e${power}`.replace("-", "−") : "1"]);
  }
  return ticks;
}
