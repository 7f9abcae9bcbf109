// The run in words, and the step on show in numbers.

import { ARRIVED, MAX_STEPS } from "./descent.js";
import { clamp, formatCount, formatNumber } from "./numbers.js";

const EXERCISE_TOLERANCE = 1e-4; // on the gradient's length
const MAX_DIGITS = 12;

export class Readout {
  constructor(root, state) {
    this.root = root;
    this.state = state;
  }

  draw() {
    const { problem, run, settings, step } = this.state;
    const now = run.steps[step];
    const [flattest, steepest] = problem.eigenvalues;
    const conditionNumber = `The condition number is ${formatNumber(steepest / flattest, 3)}.`;
    this.write("verdict", `${conditionNumber} ${verdict(this.state)}`);

    const passes = (step * settings.batchSize) / problem.n;
    const when = run.batches ? `, after ${formatNumber(passes, 3)} passes` : "";
    const rows = now.rows ? `, on row${now.rows.length > 1 ? "s" : ""} ` : "";
    const numbered = (now.rows ?? []).map((row) => row + 1).join(", ");
    this.write("step-name", `Step ${formatCount(step)}${when}${rows}${numbered}`);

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
    this.write("answer-name", `${settings.average ? "average" : "line"}, in the data's units`);
  }

  /** A screen reader would read a live region out again even if its text were the same. */
  write(id, text) {
    const element = this.root.getElementById(id);
    if (element.textContent !== text) element.textContent = text;
  }
}

/** With the digits that show on which side of 1 it lies. */
function formatShare(share) {
  const zeros = Math.floor(-Math.log10(Math.abs(share - 1)));
  return formatNumber(share, clamp(zeros + 2, 3, MAX_DIGITS));
}

function verdict(state) {
  const { run, settings, limit } = state;
  const share = `The step is ${formatShare(settings.stepSize / limit)} times the limit`;
  if (run.outcome === "diverged")
    return `${share}: the run diverges, and is cut at step ${formatCount(run.last)}.`;
  return `${share}. ${run.batches ? ofMinibatches(state) : ofAllRows(state)}`;
}

function ofAllRows({ run, settings, limit, predicted }) {
  if (run.outcome === "running") return "";
  if (run.outcome === "out of steps") {
    const fate = settings.stepSize > limit ? "is diverging slowly" : "has not arrived";
    return `After ${formatCount(MAX_STEPS, "step")} the run ${fate}.`;
  }
  const expected = predicted.excess.findIndex((excess) => excess <= ARRIVED * run.size);
  const theory = expected < 0 ? "" : `, and theory says ${formatCount(expected)}`;
  const arrival = `The run arrives in ${formatCount(run.last, "step")}${theory}.`;
  const isShort = ({ theta }) => Math.hypot(...run.problem.gradient(theta)) < EXERCISE_TOLERANCE;
  const short = settings.scaling === "length" ? run.steps.findIndex(isShort) : -1;
  const stop = ` The gradient is under ${EXERCISE_TOLERANCE} at step ${formatCount(short)}.`;
  return short < 0 ? arrival : arrival + stop;
}

function ofMinibatches({ settings, predicted }) {
  const fate = Number.isFinite(predicted.floor)
    ? `the iterates settle on a noise floor of ${formatNumber(predicted.floor, 3)}`
    : "the iterates never settle";
  const what = settings.average ? "the average of the iterates" : "the iterates";
  return settings.sampling === "replacement"
    ? `Theory says that ${fate}. The dashes are for ${what}, as a mean of all possible runs.`
    : `The limit, and the dashes for ${what}, assume rows drawn with replacement, with which ${fate}.`;
}
