// The points, with the current line and its residuals, in the data's own units.

import { Chart, DASHED, DOTTED } from "./chart.js";
import { allowDragging } from "./dragging.js";
import { formatCount } from "./numbers.js";
import { dateTicks, roundTicks } from "./ticks.js";

const MAX_POINTS = 1000;
const MAX_RESIDUALS = 200;
const PADDING = [0.06, 0.2]; // of each axis's range
const KEY_PICKS = { PageDown: 1, PageUp: -1, n: 1, p: -1 };

export class PointsView {
  constructor(canvas, state, theme, columns) {
    const { x, y } = state.given;
    this.chart = new Chart(canvas, theme);
    this.state = state;
    this.columns = columns;
    this.sample = rowsToShow(x, y);
    this.fitToOpened();

    this.finger = allowDragging(this.chart, {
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

  /** A set-up may have moved any row anywhere. Drags stay inside, so the axes then hold still. */
  fitToOpened() {
    const { given, opened } = this.state;
    const rows = new Set([...this.sample, ...opened.moved.map(([row]) => row)]);
    this.fitted = opened;
    this.rows = [...rows].sort((a, b) => given.x[a] - given.x[b]);
    this.picked = 0; // of `rows`
    this.axes = [given.x, given.y].map((values, j) => {
      const shown = this.sample.map((row) => values[row]);
      const held = [...padded(shown, PADDING[j]), ...opened.moved.map(([, ...point]) => point[j])];
      const { name, isDate } = this.columns[j];
      const range = [Math.min(...held), Math.max(...held)];
      return { label: name, range, ticks: isDate ? dateTicks : roundTicks };
    });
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
    if (this.fitted !== state.opened) this.fitToOpened();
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

    chart.draw(this.axes, (colours) => {
      chart.lines(points.filter((_, i) => i % stride === 0).map(residual), {
        colour: colours.light,
      });
      chart.dots(points, { colour: colours.data, radius: stride > 1 ? 1.6 : 2.8 });
      this.drawMoves(colours);
      if (state.pinned) {
        const pinned = line(state.pinnedSteps.at(-1).theta);
        chart.line(pinned, { colour: colours.pin, width: 2, dash: DOTTED });
      }
      chart.line(line(now.theta), { colour: colours.run, width: 2.5 });
      if (settings.average) chart.line(line(now.average), { colour: colours.average, width: 2.5 });
      chart.line(line(problem.optimum), { colour: colours.ink, dash: DASHED });
      chart.lines(batch.map(residual), { colour: colours.accent, width: 1.5 });
      chart.dots(batch, { colour: colours.accent, radius: 4 });
      if (chart.canvas.matches(":focus-visible") || this.finger.hasTapped) {
        chart.dots([points[this.picked]], { colour: colours.ink, radius: 7, hollow: true });
      }
      const [across, up] = chart.ranges;
      if (state.isAtEnd && state.run.outcome === "diverged") {
        chart.label("the line has diverged", [across[0], up[1]], { colour: colours.accent });
      }
      if (points.length < problem.n) {
        chart.label(`${formatCount(points.length)} rows drawn`, [across[1], up[0]]);
      }
    });
  }

  /** Each moved point is tied to a ring at the place where the data have it. */
  drawMoves(colours) {
    const { given, settings } = this.state;
    const moves = settings.moved.map(([row, ...to]) => [[given.x[row], given.y[row]], to]);
    const [from, to] = [0, 1].map((end) => moves.map((move) => move[end]));
    this.chart.lines(moves, { colour: colours.ink, dash: DOTTED });
    this.chart.dots(from, { colour: colours.data, radius: 3, hollow: true });
    this.chart.dots(to, { colour: colours.ink, radius: 4.5 });
  }
}

/** Evenly spaced rows and the extreme ones. */
function rowsToShow(x, y) {
  const rows = new Set();
  const stride = Math.ceil(x.length / MAX_POINTS);
  for (let row = 0; row < x.length; row += stride) rows.add(row);
  for (const values of [x, y]) {
    rows.add(values.reduce((best, value, row) => (value < values[best] ? row : best), 0));
    rows.add(values.reduce((best, value, row) => (value > values[best] ? row : best), 0));
  }
  return [...rows];
}

function padded(values, share) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const padding = share * (high - low || Math.abs(high) || 1);
  return [low - padding, high + padding];
}
