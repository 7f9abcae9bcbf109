"""Iterative refinement: Newton steps whose gradient is computed in doubled precision.

The gradient comes from the original columns, so it also undoes what centring and scaling rounded.
"""

import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.linalg import doubled
from jaxreg.linalg.factor import Factor, rss_is_rough
from jaxreg.linalg.frame import length
from jaxreg.linalg.rows import Rows, fold
from jaxreg.loss import Params, rss
from jaxreg.tracing import compiled, repeat_while

MAX_REFINEMENTS = 6


class Fit(NamedTuple):
    params: Params
    level_low: Array  # the low part of the fitted values' level, which rounding `params` lost
    rss: Array
    error: Array  # an estimate of the relative error of the worst parameter
    rss_is_rough: Array
    refinements: Array


def refine(rows: Rows, factor: Factor, ridge: Array, always: bool) -> Fit:
    """The factor's solution, refined if `always` or if it may have lost more than three digits."""

    def newton_step(rows: Rows, fit: Fit) -> tuple[Array, Fit]:
        return _correct(fit, fold(_residual_sums, doubled.add, rows, fit, factor), factor, ridge)

    def measure_rss(rows: Rows, fit: Fit) -> tuple[bool, Fit]:
        return False, fit._replace(rss=fold(_block_rss, operator.add, rows, fit.params, factor))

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
    total = factor.total * (factor.unexplained * frame.y_scale * frame.y_scale).sum()
    needed = (always | (error > max(2e-13, 256 * eps))) & jnp.isfinite(error)
    return needed, Fit(
        params, 0 * size, total, error, rss_is_rough(factor), jnp.zeros((), np.int32)
    )


def _units(factor: Factor) -> tuple[Array, Array]:
    """Units for `y` and the weights, in which no product overflows."""
    return doubled.power_of_two(factor.frame.y_scale), doubled.power_of_two(factor.total)


@compiled
def _residual_sums(block: Rows, fit: Fit, factor: Factor) -> doubled.Pair:
    """For each target, the sums of `w * r` times each of `[1, X - origin, r]`."""
    (X, y, weights), (y_unit, w_unit) = block, _units(factor)
    w = (jnp.ones_like(y[:, 0]) if weights is None else weights) / w_unit
    centred, lost = doubled.two_sum(X, -factor.origin[: X.shape[1]])

    def one_target(target: tuple[Array, Array, Array, Array]) -> doubled.Pair:
        y, level_low, intercept, coef = target
        r = doubled.add(
            doubled.add((y, 0), (-intercept, -level_low)), doubled.dot(X, -coef[None], 1)
        )
        high, low = doubled.multiply(w, r[0])
        low += w * r[1]
        columns = jnp.column_stack([jnp.ones_like(y), centred, r[0]])
        small = low @ columns + jnp.pad(high @ lost, 1)
        return doubled.add(doubled.dot(columns, high[:, None], 0), (small, 0))

    targets = jax.tree.map(lambda a: (a / y_unit).T, (y, fit.level_low, *fit.params))
    return jax.lax.map(one_target, targets)


@compiled
def _correct(fit: Fit, sums: doubled.Pair, factor: Factor, ridge: Array) -> tuple[Array, Fit]:
    frame, (intercept, coef), (y_unit, w_unit) = factor.frame, fit.params, _units(factor)
    eps, gain = float(np.finfo(coef.dtype).eps), frame.x_gain[:, None]
    moments = sums[0].T  # small near the optimum, so they can be rounded now
    centred = moments[1:-1] - factor.offset[: len(coef), None] * moments[0]
    shrink = ridge / w_unit * (coef / y_unit)
    downhill = jnp.vstack([moments[0], gain * (centred - shrink)])
    step = factor.solve(downhill) * (w_unit / factor.total)

    slopes, level = gain * step[1:], fit.level_low + y_unit * step[0]
    new = Params(intercept + (level - y_unit * (frame.x_mean @ slopes)), coef + y_unit * slopes)
    level_low = level - (new.intercept - intercept) - frame.x_mean @ (new.coef - coef)
    fall = (step * downhill).sum(0) + (slopes * (2 * shrink + ridge / w_unit * slopes)).sum(0)
    total = w_unit * ((moments[-1] - fall).clip(min=0) * y_unit * y_unit).sum()
    # A step multiplies the error by that of a solve. A wrong level also leaks into the slopes,
    # through the rounding of the means.
    error = fit.error * factor.error.sum() + eps * abs(step[0]).max() * (factor.whiten**2).sum()
    again = (error > eps / 16) & (fit.refinements + 1 < MAX_REFINEMENTS)
    return again, Fit(new, level_low, total, error, jnp.zeros((), bool), fit.refinements + 1)


@compiled
def _block_rss(block: Rows, params: Params, factor: Factor) -> Any:
    X, y, weights = block
    d = X.shape[1]
    level = factor.offset[d:] - factor.offset[:d] @ params.coef
    return rss(Params(level, params.coef), X - factor.origin[:d], y - factor.origin[d:], weights)
