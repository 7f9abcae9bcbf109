// A canvas with axes, which is drawn on in the data's coordinates.

import { clamp } from "./numbers.js";
import { roundTicks } from "./ticks.js";

export const DASHED = [5, 4];
export const DOTTED = [1.5, 3];

// Lengths are in pixels at the page's usual font size. With a larger one, the chart is zoomed.
const USUAL_PAGE_FONT = 14;
const FONT_SIZE = 12;
const MARGINS = { left: 54, right: 12, top: 8, bottom: 38 };
const ROOM_BESIDE_TICKS = 24; // for the upright axis's name
const GAP_BETWEEN_LABELS = 10;
const PIXELS_FOR_A_TICK = { across: 85, up: 42 };
const FAR_AWAY = 1e5; // pixels; a canvas draws nothing if a coordinate is huge

export class Chart {
  constructor(canvas, theme) {
    this.canvas = canvas;
    this.theme = theme;
    this.context = canvas.getContext("2d");
  }

  /**
   * Start afresh, and call `drawInside(colours)` within two axes, each { range, label, ticks }.
   * `axes` may be a function of the width and the height that they enclose.
   */
  draw(axes, drawInside) {
    const { canvas, context } = this;
    if (!canvas.clientWidth) return; // it is hidden
    this.zoom = parseFloat(getComputedStyle(canvas).fontSize) / USUAL_PAGE_FONT;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio); // this also clears it
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    context.scale(devicePixelRatio * this.zoom, devicePixelRatio * this.zoom);
    context.font = `${FONT_SIZE}px system-ui, sans-serif`;
    context.lineJoin = "bevel";

    // The margin grows until it holds the labels, which can change as the axes make way for it.
    let [across, up] = this.layOut(axes, MARGINS.left);
    const needed = () => ROOM_BESIDE_TICKS + Math.max(...up.ticks.map(([, t]) => this.widthOf(t)));
    while (needed() > this.left) [across, up] = this.layOut(axes, needed());
    this.drawAxes(across, up);
    context.beginPath();
    context.rect(this.left, MARGINS.top, this.width, this.height);
    context.clip();
    drawInside(this.theme.colours);
  }

  /** The two axes with their ticks, beside a margin that is `left` wide. */
  layOut(axes, left) {
    const { right, top, bottom } = MARGINS;
    this.left = left;
    this.width = Math.max(this.canvas.clientWidth / this.zoom - left - right, 1);
    this.height = Math.max(this.canvas.clientHeight / this.zoom - top - bottom, 1);
    const both = Array.isArray(axes) ? axes : axes([this.width, this.height]);
    const room = [this.width / PIXELS_FOR_A_TICK.across, this.height / PIXELS_FOR_A_TICK.up];
    this.ranges = both.map(({ range }) => range);
    return both.map(({ range, label, ticks = roundTicks }, j) => ({
      label,
      ticks: Array.isArray(ticks) ? ticks : ticks(range, Math.ceil(room[j]) + 1),
    }));
  }

  drawAxes(across, up) {
    const { context, width, height, left } = this;
    const { top, right } = MARGINS;
    context.strokeStyle = this.theme.colours.faint;
    context.strokeRect(left, top, width, height);
    context.fillStyle = this.theme.colours.ink;
    context.textBaseline = "middle";

    context.textAlign = "right";
    for (const [value, label] of up.ticks) {
      const [, y] = this.toPixel([0, value]);
      context.fillRect(left - 3, y - 0.5, 3, 1);
      context.fillText(label, left - 5, y);
    }
    context.textAlign = "center";
    let firstFree = 0; // a label that would touch the one before it is left out
    for (const [value, label] of across.ticks) {
      const [x] = this.toPixel([value, 0]);
      const half = this.widthOf(label) / 2;
      const centre = clamp(x, half, left + width + right - half);
      context.fillRect(x - 0.5, top + height, 1, 3);
      if (centre - half < firstFree || Math.abs(centre - x) > half / 2) continue;
      context.fillText(label, centre, top + height + 12);
      firstFree = centre + half + GAP_BETWEEN_LABELS;
    }
    context.fillText(this.shortened(across.label, width), left + width / 2, top + height + 29);
    context.save();
    context.rotate(-Math.PI / 2);
    context.fillText(this.shortened(up.label, height), -top - height / 2, 7);
    context.restore();
  }

  widthOf(text) {
    return this.context.measureText(text).width;
  }

  /** `text` without as much of its middle as it must lose to fit. Units often stand at its end. */
  shortened(text, room) {
    if (this.widthOf(text) <= room) return text;
    const letters = [...text];
    const ends = (kept) => [...letters.slice(0, kept), "…", ...letters.slice(-kept)].join("");
    let kept = 1;
    while (2 * kept + 2 < letters.length && this.widthOf(ends(kept + 1)) <= room) kept++;
    return ends(kept);
  }

  pixelOf({ clientX, clientY }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [(clientX - left) / this.zoom, (clientY - top) / this.zoom];
  }

  toPixel([x, y]) {
    const [across, up] = this.ranges;
    return [
      this.left + (this.width * (x - across[0])) / (across[1] - across[0]),
      MARGINS.top + (this.height * (up[1] - y)) / (up[1] - up[0]),
    ];
  }

  /** The nearest point that is inside the axes. */
  fromPixel([x, y]) {
    const [across, up] = this.ranges;
    return [
      across[0] + clamp((x - this.left) / this.width, 0, 1) * (across[1] - across[0]),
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
  label(text, point, { colour = this.theme.colours.ink, below = false } = {}) {
    const { context } = this;
    const [x, y] = this.toPixel(point);
    const half = this.widthOf(text) / 2 + 4;
    const place = [
      clamp(x, this.left + half, this.left + this.width - half),
      clamp(y + (below ? 17 : -14), MARGINS.top + 10, MARGINS.top + this.height - 9),
    ];
    context.strokeStyle = this.theme.colours.paper;
    context.lineWidth = 4;
    context.setLineDash([]);
    context.strokeText(text, ...place);
    context.fillStyle = colour;
    context.fillText(text, ...place);
  }

  markDivergence(point) {
    const colour = this.theme.colours.accent;
    this.dots([point], { colour, radius: 6 });
    this.label("diverges", point, { colour, below: true });
  }
}
