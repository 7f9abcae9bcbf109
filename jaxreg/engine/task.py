"""All that defines a problem, in a form that passes from one compiled program to the next."""

from typing import NamedTuple

import numpy as np

from jaxreg.engine.boundary import Data
from jaxreg.engine.bulk import Bulk, bulk_of
from jaxreg.engine.custom_problem import custom_problem
from jaxreg.engine.problem import Problem
from jaxreg.engine.rss_problem import rss_problem
from jaxreg.linalg.factor import Factor
from jaxreg.linalg.factorise import factorise
from jaxreg.linalg.rows import Rows, subtract
from jaxreg.linalg.survey import Terms
from jaxreg.loss import Loss, rss
from jaxreg.tracing import without_derivatives


class Task(NamedTuple):
    rows: Rows
    terms: Terms
    loss: Loss
    scale: bool
    factor: Factor
    bulk: Bulk
    x_is_centred: bool

    def problem(self) -> Problem:
        shared = (self.rows, self.terms.ridge, self.factor)
        if self.loss is rss:
            return rss_problem(*shared, self.bulk, scale=self.scale, x_is_centred=self.x_is_centred)
        return custom_problem(self.loss, *shared, self.bulk, scale=self.scale)

    def differentiable_problem(self) -> Problem:
        return self.problem().following_the_data() if self.scale else self.problem()


def set_task(data: Data, terms: Terms, *, loss: Loss, scale: bool) -> Task:
    """Make the passes over the data that come before the first step."""
    rows, centred = data.rows, False
    factor, bulk = data.compute(_survey, rows, terms)
    if data.on_host:  # copy `X` once, to where each stretch of the run can read it in place
        centred = is_centred(loss, scale)
        origin = np.asarray(factor.frame.x_mean) if centred else 0
        rows = rows._replace(X=subtract(np.asarray(rows.X), origin))
    return Task(rows, terms, loss, bool(scale), factor, bulk, x_is_centred=centred)


def is_centred(loss: Loss, scale: bool) -> bool:
    """Only `rss` is known not to mind centred data."""
    return bool(scale) and loss is rss


def _survey(rows: Rows, terms: Terms) -> tuple[Factor, Bulk]:
    """These have no derivatives: a fit gets its own from the equation of the optimum."""
    rows, terms = without_derivatives((rows.with_y_in_columns(), terms))
    return factorise(rows, terms), bulk_of(rows)
