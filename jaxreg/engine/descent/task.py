"""All that defines a problem, in a form that passes from one compiled program to the next."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.closed_form.factorise import factorise
from jaxreg.engine.closed_form.standardise import Survey, Terms, survey_in_blocks
from jaxreg.engine.descent.curvature import MAX_FACTORED
from jaxreg.engine.descent.custom_problem import custom_problem
from jaxreg.engine.descent.factored_hessian import steepest_direction
from jaxreg.engine.descent.problem import Problem
from jaxreg.engine.descent.robust import Bulk, bulk_of
from jaxreg.engine.descent.rss_problem import rss_problem
from jaxreg.engine.inputs.boundary import Data
from jaxreg.engine.numerics.rows import LARGE_BLOCK, Rows, subtract
from jaxreg.engine.numerics.tracing import compiled, without_derivatives
from jaxreg.loss import Loss, rss

# Up to each number of cells, rows are padded to one of this many sizes for each factor of 4.
PADDING = {2**15: 1, 2**18: 2, 2**20: 8}
FEWEST_ROWS = 64


class Task(NamedTuple):
    rows: Rows
    terms: Terms
    loss: Loss
    scale: bool
    summary: Factor | Survey
    bulk: Bulk
    x_is_centred: bool
    steepest: Any = None

    def problem(self) -> Problem:
        return self._problem(in_blocks=self.rows.X.size > LARGE_BLOCK)

    def differentiable_problem(self) -> Problem:
        problem = self._problem(in_blocks=False)
        return problem.following_the_data() if self.scale else problem

    def _problem(self, in_blocks: bool) -> Problem:
        shared = (self.rows, self.terms.ridge, self.summary, self.bulk)
        if self.loss is not rss:
            return custom_problem(self.loss, *shared, scale=self.scale)
        centred = self.x_is_centred
        problem = rss_problem(*shared, scale=self.scale, x_is_centred=centred, in_blocks=in_blocks)
        return replace(problem, steepest=self.steepest)


def set_task(
    data: Data, terms: Terms, *, loss: Loss, scale: bool, shortest: bool, padded: bool = False
) -> Task:
    """Make the passes over the data that come before the first step.

    `shortest` says that, of many solutions, the run is to reach the shortest in the data's units.
    """
    rows, centred, steepest = data.rows, False, None
    terms = terms._replace(own_units=shortest and not has_a_short_side(rows))  # see `shortest.py`
    summary, bulk = data.compute(_summarise, rows, terms)
    if data.on_host:  # copy `X` once, to where each stretch of the run can read it in place
        centred = is_centred(loss, scale)
        origin = np.asarray(summary.frame.x_mean) if centred else 0
        rows = rows._replace(X=subtract(np.asarray(rows.X), origin))
        rows = _pad(rows) if padded else rows
        if isinstance(summary, Factor) and not rows.with_y_in_columns().many:
            # NumPy finds it sooner than XLA compiles the search.
            steepest = data.compute(steepest_direction, summary, bool(scale))
    return Task(
        rows=rows,
        terms=terms,
        loss=loss,
        scale=bool(scale),
        summary=summary,
        bulk=bulk,
        x_is_centred=centred,
        steepest=steepest,
    )


@compiled
def largest_curvature(task: Task) -> Any:
    return task.problem().hessian.largest_eigenvalue()


def has_a_short_side(rows: Rows) -> bool:
    """Whether the products of either the rows or the columns are cheap to factor."""
    return min(rows.X.shape) <= MAX_FACTORED


def is_centred(loss: Loss, scale: bool) -> bool:
    """Only `rss` is known not to mind centred data."""
    return bool(scale) and loss is rss


def can_pad(data: Data, loss: Loss) -> bool:
    """With rows of weight 0, so that tables of many sizes share a few compiled programs.

    Only `rss` is known to ignore such rows.
    """
    small = data.rows.X.shape[1] * data.rows.y.size <= max(PADDING)
    return data.on_host and loss is rss and small and not data.rows.wide


def _pad(rows: Rows) -> Rows:
    n, cells = len(rows.X), rows.X.shape[1] * rows.y.size
    sizes = next(sizes for limit, sizes in PADDING.items() if cells <= limit)
    room = max(FEWEST_ROWS, round(4 ** (math.ceil(math.log2(n) / 2 * sizes) / sizes)))
    weights = np.zeros(room)
    weights[:n] = 1 if rows.weights is None else rows.weights
    padded = rows._replace(weights=None).take(np.minimum(np.arange(room), n - 1))
    return padded._replace(weights=weights)


def _summarise(rows: Rows, terms: Terms) -> tuple[Factor | Survey, Bulk]:
    """These have no derivatives: a fit gets its own from the equation of the optimum."""
    rows, terms = without_derivatives((rows.with_y_in_columns(), terms))
    summarise = factorise if rows.X.shape[1] <= MAX_FACTORED else survey_in_blocks
    return summarise(rows, terms), bulk_of(rows)
