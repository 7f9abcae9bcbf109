// The points, with the current line and its residuals, in the data's own units.

import { COLOURS, Chart, DASHED } from "./chart.js";
import { formatCount } from "./numbers.js";

const MAX_POINTS = 1000;
const MAX_RESIDUALS = 200;
const PADDING = [0.06, 0.2]; // of each axis's range
const KEY_PICKS = { PageDown: 1, PageUp: -1, n: 1, p: -1 };

export class PointsView {
  constructor(canvas, state, names) {
    const { x, y } = state.given;
    this.chart = new Chart(canvas);
    this.state = state;
    this.rows = rowsToShow(x, y);
    this.picked = 0; // of `rows`
    this.axes = [x, y].map((values, j) => ({
      label: names[j],
      range: padded(
        this.rows.map((row) => values[row]),
        PADDING[j],
      ),
    }));

    this.chart.allowDragging({
      points: () => this.rows.map((row) => this.point(row)),
      pick: (index) => this.pick(index),
      held: () => this.point(this.rows[this.picked]),
      move: (point) => state.movePoint(this.rows[this.picked], point),
      release: () => state.reframe(),
    });
    canvas.addEventListener("keydown", (event) => {
      if (!KEY_PICKS[event.key] || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      this.pick((this.picked + KEY_PICKS[event.key] + this.rows.length) % this.rows.length);
    });
    for (const type of ["focus", "blur"]) canvas.addEventListener(type, state.changed);
  }

  pick(index) {
    this.picked = index;
    this.state.changed();
  }

  point(row) {
    return [this.state.x[row], this.state.y[row]];
  }

  draw() {
    const { chart, state } = this;
    const { problem, settings } = state;
    const now = state.run.steps[state.step];
    const onLine = (theta, x) => {
      const [intercept, slope] = problem.inDataUnits(theta);
      return [x, intercept + slope * x];
    };
    const line = (theta) => this.axes[0].range.map((x) => onLine(theta, x));
    const points = this.rows.map((row) => this.point(row));
    const residual = (point) => [point, onLine(now.theta, point[0])];
    const stride = Math.ceil(points.length / MAX_RESIDUALS);
    const batch = (now.rows ?? []).map((row) => this.point(row));

    chart.draw(...this.axes, () => {
      chart.lines(points.filter((_, i) => i % stride === 0).map(residual), {
        colour: COLOURS.light,
      });
      chart.dots(points, { colour: COLOURS.data, radius: stride > 1 ? 1.6 : 2.8 });
      chart.line(line(now.theta), { colour: COLOURS.run, width: 2.5 });
      if (settings.average) chart.line(line(now.average), { colour: COLOURS.average, width: 2.5 });
      chart.line(line(problem.optimum), { colour: COLOURS.ink, dash: DASHED });
      chart.lines(batch.map(residual), { colour: COLOURS.accent, width: 1.5 });
      chart.dots(batch, { colour: COLOURS.accent, radius: 4 });
      if (chart.canvas.matches(":focus")) {
        chart.dots([points[this.picked]], { colour: COLOURS.ink, radius: 7, hollow: true });
      }
      const [across, up] = chart.ranges;
      if (state.isAtEnd && state.run.outcome === "diverged") {
        chart.label("the line has diverged", [across[0], up[1]], { colour: COLOURS.accent });
      }
      if (points.length < problem.n) {
        chart.label(`${formatCount(points.length)} rows drawn`, [across[1], up[0]]);
      }
    });
  }
}

/** Evenly spaced rows and the extreme ones, from left to right. */
function rowsToShow(x, y) {
  const rows = new Set();
  const stride = Math.ceil(x.length / MAX_POINTS);
  for (let row = 0; row < x.length; row += stride) rows.add(row);
  for (const values of [x, y]) {
    rows.add(values.reduce((best, value, row) => (value < values[best] ? row : best), 0));
    rows.add(values.reduce((best, value, row) => (value > values[best] ? row : best), 0));
  }
  return [...rows].sort((a, b) => x[a] - x[b]);
}

function padded(values, share) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const padding = share * (high - low || Math.abs(high) || 1);
  return [low - padding, high + padding];
}
