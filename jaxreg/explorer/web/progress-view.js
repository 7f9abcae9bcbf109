// The RSS above its minimum at each step, with the prediction on top. Both axes are logarithmic.

import { COLOURS, Chart, DASHED } from "./chart.js";
import { ARRIVED, MAX_STEPS } from "./descent.js";
import { clamp, formatCount } from "./numbers.js";

const DECADES_ABOVE = 3; // the size of the RSS, after which a diverging curve is cut
const DECADES_BELOW_WITH_NOISE = 7;
const TICKED_STEPS = [0, 1, 10, 100, 1000, MAX_STEPS];
const DECADES_FOR_A_TICK = 3;

export class ProgressView {
  constructor(canvas, state) {
    this.chart = new Chart(canvas);
    this.state = state;
  }

  draw() {
    const { chart, state } = this;
    const { run, settings, step, predicted } = state;
    const top = Math.log10(run.size) + DECADES_ABOVE;
    const depth = run.batches ? DECADES_BELOW_WITH_NOISE : -Math.log10(ARRIVED);
    const bottom = Math.log10(run.size) - depth;
    const place = (k, excess) => [
      Math.log1p(k),
      Number.isNaN(excess) ? top + 1 : clamp(Math.log10(excess), bottom - 1, top + 20),
    ];
    const curve = (field, first, last) =>
      state.drawnSteps(first, last).map((k) => place(k, run.steps[k][field]));

    const across = {
      label: "step",
      range: [0, Math.log1p(MAX_STEPS)],
      ticks: TICKED_STEPS.map((k) => [Math.log1p(k), formatCount(k)]),
    };
    const up = { label: "RSS above minimum", range: [bottom, top], ticks: decades(bottom, top) };
    chart.draw(across, up, () => {
      const width = run.batches ? 0.8 : 4;
      chart.line(curve("noisyExcess", step, run.last), { colour: COLOURS.ahead, width });
      chart.line(curve("noisyExcess", 0, step), { colour: COLOURS.light, width });
      if (settings.average && step > settings.burnIn) {
        chart.line(curve("excess", settings.burnIn, step), { colour: COLOURS.average, width: 2.5 });
      }
      const prediction = state.drawnSteps(0, MAX_STEPS).map((k) => place(k, predicted.excess[k]));
      chart.line(prediction, { colour: COLOURS.ink, width: 1.2, dash: DASHED });
      if (run.batches && Number.isFinite(predicted.floor)) {
        const ends = [0, MAX_STEPS].map((k) => place(k, predicted.floor));
        chart.line(ends, { colour: COLOURS.accent, width: 1.2 });
        chart.label("noise floor", ends[0], { colour: COLOURS.accent, below: true });
      }

      const [x, y] = place(step, run.steps[step].excess);
      if (y <= top) chart.dots([[x, Math.max(y, bottom)]], { colour: COLOURS.accent, radius: 4 });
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
