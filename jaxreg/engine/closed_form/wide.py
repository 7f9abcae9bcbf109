"""The closed form for no more rows than columns: one unknown for each row.

    (Z @ Z.T + ridge) @ dual = target        slopes = Z.T @ dual

With no ridge, that is the shortest of the solutions. JAX can differentiate it as it stands, and
better than the equation in the coefficients, which divides its own rounding by the ridge.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.closed_form.factor import Fit
from jaxreg.engine.closed_form.refine import can_double
from jaxreg.engine.closed_form.refine_wide import refine_wide
from jaxreg.engine.closed_form.row_factor import RowFactor, factorise_rows
from jaxreg.engine.closed_form.row_space import RowSpace, row_space, with_weight
from jaxreg.engine.closed_form.standardise import Terms
from jaxreg.engine.numerics.backend import Linear, as_symmetric_map, namespace, solve_symmetric
from jaxreg.engine.numerics.conjugate_residual import pseudo_solve
from jaxreg.engine.numerics.frame import reciprocal
from jaxreg.engine.numerics.rows import Rows
from jaxreg.engine.numerics.tracing import (
    differentiated_as,
    with_derivatives_of,
    without_derivatives,
)
from jaxreg.loss import Params


def fit_wide(given: Rows, terms: Terms, *, always_refine: bool = False) -> Fit:
    """The rows may be tall, if no more of them have weight than there are columns."""
    rows = with_weight(given)
    space = row_space(rows, terms)
    factor = factorise_rows(*without_derivatives((space, terms)))
    Z, xp = space.Z, namespace(space.Z)

    def solve_and_refine(times: Linear, v: Any) -> Any:
        first = factor.solve(v)
        return first + factor.solve(v - times(first))

    dual = solve_symmetric(space.times, space.target, solve_and_refine)
    slopes = (dual.T @ Z).T
    slopes = with_derivatives_of(slopes, xp.where(factor.by_cholesky, slopes, factor.slopes))
    # Where `dual` is accurate it gives the residuals, and no subtraction has rounded them.
    residual = xp.where(factor.by_cholesky, space.ridge * dual, space.target - Z @ slopes)
    rss = space.total * (residual * residual).sum()
    slopes = differentiated_as(
        _with_conflict, slopes, slopes, Z, *without_derivatives((factor, residual))
    )

    params = space.params(slopes)
    if can_double(rows):
        still = without_derivatives((params, dual, rows, space, factor))
        params = with_derivatives_of(params, refine_wide(*still, always=always_refine))
    return Fit(*_with_joining_rows((params, rss), given, space, factor), factor.rank)


def fit_wide_by_products(given: Rows, terms: Terms) -> Fit:
    """The same fit with no factor, for the derivatives of a descent. It needs a ridge."""
    space = row_space(with_weight(given), terms)
    by_products = _ByProducts(without_derivatives(space))
    dual = solve_symmetric(space.times, space.target, lambda _, v: by_products.solve(v))
    slopes = (dual.T @ space.Z).T
    residual = space.target - space.Z @ slopes
    fit = (space.params(slopes), space.total * (residual * residual).sum())
    return Fit(*_with_joining_rows(fit, given, space, by_products), rank=None)


class _ByProducts(NamedTuple):
    space: RowSpace

    def solve(self, v: Any) -> Any:
        def solve(v: Any) -> Any:
            Z = self.space.Z
            mean = (Z * Z).sum() / self.space.count + self.space.ridge  # eigenvalue
            unit = abs(v).max(0)  # so that each target is solved to its own precision
            split = pseudo_solve(lambda v: self.space.times(v) / mean, v * reciprocal(unit))
            return split.solution * unit / mean

        return as_symmetric_map(solve, v)


def _with_conflict(slopes: Any, Z: Any, factor: RowFactor, residual: Any) -> Any:
    """Add the term of a pseudo-inverse's derivative that is 0 if all the rows can be fitted."""
    still, conflict = without_derivatives(Z), residual * factor.dependent
    return slopes + (factor.solve(factor.solve(still @ (conflict.T @ Z).T)).T @ still).T


def _with_joining_rows(
    fit: tuple[Params, Any], given: Rows, space: RowSpace, factor: RowFactor | _ByProducts
) -> tuple[Params, Any]:
    """With derivatives in the weights that are 0."""
    if given.weights is None:
        return fit
    fixed = without_derivatives((given, space, factor, fit[0]))
    return differentiated_as(_as_rows_join, fit, fit, given.weights, *fixed)


def _as_rows_join(
    fit: tuple[Params, Any],
    weights: Any,
    rows: Rows,
    space: RowSpace,
    factor: RowFactor | _ByProducts,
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
