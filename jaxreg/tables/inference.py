"""Standard errors, leverage and influence. Whatever is undefined is NaN."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxreg.engine.solution import Solution
from jaxreg.errors import JaxregError
from jaxreg.linalg.factor import Factor
from jaxreg.linalg.rows import Rows
from jaxreg.linalg.survey import is_constant

INTERCEPT = "(intercept)"
ERRORS = ("classical", "HC0", "HC1", "HC2", "HC3")
EPS = np.finfo(float).eps
NEGLIGIBLE = 1e-8  # a share of a length that is put down to rounding; about the root of EPS
ROUNDING_MARGIN = 30  # one row's rounding can be this many times the typical
NESTING_TOLERANCE = 1e-4  # the sine of an angle; raw powers lose many digits to rounding
BLOCK_CELLS = 2_000_000


@dataclass(frozen=True)
class Inference:
    """It works in whitened coordinates, where the weighted design `[1, X]` is orthonormal."""

    solution: Solution
    factor: Factor
    n_rows: int
    ridge: float
    errors: str
    precision: np.ndarray  # the machine epsilon that each column of `[X, y]` came with
    loaded: Rows | None  # None if the file was streamed
    clusters: np.ndarray | None  # each row's, numbered from 0
    log_weights: float  # their sum

    @property
    def rows(self) -> Rows:
        if self.loaded is None:
            raise JaxregError(
                "this needs the rows, and the file was streamed; fit with stream=False"
            )
        return self.loaded

    @property
    def has_intercept(self) -> bool:
        return bool(self.factor.frame.intercept_gain)

    @property
    def is_tall(self) -> bool:
        return self.n_rows > len(self.constant)

    @property
    def degrees_of_freedom(self) -> float:
        """Of the residuals. A ridge fit has no whole number of them."""
        count = self.n_rows - int(self.solution.rank)
        return np.nan if self.ridge or count < 1 else count

    @property
    def is_classical(self) -> bool:
        return self.errors == "classical" and self.clusters is None

    @property
    def n_clusters(self) -> int:
        return 0 if self.clusters is None else int(self.clusters.max()) + 1

    @property
    def test_degrees_of_freedom(self) -> float:
        """Of t and F. Clustered errors are estimated from one sum for each cluster."""
        if self.clusters is None or np.isnan(self.degrees_of_freedom):
            return self.degrees_of_freedom
        return self.n_clusters - 1 or np.nan

    @property
    def variance(self) -> float:
        return float(self.solution.rss / self.degrees_of_freedom)

    @property
    def r_squared(self) -> float:
        spread, mean = self.factor.survey.spread[-1], self.factor.frame.y_mean[0]
        if is_constant(spread, mean):
            return np.nan
        return float(1 - self.solution.rss / self.factor.total / spread / spread)

    @property
    def total_sum_of_squares(self) -> float:
        return float(self.factor.total * self.factor.survey.spread[-1] ** 2)

    @property
    def log_likelihood(self) -> float:
        """Of normal errors with the variance RSS / n, divided by each row's weight."""
        if np.isnan(self.variance) or self.exact or self.unsettled:
            return np.nan
        n = self.n_rows
        return float(self.log_weights - n * (np.log(2 * np.pi * self.solution.rss / n) + 1)) / 2

    @property
    def vif(self) -> np.ndarray:
        """The diagonal of the inverse of the columns' correlations."""
        sizes = self.factor.survey.spread[:-1] * self.factor.frame.x_gain
        is_blank = self.constant | self.collinear | bool(self.ridge)
        return np.where(is_blank, np.nan, (self.factor.whiten**2).sum(1) * sizes**2)

    @property
    def exact(self) -> bool:
        """Whether the residuals are only rounding, which makes any ratio to them meaningless."""
        return bool(np.sqrt(self.solution.rss / self.factor.total) <= self._rounding)

    @cached_property
    def _rounding(self) -> float:
        """Of a residual: that of the target, and of each column times its coefficient."""
        survey = self.factor.survey
        sizes = survey.spread + abs(survey.origin + survey.offset)
        terms = abs(np.r_[self.solution.coef, 1]) * sizes
        return float(terms @ self.precision + 3 * EPS * sizes[-1])

    @cached_property
    def unsettled(self) -> bool:
        """Whether a descent stopped over a third of a standard error from the optimum."""
        if self.solution.passes is None or self.exact:
            return False
        return bool((self._scores.sum(0) ** 2).sum() > self.variance / 9)

    @cached_property
    def constant(self) -> np.ndarray:
        frame = self.factor.frame  # with a ridge, even a constant column has a gain
        return (frame.x_gain == 0) | is_constant(self.factor.survey.spread[:-1], frame.x_mean)

    @cached_property
    def collinear(self) -> np.ndarray:
        """The columns whose coefficients can trade against others without changing the fit."""
        free = (self.factor.basis**2).sum(1) < 1 - 1e-12
        not_unique = self.solution.rank < len(free) + self.has_intercept
        return np.asarray(free & ~self.constant & not_unique)

    @cached_property
    def stderr(self) -> np.ndarray:
        """Of the intercept and the coefficients."""
        known = np.r_[self.intercept_is_determined, ~self.constant & ~self.collinear]
        return np.where(known, self._deviation(self._to_params), np.nan)

    @property
    def untestable(self) -> np.ndarray:
        """The parameters whose standard error is made of rounding, as a robust one can be."""
        row_size = np.sqrt(self.factor.total / self.n_rows) * self._rounding
        return self.stderr <= row_size * np.hypot.reduce(self._to_params, axis=1)

    @property
    def intercept_is_determined(self) -> bool:
        at_zero = np.zeros((1, len(self.constant)))
        return self.has_intercept and bool(self._agree_on(at_zero)[0])

    def is_determined(self, X: np.ndarray) -> np.ndarray:
        """Whether the data fix each new row's fitted value."""
        constants = self.factor.frame.x_mean[self.constant]
        rtol = ROUNDING_MARGIN * self.precision[:-1][self.constant] + 1e-12
        as_fitted = abs(X[:, self.constant] - constants) <= rtol * abs(constants)
        return self._agree_on(X) & as_fitted.all(1)

    def fitted_stderr(self, X: np.ndarray) -> np.ndarray:
        return np.where(self.is_determined(X), self._deviation(self._whiten(X)), np.nan)

    @cached_property
    def residuals(self) -> np.ndarray:
        return self.rows.y - self.solution.intercept - self.rows.X @ self.solution.coef

    @cached_property
    def leverage(self) -> np.ndarray:
        blocks = np.array_split(self.rows.X, self.rows.X.size // BLOCK_CELLS + 1)
        return self.weights * np.concatenate([(self._whiten(X) ** 2).sum(1) for X in blocks])

    @property
    def alone(self) -> np.ndarray:
        """The rows that alone fix a parameter, and so cannot be left out."""
        return self.leverage >= 1 - 1e-10

    @property
    def influence(self) -> np.ndarray:
        """For each row, the parameters less what they would be without it."""
        return self._scores / self._unexplained_share[:, None] @ self._to_params.T

    @property
    def cooks_distance(self) -> np.ndarray:
        moved = (self._scores**2).sum(1) / self._unexplained_share**2
        return moved / (np.nan if self.exact else self.variance * self.solution.rank)

    @property
    def studentised_residuals(self) -> np.ndarray:
        """Each residual over its standard error, with the noise estimated from the other rows."""
        df = self.degrees_of_freedom
        if self.exact or not df > 1:
            return np.full(self.n_rows, np.nan)
        internal = self.residuals * np.sqrt(self.weights / self._unexplained_share / self.variance)
        return internal * np.sqrt((df - 1) / np.maximum(df - internal**2, EPS * df))

    @cached_property
    def covariance_root(self) -> np.ndarray:
        """R, with R'R the robust covariance of the whitened parameters: the scores' sandwich."""
        n, df = self.n_rows, self.degrees_of_freedom
        if self.clusters is not None:
            sums = np.zeros((self.n_clusters, 1 + self.factor.whiten.shape[1]))
            np.add.at(sums, self.clusters, self._scores)
            inflation = self.n_clusters / self.test_degrees_of_freedom * (n - 1) / df
            return np.linalg.qr(sums, mode="r") * inflation**0.5
        share = self._unexplained_share
        inflations = {"HC0": 1, "HC1": n / df, "HC2": 1 / share, "HC3": 1 / share**2}
        roots = np.nan_to_num(inflations[self.errors] * np.ones(n)) ** 0.5
        return np.asarray(np.linalg.qr(self._scores * roots[:, None], mode="r"))

    def rests_on_one_row(self, directions: np.ndarray) -> np.ndarray:
        """Whether each whitened direction needs the HC2 or HC3 term of a row of leverage 1: 0/0."""
        if self.errors not in ("HC2", "HC3"):
            return np.zeros(len(directions), bool)
        lone_rows = self._whiten(self.rows.X[self.alone]) * self.weights[self.alone, None] ** 0.5
        sizes = np.hypot.reduce(directions, axis=1)
        return (abs(directions @ lone_rows.T) > NEGLIGIBLE * sizes[:, None]).any(1)

    @property
    def orthonormal_design(self) -> np.ndarray:
        return self._whiten(self.rows.X) * self.weights[:, None] ** 0.5

    def whitened_fit(self, without_mean: bool) -> np.ndarray:
        """Where the mean does not matter, leaving it out keeps the digits of the rest."""
        y = self.rows.y - self.factor.frame.y_mean[0] if without_mean else self.rows.y
        return self.orthonormal_design.T @ (self.weights**0.5 * y)

    def spans(self, other: "Inference") -> bool:
        """Whether this model can fit all that another can, on the same rows."""
        ours, theirs = self.orthonormal_design, other.orthonormal_design
        outside = np.linalg.norm(theirs - ours @ (ours.T @ theirs), axis=0)
        return bool((outside <= NESTING_TOLERANCE).all())

    @property
    def weights(self) -> np.ndarray:
        return np.ones(self.n_rows) if self.rows.weights is None else self.rows.weights

    @property
    def _scores(self) -> np.ndarray:
        return (self.weights * self.residuals)[:, None] * self._whiten(self.rows.X)

    @property
    def _unexplained_share(self) -> np.ndarray:
        return np.where(self.alone, np.nan, 1 - self.leverage)

    def _standardise(self, X: np.ndarray) -> np.ndarray:
        return (
            X - self.factor.survey.origin[:-1] - self.factor.survey.offset[:-1]
        ) * self.factor.frame.x_gain

    def _whiten(self, X: np.ndarray) -> np.ndarray:
        ones = np.full(len(X), float(self.has_intercept))
        return np.c_[ones, self._standardise(X) @ self.factor.whiten] / self.factor.total**0.5

    @cached_property
    def _to_params(self) -> np.ndarray:
        """The intercept is the fitted value at zero, and a coefficient that value's slope."""
        slopes = self.factor.frame.x_gain[:, None] * self.factor.whiten / self.factor.total**0.5
        return np.vstack(
            [self._whiten(np.zeros((1, len(slopes)))), np.pad(slopes, ((0, 0), (1, 0)))]
        )

    def _agree_on(self, X: np.ndarray) -> np.ndarray:
        """Whether all the solutions agree on each row's fitted value."""
        z, basis = self._standardise(X)[:, self.collinear], self.factor.basis[self.collinear]
        outside = np.linalg.norm(z - z @ basis @ basis.T, axis=1)
        noise = np.linalg.norm(self.factor.survey.noise[self.collinear])
        return outside <= (NEGLIGIBLE + ROUNDING_MARGIN * noise) * (1 + np.linalg.norm(z, axis=1))

    def _deviation(self, directions: np.ndarray) -> np.ndarray:
        """The standard error along each whitened direction."""
        size = np.hypot.reduce(directions, axis=1)
        if np.isnan(self.test_degrees_of_freedom):
            return size * np.nan
        if self.is_classical:
            return size * self.variance**0.5
        robust = np.hypot.reduce(directions @ self.covariance_root.T, axis=1)
        return np.where(self.rests_on_one_row(directions), np.nan, robust)
