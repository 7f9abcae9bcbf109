"""All that defines a problem, in a form that passes from one compiled program to the next."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.engine.custom_problem import custom_problem
from jaxreg.engine.problem import Problem
from jaxreg.engine.rss_problem import rss_problem
from jaxreg.linalg.factor import Factor
from jaxreg.linalg.factorise import factorise
from jaxreg.linalg.rows import Rows, subtract
from jaxreg.loss import Loss, rss
from jaxreg.tracing import without_derivatives


class Task(NamedTuple):
    rows: Rows
    ridge: Any
    loss: Loss
    intercept: bool
    scale: bool
    x_is_centred: bool = False

    def staged(self, factor: Factor) -> "Task":
        """Copy NumPy's `X` once, centred if need be, to where JAX can read it with no copy."""
        if not isinstance(self.rows.X, np.ndarray):
            return self
        centre = is_centred(self.loss, self.scale)
        X = subtract(self.rows.X, np.asarray(factor.frame.x_mean) if centre else 0)
        return self._replace(rows=self.rows._replace(X=X), x_is_centred=centre)

    def problem(self, factor: Factor) -> Problem:
        if self.loss is rss:
            return rss_problem(
                self.rows, self.ridge, factor, scale=self.scale, x_is_centred=self.x_is_centred
            )
        return custom_problem(self.loss, self.rows, self.ridge, factor, scale=self.scale)

    def differentiable_problem(self, factor: Factor) -> Problem:
        problem = self.problem(factor)
        return problem.following_the_data() if self.scale else problem


def factor_of(rows: Rows, ridge: Any, intercept: bool) -> Factor:
    """The factor has no derivatives: those come from the optimum's own equation."""
    return factorise(*without_derivatives((rows.with_y_in_columns(), ridge)), intercept)


def is_centred(loss: Loss, scale: bool) -> bool:
    """Only `rss` is known not to mind centred data."""
    return bool(scale) and loss is rss
