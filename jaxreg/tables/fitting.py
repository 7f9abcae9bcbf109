"""Fit a table by one solver."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxreg.arrays import ArrayLike
from jaxreg.engine import (
    Factor,
    Rows,
    accurate_factor,
    checks,
    column_precision,
    fit_chunks,
    for_numpy_input,
)
from jaxreg.errors import JaxregError
from jaxreg.loss import Params
from jaxreg.solvers import Solution, conjugate_gradient, gradient_descent, least_squares, sgd
from jaxreg.tables.design.columns import Roles, open_columns
from jaxreg.tables.design.formula import Formula
from jaxreg.tables.design.formula_matrix import formula_matrix
from jaxreg.tables.design.matrix import Matrix, blocks, load, plain_matrix
from jaxreg.tables.design.new_rows import NewRows
from jaxreg.tables.design.selection import Design
from jaxreg.tables.names import loosely
from jaxreg.tables.progress import progress_bar
from jaxreg.tables.reading.table import Format
from jaxreg.tables.results.inference import ERRORS, Inference
from jaxreg.tables.results.model import Model
from jaxreg.tables.results.notes import notes_on_the_table

SOLVERS: dict[str, Callable[..., Solution]] = {
    "least_squares": least_squares,
    "gradient_descent": gradient_descent,
    "sgd": sgd,
    "conjugate_gradient": conjugate_gradient,
}


def fit(
    data: Any,
    target: str | None = None,
    features: Sequence[str] | None = None,
    *,
    formula: str | None = None,
    solver: str = "least_squares",
    weights: str | pd.Series | None = None,
    ridge: ArrayLike = 0.0,
    intercept: bool = True,
    errors: str = "classical",
    cluster: str | pd.Series | None = None,
    **options: Any,
) -> Model:
    """Regress one column of a table on others, and return a `Model` with standard errors.

    Args:
        data: A pandas, Polars or Arrow table, or the path of a text, xlsx, Parquet or Stata file.
        target: The column to predict. Names may differ in letter case and spacing.
        features: The columns to predict it from: by default all others that can serve.
        formula: Such as "np.log(y) ~ a * b", in place of the target and the features.
        solver: "least_squares", "gradient_descent", "sgd" or "conjugate_gradient". For a table the
            first is the fastest, and its size limit holds for all.
        weights: A column's name, or a Series, which is matched by index. They are precisions: a row
            of weight 2 adds one degree of freedom, and a row of weight 0 none.
        ridge: One penalty, or one for each entry of `coef`. A fit with any has no inference.
        intercept: As for `least_squares`.
        errors: The kind of standard errors: "classical", or robust ones from "HC0" to "HC3".
        cluster: A column's name, or a Series, with labels of the groups within which errors may be
            correlated.
        **options: The solver's own, with a `seed` for SGD, or any of those below. A message names
            the one that a table needs.
        exclude: Columns to leave out.
        categorical: Columns whose cells are levels, as they are written.
        missing: Codes for a missing value, or a dictionary from a column to its own.
        totals: Whether to "drop" or "keep" rows that seem to hold totals.
        skip: Lines or rows to leave out, counted from 1, such as "6-7,205-".
        header: Whether the first row holds names. If not, they are "column 1" and so on.
        row_names: Whether each row starts with a name that has no header.
        sheet: The name of a workbook's sheet: by default the first visible one.
        encoding: That of a text file, if it is not UTF-8.
        separator: What stands between the cells of a text file.
        decimal: The decimal mark, "." or ",".
        date_format: As `strptime` takes it, with `%q` for a quarter.
        stream: Whether to read a file in chunks: by default if it is large.

    >>> fit(pd.DataFrame({"x": [0, 1, 2], "y": [1, 3, 5]}), "y").coef.to_dict()
    {'x': 2.0}
    """
    errors = {name.lower(): name for name in ERRORS}.get(str(errors).lower(), errors)
    checks.check_choice("solver", solver, SOLVERS)
    checks.check_choice("errors", errors, ERRORS)
    if cluster is not None and errors not in ("classical", "HC1"):
        raise JaxregError(f"clustered errors are robust already, and cannot also be {errors}")
    form, options = split_options(options, solver)
    if (solver, errors) != ("least_squares", "classical") or formula or cluster is not None:
        form = unstreamed(form)
    roles = Roles(target=target, weights=weights, cluster=cluster)
    matrix = open_matrix(data, roles, features, formula=formula, intercept=intercept, form=form)

    if matrix.rows is None:
        chunks = (matrix.for_a_solver(rows) for rows, _ in blocks(matrix))
        solution, factor = fit_chunks(chunks, ridge=ridge, intercept=intercept, throw=True)
    else:
        rows = matrix.for_a_solver(matrix.rows)
        solution, factor = _solve_and_factor(solver, rows, ridge, matrix.intercept, options)
    if not matrix.terms:
        solution, factor = _without_the_stand_in(solution, factor)
    inference = Inference(
        solution=solution,
        factor=factor,
        n_rows=matrix.design.tally.n_rows,
        ridge=float(np.max(ridge)),
        errors=errors,
        precision=column_precision(matrix.dtypes, len(matrix.dtypes), np.dtype(float)),
        loaded=matrix.rows,
        clusters=matrix.clusters,
        log_weights=matrix.design.tally.log_weights,
    )
    return _model(matrix, solver, inference)


def open_matrix(
    data: Any, roles: Roles, features: Any, *, formula: str | None, intercept: bool, form: Format
) -> Matrix:
    """It is loaded, unless the table is streamed."""
    if formula is not None:
        if roles.target is not None or features is not None:
            raise JaxregError("a formula names the target and the features; give it alone")
        return formula_matrix(data, Formula(formula, intercept), roles, form)
    matrix = plain_matrix(Design(open_columns(data, roles, features, form), intercept))
    return matrix if matrix.design.table.streamed else load(matrix)


def _model(matrix: Matrix, solver: str, inference: Inference) -> Model:
    design, tally = matrix.design, matrix.design.tally
    dates = {loosely(c.name) for c in design.columns if c.reading.kind == "date"}
    return Model(
        target=matrix.target,
        solver=solver,
        coef=pd.Series(inference.solution.coef, matrix.terms, name="coef"),
        n_rows=tally.n_rows,
        n_missing=tally.n_missing,
        missing_in=dict(tally.missing_in.most_common()),
        n_zero_weight=tally.n_zero_weight,
        left_out=design.left_out,
        dates=[name for name in [*matrix.terms, matrix.target] if loosely(name) in dates],
        _inference=inference,
        _new_rows=NewRows(matrix.features, design.form, len(design.table.names), matrix.encode),
        _notes=list(notes_on_the_table(matrix)),
        _index=matrix.index,
    )


def _without_the_stand_in(solution: Solution, factor: Factor) -> tuple[Solution, Factor]:
    """Take away the column of zeros with which `y ~ 1` was fitted."""
    old, none = factor.moments, np.zeros((0, 0))
    moments = old._replace(
        mean=old.mean[1:],
        mean_remainder=old.mean_remainder[1:],
        std=old.std[1:],
        inverse_scale=old.inverse_scale[1:],
        rounding=old.rounding[1:],
    )
    factor = factor._replace(moments=moments, basis=none, inverse_root=none)
    return solution._replace(params=Params(solution.intercept, np.zeros(0))), factor


def solve(solver: str, rows: Rows, **options: Any) -> Solution:
    """Run a solver by name. SGD takes a `seed`, 0 by default, in place of its key."""
    if solver == "sgd":
        with for_numpy_input():
            options.setdefault("key", jax.random.key(options.pop("seed", 0)))
    return SOLVERS[solver](rows.X, rows.y, weights=rows.weights, **options)


def _solve_and_factor(
    solver: str, rows: Rows, ridge: ArrayLike, intercept: bool, options: dict[str, Any]
) -> tuple[Solution, Factor]:
    """Standard errors need an accurate factor, and the closed form shares it."""
    if solver != "least_squares":
        solution = solve(solver, rows, ridge=ridge, intercept=intercept, **options)
        factor, _ = accurate_factor(rows, ridge=ridge, intercept=intercept)
        return solution._replace(rank=factor.rank), factor
    with progress_bar("Running least_squares", np.size(rows.X) > 10**6):
        factor, closed_form = accurate_factor(rows, ridge=ridge, intercept=intercept)
        if closed_form is None:
            return solve(solver, rows, ridge=ridge, intercept=intercept), factor
        return closed_form(), factor


def split_options(options: dict[str, Any], solver: str) -> tuple[Format, dict[str, Any]]:
    """Tell the options for reading from those for the solver."""
    reading = {field.name for field in fields(Format)}
    # Inference assumes a fit that converged, on the RSS.
    solving = set(inspect.signature(SOLVERS[solver]).parameters) - {"X", "y", "loss", "throw"}
    solving |= {"seed"} if solver == "sgd" else set()
    if unknown := options.keys() - reading - solving:
        raise JaxregError(f"{min(unknown)} is not an option for a table fitted by {solver}")
    form = Format(**{name: options[name] for name in reading & options.keys()})
    return form, {name: options[name] for name in solving & options.keys()}


def unstreamed(form: Format) -> Format:
    if form.stream:
        raise JaxregError("stream works only with least_squares, classical errors and no formula")
    return replace(form, stream=False)
