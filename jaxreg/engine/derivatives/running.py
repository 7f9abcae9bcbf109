"""Derivatives of a running fit, through the products that its triangles stand for.

QR has no derivative while its triangle is singular, but `A.T @ A` always has. So an update puts the
derivatives of those products on `tangent`, a leaf of zeros, and a solve reads them from there.
Nothing here runs, or is even traced, unless a derivative is asked for.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.closed_form.running import (
    Summary,
    covariance_from,
    inverse_root,
    less_the_origin,
)
from jaxreg.engine.derivatives.null_space import Hessian, kept_shortest
from jaxreg.engine.derivatives.wide import REFINEMENTS, Outputs
from jaxreg.engine.numerics.backend import reciprocal
from jaxreg.engine.numerics.blocks import Rows, with_ones
from jaxreg.engine.numerics.shapes import Matrix, Number, PerRow, PerVariable, Slopes
from jaxreg.engine.numerics.tracing import derivative_only, without_derivatives
from jaxreg.loss import Params


def products(summary: Summary, origin: PerVariable) -> Matrix:
    """`A.T @ A`, for the columns `[1, X - origin, y - origin]`."""
    own = summary.triangle.T @ summary.triangle + summary.recent.T @ summary.recent
    own += derivative_only(summary.tangent)
    step = jnp.pad(summary.origin - origin, (1, 0))
    own += jnp.outer(own[:, 0], step)  # each column gains `step` times the ones
    return own + jnp.outer(step, own[0])


def after_an_update(
    summary: Summary, rows: Rows, low: Rows | None, decay: Number, origin: PerVariable
) -> Matrix:
    earlier = (1 if decay is None else decay) * products(summary, origin)
    rows, origin = less_the_origin(rows, low, origin)
    A = with_ones(rows.X, rows.y, origin)
    return earlier + A.T @ (rows.all_weights()[:, None] * A)


def after_combining(summaries: Summary, origin: PerVariable) -> Matrix:
    return jax.vmap(products, (0, None))(summaries, origin).sum(0)


class _Equations(NamedTuple):
    """`matrix @ coef = right`, on centred columns, with derivatives."""

    factor: Factor  # of `matrix`, without them
    total: Number
    offset: PerVariable  # of the means from the factor's
    centred: Matrix  # the products of `[X, y]`
    matrix: Matrix
    right: Slopes
    metric: Matrix  # (d, 1): of many solutions, the fit has the least `sum(metric * coef**2)`

    def fixed_solve(self, v: Matrix) -> Matrix:
        root = inverse_root(self.factor)
        return root @ (root.T @ v)

    def solve(self, v: Matrix) -> Matrix:
        return jax.lax.custom_linear_solve(
            lambda x: self.matrix @ x, v, lambda _, b: self.fixed_solve(b), symmetric=True
        )

    def kept_shortest(self, coef: Matrix) -> Matrix:
        """In the coordinates `coef / scale`, the shortest is the shortest in the usual sense."""
        factor, inverse_scale = self.factor, self.factor.moments.x_inverse_scale[:, None]
        varies = inverse_scale > 0
        scale = jnp.where(varies, jax.lax.rsqrt(jnp.where(varies, self.metric, 1)), 0)
        fixed_scale = without_derivatives(scale)
        inverse = reciprocal(fixed_scale)

        def less_its_range(_: int, v: Matrix) -> Matrix:
            fitted = factor.root @ (fixed_scale * v * reciprocal(inverse_scale))
            return jnp.where(
                varies, v - inverse * inverse_scale * (factor.inverse_root @ fitted), 0
            )

        hessian = Hessian(
            times=lambda v: scale * (self.matrix @ (scale * v)),
            pseudo_solve=lambda v: inverse * self.fixed_solve(inverse * v),
            null_part=lambda v: jax.lax.fori_loop(0, REFINEMENTS, less_its_range, v),
            is_singular=factor.rank < len(coef) + factor.moments.has_intercept,
        )
        return scale * kept_shortest(coef * reciprocal(scale), hessian)

    def inverse(self) -> Matrix:
        inverse = self.solve(jnp.eye(len(self.matrix), dtype=self.matrix.dtype))
        return self.kept_shortest(self.kept_shortest(inverse).T)

    @property
    def variance_of_the_mean(self) -> Number:
        return self.factor.moments.has_intercept * reciprocal(self.total)


def _equations(summary: Summary, ridge: Number, factor: Factor) -> _Equations:
    gram, d = products(summary, factor.moments.mean), summary.n_features
    if summary.intercept:  # the intercept would jump as the first row joins
        gram = jnp.where(gram[0, 0] > 0, gram, 0)
    offset = factor.moments.has_intercept * gram[0, 1:] * reciprocal(gram[0, 0])
    centred = gram[1:, 1:] - gram[0, 0] * jnp.outer(offset, offset)
    matrix = centred[:d, :d] + ridge * jnp.eye(d, dtype=gram.dtype)
    metric = jnp.where((summary.count <= d) & (ridge.ndim == 0), 1, matrix.diagonal())[:, None]
    return _Equations(factor, gram[0, 0], offset, centred, matrix, centred[:d, d:], metric)


def of_the_fit(summary: Summary, ridge: Number, factor: Factor, coef: Slopes) -> Outputs:
    equations, d = _equations(summary, ridge, factor), len(coef)
    imbalance = derivative_only(equations.right - equations.matrix @ coef)
    coef = equations.kept_shortest(coef + equations.solve(imbalance))
    mean = factor.moments.mean + equations.offset
    to_residuals = jnp.vstack([-coef, jnp.eye(coef.shape[1], dtype=coef.dtype)])
    rss = (to_residuals * (equations.centred @ to_residuals)).sum()
    return Params(mean[d:] - mean[:d] @ coef, coef), rss


def of_the_covariance(summary: Summary, ridge: Number, factor: Factor) -> Matrix:
    equations = _equations(summary, ridge, factor)
    mean = (factor.moments.mean + equations.offset)[: summary.n_features]
    return covariance_from(equations.inverse(), mean, equations.variance_of_the_mean)


def of_the_leverage(summary: Summary, ridge: Number, factor: Factor, Z: Matrix) -> PerRow:
    """`Z` is the new rows less the factor's means."""
    equations = _equations(summary, ridge, factor)
    Z = Z - derivative_only(equations.offset[: summary.n_features])
    return equations.variance_of_the_mean + (Z @ equations.inverse() * Z).sum(1)
