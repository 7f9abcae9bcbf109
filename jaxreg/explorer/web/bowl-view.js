// The contours of the RSS over the intercept and the slope, with the run's path.

import { Chart, DASHED, DOTTED } from "./chart.js";
import { allowDragging } from "./dragging.js";
import { clamp, formatNumber } from "./numbers.js";
import { DOTTED_STEPS } from "./state.js";

const CONTOURS = 12;
const CONTOUR_RATIO = 2.5; // of the RSS above its minimum, from one to the next
const CONTOUR_POINTS = 40; // on each side
const MARGIN = 1.5; // the window over what it must hold
const MAX_UNSTRETCHED = 6; // an axis may be this much too long, so that angles are true
const AXES = ["intercept", "slope"];

export class BowlView {
  constructor(canvas, state, theme) {
    this.chart = new Chart(canvas, theme);
    this.state = state;
    this.finger = allowDragging(this.chart, {
      points: () => [state.settings.start],
      pick: () => {},
      held: () => state.settings.start,
      move: (start) => state.set({ start }),
      release: state.changed, // the start stays inside the window, which therefore need not move
    });
  }

  draw() {
    const { chart, state } = this;
    const { problem, run, settings, step } = state;
    const axes = (size) =>
      windowAround(state.framing, size).ranges.map((range, j) => ({ label: AXES[j], range }));

    chart.draw(axes, (colours) => {
      const { ranges, stretch } = windowAround(state.framing, [chart.width, chart.height]);
      chart.lines(contours(problem, ranges), { colour: colours.faint });
      this.drawEigenvectors(colours);
      if (state.pinned) {
        const pinned = state.pinnedSteps.map(({ theta }) => theta);
        chart.line(pinned, { colour: colours.pin, width: 2, dash: DOTTED });
      }
      // A diverging path is cut where it leaves for good.
      const inside = run.steps.findLastIndex(({ theta }) => chart.contains(theta));
      const leaves = run.outcome === "diverged" && inside >= 0 && inside < run.last;
      const exit = leaves && chart.exit(run.steps[inside].theta, run.steps[inside + 1].theta);
      const path = (field, first, last) =>
        state
          .drawnSteps(first, last)
          .map((k) => (leaves && k > inside ? exit : run.steps[k][field]));

      chart.line(path("theta", step, run.last), { colour: colours.ahead });
      const behind = path("theta", 0, step);
      const noisy = { colour: colours.light, width: 0.8 };
      chart.line(behind, run.batches ? noisy : { colour: colours.run, width: 1.5 });
      chart.dots(behind.slice(0, DOTTED_STEPS), { colour: colours.run, radius: 2 });
      if (step > 0) chart.line(path("theta", step - 1, step), { colour: colours.accent, width: 2 });
      chart.dots(behind.slice(-1), { colour: colours.accent, radius: 4 });
      if (settings.average && step > settings.burnIn) {
        const averages = path("average", settings.burnIn + 1, step);
        chart.line(averages, { colour: colours.average, width: 2.5 });
        chart.dots(averages.slice(-1), { colour: colours.average, radius: 4 });
      }

      chart.dots([problem.optimum], { colour: colours.ink, radius: 2.5 });
      chart.label("minimum", problem.optimum);
      chart.dots([settings.start], { colour: colours.ink, radius: 7, hollow: true });
      if (this.finger.hasTapped)
        chart.dots([settings.start], { colour: colours.accent, radius: 6 });
      chart.label("start", settings.start, { below: true });
      if (leaves) chart.markDivergence(exit);
      if (stretch) chart.label(stretch, [ranges[0][1], ranges[1][0]]);
    });
  }

  /** Both lines through the minimum. Each is named where it leaves the picture on the far side. */
  drawEigenvectors(colours) {
    const { chart } = this;
    const { optimum, eigenvectors, directionNames } = this.state.problem;
    if (!chart.contains(optimum)) return;
    const errors = this.state.problem.errorAlongEigenvectors(this.state.settings.start);
    const reach = chart.ranges.reduce((sum, [low, high]) => sum + high - low, 0);
    eigenvectors.forEach((vector, j) => {
      const end = (sign) => optimum.map((value, i) => value + sign * reach * vector[i]);
      const ends = (errors[j] > 0 ? [-1, 1] : [1, -1]).map((s) => chart.exit(optimum, end(s)));
      chart.line(ends, { colour: colours.data, dash: DASHED });
      chart.label(directionNames[j], ends[0], { colour: colours.data });
    });
  }
}

/** It holds the start, the optimum, and the farthest that a stable step hops across the valley. */
function windowAround({ problem, start }, pixels) {
  const [, height] = problem.errorAlongEigenvectors(start);
  const opposite = start.map((value, j) => value - 2 * height * problem.eigenvectors[1][j]);
  const ySpread = problem.ySpread || Math.abs(problem.yMean) || 1;
  const natural = [ySpread, ySpread / problem.xSpread]; // each moves the line by about that spread

  const [centres, units] = [[], []];
  for (const j of [0, 1]) {
    const values = [start[j], opposite[j], problem.optimum[j]];
    const [low, high] = [Math.min(...values), Math.max(...values)];
    centres.push((low + high) / 2);
    units.push((MARGIN * Math.max(high - low, natural[j])) / pixels[j]);
  }
  const ratio = Math.max(...units) / Math.min(...units);
  let stretch = null;
  if (ratio <= MAX_UNSTRETCHED) {
    units.fill(Math.max(...units));
  } else {
    stretch = `${units[0] < units[1] ? "intercept" : "slope"} stretched ${formatNumber(ratio, 2)}×`;
  }
  const ranges = centres.map((centre, j) =>
    [-0.5, 0.5].map((s) => centre + s * units[j] * pixels[j]),
  );
  return { ranges, stretch };
}

/** Both sides of each ellipse n lift^2 + sumXX tilt^2 = level, over the slopes that are in view. */
function contours(problem, [intercepts, slopes]) {
  const { n, sumXX, xMean, optimum } = problem;
  const corners = intercepts.flatMap((b) => slopes.map((w) => problem.excess([b, w])));
  const sides = [];
  for (let k = 1; k <= CONTOURS; k++) {
    const level = Math.max(...corners) / CONTOUR_RATIO ** k;
    const [maxLift, maxTilt] = [Math.sqrt(level / n), Math.sqrt(level / sumXX)];
    const [from, to] = slopes.map((w) => Math.asin(clamp((w - optimum[1]) / maxTilt, -1, 1)));
    for (const side of [-1, 1]) {
      const point = (_, i) => {
        const angle = from + ((to - from) * i) / CONTOUR_POINTS;
        const [lift, tilt] = [side * maxLift * Math.cos(angle), maxTilt * Math.sin(angle)];
        return [optimum[0] + lift - xMean * tilt, optimum[1] + tilt];
      };
      sides.push(Array.from({ length: CONTOUR_POINTS + 1 }, point));
    }
  }
  return sides;
}
