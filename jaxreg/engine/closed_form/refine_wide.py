"""Iterative refinement for wide data, with the slopes and the residuals in doubled precision."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.engine.closed_form.refine import MAX_REFINEMENTS, tolerance
from jaxreg.engine.closed_form.row_factor import RowFactor
from jaxreg.engine.closed_form.row_space import RowSpace
from jaxreg.engine.numerics import doubled
from jaxreg.engine.numerics.backend import namespace, repeat_while, replace_if
from jaxreg.engine.numerics.products import design_matrix, round_origin
from jaxreg.engine.numerics.rows import Rows
from jaxreg.loss import Params

MAX_ERROR = 0.1  # of a solve; beyond it, refinement need not converge


class _Estimate(NamedTuple):
    level: doubled.Pair  # the fitted value at the origin
    slopes: doubled.Pair
    dual: Any
    steps: Any


def refine_wide(
    params: Params, dual: Any, rows: Rows, space: RowSpace, factor: RowFactor, *, always: bool
) -> Params:
    """`params`, refined if `always` or if they may be outside the tolerance."""
    needed = always | (factor.error > tolerance(dual.dtype))
    possible = (factor.error < MAX_ERROR) & namespace(dual).isfinite(params.intercept).all()
    return replace_if(needed & possible, lambda: _refined(dual, rows, space, factor), params)


def _refined(dual: Any, rows: Rows, space: RowSpace, factor: RowFactor) -> Params:
    xp, eps = namespace(dual), float(np.finfo(dual.dtype).eps)
    origin, X = round_origin(space.x_mean / space.unit, space.spread), rows.X / space.unit
    design = design_matrix(rows._replace(X=X), origin)
    share = space.level[:, 0] ** 2
    offset = share @ (X - origin)

    def step(y: Any, old: _Estimate) -> tuple[Any, _Estimate]:
        high, low = old.slopes
        level = space.y_mean - offset @ high
        negated = (-xp.vstack([level, high]), -xp.vstack([xp.zeros_like(level), low]))
        residual = doubled.add((y, 0), design.times(negated))[0]
        rise = share @ residual
        to_dual = factor.solve(space.root * (residual - rise) - space.ridge * old.dual)
        change = space.Z.T @ to_dual
        new = _Estimate(
            level=(level, rise - offset @ change),
            slopes=doubled.add(old.slopes, (change, 0)),
            dual=old.dual + to_dual,
            steps=old.steps + 1,
        )
        # Each slope is judged by its effect on the fitted values.
        spread = space.spread[:, None]
        left = factor.error * abs(change).max(0) * spread.max()
        again = (left > eps * abs(high * spread).max(0)).any()
        return again & (new.steps < MAX_REFINEMENTS), new

    high, low = design.transposed_times((space.root * dual, xp.zeros_like(dual)))
    slopes = doubled.add((high[1:], low[1:]), (-offset[:, None] * high[0], 0))
    start = _Estimate((space.y_mean, space.y_mean), slopes, dual, steps=np.int32(0))
    end = repeat_while(step, rows.y, xp.asarray(True), start)
    intercept = doubled.add(end.level, doubled.vector_times(-origin, end.slopes))
    return Params(intercept[0], end.slopes[0] / space.unit)
