// What a run will do, worked out without running it.
//
// Measure the error along the Hessian's two eigenvectors, in units such that the RSS is
// n |error|^2 above its minimum. A row is then a pair u, with mean(u u') = I, and the line is
// u.error off at that row. Along eigenvector j, one step is
//
//     move = momentum * move - rate[j] * (error + noise),    error = error + move
//
// where rate[j] = stepSize * eigenvalue[j] * batchSize / n. On all rows there is no noise. For a
// batch drawn with replacement, with r a row's residual at the optimum, its covariance is
//
//     (mean(u u' (u.error - r)^2) - error error') / batchSize.
//
// A symmetric 2 x 2 matrix is kept as its three entries, with entry (i, j) at i + j.

import { ARRIVED, MAX_STEPS, shareOfAverage, sizeOfRss } from "./descent.js";

const BISECTIONS = 60;
const NEAR_THE_FLOOR = 0.1; // as a share of it
const [ERROR, MOVE, AVERAGE] = [0, 2, 4]; // where the state keeps each pair
const STATE_SIZE = 6;

export class Theory {
  constructor(problem) {
    this.problem = problem;
    this.units = problem.eigenvalues.map((value) => Math.sqrt(value / (2 * problem.n)));
    this.knownMoments = null;
  }

  /** Longer steps diverge. For minibatches, it is the mean square of the error that does. */
  stableLimit({ momentum, batchSize }) {
    const { n, eigenvalues } = this.problem;
    let [low, high] = [0, (2 * (1 + momentum) * n) / (eigenvalues[1] * batchSize)];
    if (batchSize === n) return high;
    for (let i = 0; i < BISECTIONS; i++) {
      const stepSize = (low + high) / 2;
      // Noise of any kind has a steady covariance just if the steps are stable.
      const [a, b, c] = this.steadyCovariance({ stepSize, momentum, batchSize }, [1, 0, 1]);
      if (a > 0 && a * c > b * b) low = stepSize;
      else high = stepSize;
    }
    return low;
  }

  /** The pair that is fastest in the long run on all rows. */
  bestMomentum() {
    const [flattest, steepest] = this.problem.eigenvalues.map(Math.sqrt);
    const momentum = ((steepest - flattest) / (steepest + flattest)) ** 2;
    return { momentum, stepSize: 4 / (steepest + flattest) ** 2 };
  }

  /** The mean RSS above its minimum at which the iterates settle, if the step is stable. */
  noiseFloor(settings) {
    if (settings.batchSize === this.problem.n) return 0;
    if (settings.stepSize >= this.stableLimit(settings)) return Infinity;
    const [flat, , steep] = this.steadyCovariance(settings, this.moments().second);
    return this.problem.n * (flat + steep);
  }

  /**
   * `excess` is the answer's RSS above its minimum after each step: exactly, or for minibatches on
   * average. `lastIterate` is that of the last iterate, which `isSettled` if it is near the `floor`.
   */
  predict(settings) {
    const { n } = this.problem;
    const rates = this.rates(settings);
    const mean = new Float64Array(STATE_SIZE);
    const covariance = new Float64Array(STATE_SIZE ** 2);
    this.problem.errorAlongEigenvectors(settings.start).forEach((error, j) => {
      mean[ERROR + j] = mean[AVERAGE + j] = error * this.units[j];
    });

    const meanSquare = (i) => mean[i] ** 2 + covariance[i * STATE_SIZE + i];
    const curve = new Float64Array(MAX_STEPS + 1);
    for (let step = 0; step <= MAX_STEPS; step++) {
      curve[step] = n * (meanSquare(AVERAGE) + meanSquare(AVERAGE + 1));
      const rule = {
        rates,
        momentum: settings.momentum,
        share: shareOfAverage(step + 1, settings),
      };
      if (settings.batchSize < n) {
        stepCovariance(covariance, rule, this.noise(mean, covariance, settings.batchSize));
      }
      stepState(mean, 0, 1, rule);
    }
    const lastIterate = n * (meanSquare(ERROR) + meanSquare(ERROR + 1));
    const floor = this.noiseFloor(settings);
    const negligible = ARRIVED * sizeOfRss(this.problem, settings.start);
    const isSettled = Math.abs(lastIterate - floor) <= NEAR_THE_FLOOR * floor + negligible;
    return { excess: curve, lastIterate, floor, isSettled };
  }

  rates({ stepSize, batchSize }) {
    return this.problem.eigenvalues.map((value) => (stepSize * value * batchSize) / this.problem.n);
  }

