"""The mean and spread of each column of `[X, y]`, and the frame that standardises them."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.arrays import matmul
from jaxreg.engine.numerics.backend import namespace
from jaxreg.engine.numerics.frame import Frame, column_lengths, length, reciprocal
from jaxreg.engine.numerics.rows import Rows, rough_mean, side_by_side, sum_over_blocks


class Terms(NamedTuple):
    """What defines a least squares problem, besides its rows."""

    ridge: Any
    intercept: bool
    precision: Any  # the machine epsilon that each column of X came with
    own_units: bool = True  # whether few rows with no ridge get the shortest solution in those

    def common_scale(self, count: Any) -> Any:
        """Whether `count` rows call for one scale for all of `X`.

        On it, a ridge is a multiple of the identity, and the shortest solution is also the shortest
        in the data's own units.
        """
        few_rows = count <= len(self.precision)
        return few_rows if few_rows is False or self.own_units else few_rows & (self.ridge > 0)

    def rounding(self) -> Any:
        """How far rounding may have moved each column, as a fraction of its values.

        With a ridge the solution is unique, and only the working precision can blur it.
        """
        eps = np.finfo(self.precision.dtype).eps
        return namespace(self.precision).where(self.ridge > 0, eps, self.precision)


class Survey(NamedTuple):
    total: Any  # of the weights
    origin: Any  # a point near the mean, or zero if there is no intercept
    offset: Any  # the mean less `origin`, which keeps digits that their sum would lose
    spread: Any  # the standard deviation
    gain: Any  # what standardising multiplies by: 0 for a constant column of X
    penalty: Any  # the ridge, as a spread of each standardised column of X
    noise: Any  # how far rounding the data may have moved each of those
    common_scale: Any  # whether the columns of X all have the same gain
    frame: Frame

    def column_sizes(self) -> Any:
        """The root of the standardised Hessian's diagonal: 0 or 1, unless the scale is common."""
        xp, d = namespace(self.gain), len(self.penalty)
        of_x = xp.hypot(self.spread[:d] * self.gain[:d], self.penalty)
        return xp.hstack([self.frame.intercept_gain, of_x])

    def standardised(self, block: Rows) -> Any:
        """`[X, y]`, times the root of each row's share of the weight."""
        return _centred(block, self.origin, self.offset, self.total) * self.gain


def survey_of(
    total: Any, origin: Any, offset: Any, spread: Any, count: Any, terms: Terms
) -> Survey:
    """Counting the ridge as spread keeps the Hessian's diagonal at 1."""
    xp, d, mean = namespace(spread), len(terms.precision), origin + offset
    in_x, eps = np.arange(len(mean)) < d, np.finfo(mean.dtype).eps
    rounding = xp.concat([terms.rounding(), np.full(len(mean) - d, eps)])
    ridge_spread, scale = xp.sqrt(terms.ridge / total), spread
    if (common_scale := terms.common_scale(count)) is not False:
        varies = in_x & ~is_constant(spread, mean, rounding)
        common = length(xp.where(varies, spread, 0)) / d**0.5
        scale = xp.where(common_scale & xp.where(terms.ridge > 0, in_x, varies), common, spread)

    scale = xp.hypot(scale, xp.where(in_x, ridge_spread, 0))
    scale += 0 * scale  # inf turns NaN, which the fit reports, where it would give a gain of 0
    if_constant = xp.where(in_x, np.inf, xp.where(mean == 0, 1, abs(mean)))
    gain = 1 / xp.where(is_constant(scale, mean, rounding), if_constant, scale)
    intercept = xp.asarray(terms.intercept, mean.dtype)
    return Survey(
        total=total,
        origin=origin,
        offset=offset,
        spread=spread,
        gain=gain,
        penalty=ridge_spread * gain[:d],
        noise=(rounding * (abs(mean) * gain + 0.5))[:d],
        common_scale=xp.asarray(common_scale),
        frame=Frame(mean[:d], gain[:d], mean[d:], 1 / gain[d:], intercept),
    )


def survey_rows(rows: Rows, terms: Terms) -> Survey:
    """From passes of its own. A Gram matrix or a triangle gives a survey for free."""
    xp = namespace(rows.X)
    columns = xp.concat([rows.X, rows.y], axis=1)
    total = xp.asarray(len(columns), columns.dtype) if rows.weights is None else rows.weights.sum()

    def mean(values: Any) -> Any:
        if not terms.intercept:
            return xp.zeros_like(values[0])
        return values.mean(0) if rows.weights is None else rows.weights / total @ values

    origin = mean(columns)
    offset = mean(columns - origin)
    spread = column_lengths(_centred(rows, origin, offset, total))
    return survey_of(total, origin, offset, spread, rows.count(), terms)


def survey_in_blocks(rows: Rows, terms: Terms) -> Survey:
    """Like `survey_rows`, with no copy of `X`. The first pass finds units in which to square."""
    xp, has_mean = namespace(rows.X), float(terms.intercept)
    total = xp.asarray(len(rows.X), rows.X.dtype) if rows.weights is None else rows.weights.sum()

    def root_shares(block: Rows) -> Any:
        weights = xp.ones_like(block.y[:, 0]) if block.weights is None else block.weights
        return xp.sqrt(weights / total)

    def first_moments(values: Any, root: Any, origin: Any) -> tuple[Any, Any]:
        moved = values - origin
        return matmul(root * root, moved), matmul(root * root, abs(moved))

    def second_moments(values: Any, root: Any, origin: Any, gain: Any) -> tuple[Any, Any]:
        scaled = (values - origin) * root[:, None] * gain
        return matmul(root, scaled), matmul(xp.ones_like(root), scaled * scaled)

    def of_each_column(moments: Any, *by_column: Any) -> Any:
        d = rows.X.shape[1]

        def kernel(block: Rows) -> Any:
            root = root_shares(block)
            of_x = moments(block.X, root, *(a[:d] for a in by_column))
            return of_x, moments(block.y, root, *(a[d:] for a in by_column))

        return map(xp.concat, zip(*sum_over_blocks(kernel, rows)))

    origin = has_mean * xp.concat(rough_mean(rows))
    offset, unit = of_each_column(first_moments, origin)
    origin += has_mean * offset
    mean, square = of_each_column(second_moments, origin, reciprocal(unit))
    spread = unit * xp.sqrt(xp.maximum(square - has_mean * mean * mean, 0))
    return survey_of(total, origin, has_mean * unit * mean, spread, rows.count(), terms)


def is_constant(spread: Any, mean: Any, rounding: Any = None) -> Any:
    """Whether a column varies by no more than the rounding of its own values."""
    return spread <= 2 * (np.finfo(mean.dtype).eps if rounding is None else rounding) * abs(mean)


def _centred(block: Rows, origin: Any, offset: Any, total: Any) -> Any:
    share = (1 if block.weights is None else block.weights[:, None]) / total
    return (side_by_side(block.X, block.y, origin) - offset) * namespace(total).sqrt(share)
