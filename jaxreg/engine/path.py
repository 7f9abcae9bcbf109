"""A ridge path from its input to its result: all that goes around `closed_form/path.py`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.closed_form.centred import centre, rows_with_weight
from jaxreg.engine.closed_form.path import Path, along_the_path, decompose, ranks
from jaxreg.engine.derivatives.path import ridge_by_ridge
from jaxreg.engine.inputs.call import Call, prepare
from jaxreg.engine.inputs.checks import as_ridges
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics.backend import namespace, replace_if, with_care_if
from jaxreg.engine.numerics.shapes import Flag, Number, Vector
from jaxreg.engine.numerics.tracing import (
    compiled,
    differentiated_as,
    is_traced,
    without_derivatives,
)
from jaxreg.engine.solution import Fit, RidgePath, Solution, as_solution
from jaxreg.loss import Params


class Fits(NamedTuple):
    """Each array has a first axis for the ridges."""

    path: Path
    rank: Vector
    not_unique: Vector  # whether collinear columns are left open, as they are by a ridge of 0


def prepare_path(X: Any, y: Any, ridges: Any, **options: Any) -> tuple[Call, Vector, bool]:
    """`prepare` for the smallest ridge; the ridges; and whether one of them may be 0."""
    ridges = as_ridges(ridges)
    call = prepare(X, y, ridge=ridges.min(), **options)
    return call, call.cast(ridges), is_traced(ridges) or not ridges.all()


def fit_every_ridge(data: Data, ridges: Vector, may_be_zero: bool) -> Fits:
    """The data are judged as `least_squares` judges them at the smallest ridge, and again at 0."""
    xp, data = namespace(ridges), data.in_columns()
    least = xp.where(ridges > 0, ridges, ridges.max()).min()
    fits = _by_the_short_side(data._replace(ridge=least), ridges)

    def also_at_zero() -> Fits:
        at_zero = _by_the_short_side(data._replace(ridge=xp.zeros_like(least)), ridges)
        return jax.tree.map(lambda a, b: xp.where(ridges == 0, a.T, b.T).T, at_zero, fits)

    return replace_if(may_be_zero and (ridges == 0).any() & (least > 0), also_at_zero, fits)


def _by_the_short_side(data: Data, ridges: Vector) -> Fits:
    fits = _fits(data, ridges)
    if data.is_wide or data.has_few_rows is False:
        return fits
    finite = namespace(ridges).isfinite(fits.path.params.intercept).all()  # in rows of weight 0 too
    few = data.has_few_rows & finite
    return replace_if(few, lambda: _fits(rows_with_weight(data)[0], ridges), fits)


def _fits(data: Data, ridges: Vector) -> Fits:
    centred, fixed_ridges = centre(data.detached()), without_derivatives(ridges)
    spectrum = decompose(centred, wide=data.is_wide, intercept=data.intercept)
    path = along_the_path(centred, spectrum, fixed_ridges)
    path = differentiated_as(ridge_by_ridge, path, data, ridges, centred, spectrum)
    rank, not_unique = ranks(centred, spectrum, fixed_ridges)
    # For few rows the path's own choice, the shortest in the data's units, is the right one.
    return Fits(path, rank, not_unique & (not data.is_wide))


def refit_where_not_unique(
    fits: Fits, data: Data, ridges: Vector, closed_form: Callable[[Data], Solution]
) -> Fits:
    """With the parameters that `closed_form` chooses, and its rank."""
    if data.is_wide:
        return fits

    def at(entry: tuple[Number, Flag, tuple[Params, Number]]) -> tuple[Params, Number]:
        ridge, not_unique, found = entry

        def refit() -> tuple[Params, Number]:
            solution = closed_form(data.in_columns()._replace(ridge=ridge))
            return solution.params, solution.rank

        return with_care_if(not_unique, refit, found, optimistic=data.optimistic)

    entries = (ridges, fits.not_unique, (fits.path.params, fits.rank))
    if namespace(ridges) is jnp:
        params, rank = jax.lax.map(at, entries)
    else:
        each = [at(jax.tree.map(lambda a, i=i: a[i], entries)) for i in range(len(ridges))]
        params, rank = jax.tree.map(lambda *parts: np.stack(parts), *each)
    return fits._replace(path=fits.path._replace(params=params), rank=rank)


def with_the_best(fits: Fits, data: Data, ridges: Vector) -> RidgePath:
    """For each target, the first ridge with the least error. Any NaN or inf fails the whole."""
    xp, (params, rss, leave_one_out) = namespace(ridges), fits.path
    chosen = leave_one_out.argmin(0)
    each = (chosen, np.arange(len(chosen)))
    finite = xp.isfinite(leave_one_out).all() & xp.isfinite(params.intercept).all()
    best = Fit(
        params=Params(params.intercept[each], params.coef.swapaxes(1, 2)[each].T),
        rss=xp.where(finite, rss[each].sum(), np.nan),
        rank=fits.rank[chosen].min(),
    )
    outputs = (params, leave_one_out, ridges[chosen])
    if data.rows.y.ndim == 1:
        outputs = jax.tree.map(lambda a: a[..., 0], outputs)
    return RidgePath(ridges, *outputs, as_solution(best, data.rows.y.ndim))


def path_result(path: RidgePath, call: Call, *, throw: bool) -> RidgePath:
    """`Call.result`, for a path."""
    best = call.result(path.best, throw=throw, options=path.ridges)
    path = path._replace(params=call.as_given(path.params), best=best)
    return _nan_if_failed(path) if is_traced(best.status) else path


@compiled
def _nan_if_failed(path: RidgePath) -> RidgePath:
    """Under a transform nothing can raise, so the path turns NaN when its best fit has."""
    poison = jnp.where(jnp.isnan(path.best.intercept).any(), np.nan, 1.0)
    params, errors, ridge = jax.tree.map(lambda a: a * poison, path[1:-1])
    return path._replace(params=params, leave_one_out=errors, best_ridge=ridge)