  noise(mean, covariance, batchSize) {
    const { second, third, fourth } = this.moments();
    const product = (i, j) => covariance[i * STATE_SIZE + j] + mean[i] * mean[j];
    const error = [product(0, 0), product(0, 1), product(1, 1)];
    return error.map((own, k) => {
      const fromError =
        fourth[k] * error[0] + 2 * fourth[k + 1] * error[1] + fourth[k + 2] * error[2];
      const crossed = third[k] * mean[ERROR] + third[k + 1] * mean[ERROR + 1];
      return (second[k] - 2 * crossed + fromError - own) / batchSize;
    });
  }

  /** Solve covariance = gain * (the noise at that covariance), which is linear in it. */
  steadyCovariance(settings, noiseAtOptimum) {
    const { fourth } = this.moments();
    const [flat, steep] = this.rates(settings);
    const gains = [
      [flat, flat],
      [flat, steep],
      [steep, steep],
    ].map(([a, b]) => noiseGain(a, b, settings.momentum) / settings.batchSize);
    const matrix = gains.map((gain, k) =>
      [fourth[k], 2 * fourth[k + 1], fourth[k + 2]].map(
        (moment, column) => (column === k ? 1 + gain : 0) - gain * moment,
      ),
    );
    return solveThree(
      matrix,
      gains.map((gain, k) => gain * noiseAtOptimum[k]),
    );
  }

  /** Means over the rows of r^2 u u, r u u u and u u u u, by how many of the u are steep ones. */
  moments() {
    if (this.knownMoments) return this.knownMoments;
    const { problem, units } = this;
    const [flat, steep] = problem.eigenvectors;
    const [second, third, fourth] = [3, 4, 5].map((size) => new Float64Array(size));
    for (let i = 0; i < problem.n; i++) {
      const x = problem.x(i);
      const r = problem.y(i) - problem.optimum[0] - problem.optimum[1] * x;
      const u = (flat[0] + flat[1] * x) / units[0];
      const v = (steep[0] + steep[1] * x) / units[1];
      second[0] += r * r * u * u;
      second[1] += r * r * u * v;
      second[2] += r * r * v * v;
      third[0] += r * u * u * u;
      third[1] += r * u * u * v;
      third[2] += r * u * v * v;
      third[3] += r * v * v * v;
      fourth[0] += u * u * u * u;
      fourth[1] += u * u * u * v;
      fourth[2] += u * u * v * v;
      fourth[3] += u * v * v * v;
      fourth[4] += v * v * v * v;
    }
    const mean = (sums) => sums.map((sum) => sum / problem.n);
    this.knownMoments = { second: mean(second), third: mean(third), fourth: mean(fourth) };
    return this.knownMoments;
  }
}

/** One step without noise, on a state whose entries lie `stride` apart from `first`. */
function stepState(values, first, stride, { rates, momentum, share }) {
  for (let j = 0; j < 2; j++) {
    const error = first + (ERROR + j) * stride;
    const move = first + (MOVE + j) * stride;
    const average = first + (AVERAGE + j) * stride;
    values[move] = momentum * values[move] - rates[j] * values[error];
    values[error] += values[move];
    values[average] = (1 - share) * values[average] + share * values[error];
  }
}

/** The step is linear, so it acts on each row and then each column. Then the noise comes in. */
function stepCovariance(covariance, rule, noise) {
  for (let i = 0; i < STATE_SIZE; i++) stepState(covariance, i * STATE_SIZE, 1, rule);
  for (let i = 0; i < STATE_SIZE; i++) stepState(covariance, i, STATE_SIZE, rule);
  const kick = (i) => rule.rates[i % 2] * (i < AVERAGE ? 1 : rule.share);
  for (let i = 0; i < STATE_SIZE; i++) {
    for (let j = 0; j < STATE_SIZE; j++) {
      covariance[i * STATE_SIZE + j] += kick(i) * kick(j) * noise[(i % 2) + (j % 2)];
    }
  }
}

/** The steady covariance of the errors at two rates, for each unit of their noises' covariance. */
function noiseGain(a, b, momentum) {
  const damping = (1 - momentum) ** 2 * ((1 + momentum) * (a + b) - a * b);
  return (a * b * (1 - momentum ** 2)) / (damping + momentum * (a - b) ** 2);
}

/** Cramer's rule. */
function solveThree(matrix, vector) {
  const determinant = ([[a, b, c], [d, e, f], [g, h, i]]) =>
    a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g);
  const replaced = (column) => matrix.map((row, k) => row.with(column, vector[k]));
  return [0, 1, 2].map((column) => determinant(replaced(column)) / determinant(matrix));
}
