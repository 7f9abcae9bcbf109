"""Standard errors, leverage and influence. Whatever is undefined is NaN."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxreg.engine import Factor, Rows, is_constant
from jaxreg.errors import JaxregError
from jaxreg.solvers import Solution
from jaxreg.tables.reading.table import rows_in_a_chunk
from jaxreg.tables.results.whitening import NEGLIGIBLE, Whitening

INTERCEPT = "(intercept)"
ERRORS = ("classical", "HC0", "HC1", "HC2", "HC3")
EPS = np.finfo(float).eps
FULL_LEVERAGE = 1 - 1e-10


@dataclass(frozen=True)
class Inference:
    solution: Solution
    factor: Factor
    n_rows: int
    ridge: float  # the largest, if each term has its own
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

    @cached_property
    def whiten(self) -> Whitening:
        return Whitening(self.factor, self.precision[:-1])

    @property
    def has_intercept(self) -> bool:
        return self.whiten.has_intercept

    @property
    def is_tall(self) -> bool:
        return self.n_rows > len(self.whiten.constant)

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
        spread, mean = self.factor.moments.std[-1], self.factor.moments.units.y_mean[0]
        if is_constant(spread, mean):
            return np.nan
        return float(1 - self.solution.rss / self.factor.moments.total / spread / spread)

    @property
    def total_sum_of_squares(self) -> float:
        return float(self.factor.moments.total * self.factor.moments.std[-1] ** 2)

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
        sizes = self.factor.moments.std[:-1] * self.factor.moments.x_inverse_scale
        is_blank = self.whiten.constant | self.whiten.collinear | bool(self.ridge)
        return np.where(is_blank, np.nan, (self.factor.inverse_root**2).sum(1) * sizes**2)

    @property
    def exact(self) -> bool:
        """Whether the residuals are only rounding, which makes any ratio to them meaningless."""
        return bool(np.sqrt(self.solution.rss / self.factor.moments.total) <= self._rounding)

    @cached_property
    def _rounding(self) -> float:
        """Of a residual: that of the target, and of each column times its coefficient."""
        moments = self.factor.moments
        sizes = moments.std + abs(moments.mean)
        terms = abs(np.r_[self.solution.coef, 1]) * sizes
        return float(terms @ self.precision + 3 * EPS * sizes[-1])

    @cached_property
    def unsettled(self) -> bool:
        """Whether a descent stopped over a third of a standard error from the optimum."""
        if self.solution.passes is None or self.exact:
            return False
        return bool((self._scores.sum(0) ** 2).sum() > self.variance / 9)

    @cached_property
    def stderr(self) -> np.ndarray:
        """Of the intercept and the coefficients."""
        known = np.r_[
            self.whiten.intercept_is_determined, ~self.whiten.constant & ~self.whiten.collinear
        ]
        return np.where(known, self._deviation(self.whiten.to_params), np.nan)

    @property
    def cancelled(self) -> np.ndarray:
        """The parameters whose robust standard error would be made of rounding."""
        return self._is_rounding(self.whiten.to_params)

    def fitted_stderr(self, X: np.ndarray) -> np.ndarray:
        return np.where(self.whiten.is_determined(X), self._deviation(self.whiten(X)), np.nan)

    @cached_property
    def residuals(self) -> np.ndarray:
        return self.rows.y - self.solution.intercept - self.rows.X @ self.solution.coef

    @cached_property
    def leverage(self) -> np.ndarray:
        size = rows_in_a_chunk(1 + self.rows.X.shape[1])
        blocks = np.split(self.rows.X, range(size, self.n_rows, size))
        return self.weights * np.concatenate([(self.whiten(X) ** 2).sum(1) for X in blocks])

    @property
    def alone(self) -> np.ndarray:
        """The rows that alone fix a parameter, and so cannot be left out."""
        return self.leverage >= FULL_LEVERAGE

    @property
    def influence(self) -> np.ndarray:
        """For each row, the parameters less what they would be without it."""
        return self._scores / self._unexplained_share[:, None] @ self.whiten.to_params.T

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
            sums = np.zeros((self.n_clusters, 1 + self.factor.inverse_root.shape[1]))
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
        lone_rows = self.whiten(self.rows.X[self.alone]) * self.weights[self.alone, None] ** 0.5
        sizes = np.hypot.reduce(directions, axis=1)
        return (abs(directions @ lone_rows.T) > NEGLIGIBLE * sizes[:, None]).any(1)

    @property
    def orthonormal_design(self) -> np.ndarray:
        return self.whiten(self.rows.X) * self.weights[:, None] ** 0.5

    @property
    def weights(self) -> np.ndarray:
        return np.ones(self.n_rows) if self.rows.weights is None else self.rows.weights

    @property
    def _scores(self) -> np.ndarray:
        return (self.weights * self.residuals)[:, None] * self.whiten(self.rows.X)

    @property
    def _unexplained_share(self) -> np.ndarray:
        return np.where(self.alone, np.nan, 1 - self.leverage)

    def _deviation(self, directions: np.ndarray) -> np.ndarray:
        """The standard error along each whitened direction."""
        size = np.hypot.reduce(directions, axis=1)
        if np.isnan(self.test_degrees_of_freedom):
            return size * np.nan
        if self.is_classical:
            return size * self.variance**0.5
        is_blank = self.rests_on_one_row(directions) | self._is_rounding(directions)
        return np.where(is_blank, np.nan, self._robust_deviation(directions))

    def _robust_deviation(self, directions: np.ndarray) -> np.ndarray:
        return np.hypot.reduce(directions @ self.covariance_root.T, axis=1)

    def _is_rounding(self, directions: np.ndarray) -> np.ndarray:
        """As when the rows that a direction rests on are fitted exactly, or their sums cancel."""
        if self.is_classical or self.exact or np.isnan(self.test_degrees_of_freedom):
            return np.zeros(len(directions), bool)
        row_size = np.sqrt(self.factor.moments.total / self.n_rows) * self._rounding
        noise = max(row_size, NEGLIGIBLE * self.variance**0.5) * np.hypot.reduce(directions, axis=1)
        return self._robust_deviation(directions) < noise
