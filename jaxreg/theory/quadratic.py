"""The RSS is a quadratic, so its Hessian says exactly what a descent will do.

Along an eigenvector of the Hessian with eigenvalue `h`, a step of gradient descent multiplies the
distance to the optimum by `1 - step_size * h`. Everything here follows from that.
"""

import bisect
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxreg.arrays import ArrayLike, WithDtypes, column_dtypes
from jaxreg.engine import Descended, as_descended, checks
from jaxreg.errors import JaxregError
from jaxreg.loss import Params
from jaxreg.solvers import least_squares
from jaxreg.theory.noise import row_noise, settled_excess

MAX_COLUMNS = 5_000  # the Hessian is formed and diagonalised
MAX_CONDITION = 1e14  # beyond it, rounding makes the smallest eigenvalue
MAX_DOUBLINGS = 62  # of a count of steps, which is an int64
LONGEST_SWING = 2**20  # steps
STEPS_AT_ONCE = 2**10
_may_diverge = np.errstate(all="ignore")  # a diverging run overflows, and so does its prediction


def analyse(
    X: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    ridge: ArrayLike = 0.0,
    intercept: bool = True,
    scale: bool = True,
) -> "Quadratic":
    """A `Quadratic`, which predicts what the descents do from zero with the same arguments.

    It takes up to 5,000 columns and a condition number of 1e14, and cannot be traced.

    Args:
        X, y, weights, ridge, intercept: As for `least_squares`.
        scale: As for `gradient_descent`.

    >>> analyse([-1, 0, 1], [1, 3, 4], scale=False).max_step
    0.3333333333333333
    """
    rows = checks.numpy_rows(X, y, weights)
    if rows.X.shape[1] > MAX_COLUMNS:
        raise JaxregError(f"X has more columns than the limit for theory, {MAX_COLUMNS:,}")
    given = WithDtypes(rows.X, column_dtypes(X))
    best = least_squares(given, rows.y, weights=rows.weights, ridge=ridge, intercept=intercept)
    rank = int(best.rank)
    problem = as_descended(given, rows, ridge=ridge, intercept=intercept, scale=scale, rank=rank)
    values, vectors = np.linalg.eigh(problem.hessian)
    # Directions that the data do not determine have no gradient, so a descent never enters them.
    keep = np.s_[len(values) - rank :]
    values, vectors = values[keep], vectors[:, keep]
    if not len(values) or MAX_CONDITION * values[0] <= values[-1]:
        remedy = "drop nearly collinear columns" if scale else "set scale=True"
        raise JaxregError(f"the Hessian's condition number is over 1e14, past measuring; {remedy}")
    return Quadratic(
        hessian=problem.hessian,
        eigenvalues=values,
        _vectors=vectors,
        _optimum=vectors.T @ -problem.gradient / values[:, None],
        _directions=problem.to_params @ vectors,
        _problem=problem,
        # With many columns, the default step rests on an estimate of the largest eigenvalue.
        _default_step=1 / (problem.largest_curvature or values[-1]),
    )


def _check(**numbers: float) -> None:
    for name, value in numbers.items():
        checks.as_number(name, value)


