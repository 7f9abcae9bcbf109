"""The last two steps for tall data: solve with the factor, and refine.

Refinement takes Newton steps, with the gradient computed afresh from the rows (Björck, 1967). A
step in the working precision makes Cholesky's solution as good as QR's, for two matrix products.
Steps in doubled precision go on to the exact solution, and undo what centring and scaling rounded.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics import doubled
from jaxreg.engine.numerics.backend import (
    epsilon,
    namespace,
    repeat_while,
    with_care_if,
)
from jaxreg.engine.numerics.blocks import Rows, fold
from jaxreg.engine.numerics.shapes import Flag, Number, PerTarget, Slopes
from jaxreg.engine.solution import Fit
from jaxreg.loss import Params

MAX_REFINEMENTS = 6
PARAMS_RTOL = 2e-13  # the estimated error above which they are refined: three digits of float64
RSS_RTOL = 1e-11
LEAST_ROUNDINGS = 256  # the tolerance in a precision that cannot reach those
ROW_ROUNDINGS = 8  # a margin on those in one row's residual
TYPICAL_ROUNDING = 1 / 4  # machine epsilons; the worst rounding is a half
SMALL = 2**18  # cells times targets; refining one problem of this size takes no time


class Estimate(NamedTuple):
    """A solution of the standardised problem."""

    slopes: Slopes
    unexplained: PerTarget  # the mean square residual


def solve(factor: Factor) -> Estimate:
    moments = factor.moments
    slopes = factor.inverse_root @ factor.projected
    # A product with an inverse leaves more of a residual than back substitution, so solve again.
    slopes += factor.inverse_root @ (factor.projected - factor.root @ slopes)
    explained = (factor.projected**2).sum(0) + ((moments.penalty[:, None] * slopes) ** 2).sum(0)
    variance = _target_lengths(factor) ** 2
    return Estimate(slopes, namespace(slopes).maximum(variance - explained, 0))


def in_own_units(estimate: Estimate, factor: Factor) -> Fit:
    units = factor.moments.units
    coef = estimate.slopes * units.x_inverse_scale[:, None] * units.y_scale
    rss = factor.moments.total * (estimate.unexplained * units.y_scale * units.y_scale).sum()
    return Fit(units.with_intercept(coef), rss, factor.rank)


def can_double(rows: Rows) -> bool:
    """In float32, the slices of many columns are too thin to repay their cost."""
    return rows.X.dtype == np.float64 or not rows.many


def is_small(data: Data) -> bool:
    """And so always refined. Under `vmap` there may be thousands, and only those in need are."""
    return not data.transformed and data.rows.X.shape[1] * data.rows.y.size <= SMALL


def needs_doubling(data: Data, error: Number) -> Flag:
    return is_small(data) | (error > _tolerance(error, PARAMS_RTOL))


def _tolerance(like: Any, rtol: float) -> float:
    return max(rtol, LEAST_ROUNDINGS * epsilon(like))


def refine(data: Data, factor: Factor, estimate: Estimate) -> Fit:
    """Take the cheapest steps that bring the estimated error within the tolerance."""

    def after_a_plain_step() -> Fit:
        return in_own_units(_plain_step(data.rows, factor, estimate), factor)

    if not can_double(data.rows):
        return after_a_plain_step()
    fit, eps = in_own_units(estimate, factor), epsilon(estimate.slopes)
    relative = partial(_relative_error, factor, estimate, fit.params)
    needs_a_step, needs_doubled_steps = _steps_needed(data, factor, estimate, relative)
    needs_doubled_steps &= (factor.error < 1).all() & (abs(fit.params.intercept) < np.inf).all()

    def exact_step(rows: Rows, state: tuple[Fit, Number]) -> tuple[Flag, tuple[Fit, Number]]:
        (fit, change), count = _doubled_step(rows, factor, data.ridge, state[0]), state[1] + 1
        moved = abs(change).sum(0)
        is_off = relative(factor.error[:, None] * moved, rounded=False) > eps / 4
        again = is_off & (moved > eps * abs(estimate.slopes).sum(0))
        return again.any() & (count < MAX_REFINEMENTS), (fit, count)

    def exact() -> Fit:
        return repeat_while(exact_step, data.rows, needs_doubled_steps, (fit, np.int32(0)))[0]

    # Small problems seldom take the plain step, and large ones seldom the doubled steps.
    small, only_plain = is_small(data), needs_a_step & ~needs_doubled_steps
    fit = with_care_if(only_plain, after_a_plain_step, fit, optimistic=data.optimistic and small)
    return with_care_if(needs_doubled_steps, exact, fit, optimistic=data.optimistic and not small)


def _steps_needed(
    data: Data, factor: Factor, estimate: Estimate, relative: Callable[[Slopes], PerTarget]
) -> tuple[Flag, Flag]:
    """Whether any step is needed, and whether a plain one would not do."""
    if is_small(data):
        return True, True
    slopes, unexplained = estimate
    size = _target_lengths(factor) + _lengths(slopes)  # a solve is off in proportion to these
    tolerance = _tolerance(slopes, PARAMS_RTOL)
    is_off = relative(factor.error[:, None] * size).max() > tolerance
    stays_off = relative(_left_by_a_plain_step(data, factor, estimate, size)).max() > tolerance
    # The estimate's RSS is a difference of two large sums, which cancel when the fit is close.
    rss_is_rough = (epsilon(slopes) * size**2 > _tolerance(slopes, RSS_RTOL) * unexplained).any()
    return is_off | rss_is_rough, is_off & stays_off


def _lengths(standardised: Any) -> Any:
    """These cannot overflow, so they need none of the guards of `length`."""
    return (standardised * standardised).sum(0) ** 0.5


def _target_lengths(factor: Factor) -> PerTarget:
    """Standardised: 1, or about 0 for a constant."""
    return (factor.moments.std * factor.moments.inverse_scale)[len(factor.error) :]


def _relative_error(
    factor: Factor, estimate: Estimate, params: Params, error: Slopes, rounded: bool = True
) -> PerTarget:
    """Of each target's worst parameter, given the `error` of each standardised slope.

    The intercept is off by `x_mean @ error` and, if it is `rounded`, by a rounding of `y_mean`.
    """
    units, xp, eps = factor.moments.units, namespace(error), epsilon(error)
    # A parameter near zero is judged against the root of the objective: its digits mean nothing.
    penalty = ((factor.moments.penalty[:, None] * estimate.slopes) ** 2).sum(0)
    floor = xp.maximum(xp.sqrt(estimate.unexplained + penalty), eps)
    of_slopes = (error / xp.maximum(abs(estimate.slopes), floor)).max(0)
    of_intercept = _lengths((units.x_mean * units.x_inverse_scale)[:, None] * error) * units.y_scale
    if rounded:
        of_intercept += units.has_intercept * eps * (units.y_scale + abs(units.y_mean))
    intercept = xp.maximum(abs(params.intercept), floor * units.y_scale)
    return xp.maximum(of_slopes, of_intercept / intercept)


def _left_by_a_plain_step(
    data: Data, factor: Factor, estimate: Estimate, size: PerTarget
) -> Slopes:
    """The error of each slope. Each row's residual and its products are rounded, as in QR:

        eps * sqrt(diag(inverse(C))) * size + factor.error * |residual|

    That averages out over the rows. A fraction `factor.error` of the first error is left too.
    """
    xp, error = namespace(size), factor.error[:, None]
    of_residuals = epsilon(size) * _lengths(factor.inverse_root.T)[:, None] * size
    of_products = error * xp.sqrt(estimate.unexplained)
    averaging = xp.minimum(
        TYPICAL_ROUNDING, ROW_ROUNDINGS / xp.maximum(data.rows.count(), 1) ** 0.5
    )
    left = averaging * (of_residuals + of_products) + error * _lengths(error) * size
    return xp.where(factor.by_cholesky, left, np.inf)


def _plain_step(rows: Rows, factor: Factor, estimate: Estimate) -> Estimate:
    """`slopes += inverse(C) @ (Z.T @ residual - penalty**2 * slopes)`.

    With g the bracket, the step lowers the RSS by `step @ (g + penalty**2 * (2 * slopes + step))`.
    """
    moments, slopes, d = factor.moments, estimate.slopes, len(estimate.slopes)
    mean, remainder, inverse_scale = moments.mean, moments.mean_remainder, moments.inverse_scale
    coef = inverse_scale[:d, None] * slopes  # scaling the small matrices rounds no cell of X

    def sums(block: Rows) -> tuple[Slopes, PerTarget]:
        X, y = block.X - mean[:d], (block.y - mean[d:] - remainder[d:]) * inverse_scale[d:]
        residual = y - X @ coef + remainder[:d] @ coef
        weighted = residual * (block.all_weights()[:, None] / moments.total)
        by_column = (weighted.T @ X).T - remainder[:d, None] * weighted.sum(0)
        return inverse_scale[:d, None] * by_column, (weighted * residual).sum(0)

    by_column, mean_square = fold(sums, rows)
    ridge = moments.penalty[:, None] ** 2
    negative_gradient = by_column - ridge * slopes
    # After QR, a step would only add rounding.
    step = factor.solve(namespace(slopes).where(factor.by_cholesky, negative_gradient, 0))
    rss_decrease = (step * (negative_gradient + ridge * (2 * slopes + step))).sum(0)
    return Estimate(slopes + step, (mean_square - rss_decrease).clip(min=0))


def _doubled_step(rows: Rows, factor: Factor, ridge: Number, fit: Fit) -> tuple[Fit, Slopes]:
    """The new fit, and the change to its standardised slopes.

    The fit is written as `y_mean + at_origin + (X - origin) @ coef`, about an origin whose
    subtraction is exact. Targets and weights are in powers of two, so that no product overflows.
    """
    moments, units, d = factor.moments, factor.moments.units, rows.X.shape[1]
    y_unit, w_unit = doubled.power_of_two(units.y_scale), doubled.power_of_two(moments.total)
    origin = doubled.round_origin(units.x_mean, moments.std[:d])
    to_the_mean = units.x_mean - origin + moments.mean_remainder[:d]
    y_mean, coef = units.y_mean / y_unit, fit.params.coef / y_unit
    at_origin = moments.mean_remainder[d:] / y_unit - to_the_mean @ coef

    def sums(block: Rows) -> doubled.Pair:
        """Of `weight * residual` times 1, times each column of `X - origin`, and the residual."""
        xp, design = namespace(block.X), doubled.design_matrix(block, origin)
        less_fitted = design.times((-xp.vstack([at_origin, coef]), 0.0))
        residual = doubled.add(doubled.two_sum(block.y / y_unit, -y_mean), less_fitted)
        if block.weights is None:
            weighted = (residual[0] / w_unit, residual[1] / w_unit)
        else:
            weighted = doubled.scale(block.weights[:, None] / w_unit, residual)
        high, low = design.transposed_times(weighted)
        squares = (weighted[0] * residual[0]).sum(0)
        return xp.vstack([high, squares]), xp.vstack([low, xp.zeros_like(squares)])

    # The sums are small near the optimum, so they can be rounded now.
    totals, _ = fold(sums, rows, doubled.add)
    by_one, by_column, by_residual = totals[0], totals[1:-1], totals[-1]
    inverse_scale, ridge = units.x_inverse_scale[:, None], ridge[..., None] / w_unit
    negative_gradient = by_column - to_the_mean[:, None] * by_one - ridge * coef
    step = factor.solve(inverse_scale * negative_gradient) * (w_unit / moments.total)
    change, step_at_mean = (
        inverse_scale * step,
        units.has_intercept * by_one * w_unit / moments.total,
    )
    rss_decrease = step_at_mean * by_one + (
        change * (negative_gradient + ridge * (2 * coef + change))
    ).sum(0)
    rss = w_unit * ((by_residual - rss_decrease).clip(min=0) * y_unit * y_unit).sum()

    moved = (step_at_mean - to_the_mean @ change, 0)
    fitted = doubled.add(doubled.two_sum(y_mean, at_origin), moved)
    new_coef = doubled.two_sum(coef, change)
    intercept, _ = doubled.add(fitted, doubled.vector_times(-origin, new_coef))
    return Fit(Params(intercept * y_unit, new_coef[0] * y_unit), rss, fit.rank), step
