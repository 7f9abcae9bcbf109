// A canvas with axes, which is drawn on in the data's coordinates.

import { clamp, roundTicks } from "./numbers.js";

// Okabe and Ito's colours, which survive colour blindness, and greys.
export const COLOURS = {
  run: "#0072b2",
  light: "#56b4e9",
  ahead: "#c5deed",
  average: "#007a59",
  accent: "#d55e00",
  ink: "#1b1b1b",
  data: "#6b6b6b",
  faint: "#c9c9c9",
};
export const DASHED = [5, 4];

const MARGINS = { left: 62, right: 24, top: 8, bottom: 38 };
const PIXELS_FOR_A_TICK = { across: 85, up: 42 };
const GRAB_RADIUS = 18;
const FAR_AWAY = 1e5; // pixels; a canvas draws nothing if a coordinate is huge
const KEY_MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PIXELS_FOR_A_KEY = 6;

export class Chart {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
  }

  /** Of the area inside the axes, in CSS pixels. */
  get size() {
    const { left, right, top, bottom } = MARGINS;
    const { clientWidth, clientHeight } = this.canvas;
    return [Math.max(clientWidth - left - right, 1), Math.max(clientHeight - top - bottom, 1)];
  }

  /** Start afresh with two axes, each { range, label, ticks }, and call `drawInside` within them. */
  draw(across, up, drawInside) {
    const { canvas, context } = this;
    [this.width, this.height] = this.size;
    this.ranges = [across.range, up.range];
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio); // this also clears it
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "12px system-ui, sans-serif";
    context.lineJoin = "bevel";
    this.drawAxes(across, up);
    context.beginPath();
    context.rect(MARGINS.left, MARGINS.top, this.width, this.height);
    context.clip();
    drawInside();
  }

  drawAxes(across, up) {
    const { context, width, height } = this;
    const { left, top } = MARGINS;
    const ticks = (axis, room) => axis.ticks ?? roundTicks(axis.range, Math.ceil(room) + 1);
    context.strokeStyle = COLOURS.faint;
    context.strokeRect(left, top, width, height);
    context.fillStyle = COLOURS.ink;
    context.textBaseline = "middle";

    context.textAlign = "right";
    for (const [value, label] of ticks(up, height / PIXELS_FOR_A_TICK.up)) {
      const [, y] = this.toPixel([0, value]);
      context.fillRect(left - 3, y - 0.5, 3, 1);
      context.fillText(label, left - 5, y, left - 20);
    }
    context.textAlign = "center";
    for (const [value, label] of ticks(across, width / PIXELS_FOR_A_TICK.across)) {
      const [x] = this.toPixel([value, 0]);
      context.fillRect(x - 0.5, top + height, 1, 3);
      context.fillText(label, x, top + height + 12, 0.6 * PIXELS_FOR_A_TICK.across);
    }
    context.fillText(across.label, left + width / 2, top + height + 29, width);
    context.save();
    context.rotate(-Math.PI / 2);
    context.fillText(up.label, -top - height / 2, 7, height);
    context.restore();
  }

  toPixel([x, y]) {
    const [across, up] = this.ranges;
    return [
      MARGINS.left + (this.width * (x - across[0])) / (across[1] - across[0]),
      MARGINS.top + (this.height * (up[1] - y)) / (up[1] - up[0]),
    ];
  }

  /** The nearest point that is inside the axes. */
  fromPixel([x, y]) {
    const [across, up] = this.ranges;
    return [
      across[0] + clamp((x - MARGINS.left) / this.width, 0, 1) * (across[1] - across[0]),
      up[1] - clamp((y - MARGINS.top) / this.height, 0, 1) * (up[1] - up[0]),
    ];
  }

  contains(point) {
    return point.every((value, j) => value >= this.ranges[j][0] && value <= this.ranges[j][1]);
  }

  /** Where the way from a point inside the axes to one outside crosses them. */
  exit(inside, outside) {
    const shares = this.ranges.map(([low, high], j) => {
      const room = clamp(outside[j], low, high) - inside[j];
      return outside[j] === inside[j] ? 1 : room / (outside[j] - inside[j]);
    });
    return inside.map((value, j) => value + Math.min(...shares) * (outside[j] - value));
  }

  line(points, style) {
    this.lines([points], style);
  }

  lines(paths, { colour, width = 1, dash = [] }) {
    const { context } = this;
    context.strokeStyle = colour;
    context.lineWidth = width;
    context.setLineDash(dash);
    context.beginPath();
    for (const points of paths) {
      points.forEach((point, i) => {
        const [x, y] = this.toPixel(point).map((pixel) => clamp(pixel, -FAR_AWAY, FAR_AWAY));
        if (i === 0) context.moveTo(x, y);
        else context.lineTo(x, y);
      });
    }
    context.stroke();
  }

  dots(points, { colour, radius, hollow = false }) {
    const { context } = this;
    context.fillStyle = context.strokeStyle = colour;
    context.lineWidth = 2;
    context.setLineDash([]);
    for (const point of points) {
      context.beginPath();
      context.arc(...this.toPixel(point), radius, 0, 2 * Math.PI);
      if (hollow) context.stroke();
      else context.fill();
    }
  }

  /** Words beside a point, moved as far as they must be to stay inside the axes. */
  label(text, point, { colour = COLOURS.ink, below = false } = {}) {
    const { context } = this;
    const [x, y] = this.toPixel(point);
    const half = context.measureText(text).width / 2 + 4;
    const place = [
      clamp(x, MARGINS.left + half, MARGINS.left + this.width - half),
      clamp(y + (below ? 17 : -14), MARGINS.top + 10, MARGINS.top + this.height - 9),
    ];
    context.strokeStyle = "white";
    context.lineWidth = 4;
    context.setLineDash([]);
    context.strokeText(text, ...place);
    context.fillStyle = colour;
    context.fillText(text, ...place);
  }

  markDivergence(point) {
    this.dots([point], { colour: COLOURS.accent, radius: 6 });
    this.label("diverges", point, { colour: COLOURS.accent, below: true });
  }

  /** The index of the point that a pointer at `pixel` would pick up, or -1. */
  nearest(points, pixel) {
    const distances = points
      .map((point) => this.toPixel(point))
      .map(([x, y]) => Math.hypot(x - pixel[0], y - pixel[1]));
    const least = Math.min(...distances);
    return least <= GRAB_RADIUS ? distances.indexOf(least) : -1;
  }

  /**
   * Let a mouse, a finger or the arrow keys move one of `points()`. `pick(index)` is told which,
   * `held()` says where that one is, and `move(point)` is followed in the end by `release()`.
   */
  allowDragging({ points, pick, held, move, release }) {
    const { canvas } = this;
    const pixelOf = ({ clientX, clientY }) => {
      const { left, top } = canvas.getBoundingClientRect();
      return [clientX - left, clientY - top];
    };
    const under = (pointer) => (this.ranges ? this.nearest(points(), pixelOf(pointer)) : -1);

    // A finger that is not on a point still scrolls the page.
    const holdThePage = (event) => under(event.touches[0]) >= 0 && event.preventDefault();
    canvas.addEventListener("touchstart", holdThePage, { passive: false });
    canvas.addEventListener("pointerdown", (event) => {
      const index = under(event);
      if (index < 0) return;
      canvas.setPointerCapture(event.pointerId);
      pick(index);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (canvas.hasPointerCapture(event.pointerId)) move(this.fromPixel(pixelOf(event)));
      else canvas.style.cursor = under(event) < 0 ? "" : "grab";
    });
    canvas.addEventListener("lostpointercapture", release);
    canvas.addEventListener("keydown", (event) => {
      const direction = KEY_MOVES[event.key];
      if (!direction) return;
      event.preventDefault();
      move(this.fromPixel(this.toPixel(held()).map((p, j) => p + PIXELS_FOR_A_KEY * direction[j])));
      release();
    });
  }
}