@dataclass(frozen=True)
class Quadratic:
    """What `analyse` returns: exact predictions for one problem.

    Attributes:
        hessian: That of the problem that is descended, from autodiff, with the intercept first.
        eigenvalues: The Hessian's, in ascending order and without the zeros.
    """

    hessian: np.ndarray = field(repr=False)
    eigenvalues: np.ndarray
    _vectors: np.ndarray = field(repr=False)
    _optimum: np.ndarray = field(repr=False)  # along each eigenvector, for each target
    _directions: np.ndarray = field(repr=False)  # the eigenvectors, in the data's units
    _problem: Descended = field(repr=False)
    _default_step: float = field(repr=False)

    @property
    def condition_number(self) -> float:
        """The largest eigenvalue over the smallest."""
        return float(self.eigenvalues[-1] / self.eigenvalues[0])

    @property
    def max_step(self) -> float:
        """Longer steps diverge. Momentum raises this limit by the factor `1 + momentum`."""
        return float(2 / self.eigenvalues[-1])

    @property
    def best_step(self) -> float:
        """The step that converges fastest in the long run, without momentum."""
        return float(2 / (self.eigenvalues[0] + self.eigenvalues[-1]))

    @property
    def best_momentum(self) -> float:
        """The momentum that converges fastest, together with `best_step_with_momentum`."""
        root = self.condition_number**0.5
        return ((root - 1) / (root + 1)) ** 2

    @property
    def best_step_with_momentum(self) -> float:
        """The step that converges fastest, together with `best_momentum`."""
        return (1 + self.best_momentum) * self.best_step

    @_may_diverge
    def iterate(
        self, steps: ArrayLike, step_size: float | None = None, momentum: float = 0.0
    ) -> Params:
        """Where gradient descent is after some steps, as `Params` in the data's units.

        Args:
            steps: How many have been taken. An array gives an answer for each.
            step_size, momentum: As for `gradient_descent`.
        """
        travelled = self._optimum - self._remaining(steps, step_size, momentum)
        theta = self._problem.start + self._directions @ travelled * self._problem.y_scale
        params = Params(theta[..., 0, :], theta[..., 1:, :])
        return params if self._problem.rows.y.ndim == 2 else Params(*(a[..., 0] for a in params))

    @_may_diverge
    def gradient_norm(
        self, steps: ArrayLike, step_size: float | None = None, momentum: float = 0.0
    ) -> np.ndarray:
        """The gradient's length after some steps, as a history records it.

        Args:
            steps, step_size, momentum: As for `Quadratic.iterate`.
        """
        gradient = self.eigenvalues[:, None] * self._remaining(steps, step_size, momentum)
        return np.hypot.reduce(np.hypot.reduce(gradient, -1, initial=0), -1)

    @_may_diverge
    def excess(
        self, steps: ArrayLike, step_size: float | None = None, momentum: float = 0.0
    ) -> np.ndarray:
        """The RSS, with any ridge penalty, above its minimum after some steps.

        Args:
            steps, step_size, momentum: As for `Quadratic.iterate`.
        """
        remaining = self._remaining(steps, step_size, momentum) * self._problem.y_scale
        return (self.eigenvalues[:, None] * remaining**2).sum((-2, -1)) / 2

    def steps_needed(
        self,
        step_size: float | None = None,
        momentum: float = 0.0,
        *,
        atol: float = 0.0,
        rtol: float = 1e-10,
    ) -> float:
        """The steps that `gradient_descent` takes with these options: `inf` if it never arrives.

        Args:
            step_size, momentum, atol, rtol: As for `gradient_descent`.
        """
        if (tolerance := self._tolerance(atol, rtol)) is None:
            return np.inf

        def arrived(steps: ArrayLike) -> Any:
            return self.gradient_norm(steps, step_size, momentum) <= tolerance

        # The first power of two that is enough bounds the search.
        enough = arrived(2 ** np.arange(MAX_DOUBLINGS))
        if not enough.any():
            return np.inf
        found = bisect.bisect_left(range(2 ** int(enough.argmax())), True, key=arrived)
        if momentum:  # the gradient's length swings, and the run stops at its first dip
            for start in range(max(0, found - LONGEST_SWING), found, STEPS_AT_ONCE):
                dips = arrived(start + np.arange(STEPS_AT_ONCE))
                if dips.any():
                    return start + int(dips.argmax())
        return found

    def conjugate_gradient_steps(self, *, atol: float = 0.0, rtol: float = 1e-10) -> float:
        """The most steps that `conjugate_gradient` needs to reach these tolerances.

        With `root` that of the condition number, k steps shrink the gradient by a factor of `2 *
        root * ((root - 1) / (root + 1))**k` or better. Clustered eigenvalues need fewer.

        Args:
            atol, rtol: As for `gradient_descent`.
        """
        if (tolerance := self._tolerance(atol, rtol)) is None:
            return np.inf
        first, root = float(self.gradient_norm(0)), self.condition_number**0.5
        if first <= tolerance:
            return 0
        if root == 1:
            return 1
        return math.ceil(math.log(2 * root * first / tolerance) / math.log1p(2 / (root - 1)))

    def noise_floor(self, step_size: float, batch_size: int = 1) -> float:
        """The mean `excess` at which SGD settles: `inf` if it does not.

        It holds for `sampling="replacement"` and `average=False`.

        Args:
            step_size: The constant that multiplies the gradient summed over a batch.
            batch_size: The rows in a step.
        """
        _check(step_size=step_size)
        batch_size = checks.as_count("batch_size", batch_size, least=1)
        noise = row_noise(self._problem, self._vectors, self.eigenvalues, self._optimum)
        return settled_excess(noise, step_size, batch_size)

    def _tolerance(self, atol: float, rtol: float) -> float | None:
        """The gradient's length at which a run stops, or None if it has no such stop."""
        _check(atol=atol, rtol=rtol)
        return max(atol, rtol * float(self.gradient_norm(0))) if atol or rtol else None

    def _remaining(self, steps: ArrayLike, step_size: float | None, momentum: float) -> np.ndarray:
        """The distance to the optimum along each eigenvector."""
        step_size = self._default_step if step_size is None else step_size
        _check(step_size=step_size, momentum=momentum)
        left = np.asarray(steps, np.int64)
        if (left < 0).any() or (left != steps).any():
            raise JaxregError("steps must be whole and not negative")
        # One step maps (distance now, distance before) by this matrix; square it to go far.
        matrix = np.zeros((len(self.eigenvalues), 2, 2))
        matrix[:, 0, 1], matrix[:, 1, 0] = -momentum, 1
        matrix[:, 0, 0] = 1 + momentum - step_size * self.eigenvalues
        pair = np.ones((*left.shape, len(matrix), 2, 1))
        while left.any():
            pair = np.where((left & 1)[..., None, None, None], matrix @ pair, pair)
            matrix, left = matrix @ matrix, left >> 1
        return pair[..., 0, :] * self._optimum
