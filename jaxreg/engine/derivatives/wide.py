"""Derivatives of a fit to few rows, from the equation in one unknown for each row.

The equation in the coefficients would divide its own rounding by the ridge. With X and y centred,

    weights * (X @ X.T @ alpha - y) + ridge * alpha = 0        coef = X.T @ alpha

This is smooth in a weight of 0, where a square root of the weights would not be. It is solved for
`dual = alpha / root`, with `root` a constant: the root of each row's share, or 1 for a row of
weight 0. At the weights that were given, the rows with weight then have the matrix K of
`closed_form/wide.py`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import matmul
from jaxreg.engine.closed_form import wide
from jaxreg.engine.closed_form.centred import Centred, centre, rows_with_weight
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics.backend import finite_part, reciprocal, replace_if
from jaxreg.engine.numerics.krylov import pseudo_solve_each
from jaxreg.engine.numerics.shapes import Flag, Linear, Matrix, Number, Slopes, Targets, Vector
from jaxreg.engine.numerics.tracing import (
    derivative_only,
    differentiated_as,
    with_derivatives_of,
    without_derivatives,
)
from jaxreg.engine.solution import Fit
from jaxreg.loss import Params

Outputs: TypeAlias = tuple[Params, Number]  # and the RSS


class Deviations(NamedTuple):
    """The data less their means, as in `Centred` but not weighted, and with derivatives."""

    X: Matrix  # (n, d), over the unit
    y: Targets
    params: Callable[[Slopes], Params]


def deviations(data: Data, centred: Centred) -> Deviations:
    units, weights = centred.moments.units, data.rows.all_weights()
    share = units.has_intercept * weights * reciprocal(weights.sum())
    X, y = data.rows.X - units.x_mean, data.rows.y - units.y_mean
    x_left, y_left = share @ X, share @ y
    X = (X - x_left) / centred.unit

    def params(slopes: Slopes) -> Params:
        coef = slopes / centred.unit
        return Params(units.y_mean + y_left - (units.x_mean + x_left) @ coef, coef)

    return Deviations(
        jnp.where(units.x_inverse_scale > 0, X, derivative_only(X)), y - y_left, params
    )


def with_derivatives(
    fit: Fit,
    data: Data,
    centred: Centred,
    factor: wide.RowFactor,
    estimate: wide.RowEstimate,
    index: Vector = None,
) -> Fit:
    """For the closed form. `index` says where the rows of `centred` are in tall `data`."""
    outputs = (fit.params, fit.rss)
    outputs = differentiated_as(
        _by_the_dual, outputs, data.in_columns(), centred, factor, estimate, index
    )
    return Fit(*outputs, fit.rank)


def for_few_rows(outputs: Outputs, data: Data, where: Flag, *, factored: bool = True) -> Outputs:
    """Give a fit on `rss` these derivatives, `where` few rows have weight."""
    if data.goes_by_rows is False:
        return outputs
    return differentiated_as(_if_few, outputs, outputs, data.in_columns(), where, factored)


def _if_few(outputs: Outputs, data: Data, where: Flag, factored: bool) -> Outputs:
    def by_rows() -> Outputs:
        few, index = rows_with_weight(data.detached())
        centred = centre(few)
        factor = wide.factorise(centred) if factored else _by_products(centred)
        found = _by_the_dual(data, centred, factor, wide.solve(centred, factor), index)
        return jax.tree.map(lambda new, old: new.reshape(old.shape), found, outputs)

    return replace_if(data.goes_by_rows & where, by_rows, outputs)


def _by_the_dual(
    data: Data, centred: Centred, factor: Any, estimate: wide.RowEstimate, index: Vector
) -> Outputs:
    total, ridge = centred.moments.total, centred.ridge
    weights = data.rows.all_weights()[:, None]
    active = weights > 0
    if data.rows.weights is not None:  # with no ridge, the fit would jump as a row joins
        weights = jnp.where(active | (ridge > 0), weights, 0)
        data = data.with_rows(weights=weights[:, 0])
    X, y, params = deviations(data, centred)
    root = jnp.sqrt(jnp.where(active, without_derivatives(weights) / total, 1))
    Z, target, relative_weight = root * X, root * y, weights / total / root**2
    if data.rows.weights is None:  # these values are at hand
        Z = with_derivatives_of(Z, centred.Z)
    ones, moving_ridge = centred.moments.has_intercept * root, data.ridge / total / centred.unit
    moving_ridge /= centred.unit

    def equation(dual: Targets) -> Targets:
        filling = centred.filling_eigenvalue * ones * (ones * dual).sum(0)
        return (
            relative_weight * (matmul(Z, (dual.T @ Z).T) + filling - target) + moving_ridge * dual
        )

    # The equation's matrix is K on the rows with weight, and the ridge alone on the others.

    def in_all_rows(of_few: Targets) -> Targets:
        of_few = jnp.where(centred.root_share[:, None] > 0, of_few, 0)
        return of_few if index is None else jnp.zeros_like(y).at[index].add(of_few)

    def solve_active(v: Targets) -> Targets:
        v = v if index is None else v[index]
        return in_all_rows(factor.solve(jnp.where(centred.root_share[:, None] > 0, v, 0)))

    def solve_each_part(v: Targets) -> Targets:
        return jnp.where(active, solve_active(v), finite_part(v * reciprocal(ridge)))

    def solve_twice(times: Linear, v: Targets) -> Targets:
        """The second solve refines the first, and adds what rows of weight 0 do to the others."""
        first = solve_each_part(v)
        return first + solve_each_part(v - times(first))

    def solve(times: Linear, v: Targets) -> Targets:
        return jax.lax.custom_linear_solve(times, v, solve_twice, transpose_solve=solve_twice)

    dual = jax.lax.custom_root(equation, in_all_rows(estimate.dual), lambda _, found: found, solve)
    # Rows that conflict leave residuals r, and add `pinv(Z.T @ Z) @ d_Z.T @ r` to the change. That
    # takes two solves, as `pinv(Z.T @ Z) = Z.T @ pinv(K) @ pinv(K) @ Z`.
    fixed_Z, conflict = without_derivatives(Z), in_all_rows(estimate.residual * factor.dependent)
    of_conflict = solve_active(solve_active(fixed_Z @ (conflict.T @ Z).T))
    slopes = with_derivatives_of((dual.T @ Z + of_conflict.T @ fixed_Z).T, estimate.slopes)

    from_dual = moving_ridge * dual * reciprocal(relative_weight)  # which cancels nothing
    residual = jnp.where(~active | factor.dependent, target - Z @ slopes, from_dual)
    return params(slopes), total * (relative_weight * residual * residual).sum()


class _ByProducts(NamedTuple):
    """Stands in for the `RowFactor` of a descent that has none. It needs a ridge."""

    solve: Linear
    by_cholesky: Flag = np.True_
    dependent: Flag = np.False_
    slopes: Number = 0


def _by_products(centred: Centred) -> Any:
    Z, mean_eigenvalue = centred.Z, centred.filling_eigenvalue

    def times(v: Targets) -> Targets:
        product = matmul(Z, (v.T @ Z).T) + centred.ridge * v + centred.filling_times(v)
        return product / mean_eigenvalue

    def solve(_: Linear, v: Targets) -> Targets:
        return pseudo_solve_each(times, v).solution / mean_eigenvalue

    # As a "solve", JAX differentiates and transposes it without looking inside its loop.
    return _ByProducts(lambda v: jax.lax.custom_linear_solve(lambda x: x, v, solve, symmetric=True))
