"""Derivatives of a fit to few rows, from equations with one more unknown for each row.

The equation in the coefficients would divide its own rounding by the ridge. With X and y centred,

    weights * (X @ coef - y) + ridge * alpha = 0        X.T @ alpha - coef = 0

These are smooth in a weight of 0, where a square root of the weights is not. They are solved for
`dual = alpha / root`, with `root` a constant: the root of each row's share, or 1 for a row of
weight 0. At the weights that were given, the rows with weight then have the matrix K of
`closed_form/wide.py`.
"""

from collections.abc import Callable
from functools import partial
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
REFINEMENTS = 4  # each wins back a precision's digits; a column 10**k times the others costs 2 * k


class _Unknowns(NamedTuple):
    dual: Targets
    slopes: Slopes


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
    system, params = _dual_system(data, centred, factor, index)
    unknowns = jnp.vstack([system.in_all_rows(estimate.dual), estimate.slopes])
    unknowns = jax.lax.custom_root(system.imbalance, unknowns, lambda _, found: found, system.solve)
    dual, slopes = system.split(unknowns)
    with_conflicts = jax.checkpoint(partial(_with_conflicts, system, slopes))
    slopes = replace_if(factor.dependent, with_conflicts, slopes)

    from_dual = system.ridge * dual * reciprocal(system.relative_weight)  # which cancels nothing
    from_slopes = system.target - system.Z @ slopes
    residual = jnp.where(~system.has_weight | factor.dependent, from_slopes, from_dual)
    rss = centred.moments.total * (system.relative_weight * residual * residual).sum()
    return params(slopes), rss


class _DualSystem(NamedTuple):
    """The equations above, for all the rows. The first four fields have derivatives."""

    Z: Matrix  # root * X
    target: Targets  # root * y
    relative_weight: Matrix  # (n, 1): a row's share over root**2, so 1 or 0 in value
    ridge: Number
    ones: Matrix  # (n, 1): the intercept's column, times root
    has_weight: Matrix  # (n, 1)
    centred: Centred  # the few rows that were factored
    factor: Any
    places: Vector  # where those are among all the rows, or None if they are all

    def split(self, stacked: Matrix) -> _Unknowns:
        """`dual` is above `slopes`: JAX cannot transpose the solve of a pair if one is fixed."""
        return _Unknowns(*jnp.split(stacked, [len(self.Z)]))

    def imbalance(self, unknowns: Matrix) -> Matrix:
        (dual, slopes), ones = self.split(unknowns), self.ones
        filling = _filling_eigenvalue(self.centred, self.factor) * ones * (ones * dual).sum(0)
        error = matmul(self.Z, slopes) + filling - self.target
        of_rows = self.relative_weight * error + self.ridge * dual
        return jnp.vstack([of_rows, (dual.T @ self.Z).T - slopes])

    def solve(self, times: Linear, v: Matrix) -> Matrix:
        solve = self._solve_twice
        return jax.lax.custom_linear_solve(times, v, solve, transpose_solve=solve)

    def _solve_twice(self, times: Linear, v: Matrix) -> Matrix:
        """The second solve refines the first, and adds what rows of weight 0 do to the others."""
        first = self._solve_each_part(v)
        return first + self._solve_each_part(v - times(first))

    def _solve_each_part(self, v: Matrix) -> Matrix:
        """A row of weight 0 has the ridge alone on its `dual`."""
        b, a = self.split(v)
        dual, slopes = _solve_with_weight(self.centred, self.factor, self.in_few_rows(b), a)
        by_ridge = finite_part(b * reciprocal(self.centred.ridge))
        return jnp.vstack([jnp.where(self.has_weight, self.in_all_rows(dual), by_ridge), slopes])

    def in_all_rows(self, of_few: Targets) -> Targets:
        of_few = jnp.where(self.centred.root_share[:, None] > 0, of_few, 0)
        if self.places is None:
            return of_few
        return jnp.zeros_like(self.target).at[self.places].add(of_few)

    def in_few_rows(self, of_all: Targets) -> Targets:
        of_few = of_all if self.places is None else of_all[self.places]
        return jnp.where(self.centred.root_share[:, None] > 0, of_few, 0)


