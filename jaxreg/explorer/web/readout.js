// All that the page says: its title, the verdict, the step on show in numbers, and the set-up.

import { asCommandOptions, asPython } from "./address.js";
import { formatCount, formatNumber } from "./numbers.js";
import { summary, verdict } from "./verdict.js";

export class Readout {
  constructor(root, state, { columns, rows, address }) {
    Object.assign(this, { root, state, columns, rows, address });
  }

  draw() {
    const { settings, problem, pinned } = this.state;
    const [x, y] = this.columns;
    const { unread, isOurs } = this.address;
    const moved = settings.moved.length;
    this.write("title", `${y.name} against ${x.name}, ${formatCount(problem.n, "row")}`);
    this.write("edited", moved ? `Edited: ${formatCount(moved, "point")} moved.` : "");
    this.write("unread", unread.length ? `Ignored in the address: ${unread.join(", ")}.` : "");
    this.write("verdict", verdict(this.state));
    this.write("pinned", pinned ? `Pinned: ${summary(pinned)}` : "");
    this.write("link", isOurs ? this.address.link : "");
    this.write("python", asPython(settings));
    this.write("command", asCommandOptions(settings));
    this.drawTable();
  }

  drawTable() {
    const { problem, run, settings, step } = this.state;
    const now = run.steps[step];
    const taken = step > 0;
    const columns = {
      before: taken && run.steps[step - 1].theta,
      gradient: taken && now.gradient,
      velocity: taken && now.velocity,
      update: taken && now.velocity.map((value) => -settings.stepSize * value),
      after: now.theta,
      answer: problem.inDataUnits(now.average),
      best: problem.inDataUnits(problem.optimum),
    };
    for (const [id, pair] of Object.entries(columns)) {
      const cells = this.root.getElementById(id).querySelectorAll("td");
      cells.forEach((cell, j) => (cell.textContent = pair ? formatNumber(pair[j]) : ""));
    }
    this.write("step-name", `Step ${formatCount(step)}${this.howFar(now)}${this.batch(now)}`);
    this.write("answer-name", `${settings.average ? "average" : "line"}, in the data's units`);
    this.write("units", this.units());
  }

  /** Rows that are drawn with replacement make no passes. */
  howFar({ rowsSeen }) {
    const { run, settings, problem } = this.state;
    if (!run.batches) return "";
    if (settings.sampling === "replacement") return `, after ${formatCount(rowsSeen, "draw")}`;
    const passes = Math.floor((100 * rowsSeen) / problem.n) / 100;
    return `, after ${formatCount(passes)} pass${passes === 1 ? "" : "es"}`;
  }

  batch({ rows }) {
    if (!rows) return "";
    const { noun, first, labels } = this.rows;
    const names = rows.map((row) => (labels ? labels[row] : first + row));
    return `, on ${noun}${rows.length > 1 ? "s" : ""} ${names.join(", ")}`;
  }

  units() {
    const [x, y] = this.columns;
    const ofX = x.isDate ? "The slope is per day, and the intercept is at 1 January 1970. " : "";
    return ofX + (y.isDate ? "The target counts days since 1 January 1970." : "");
  }

  /** A screen reader would read a live region out again even if its text were the same. */
  write(id, text) {
    const element = this.root.getElementById(id);
    if (element.textContent !== text) element.textContent = text;
  }
}
