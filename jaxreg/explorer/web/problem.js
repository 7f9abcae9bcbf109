// The RSS of a line, on columns that have been scaled. A `theta` is [intercept, slope].

/** Each scaling turns a column into (value - origin) / unit. */
const SCALINGS = {
  raw: () => ({ origin: 0, unit: 1 }),
  length: ({ mean, spread }, n) => ({
    origin: 0,
    unit: Math.sqrt(n) * Math.hypot(mean, spread) || 1,
  }),
  standard: ({ mean, spread }) => ({ origin: mean, unit: spread || 1 }),
};

const ROUND_BOWL = 1.001; // the condition number under which neither direction is flatter

export class Problem {
  constructor(x, y, scaling) {
    const n = x.length;
    const [ofX, ofY] = [meanAndSpread(x), meanAndSpread(y)];
    this.n = n;
    this.data = { x, y };
    this.xScale = SCALINGS[scaling](ofX, n);
    this.yScale = SCALINGS[scaling](ofY, n);
    this.xMean = (ofX.mean - this.xScale.origin) / this.xScale.unit;
    this.yMean = (ofY.mean - this.yScale.origin) / this.yScale.unit;
    this.xSpread = ofX.spread / this.xScale.unit;
    this.ySpread = ofY.spread / this.yScale.unit;

    // With these sums about the means, a step on all the rows need not visit them.
    let products = 0;
    for (let i = 0; i < n; i++) products += (x[i] - ofX.mean) * (y[i] - ofY.mean);
    this.sumXY = products / (this.xScale.unit * this.yScale.unit);
    this.sumXX = n * this.xSpread ** 2;

    const slope = this.sumXY / this.sumXX;
    this.optimum = [this.yMean - slope * this.xMean, slope];
    this.minimum = Math.max(n * this.ySpread ** 2 - slope * this.sumXY, 0);
    [this.eigenvalues, this.eigenvectors] = curvatures(n, this.xMean, this.sumXX);
    this.conditionNumber = this.eigenvalues[1] / this.eigenvalues[0];
    this.directionNames =
      this.conditionNumber < ROUND_BOWL ? ["first", "second"] : ["flat", "steep"];
  }

  x(row) {
    return (this.data.x[row] - this.xScale.origin) / this.xScale.unit;
  }

  y(row) {
    return (this.data.y[row] - this.yScale.origin) / this.yScale.unit;
  }

  /** Of the RSS of all rows: -2 [sum(residual), sum(x * residual)]. */
  gradient([intercept, slope]) {
    const residuals = this.n * (this.yMean - intercept - slope * this.xMean);
    return [-2 * residuals, -2 * (this.sumXY - slope * this.sumXX + this.xMean * residuals)];
  }

  /** The same sums, over some of the rows. */
  batchGradient([intercept, slope], rows) {
    let [byIntercept, bySlope] = [0, 0];
    for (let i = 0; i < rows.length; i++) {
      const x = this.x(rows[i]);
      const residual = this.y(rows[i]) - intercept - slope * x;
      byIntercept -= 2 * residual;
      bySlope -= 2 * x * residual;
    }
    return [byIntercept, bySlope];
  }

  /** The RSS above its minimum, without subtracting two nearly equal sums. */
  excess([intercept, slope]) {
    const tilt = slope - this.optimum[1];
    const lift = intercept - this.optimum[0] + this.xMean * tilt;
    return this.n * lift ** 2 + this.sumXX * tilt ** 2;
  }

  /** How far `theta` is from the optimum along each eigenvector. */
  errorAlongEigenvectors([intercept, slope]) {
    return this.eigenvectors.map(
      (vector) => vector[0] * (intercept - this.optimum[0]) + vector[1] * (slope - this.optimum[1]),
    );
  }

  inDataUnits([intercept, slope]) {
    const rise = (slope * this.yScale.unit) / this.xScale.unit;
    return [this.yScale.origin + intercept * this.yScale.unit - rise * this.xScale.origin, rise];
  }

  fromDataUnits([intercept, rise]) {
    const height = intercept + rise * this.xScale.origin - this.yScale.origin;
    return [height / this.yScale.unit, (rise * this.xScale.unit) / this.yScale.unit];
  }
}

function meanAndSpread(values) {
  const n = values.length;
  let [sum, squares] = [0, 0];
  for (let i = 0; i < n; i++) sum += values[i] - values[0]; // a large offset would cost digits
  const mean = values[0] + sum / n;
  for (let i = 0; i < n; i++) squares += (values[i] - mean) ** 2;
  return { mean, spread: Math.sqrt(squares / n) };
}

/** The eigenvalues and eigenvectors of the Hessian [[a, b], [b, c]], the flat direction first. */
function curvatures(n, xMean, sumXX) {
  const [a, b, c] = [2 * n, 2 * n * xMean, 2 * (sumXX + n * xMean ** 2)];
  const halfGap = Math.hypot((a - c) / 2, b);
  const steepest = (a + c) / 2 + halfGap;
  const flattest = (4 * n * sumXX) / steepest; // by the determinant, in which nothing cancels
  const larger = Math.abs(a - c) / 2 + halfGap || 1; // in a round bowl, any direction will do
  const [u, v] = a >= c ? [larger, b] : [b, larger];
  const length = Math.hypot(u, v);
  const steep = [u / length, v / length];
  return [
    [flattest, steepest],
    [[-steep[1], steep[0]], steep],
  ];
}
