"""The closed form for no more rows than columns: one unknown for each row.

    (Z @ Z.T + ridge) @ dual = target        slopes = Z.T @ dual

With no ridge, that is the shortest of the solutions. JAX can differentiate it as it stands, and
better than the equation in the coefficients, which divides its own rounding by the ridge.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.linalg.backend import Linear, namespace, solve_symmetric
from jaxreg.linalg.factor import Fit
from jaxreg.linalg.frame import reciprocal
from jaxreg.linalg.refine import can_double
from jaxreg.linalg.refine_wide import refine_wide
from jaxreg.linalg.row_factor import RowFactor, factorise_rows
from jaxreg.linalg.row_space import RowSpace, row_space, with_weight
from jaxreg.linalg.rows import Rows
from jaxreg.linalg.survey import Terms
from jaxreg.loss import Params
from jaxreg.tracing import differentiated_as, with_derivatives_of, without_derivatives


def fit_wide(given: Rows, terms: Terms, *, always_refine: bool = False) -> Fit:
    """The rows may be tall, if no more of them have weight than there are columns."""
    rows = with_weight(given)
    space = row_space(rows, terms)
    factor = factorise_rows(*without_derivatives((space, terms)))
    Z, xp = space.Z, namespace(space.Z)

    def times(v: Any) -> Any:
        return Z @ (v.T @ Z).T + space.ridge * v + space.filling(v)

    def solve_and_refine(times: Linear, v: Any) -> Any:
        first = factor.solve(v)
        return first + factor.solve(v - times(first))

    dual = solve_symmetric(times, space.target, solve_and_refine)
    slopes = (dual.T @ Z).T
    slopes = with_derivatives_of(slopes, xp.where(factor.by_cholesky, slopes, factor.slopes))
    # Where `dual` is accurate it gives the residuals, and no subtraction has rounded them.
    residual = xp.where(factor.by_cholesky, space.ridge * dual, space.target - Z @ slopes)
    rss = space.total * (residual * residual).sum()
    slopes = differentiated_as(
        _with_conflict, slopes, slopes, Z, *without_derivatives((factor, residual))
    )

    coef = slopes / space.unit
    params = Params(space.y_mean - space.x_mean @ coef, coef)
    if can_double(rows):
        still = without_derivatives((params, dual, rows, space, factor))
        params = with_derivatives_of(params, refine_wide(*still, always=always_refine))
    if given.weights is not None:
        fit, fixed = (params, rss), without_derivatives((given, space, factor, params))
        params, rss = differentiated_as(_with_joining_rows, fit, fit, given.weights, *fixed)
    return Fit(params, rss, factor.rank)


def _with_conflict(slopes: Any, Z: Any, factor: RowFactor, residual: Any) -> Any:
    """Add the term of a pseudo-inverse's derivative that is 0 if all the rows can be fitted."""
    still, conflict = without_derivatives(Z), residual * factor.dependent
    return slopes + (factor.solve(factor.solve(still @ (conflict.T @ Z).T)).T @ still).T


def _with_joining_rows(
    fit: tuple[Params, Any],
    weights: Any,
    rows: Rows,
    space: RowSpace,
    factor: RowFactor,
    params: Params,
) -> tuple[Params, Any]:
    """Add the first-order change as rows of weight 0 gain some. With no ridge there is a jump."""
    X, y = rows.X - space.x_mean, rows.y - space.y_mean
    residual = jnp.where(rows.weights[:, None] == 0, y - X @ params.coef, 0)
    weighted = (weights / space.total)[:, None] * residual
    downhill = X.T @ weighted / space.unit
    slopes = (downhill - space.Z.T @ factor.solve(space.Z @ downhill)) * reciprocal(space.ridge)
    coef = slopes / space.unit
    intercept = space.level.any() * weighted.sum(0) - space.x_mean @ coef
    shrinking = 2 * space.ridge * (params.coef * space.unit * slopes).sum()
    rss = space.total * ((weighted * residual).sum() - shrinking)
    return jax.tree.map(jnp.add, fit, (Params(intercept, coef), rss))
