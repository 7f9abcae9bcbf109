// Gradient descent and SGD, step for step as jaxreg takes them.

export const MAX_STEPS = 10_000;
export const ARRIVED = 1e-10; // of the size of the RSS, which is left above its minimum
const DIVERGED = 1e10; // times that size; the swings of a stable momentum stay far below it
const MAX_NAMED_ROWS = 10; // a step remembers its batch if that is no larger
const ROWS_BETWEEN_CLOCKS = 20_000;

/** The newest iterate's share of an average that leaves out the first `burnIn`. */
export function shareOfAverage(step, { average, burnIn }) {
  return average ? 1 / Math.max(step - burnIn, 1) : 1;
}

/** What "large" means for the RSS of this run. It is never 0, even from the optimum. */
export function sizeOfRss(problem, start) {
  return Math.max(problem.excess(start), problem.minimum) || 1;
}

/** Momentum can carry a run right through the minimum, so it must be there two steps running. */
export function hasArrived(excessAt, step, size, { momentum }) {
  const steps = momentum > 0 ? [Math.max(step - 1, 0), step] : [step];
  return steps.every((k) => excessAt(k) <= ARRIVED * size);
}

export class Run {
  constructor(problem, settings) {
    const { start, batchSize } = settings;
    this.problem = problem;
    this.settings = settings;
    this.batches = batchSize < problem.n ? randomBatches(problem.n, settings) : null;
    this.size = sizeOfRss(problem, start);
    const excess = problem.excess(start);
    const atRest = { velocity: [0, 0], rowsSeen: 0 };
    this.steps = [{ ...atRest, theta: start, average: start, excess, noisyExcess: excess }];
    this.outcome = this.judge(); // "running", "arrived", "diverged" or "out of steps"
  }

  get last() {
    return this.steps.length - 1;
  }

  /** Step until the run ends or the time is up, so that large batches never freeze the page. */
  advance(milliseconds) {
    const deadline = performance.now() + milliseconds;
    const between = this.batches ? Math.ceil(ROWS_BETWEEN_CLOCKS / this.settings.batchSize) : 1000;
    while (this.outcome === "running") {
      this.steps.push(this.step(this.steps[this.last]));
      this.outcome = this.judge();
      if (this.last % between === 0 && performance.now() > deadline) return;
    }
  }

  step(old) {
    const { problem, settings } = this;
    const rows = this.batches?.next().value;
    const gradient = rows ? problem.batchGradient(old.theta, rows) : problem.gradient(old.theta);
    const velocity = pair((j) => settings.momentum * old.velocity[j] + gradient[j]);
    const theta = pair((j) => old.theta[j] - settings.stepSize * velocity[j]);

    const share = shareOfAverage(this.last + 1, settings);
    const average = pair((j) => (1 - share) * old.average[j] + share * theta[j]);
    return {
      rows: rows && rows.length <= MAX_NAMED_ROWS ? Array.from(rows) : null,
      rowsSeen: old.rowsSeen + (rows?.length ?? problem.n),
      gradient,
      velocity,
      theta,
      average, // the run's answer: without averaging it is `theta`
      excess: problem.excess(average),
      noisyExcess: problem.excess(theta),
    };
  }

  judge() {
    const isThere = hasArrived((k) => this.steps[k].excess, this.last, this.size, this.settings);
    if (!(this.steps[this.last].noisyExcess < DIVERGED * this.size)) return "diverged";
    if (!this.batches && isThere) return "arrived"; // SGD would leave again
    return this.last < MAX_STEPS ? "running" : "out of steps";
  }
}

function pair(entry) {
  return [entry(0), entry(1)];
}

/** Batches of row numbers, for ever. In a shuffled pass, the rows left over make a smaller one. */
function* randomBatches(n, { batchSize, sampling, seed }) {
  const below = randomIntegers(seed);
  const order = new Int32Array(n);
  for (let i = 0; i < n; i++) order[i] = i;

  while (sampling === "replacement") {
    for (let i = 0; i < batchSize; i++) order[i] = below(n);
    yield order.subarray(0, batchSize);
  }
  for (let pass = 0; ; pass++) {
    const shuffles = sampling === "reshuffle" || (sampling === "once" && pass === 0);
    for (let first = 0; first < n; first += batchSize) {
      const end = Math.min(first + batchSize, n);
      // Fisher and Yates's shuffle, only as far as this batch needs.
      for (let i = first; shuffles && i < end; i++) {
        const other = i + below(n - i);
        const row = order[other];
        order[other] = order[i];
        order[i] = row;
      }
      yield order.subarray(first, end);
    }
  }
}

/** Park and Miller's generator. With a seed, the same rows come up while a control moves. */
function randomIntegers(seed) {
  const [multiplier, modulus] = [48_271, 2 ** 31 - 1];
  const scattered = ((seed + 1) * Math.SQRT2) % 1; // neighbouring seeds would start alike
  let state = 1 + Math.floor(scattered * (modulus - 2));
  return (limit) => {
    const product = state * multiplier;
    state = product - Math.floor(product / modulus) * modulus;
    return Math.floor((state / modulus) * limit);
  };
}
