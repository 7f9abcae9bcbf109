"""A fit with names on it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from jaxreg.errors import JaxregError
from jaxreg.solvers import Solution
from jaxreg.tables.design.new_rows import NewRows
from jaxreg.tables.results.hypotheses import FTest, overall_f_test
from jaxreg.tables.results.inference import INTERCEPT, Inference
from jaxreg.tables.results.notes import notes_on_the_figures
from jaxreg.tables.results.summary import Summary


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """What `fit` returns. A figure that is undefined is NaN, and `notes` says why.

    A pickled one opens only in the version of jaxreg that made it. To keep a fit, store its
    `solution` or its `table()`.

    Attributes:
        target: The name of what was predicted.
        solver: The name of the solver that ran.
        coef: The coefficients, as a Series by term.
        n_rows: The rows that were fitted.
        n_missing: The rows that were dropped for a missing value.
        missing_in: For each column, how many of those rows it lacked a value in.
        n_zero_weight: The rows that were left out for a weight of 0.
        left_out: The columns that were not used, and why.
        dates: The terms, and the target, that count days since 1970.
    """

    target: str
    solver: str
    coef: pd.Series
    n_rows: int
    n_missing: int
    missing_in: dict[str, int]
    n_zero_weight: int
    left_out: dict[str, str]
    dates: list[str]
    _inference: Inference
    _new_rows: NewRows
    _notes: list[str]  # on the table
    _index: pd.Index | None

    @property
    def solution(self) -> Solution:
        """The solver's own result."""
        return self._inference.solution

    @property
    def intercept(self) -> float:
        """The fitted value where all terms are 0, or 0 if the model has no intercept."""
        return float(self.solution.intercept)

    @property
    def stderr(self) -> pd.Series:
        """The standard error of each coefficient, of the kind that `fit` was asked for."""
        return pd.Series(self._inference.stderr[1:], self.coef.index, name="stderr")

    @property
    def intercept_stderr(self) -> float:
        """The standard error of the intercept."""
        return float(self._inference.stderr[0])

    @property
    def rss(self) -> float:
        """The weighted residual sum of squares, without any ridge penalty."""
        return float(self.solution.rss)

    @property
    def r_squared(self) -> float:
        """R²: about the mean of the target, or about zero if there is no intercept."""
        return self._inference.r_squared

    @property
    def adjusted_r_squared(self) -> float:
        """R², with each sum of squares divided by its degrees of freedom."""
        before = self.n_rows - self._inference.has_intercept
        return 1 - (1 - self.r_squared) * before / self._inference.degrees_of_freedom

    @property
    def residual_sd(self) -> float:
        """The estimated standard deviation of the noise, in a row of weight 1."""
        return self._inference.variance**0.5

    @property
    def f_statistic(self) -> float:
        """For all coefficients being zero. Under robust or clustered errors it is Wald's."""
        return self._f_test.statistic

    @property
    def f_p_value(self) -> float:
        """The p-value of `f_statistic`."""
        return self._f_test.p_value

    @cached_property
    def _f_test(self) -> FTest:
        return overall_f_test(self._inference)

    @property
    def aic(self) -> float:
        """Akaike's information criterion, from the normal likelihood.

        As in statsmodels, the variance does not count as a parameter. R counts it.
        """
        return 2 * int(self.solution.rank) - 2 * self._inference.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        penalty = int(self.solution.rank) * math.log(self.n_rows)
        return penalty - 2 * self._inference.log_likelihood

    @property
    def vif(self) -> pd.Series:
        """Variance inflation factors: 1 / (1 - R²) of each term, fitted on the others."""
        return pd.Series(self._inference.vif, self.coef.index, name="vif")

    @property
    def studentised_residuals(self) -> pd.Series:
        """Each residual over its standard error, with the noise estimated from the other rows."""
        values = self._inference.studentised_residuals
        return pd.Series(values, self._index, name="studentised_residual")

    @property
    def residuals(self) -> pd.Series:
        """The target less the fitted value, for each fitted row."""
        return pd.Series(self._inference.residuals, self._index, name="residual")

    @property
    def fitted(self) -> pd.Series:
        """The fitted value of each fitted row."""
        return (self._inference.rows.y - self.residuals).rename(self.target)

    @property
    def weights(self) -> pd.Series:
        """The weight of each fitted row: 1 if none were given."""
        return pd.Series(self._inference.weights, self._index, name="weight")

    @property
    def design(self) -> pd.DataFrame:
        """The rows that were fitted, with a column for each coefficient."""
        return pd.DataFrame(self._inference.rows.X, self._index, self.coef.index)

    @property
    def leverage(self) -> pd.Series:
        """How much each row's target moves its own fitted value: the hat matrix's diagonal."""
        return pd.Series(self._inference.leverage, self._index, name="leverage")

    @property
    def cooks_distance(self) -> pd.Series:
        """How far leaving each row out would move the fitted values, in Cook's measure."""
        return pd.Series(self._inference.cooks_distance, self._index, name="cooks_distance")

    @property
    def influence(self) -> pd.DataFrame:
        """For each row, each parameter less what it would be without that row."""
        table = pd.DataFrame(self._inference.influence, self._index, [INTERCEPT, *self.coef.index])
        return table.iloc[:, 0 if self._inference.has_intercept else 1 :]

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Each parameter's `coef`, `stderr`, `t`, `p` and interval from `lower` to `upper`.

        Args:
            level: The confidence of the intervals, between 0 and 1.
        """
        inference = self._inference
        coef, stderr = np.r_[self.intercept, self.coef], inference.stderr
        t = coef / (np.nan if inference.exact or inference.unsettled else stderr)
        margin = self._t_quantile(level) * stderr
        p = 2 * stdtr(inference.test_degrees_of_freedom, -abs(t))
        columns = dict(coef=coef, stderr=stderr, t=t, p=p, lower=coef - margin, upper=coef + margin)
        table = pd.DataFrame(columns, [INTERCEPT, *self.coef.index])
        return table.iloc[0 if inference.has_intercept else 1 :]

    def predict(
        self, new_rows: Any, interval: str | None = None, level: float = 0.95, **form: Any
    ) -> pd.Series | pd.DataFrame:
        """A prediction for each new row, with its index.

        It is NaN if the row lacks a value, or if collinear or constant columns leave it open. A
        level that the fit never saw is an error.

        Args:
            new_rows: A table or a file, whose columns are matched by name and read as `fit` read
                them. It needs only those that were fitted.
            interval: "confidence" for the line, or "prediction" for a new row of weight 1. The
                result is then a DataFrame of `prediction`, `lower` and `upper`.
            level: As for `Model.table`.
            **form: The options of `fit` that say how to read a file.
        """
        if interval not in (None, "confidence", "prediction"):
            raise JaxregError(f"interval must be 'confidence' or 'prediction', not {interval!r}")
        (X, index), inference = self._new_rows.encode(new_rows, form), self._inference
        line = self.intercept + X @ self.solution.coef
        # With few rows, or a ridge on every term, the chosen solution is the model.
        if inference.is_tall and not inference.factor.moments.has_ridge:
            line = np.where(inference.whiten.is_determined(X), line, np.nan)
        if interval is None:
            return pd.Series(line, index, name=self.target)
        own_noise = self.residual_sd if interval == "prediction" else 0
        margin = self._t_quantile(level) * np.hypot(inference.fitted_stderr(X), own_noise)
        return pd.DataFrame(dict(prediction=line, lower=line - margin, upper=line + margin), index)

    def summary(self, level: float = 0.95) -> Summary:
        """The fit as text, which shows as a table in a notebook.

        Args:
            level: As for `Model.table`.
        """
        inference, steps = self._inference, int(self.solution.steps)
        how = (
            f"in {steps:,} step{'s' * (steps != 1)}"
            if self.solver != "least_squares"
            else "in closed form"
        )
        kind = "" if inference.has_intercept else " (uncentred, as there is no intercept)"
        figures = {
            f"R²{kind}": self.r_squared,
            "adjusted R²": self.adjusted_r_squared,
            "residual deviation": self.residual_sd,
            "degrees of freedom": inference.degrees_of_freedom,
            "RSS": self.rss,
            "F" if inference.is_classical else "F (Wald)": self.f_statistic,
            "p of F": self.f_p_value,
            "AIC": self.aic,
            "BIC": self.bic,
        }
        table = self.table(level).rename(
            columns=lambda c: f"{100 * level:g}% {c}" if c in ("lower", "upper") else c
        )
        title = f"{self.target}, fitted to {self.n_rows:,} rows by {self.solver} {how}"
        return Summary(title, table.dropna(axis=1, how="all"), figures, self.notes)

    @property
    def notes(self) -> list[str]:
        """What was left out, and why any figure is undefined."""
        return [*self._notes, *notes_on_the_figures(self._inference, self._f_test, self.coef.index)]

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _t_quantile(self, level: float) -> float:
        if not 0 < level < 1:
            raise JaxregError(f"level must be between 0 and 1, not {level}")
        if self._inference.unsettled:
            return np.nan
        return stdtrit(self._inference.test_degrees_of_freedom, (1 + level) / 2)
