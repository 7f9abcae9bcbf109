"""Iterative refinement: Newton steps, with the gradient computed afresh from the rows.

A step in the working precision makes Cholesky's solution as good as QR's, for two matrix products.
Steps in doubled precision go on to the exact solution, and undo what centring and scaling rounded.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.linalg import doubled
from jaxreg.linalg.backend import namespace, repeat_while, replace_if
from jaxreg.linalg.factor import Factor
from jaxreg.linalg.products import design_matrix, round_origin
from jaxreg.linalg.rows import Rows, add_each, fold, side_by_side
from jaxreg.loss import Params

MAX_REFINEMENTS = 6
RSS_RTOL = 1e-11


class Fit(NamedTuple):
    params: Params
    rss: Any
    rank: Any


def tolerance(dtype: np.dtype) -> float:
    """The estimated error above which a solution is refined: about three digits lost."""
    return max(2e-13, 256 * float(np.finfo(dtype).eps))


def can_double(rows: Rows) -> bool:
    """In float32, the slices of many columns are too thin to repay their cost."""
    return rows.X.dtype == np.float64 or not rows.many


def refine(rows: Rows, factor: Factor, ridge: Any, always: bool) -> Fit:
    """The factor's solution, refined if `always` or if it may be outside the tolerance."""
    if not can_double(rows):
        return fit_of(_plain_step(rows, factor))

    n, dtype, first = len(rows.X), rows.X.dtype, fit_of(factor)
    per_length, rounding = _relative_errors(factor, first.params)
    error = (per_length * (1 + _length(factor.slopes)) + rounding).max()
    # A plain step leaves only the rounding of each row, which averages out.
    left = error * min(1, 8 / n**0.5) if rows.many else error
    converges = (factor.error < 1).all() & (error < np.inf)
    exactly = (always | (left > tolerance(dtype))) & converges
    plainly = ((error > tolerance(dtype)) | rss_is_rough(factor)) & ~exactly
    fit = replace_if(plainly, lambda: fit_of(_plain_step(rows, factor)), first)

    def exact_step(rows: Rows, state: tuple[Fit, Any]) -> tuple[Any, tuple[Fit, Any]]:
        (fit, change), count = _doubled_step(rows, factor, ridge, state[0]), state[1] + 1
        moved, eps = abs(change).sum(0), np.finfo(dtype).eps
        again = (per_length * moved > eps / 4) & (moved > eps * abs(factor.slopes).sum(0))
        return again.any() & (count < MAX_REFINEMENTS), (fit, count)

    return repeat_while(exact_step, rows, exactly, (fit, np.int32(0)))[0]


def fit_of(factor: Factor) -> Fit:
    """The factor's own solution, in the data's units."""
    frame = factor.frame
    coef = factor.slopes * frame.x_gain[:, None] * frame.y_scale
    rss = factor.total * (factor.unexplained * frame.y_scale * frame.y_scale).sum()
    return Fit(Params(frame.y_mean - frame.x_mean @ coef, coef), rss, factor.rank)


def rss_is_rough(factor: Factor) -> Any:
    """The factor's RSS is a difference of two large sums, which cancel when the fit is close."""
    eps = float(np.finfo(factor.slopes.dtype).eps)
    error = eps * (1 + _length(factor.slopes)) ** 2
    return (error > max(RSS_RTOL, 256 * eps) * factor.unexplained).any()


def _length(standardised: Any) -> Any:
    return (standardised * standardised).sum(0) ** 0.5


def _relative_errors(factor: Factor, params: Params) -> tuple[Any, Any]:
    """For each target, of its worst parameter: from a solve of length 1, and from rounding."""
    frame, xp = factor.frame, namespace(factor.slopes)
    eps = float(np.finfo(factor.slopes.dtype).eps)
    # A parameter near zero is judged against the residuals, since its own digits mean nothing.
    floor = xp.maximum(xp.sqrt(factor.unexplained), eps)
    of_slopes = (factor.error[:, None] / xp.maximum(abs(factor.slopes), floor)).max(0)
    intercept = xp.maximum(abs(params.intercept), floor * frame.y_scale)
    lever = _length(frame.x_mean * frame.x_gain * factor.error) * frame.y_scale
    rounding = frame.intercept_gain * eps * (frame.y_scale + abs(frame.y_mean))
    return xp.maximum(of_slopes, lever / intercept), rounding / intercept


def _plain_step(rows: Rows, factor: Factor) -> Factor:
    """The factor with better `slopes`, and `unexplained` from the residuals themselves."""
    by_column, by_residual = fold(_plain_sums, add_each, rows, factor)
    penalty = factor.survey.penalty[:, None] ** 2
    downhill = by_column - penalty * factor.slopes
    # After QR, a step would only add rounding.
    step = factor.solve_slopes(downhill * factor.by_cholesky)
    fall = (step * (downhill + penalty * (2 * factor.slopes + step))).sum(0)
    return factor._replace(
        slopes=factor.slopes + step, unexplained=(by_residual - fall).clip(min=0)
    )


