// The explorer's state: the data, the settings, the run that they give, and the step on show.

import { MAX_STEPS, Run } from "./descent.js";
import { clamp, widening } from "./numbers.js";
import { Problem } from "./problem.js";
import { Theory } from "./theory.js";

export const MAX_MOMENTUM = 0.999;
export const DRAWN_STEPS = widening(0, MAX_STEPS, 0.004); // any more would blot each other out

const WORK_IN_A_FRAME = 12; // milliseconds
const PLAYBACK = { stepsASecond: 3, growthASecond: 0.7 }; // the first steps move most
const DEFAULTS = {
  momentum: 0,
  sampling: "replacement",
  seed: 0.5,
  average: false,
  burnIn: 200,
  start: [0, 0],
};
const EXERCISE = {
  slow: { stepSize: 0.01 },
  wild: { stepSize: 0.1 },
  sgd: { stepSize: 0.5, batchSize: 1, sampling: "once", average: true },
};

export class State {
  /** `changed` is called whenever there is something new to draw. */
  constructor({ x, y, opening }, changed) {
    this.given = { x, y, opening };
    this.changed = changed;
    this.reset();
  }

  reset() {
    [this.x, this.y] = [this.given.x.slice(), this.given.y.slice()];
    this.startOver(this.given.opening);
  }

  showExercise(name) {
    this.startOver({ scaling: "length", ...EXERCISE[name] });
  }

  useBestMomentum() {
    const { scaling, start } = this.settings;
    const best = this.theory.bestMomentum();
    const momentum = Math.min(best.momentum, MAX_MOMENTUM);
    const stepSize = (best.stepSize * (1 + momentum)) / (1 + best.momentum); // still stable
    this.startOver({ scaling, start, momentum, stepSize });
  }

  startOver(settings) {
    this.settings = { ...DEFAULTS, batchSize: this.x.length, ...settings };
    this.playing = false;
    this.position = Infinity; // the end of the run, wherever that is
    this.pose();
    this.reframe();
    this.set({});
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
    if (this.x.every((value) => value === x)) this.x[row] = before; // or no line would be best
    this.pose();
    this.set({});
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
    const { theory, settings } = this;
    this.prediction ??= { excess: theory.excess(settings), floor: theory.noiseFloor(settings) };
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
