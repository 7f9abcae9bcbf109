// The explorer's state: the data, the settings, the run that they give, and the step on show.

import { MAX_MOMENTUM } from "./address.js";
import { MAX_STEPS, Run } from "./descent.js";
import { clamp, widening } from "./numbers.js";
import { Problem } from "./problem.js";
import { Theory } from "./theory.js";

export const DOTTED_STEPS = 30; // the first ones, which lie far enough apart
export const DRAWN_STEPS = widening(0, MAX_STEPS, 0.004); // any more would blot each other out

const WORK_IN_A_FRAME = 12; // milliseconds
const PLAYBACK = { stepsASecond: 3, growthASecond: 0.7 }; // the first steps move most
const DEFAULTS = {
  momentum: 0,
  sampling: "replacement",
  seed: 0,
  average: false,
  burnIn: 200,
  start: [0, 0],
  moved: [],
};

/** The settings of lessons 4 and 7, for `n` rows. */
export function presets(n) {
  const [slow, wild] = [0.5, 5].map((size) => ({ stepSize: Number((size / n).toPrecision(2)) }));
  return { slow, wild, sgd: { stepSize: 0.5, batchSize: 1, sampling: "once", average: true } };
}

export class State {
  /** `changed` is called whenever there is something new to draw. */
  constructor(given, opening, changed) {
    Object.assign(this, { given, opening, changed });
    this.pinned = null; // an earlier run
    this.open(opening);
  }

  /** Start over from the given data, with the points that `settings` moves. */
  open(settings) {
    [this.x, this.y] = [this.given.x.slice(), this.given.y.slice()];
    this.settings = { ...DEFAULTS, batchSize: this.x.length, ...settings };
    for (const [row, ...point] of this.settings.moved) [this.x[row], this.y[row]] = point;
    if (this.isUpright) return this.open({ ...settings, moved: [] });
    this.opened = this.settings;
    this.playing = false;
    this.position = Infinity; // the end of the run, wherever that is
    this.pose();
    this.reframe();
    this.set({});
  }

  /** Whether all points have one x, so that no line is best. */
  get isUpright() {
    return this.x.every((value) => value === this.x[0]);
  }

  showPreset(name) {
    this.open({ scaling: "length", ...presets(this.x.length)[name] });
  }

  useBestMomentum() {
    const { scaling, start, moved } = this.settings;
    // Short of the best momentum, its step would only swing wildly. Half the limit does not.
    const capped = { momentum: MAX_MOMENTUM, stepSize: 1 / this.problem.eigenvalues[1] };
    const best = this.theory.bestMomentum();
    this.open({ scaling, start, moved, ...(best.momentum > MAX_MOMENTUM ? capped : best) });
  }

  togglePin() {
    this.pinned = this.pinned ? null : this.run;
    this.changed();
  }

  /** The pinned run's answers, on the columns as they are now scaled. */
  get pinnedSteps() {
    const { problem, steps, last } = this.pinned;
    return this.drawnSteps(0, last).map((k) => ({
      k,
      theta: this.problem.fromDataUnits(problem.inDataUnits(steps[k].average)),
      excess: steps[k].excess * (problem.yScale.unit / this.problem.yScale.unit) ** 2,
    }));
  }

  set(changes) {
    this.settings = { ...this.settings, ...changes };
    this.limit = this.theory.stableLimit(this.settings);
    this.run = new Run(this.problem, this.settings);
    this.prediction = null;
    this.changed();
  }

  /** A scaling or a batch size can move the limit by powers of ten, so the step moves with it. */
  setKeepingShareOfLimit(changes) {
    const share = this.settings.stepSize / this.limit;
    this.settings = { ...this.settings, ...changes };
    this.pose();
    this.reframe();
    this.set({ stepSize: share * this.theory.stableLimit(this.settings) });
  }

  movePoint(row, [x, y]) {
    const before = this.x[row];
    [this.x[row], this.y[row]] = [x, y];
    if (this.isUpright) this.x[row] = before;
    const others = this.settings.moved.filter(([other]) => other !== row);
    this.pose();
    this.set({ moved: [...others, [row, this.x[row], y]] });
  }

  pose() {
    this.problem = new Problem(this.x, this.y, this.settings.scaling);
    this.theory = new Theory(this.problem);
  }

  /** What the views and the step's slider are fitted to. It holds still during a drag. */
  reframe() {
    const { problem, theory, settings } = this;
    const limit = theory.stableLimit({ ...settings, momentum: 0 });
    this.framing = { problem, start: settings.start, limit };
    this.changed();
  }

  get predicted() {
    this.prediction ??= this.theory.predict(this.settings);
    return this.prediction;
  }

  /** The number of the step on show. */
  get step() {
    return Math.min(Math.floor(this.position), this.run.last);
  }

  get isBusy() {
    return this.playing || this.run.outcome === "running";
  }

  get isAtEnd() {
    return this.run.outcome !== "running" && this.step === this.run.last;
  }

  /** The steps to draw from `first` to `last`. */
  drawnSteps(first, last) {
    return [first, ...DRAWN_STEPS.filter((step) => step > first && step < last), last];
  }

  goTo(position) {
    this.playing = false;
    this.position = position;
    this.changed();
  }

  stepOnce() {
    this.goTo(this.isAtEnd || this.position === Infinity ? 1 : this.step + 1);
  }

  playOrPause() {
    if (!this.playing && (this.isAtEnd || this.position === Infinity)) this.position = 0;
    this.playing = !this.playing;
    this.changed();
  }

  /** Do one frame's work, `seconds` after the last. */
  tick(seconds) {
    this.run.advance(WORK_IN_A_FRAME);
    if (!this.playing) return;
    const speed = PLAYBACK.stepsASecond + PLAYBACK.growthASecond * this.position;
    this.position = clamp(this.position + speed * seconds, 0, this.run.last);
    if (this.isAtEnd) this.goTo(Infinity);
  }
}
