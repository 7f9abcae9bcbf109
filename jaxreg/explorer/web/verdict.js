// What a run does, in words.

import { MAX_MOMENTUM } from "./address.js";
import { MAX_STEPS, hasArrived } from "./descent.js";
import { clamp, formatCount, formatNumber } from "./numbers.js";

const GRADIENT_TOLERANCE = 1e-4; // the stop of lesson 4
const LARGE_SWING = 2; // times the first RSS above the minimum
const MAX_DIGITS = 12;
const SCALING_WORDS = { raw: "raw", length: "length-scaled", standard: "standardised" };

export function verdict(state) {
  const { problem, run, settings, limit } = state;
  const condition = `The condition number is ${formatNumber(problem.conditionNumber, 3)}.`;
  const share = `${condition} The step is ${formatShare(settings.stepSize / limit)} times the limit`;
  if (run.outcome === "diverged") {
    return `${share}: the run diverges, and is cut at step ${formatCount(run.last)}.`;
  }
  const sentences = run.batches ? ofMinibatches(state) : ofAllRows(state);
  return [`${share}.`, ...sentences].filter(Boolean).join(" ");
}

/** A pinned run's settings, and how it ended. */
export function summary({ settings, batches, outcome, last }) {
  const parts = [
    `step size ${formatNumber(settings.stepSize)}`,
    settings.momentum > 0 && `momentum ${formatNumber(settings.momentum)}`,
    batches ? `${formatCount(settings.batchSize, "row")} a step` : "all rows",
    settings.average && "averaged",
    `${SCALING_WORDS[settings.scaling]} columns`,
    settings.moved.length > 0 && `${formatCount(settings.moved.length, "point")} moved`,
  ];
  const ending = { arrived: "arrived in", diverged: "diverged in" }[outcome] ?? "ran for";
  return `${parts.filter(Boolean).join(", ")}. It ${ending} ${formatCount(last, "step")}.`;
}

/** With the digits that show on which side of 1 it lies. */
function formatShare(share) {
  const zeros = Math.floor(-Math.log10(Math.abs(share - 1)));
  return formatNumber(share, clamp(zeros + 2, 3, MAX_DIGITS));
}

function ofAllRows(state) {
  const { run, settings, limit } = state;
  if (run.outcome === "running") return [];
  if (settings.stepSize > limit && run.outcome === "out of steps") {
    return [`After ${formatCount(MAX_STEPS, "step")} the run is diverging slowly.`];
  }
  const what = settings.average ? "average" : "run";
  const unfinished = [`After ${formatCount(MAX_STEPS, "step")} the ${what} has not arrived.`];
  return [...(run.outcome === "arrived" ? arrival(state) : unfinished), ...ofMomentum(state)];
}

function arrival({ run, settings, predicted }) {
  const expected = predicted.excess.findIndex((_, step) =>
    hasArrived((k) => predicted.excess[k], step, run.size, settings),
  );
  const theory = expected < 0 ? "" : `, and theory says ${formatCount(expected)}`;
  const isShort = ({ theta }) => Math.hypot(...run.problem.gradient(theta)) < GRADIENT_TOLERANCE;
  const short = settings.scaling === "length" ? run.steps.findIndex(isShort) : -1;
  return [
    `The run arrives in ${formatCount(run.last, "step")}${theory}.`,
    short >= 0 && `The gradient is under ${GRADIENT_TOLERANCE} at step ${formatCount(short)}.`,
  ];
}

function ofMomentum({ run, settings, theory }) {
  const swing = Math.max(...run.steps.map((step) => step.noisyExcess)) / run.steps[0].noisyExcess;
  const best = theory.bestMomentum().momentum;
  const isCapped = settings.momentum === MAX_MOMENTUM && best > MAX_MOMENTUM;
  return [
    swing > LARGE_SWING &&
      `Momentum first swings the RSS to ${formatNumber(swing, 2)} times as far above its minimum.`,
    isCapped &&
      `The best momentum is nearer to 1 than this page's ${MAX_MOMENTUM}. Scale the columns instead.`,
  ];
}

function ofMinibatches({ settings, predicted }) {
  const what = settings.average ? "the average of the iterates" : "the iterates";
  if (settings.sampling === "replacement") {
    return [
      `Theory says that ${fateOfIterates(predicted)}.`,
      `The dashes are for ${what}, as a mean of all possible runs.`,
    ];
  }
  return [
    `The limit, and the dashes for ${what}, assume rows drawn with replacement.`,
    `With those, ${fateOfIterates(predicted)}.`,
  ];
}

function fateOfIterates({ floor, isSettled, lastIterate }) {
  if (!Number.isFinite(floor)) return "the iterates never settle";
  if (isSettled) return `the iterates settle on a noise floor of ${formatNumber(floor, 3)}`;
  return (
    `the iterates have not settled after ${formatCount(MAX_STEPS, "step")}: they are ` +
    `${formatNumber(lastIterate, 3)} above the minimum, and their noise floor is ` +
    formatNumber(floor, 3)
  );
}
