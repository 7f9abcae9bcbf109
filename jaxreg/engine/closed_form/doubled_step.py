"""A Newton step whose gradient is computed from the original columns, in doubled precision."""

from typing import Any, NamedTuple

from jaxreg.engine.closed_form.factor import Factor, Fit
from jaxreg.engine.numerics import doubled
from jaxreg.engine.numerics.backend import namespace
from jaxreg.engine.numerics.products import design_matrix, round_origin
from jaxreg.engine.numerics.rows import Rows, fold
from jaxreg.loss import Params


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
    return _Line(
        x_origin=x_origin,
        x_offset=x_offset,
        y_origin=origin[d:],
        level=level,
        coef=coef,
        y_unit=y_unit,
        w_unit=w_unit,
    )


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


def doubled_step(rows: Rows, factor: Factor, ridge: Any, fit: Fit) -> tuple[Fit, Any]:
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
