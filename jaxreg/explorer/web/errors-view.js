// The error along each eigenvector of the Hessian at each step, in two lanes with their own scales.

import { Chart } from "./chart.js";
import { ARRIVED } from "./descent.js";
import { clamp, formatNumber, roundDown } from "./numbers.js";
import { DOTTED_STEPS } from "./state.js";
import { STEP_AXIS, alongStepAxis } from "./progress-view.js";

const CENTRES = [1, -1]; // of the lanes, each of which is 2 high
const REACH = 0.7; // from a lane's centre to the largest error that it is made for
const ROOM_TO_DIVERGE = 5; // times the first error

export class ErrorsView {
  constructor(canvas, state, theme) {
    this.chart = new Chart(canvas, theme);
    this.state = state;
  }

  /** The error along eigenvector `j` after `k` steps. */
  error(j, k) {
    const { problem, run } = this.state;
    return problem.errorAlongEigenvectors(run.steps[k].theta)[j];
  }

  /** The largest error that lane `j` must hold. What is smaller than an arrival is rounding. */
  scale(j) {
    const { problem, run, limit, settings } = this.state;
    const negligible = Math.sqrt((2 * ARRIVED * run.size) / problem.eigenvalues[j]);
    const isUnstable = run.outcome === "diverged" || (settings.stepSize > limit && !run.batches);
    const sizes = this.state.drawnSteps(0, run.last).map((k) => Math.abs(this.error(j, k)));
    const largest = Math.max(...sizes.filter(Number.isFinite));
    const first = Math.max(sizes[0], negligible);
    return Math.max(isUnstable ? Math.min(largest, ROOM_TO_DIVERGE * first) : largest, first);
  }

  draw() {
    const { chart, state } = this;
    const { problem, run, step } = state;
    const scales = [0, 1].map((j) => this.scale(j));
    const height = (j, error) => CENTRES[j] + clamp((REACH * error) / scales[j], -1, 1);
    const ticks = scales.flatMap((scale, j) =>
      [-1, 0, 1]
        .map((sign) => sign * roundDown(scale, 2))
        .map((error) => [height(j, error), formatNumber(error)]),
    );
    const up = { label: "error", range: [-2, 2], ticks };

    chart.draw([STEP_AXIS, up], (colours) => {
      const across = (y) => STEP_AXIS.range.map((x) => [x, y]);
      chart.line(across(0), { colour: colours.data });
      for (const j of [0, 1]) {
        const curve = (first, last) =>
          state.drawnSteps(first, last).map((k) => [alongStepAxis(k), height(j, this.error(j, k))]);
        const behind = curve(0, step);
        const look = run.batches ? { colour: colours.light, width: 0.8 } : { colour: colours.run };
        chart.line(across(CENTRES[j]), { colour: colours.faint });
        chart.line(curve(step, run.last), { colour: colours.ahead });
        chart.line(behind, { width: 1.5, ...look });
        chart.dots(behind.slice(0, DOTTED_STEPS), { colour: colours.run, radius: 2 });
        chart.dots(behind.slice(-1), { colour: colours.accent, radius: 4 });
        const words = `${problem.directionNames[j]}: ${formatNumber(this.error(j, step), 3)}`;
        chart.label(words, [STEP_AXIS.range[1], CENTRES[j] + 1], { below: true });
      }
    });
  }
}
