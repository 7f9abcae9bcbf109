"""The closed form: centre, scale, factor, solve, refine."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.boundary import solve
from jaxreg.engine.derivatives import at_optimum
from jaxreg.engine.problem import pose
from jaxreg.engine.solution import Solution, Status
from jaxreg.linalg.factorise import factorise
from jaxreg.linalg.refine import Fit, refine
from jaxreg.linalg.rows import Rows
from jaxreg.loss import Array, Params
from jaxreg.tracing import compiled, derivative_only, under_transform


def least_squares(
    X: Array,
    y: Array,
    *,
    weights: Array | None = None,
    ridge: Array = 0.0,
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
    settings = {"intercept": bool(intercept), "transformed": under_transform()}
    return solve(
        _closed_form, (X, y, weights), {"ridge": ridge}, settings, throw=throw, recentre=intercept
    )


def _closed_form(
    given: Rows, init: None, ridge: Array, intercept: bool, transformed: bool
) -> tuple[Solution, None]:
    rows, fixed_ridge = given.with_y_in_columns(), ridge
    if transformed:  # derivatives come from the optimum's own equation, not through the algebra
        rows, fixed_ridge = jax.lax.stop_gradient((rows, ridge))

    factor = factorise(rows, fixed_ridge, intercept)  # centre, scale, factor, solve
    # Refining one small problem takes no time. Refining each of thousands under vmap would.
    always = not transformed and rows.X.size * rows.y.shape[1] <= 2**18
    fit = refine(rows, factor, fixed_ridge, always)

    if transformed:
        problem = pose(given, ridge, factor, transformed=True)
        params, rss = at_optimum(problem, factor.frame.to_theta(fit.params).at[0].set(0))
        fit = fit._replace(
            params=jax.tree.map(lambda a, b: a + derivative_only(b), fit.params, params),
            rss=fit.rss + derivative_only(rss),
        )
    return as_solution(fit, factor.rank, given.y.ndim), None


@compiled
def as_solution(fit: Fit, rank: Array, y_ndim: int) -> Solution:
    finite = jnp.isfinite(jnp.vstack(fit.params)).all()
    status = jnp.where(finite, Status.CONVERGED.value, Status.NON_FINITE.value).astype(np.int32)
    params = Params(*(a[..., 0] for a in fit.params)) if y_ndim == 1 else fit.params
    return Solution(params, fit.rss, jnp.zeros((), np.int32), status, rank)
