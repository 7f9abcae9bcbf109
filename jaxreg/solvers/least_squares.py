"""The closed form: centre, scale, factor, solve, refine."""

from jaxreg.arrays import ArrayLike, Scalar
from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.closed_form.factorise import factorise
from jaxreg.engine.closed_form.refine import refine
from jaxreg.engine.closed_form.standardise import Terms
from jaxreg.engine.closed_form.wide import fit_wide
from jaxreg.engine.derivatives.optimum import with_closed_form_derivatives
from jaxreg.engine.inputs.boundary import admit
from jaxreg.engine.numerics.rows import Rows
from jaxreg.engine.numerics.tracing import without_derivatives
from jaxreg.engine.solution import Solution, closed_form_solution

SMALL = 2**18  # cells times targets; refining one problem of this size takes no time


def least_squares(
    X: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    ridge: Scalar = 0.0,
    intercept: bool = True,
    throw: bool = True,
) -> Solution:
    """Minimise `rss + ridge * |coef|**2` by setting its gradient to zero.

    If many solutions fit equally well, `rank` shows it. With no more rows than columns, the answer
    is then the one with the shortest `coef`; with more, the shortest on standardised columns.

    >>> line = least_squares([0, 1, 2], [1, 3, 5])
    >>> print(line.intercept, line.coef)
    1.0 [2.]
    """
    data = admit(X, y, weights, recentre=intercept)
    terms = data.terms(ridge, intercept)
    solution = data.compute(solve, data.rows, terms, data.transformed)
    return data.deliver(solution, options=terms.ridge, throw=throw)


def solve(rows: Rows, terms: Terms, transformed: bool, factor: Factor | None = None) -> Solution:
    """Factor the shorter side. A caller that has the columns' `factor` already can pass it."""
    columns = rows.with_y_in_columns()
    # Under `vmap` there may be thousands of small problems, so only those in need are refined.
    always_refine = not transformed and columns.X.shape[1] * columns.y.size <= SMALL
    if columns.wide:
        fit = fit_wide(columns, terms, always_refine=always_refine)
    else:
        still_rows, still_terms = without_derivatives((columns, terms))
        factor = factor or factorise(still_rows, still_terms)  # centre, scale, factor, solve
        fit = refine(still_rows, factor, still_terms.ridge, always=always_refine)
        if transformed:  # from the optimum's own equation, and not through the algebra
            fit = with_closed_form_derivatives(fit, columns, terms, factor)
    return closed_form_solution(fit, rows.y.ndim)
