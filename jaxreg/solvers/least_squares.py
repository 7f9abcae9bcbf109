"""The closed form: centre, scale, factor, solve, refine."""

import jax

from jaxreg.arrays import ArrayLike, Scalar
from jaxreg.engine.boundary import admit
from jaxreg.engine.derivatives import at_optimum
from jaxreg.engine.inputs import as_number
from jaxreg.engine.rss_problem import rss_problem
from jaxreg.engine.solution import Solution, closed_form_solution
from jaxreg.linalg.factor import Factor
from jaxreg.linalg.factorise import factorise
from jaxreg.linalg.refine import refine
from jaxreg.linalg.rows import Rows
from jaxreg.tracing import with_derivatives_of, without_derivatives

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

    If many solutions fit equally well, `rank` shows it, and the answer is the one whose
    coefficients are shortest on standardised columns.

    >>> line = least_squares([0, 1, 2], [1, 3, 5])
    >>> print(line.intercept, line.coef)
    1.0 [2.]
    """
    data = admit(X, y, weights, recentre=intercept)
    ridge = data.cast(as_number("ridge", ridge))
    method = _differentiable if data.transformed else _eager
    solution = data.run(method, data.rows, ridge, bool(intercept))
    return data.deliver(solution, options=ridge, throw=throw)


def _solve(
    rows: Rows, ridge: jax.Array, intercept: bool, always_refine: bool
) -> tuple[Solution, Factor]:
    columns = rows.with_y_in_columns()
    factor = factorise(columns, ridge, intercept)  # centre, scale, factor, solve
    fit = refine(columns, factor, ridge, always_refine)
    return closed_form_solution(fit, factor.rank, rows.y.ndim), factor


def _eager(rows: Rows, ridge: jax.Array, intercept: bool) -> Solution:
    small = rows.X.shape[1] * rows.y.size <= SMALL
    return _solve(rows, ridge, intercept, always_refine=small)[0]


def _differentiable(rows: Rows, ridge: jax.Array, intercept: bool) -> Solution:
    """The derivatives come from the optimum's own equation, and not through the algebra."""
    # Under `vmap` there may be thousands of small problems, so only those in need are refined.
    solution, factor = _solve(*without_derivatives((rows, ridge)), intercept, always_refine=False)
    problem = rss_problem(rows, ridge, factor, scale=True).following_the_data()
    theta = problem.theta(solution.params).at[0].set(0)  # centred data need no intercept
    params, rss = with_derivatives_of(at_optimum(problem, theta), (solution.params, solution.rss))
    return solution._replace(params=params, rss=rss)