def _dual_system(
    data: Data, centred: Centred, factor: Any, index: Vector
) -> tuple[_DualSystem, Callable[[Slopes], Params]]:
    """Also the way from its slopes to the parameters."""
    total, weights = centred.moments.total, data.rows.all_weights()[:, None]
    has_weight = weights > 0
    if data.rows.weights is not None:  # with no ridge, the fit would jump as a row joins
        weights = jnp.where(has_weight | (centred.ridge > 0), weights, 0)
        data = data.with_rows(weights=weights[:, 0])
    X, y, params = deviations(data, centred)
    root = jnp.sqrt(jnp.where(has_weight, without_derivatives(weights) / total, 1))
    Z = root * X
    if data.rows.weights is None:  # these values are at hand
        Z = with_derivatives_of(Z, centred.Z)
    system = _DualSystem(
        Z=Z,
        target=root * y,
        relative_weight=weights / total / root**2,
        ridge=data.ridge / total / centred.unit / centred.unit,
        ones=centred.moments.has_intercept * root,
        has_weight=has_weight,
        centred=centred,
        factor=factor,
        places=index,
    )
    return system, params


def _with_conflicts(system: _DualSystem, slopes: Slopes) -> Slopes:
    """Rows that conflict leave residuals r, which add `pinv(Z.T @ Z) @ Z.T @ r` to the slopes.

    That is 0 but for its derivatives. A second step makes the second ones right too.
    """
    Z, factor = system.Z, system.factor

    def to_dual(v: Slopes) -> Targets:
        return factor.inverse_root @ (factor.right_root.T @ v)

    def newton_step(slopes: Slopes) -> Slopes:
        gradient = derivative_only(Z.T @ (system.relative_weight * (system.target - Z @ slopes)))
        return factor.right_root @ (factor.inverse_root.T @ to_dual(gradient))

    step = newton_step(slopes)
    step += derivative_only(Z).T @ system.in_all_rows(to_dual(step))  # to stay a sum of rows
    return slopes + step + newton_step(slopes + step)


def _filling_eigenvalue(centred: Centred, factor: Any) -> Number:
    """Any gives the same solution. Beside a huge column, only a small one rounds nothing away."""
    smallest = reciprocal(jnp.sum(factor.inverse_root**2))
    return jnp.where(factor.by_cholesky, centred.filling_eigenvalue, smallest)


def _solve_with_weight(centred: Centred, factor: Any, b: Targets, a: Slopes) -> _Unknowns:
    """For the rows with weight: `Z @ slopes + ridge * dual = b` and `Z.T @ dual - slopes = a`."""
    Z, ones = centred.Z, centred.ones

    def with_care() -> _Unknowns:
        """Beside a huge column, `Z @ a` and `Z.T @ dual` would round all the others away."""
        along_ones = ones * (ones * b).sum(0)

        def moved(old: _Unknowns, step: Targets) -> _Unknowns:
            dual, slopes = old
            return _Unknowns(dual + factor.inverse_root @ step, slopes + factor.right_root @ step)

        def refined(_: int, old: _Unknowns) -> _Unknowns:
            left = b - along_ones - Z @ old.slopes - centred.ridge * old.dual
            return moved(old, factor.inverse_root.T @ left)

        first = moved(_Unknowns(jnp.zeros_like(b), -a), factor.right_root.T @ a)
        dual, slopes = jax.lax.fori_loop(0, REFINEMENTS, refined, first)
        dual += along_ones * reciprocal(_filling_eigenvalue(centred, factor) + centred.ridge)
        return _Unknowns(dual, slopes)

    dual = factor.solve(b + matmul(Z, a))
    return replace_if(~factor.by_cholesky, with_care, _Unknowns(dual, (dual.T @ Z).T - a))


class _ByProducts(NamedTuple):
    """Stands in for the `RowFactor` of a descent that has none. It needs a ridge."""

    solve: Linear
    by_cholesky: Flag = np.True_
    dependent: Flag = np.False_
    slopes: Number = 0
    inverse_root: Number = 0


def _by_products(centred: Centred) -> Any:
    Z, mean_eigenvalue = centred.Z, centred.filling_eigenvalue

    def times(v: Targets) -> Targets:
        product = matmul(Z, (v.T @ Z).T) + centred.ridge * v + centred.filling_times(v)
        return product / mean_eigenvalue

    return _ByProducts(lambda v: pseudo_solve_each(times, v).solution / mean_eigenvalue)
