"""Fit a table by every solver, side by side."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.arrays import ArrayLike
from jaxreg.engine import Rows
from jaxreg.errors import JaxregError
from jaxreg.loss import Params, rss
from jaxreg.solvers import Solution
from jaxreg.solvers.sgd import default_batch_size, default_max_passes
from jaxreg.tables.design.columns import Roles
from jaxreg.tables.fitting import SOLVERS, open_matrix, solve, split_options, unstreamed
from jaxreg.tables.results.notes import notes_on_the_table

COMPARED_SGD_STEPS = 1_000_000  # a second or two; on few rows its default is 20 times as many


def compare(
    data: Any,
    target: str | None = None,
    features: Sequence[str] | None = None,
    *,
    formula: str | None = None,
    weights: str | pd.Series | None = None,
    ridge: ArrayLike = 0.0,
    intercept: bool = True,
    **options: Any,
) -> pd.DataFrame:
    """Run each solver with its defaults, but SGD for a million steps at most.

    In the DataFrame, a solver's row has its intercept and coefficients, `excess_rss` above the
    minimum (with any ridge penalty), `steps`, `seconds` once compiled, and `status`.
    `.attrs["notes"]` says what was done to the table.

    Args:
        data, target, features, formula, weights, ridge, intercept: As for `fit`.
        **options: Those of `fit` that say how to read the table.
    """
    form, _ = split_options(options, "least_squares")
    roles, form = Roles(target=target, weights=weights), unstreamed(form)
    matrix = open_matrix(data, roles, features, formula=formula, intercept=intercept, form=form)
    if not matrix.terms:
        raise JaxregError("the formula has no term but the intercept, so there is no race to run")
    rows, given, intercept = matrix.rows, matrix.for_a_solver(matrix.rows), matrix.intercept
    solutions, seconds = {}, {}
    for name in SOLVERS:
        solutions[name], seconds[name] = _timed(name, given, ridge=ridge, intercept=intercept)

    def describe(name: str) -> dict[str, Any]:
        solution = solutions[name]
        return {
            "excess_rss": excess_rss(solution, solutions["least_squares"], rows, ridge),
            "steps": int(solution.steps),
            "seconds": seconds[name],
            "status": solution.status.name.lower(),
        }

    figures = pd.DataFrame([describe(name) for name in SOLVERS])
    terms = [f"{t} (coef)" if t in ("intercept", *figures) else t for t in matrix.terms]
    params = pd.DataFrame(
        [np.hstack(s.params) for s in solutions.values()], columns=["intercept", *terms]
    )
    table = params.join(figures).set_axis(pd.Index(SOLVERS, name="solver"))
    table.attrs["notes"] = list(notes_on_the_table(matrix))
    return table


def _timed(solver: str, rows: Rows, **options: Any) -> tuple[Solution, float]:
    if solver != "least_squares":
        options["throw"] = False
        limit = "max_passes" if solver == "sgd" else "max_steps"
        solve(solver, rows, **options, **{limit: 0})  # this compiles it
    if solver == "sgd":
        n = len(rows.y)
        steps_in_a_pass = math.ceil(n / default_batch_size(n))
        options["max_passes"] = min(default_max_passes(n), COMPARED_SGD_STEPS // steps_in_a_pass)
    start = time.perf_counter()
    return solve(solver, rows, **options), time.perf_counter() - start


def excess_rss(solution: Solution, best: Solution, rows: Rows, ridge: ArrayLike = 0.0) -> float:
    """How far the objective is above its minimum, without subtracting two nearly equal sums."""
    level, slopes = solution.intercept - best.intercept, solution.coef - best.coef
    gap = rss(Params(level, slopes), rows.X, np.zeros_like(rows.y), rows.weights)
    return float(gap + np.asarray(ridge) * slopes @ slopes)
