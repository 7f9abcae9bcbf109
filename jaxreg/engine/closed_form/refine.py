"""Iterative refinement: Newton steps, with the gradient computed afresh from the rows.

A step in the working precision makes Cholesky's solution as good as QR's, for two matrix products.
Steps in doubled precision go on to the exact solution, and undo what centring and scaling rounded.
"""

from typing import Any

import numpy as np

from jaxreg.engine.closed_form.doubled_step import doubled_step
from jaxreg.engine.closed_form.factor import Factor, Fit
from jaxreg.engine.numerics.backend import namespace, repeat_while, replace_if
from jaxreg.engine.numerics.rows import Rows, add_each, fold, is_one_large_block
from jaxreg.loss import Params

MAX_REFINEMENTS = 6
RSS_RTOL = 1e-11
PARAMS_RTOL = 2e-13  # about three digits lost in float64
ROUNDINGS = 256  # times eps: the tolerance in a precision that cannot reach those


def tolerance(dtype: np.dtype, rtol: float = PARAMS_RTOL) -> float:
    """The estimated error above which a result is refined."""
    return max(rtol, ROUNDINGS * float(np.finfo(dtype).eps))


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
        (fit, change), count = doubled_step(rows, factor, ridge, state[0]), state[1] + 1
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
    return (error > tolerance(factor.slopes.dtype, RSS_RTOL) * factor.unexplained).any()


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
    """The standardised columns of X times the residuals, and the residuals' squares, as means."""
    (X, y, weights), survey, d = block, factor.survey, len(factor.slopes)
    if is_one_large_block(block) and y.shape[1] < d:  # reuse what was factored
        columns, xp = survey.standardised(block), namespace(X)
        residual = columns @ xp.vstack([-factor.slopes, xp.eye(y.shape[1], dtype=y.dtype)])
        return (residual.T @ columns).T[:d], (residual * residual).sum(0)

    # The gains go on the small matrices, so that they round no cell of X.
    X, y, x_offset = X - survey.origin[:d], y - survey.origin[d:], survey.offset[:d]
    coef = survey.gain[:d, None] * factor.slopes
    residual = (y - survey.offset[d:]) * survey.gain[d:] - X @ coef + x_offset @ coef
    weighted = residual * ((1 if weights is None else weights[:, None]) / survey.total)
    by_column = (weighted.T @ X).T - x_offset[:, None] * weighted.sum(0)
    return survey.gain[:d, None] * by_column, (weighted * residual).sum(0)
