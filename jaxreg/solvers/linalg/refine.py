"""Iterative refinement: Newton steps whose gradient is computed in doubled precision.

The gradient comes from the original columns, so it also undoes what centring and scaling rounded.
"""

import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.loss import Array, Params, rss
from jaxreg.solvers.linalg import doubled
from jaxreg.solvers.linalg.factor import Factor
from jaxreg.solvers.linalg.frame import length
from jaxreg.solvers.linalg.rows import Rows, fold
from jaxreg.solvers.tracing import compiled, repeat_while

MAX_REFINEMENTS = 6


class Fit(NamedTuple):
    params: Params
    rss: Array
    error: Array  # an estimate of the relative error of the worst parameter
    rss_is_rough: Array
    refinements: Array


def refine(rows: Rows, factor: Factor, ridge: Array, always: bool) -> Fit:
    """The factor's solution, refined if `always` or if it may have lost more than three digits."""

    def newton_step(rows: Rows, fit: Fit) -> tuple[Array, Fit]:
        sums = fold(_residual_sums, doubled.add, rows, fit.params, *_units(factor))
        return _correct(fit, sums, factor, ridge)

    def measure_rss(rows: Rows, fit: Fit) -> tuple[Array, Fit]:
        return np.False_, fit._replace(rss=fold(_block_rss, operator.add, rows, fit.params, factor))

    fit = repeat_while(newton_step, rows, *first_fit(factor, always))
    return repeat_while(measure_rss, rows, fit.rss_is_rough, fit)


@compiled
def first_fit(factor: Factor, always: bool) -> tuple[Array, Fit]:
    """Whether the factor's own solution needs refining, and that solution."""
    frame, theta = factor.frame, factor.theta
    eps = float(np.finfo(theta.dtype).eps)
    params = frame.to_params(theta)
    size = 1 + length(theta, 0)
    slope_error = factor.error[:, None] * size
    lever = (frame.x_mean * frame.x_gain)[:, None]
    level_error = eps * (1 + abs(frame.y_mean) / frame.y_scale) + length(lever * slope_error, 0)
    errors = jnp.vstack([frame.intercept_gain * level_error, slope_error])
    # A parameter near zero is judged against the residuals, since its own digits mean nothing.
    values = jnp.vstack([params.intercept / frame.y_scale, theta[1:]])
    error = (errors / jnp.maximum(abs(values), jnp.sqrt(factor.unexplained).clip(min=eps))).max()
    # The factor's RSS is a difference of two large sums, which cancel when the fit is close.
    rss_is_rough = (eps * size**2 > max(1e-11, 256 * eps) * factor.unexplained).any()
    total = factor.total * (factor.unexplained * frame.y_scale * frame.y_scale).sum()
    needed = (always | (error > max(2e-13, 256 * eps))) & jnp.isfinite(error)
    return needed, Fit(params, total, error, rss_is_rough, jnp.zeros((), np.int32))


@compiled
def _units(factor: Factor) -> tuple[Array, Array]:
    """Units for `y` and the weights, in which no product overflows."""
    return doubled.power_of_two(factor.frame.y_scale), doubled.power_of_two(factor.total)


@compiled
def _residual_sums(block: Rows, params: Params, y_unit: Array, w_unit: Array) -> doubled.Pair:
    """For each target, the sums of `w * r` times each of `[1, X, r]`."""
    X, y, weights = block
    w = (jnp.ones_like(y[:, 0]) if weights is None else weights) / w_unit

    def one_target(target: tuple[Array, Array, Array]) -> doubled.Pair:
        y, intercept, coef = target
        r = doubled.add(doubled.add((y, 0), (-intercept, 0)), doubled.dot(X, -coef[None], 1))
        high, low = doubled.multiply(w, r[0])
        low += w * r[1]
        columns = jnp.column_stack([jnp.ones_like(y), X, r[0]])
        return doubled.add(doubled.dot(columns, high[:, None], 0), (low @ columns, 0))

    return jax.lax.map(one_target, jax.tree.map(lambda a: (a / y_unit).T, (y, *params)))


@compiled
def _correct(fit: Fit, sums: doubled.Pair, factor: Factor, ridge: Array) -> tuple[Array, Fit]:
    frame, (intercept, coef) = factor.frame, fit.params
    d, (y_unit, w_unit) = len(coef), _units(factor)
    high, low = (a.T for a in sums)
    # Centre the sums before rounding them, or a large offset would swamp them.
    origin = factor.origin[:d, None]
    moved = doubled.add(doubled.multiply(-origin, high[:1]), (-origin * low[:1], 0))
    centred = doubled.add((high[1:-1], low[1:-1]), moved)[0] - factor.offset[:d, None] * high[:1]
    gain = frame.x_gain[:, None]
    shrink = ridge / w_unit * (coef / y_unit)
    pull = jnp.vstack([high[0], gain * (centred - shrink)])
    step = factor.solve(pull) * (w_unit / factor.total)

    coef_step = gain * step[1:]
    params = Params(
        intercept + y_unit * (step[0] - frame.x_mean @ coef_step), coef + y_unit * coef_step
    )
    fall = (step * pull).sum(0) + (coef_step * (2 * shrink + ridge / w_unit * coef_step)).sum(0)
    total = w_unit * ((high[-1] - fall).clip(min=0) * y_unit * y_unit).sum()
    # Each step multiplies the error by that of a solve.
    error, count = fit.error * factor.error.sum(), fit.refinements + 1
    again = (error > np.finfo(error.dtype).eps / 16) & (count < MAX_REFINEMENTS)
    return again, Fit(params, total, error, jnp.zeros((), bool), count)


@compiled
def _block_rss(block: Rows, params: Params, factor: Factor) -> Array:
    X, y, weights = block
    d = X.shape[1]
    level = factor.offset[d:] - factor.offset[:d] @ params.coef
    return rss(Params(level, params.coef), X - factor.origin[:d], y - factor.origin[d:], weights)