def _plain_sums(block: Rows, factor: Factor) -> tuple[Any, Any]:
    """The standardised columns of X times the residuals, and the residuals' squares, as means.

    The gains go on the small matrices, so that they round no row.
    """
    (X, y, weights), survey, d = block, factor.survey, len(factor.slopes)
    xp, gain = namespace(X), survey.gain[:, None]
    columns = side_by_side(X, y, survey.origin)
    to_residual = gain * xp.vstack([-factor.slopes, xp.eye(y.shape[1], dtype=y.dtype)])
    residual = columns @ to_residual - survey.offset @ to_residual
    weighted = residual * ((1 if weights is None else weights[:, None]) / survey.total)
    by_column = (weighted.T @ columns).T - survey.offset[:, None] * weighted.sum(0)
    return (gain * by_column)[:d], (weighted * residual).sum(0)


class _Line(NamedTuple):
    """A fit measured from an origin near the data, in units in which no product overflows."""

    x_origin: Any
    x_offset: Any  # the mean of X less that
    y_origin: Any
    level: Any  # the fitted value at `x_origin`, less `y_origin`
    coef: Any
    y_unit: Any  # of `level` and `coef`
    w_unit: Any


def _measured_from(x_origin: Any, coef: Any, factor: Factor) -> _Line:
    d, origin, offset = len(coef), factor.survey.origin, factor.survey.offset
    y_unit, w_unit = doubled.power_of_two(factor.frame.y_scale), doubled.power_of_two(factor.total)
    x_offset, coef = origin[:d] - x_origin + offset[:d], coef / y_unit
    level = offset[d:] / y_unit - x_offset @ coef
    return _Line(x_origin, x_offset, origin[d:], level, coef, y_unit, w_unit)


def _newton_step(line: _Line, sums: Any, factor: Factor, ridge: Any) -> tuple[Any, Any, Any]:
    """The changes to `level` and to the standardised slopes, and the RSS after them.

    `sums` are those of `w * r` times 1, times each column of `X - x_origin`, and times `r`.
    """
    by_one, by_column, by_residual = sums
    gain, ridge = factor.frame.x_gain[:, None], ridge / line.w_unit
    downhill = by_column - line.x_offset[:, None] * by_one - ridge * line.coef
    slopes = factor.solve_slopes(gain * downhill) * (line.w_unit / factor.total)
    change, mean = gain * slopes, factor.frame.intercept_gain * by_one * line.w_unit / factor.total
    fall = mean * by_one + (change * (downhill + ridge * (2 * line.coef + change))).sum(0)
    rss = line.w_unit * ((by_residual - fall).clip(min=0) * line.y_unit * line.y_unit).sum()
    return mean - line.x_offset @ change, slopes, rss


def _doubled_step(rows: Rows, factor: Factor, ridge: Any, fit: Fit) -> tuple[Fit, Any]:
    """The new fit, and the change to its standardised slopes."""
    frame = factor.frame
    origin = round_origin(frame.x_mean, factor.survey.spread[: len(frame.x_mean)])
    line = _measured_from(origin, fit.params.coef, factor)
    high, _ = fold(_doubled_sums, doubled.add, rows, line)
    # The sums are small near the optimum, so they can be rounded now.
    rise, slopes, rss = _newton_step(line, (high[0], high[1:-1], high[-1]), factor, ridge)

    change = frame.x_gain[:, None] * slopes
    level = doubled.add((line.y_origin / line.y_unit, 0), (line.level, 0))
    level = doubled.add(level, (rise, 0))
    intercept = doubled.add(level, doubled.vector_times(-origin, (line.coef, change)))[0]
    params = Params(intercept * line.y_unit, (line.coef + change) * line.y_unit)
    return Fit(params, rss, fit.rank), slopes


def _doubled_sums(block: Rows, line: _Line) -> doubled.Pair:
    (_, y, weights), xp = block, namespace(block.X)
    design = design_matrix(block, line.x_origin)
    fitted = design.times((-xp.vstack([line.level, line.coef]), 0.0))
    residual = doubled.add(doubled.two_sum(y / line.y_unit, -line.y_origin / line.y_unit), fitted)
    if weights is None:
        weighted = (residual[0] / line.w_unit, residual[1] / line.w_unit)
    else:
        weighted = doubled.scale(weights[:, None] / line.w_unit, residual)
    high, low = design.transposed_times(weighted)
    squares = (weighted[0] * residual[0]).sum(0)
    return xp.vstack([high, squares]), xp.vstack([low, xp.zeros_like(squares)])
