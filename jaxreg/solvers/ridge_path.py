"""Many ridges from one factorisation, and the one that predicts best."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, ArrayLike
from jaxreg.engine.closed_form.factor import Fit
from jaxreg.engine.closed_form.standardise import Terms
from jaxreg.engine.derivatives.path import Fits, fit_path
from jaxreg.engine.inputs.boundary import admit
from jaxreg.engine.inputs.checks import as_ridges
from jaxreg.engine.numerics.backend import namespace, replace_if
from jaxreg.engine.numerics.rows import Rows
from jaxreg.engine.numerics.tracing import compiled, is_traced
from jaxreg.engine.solution import Solution, closed_form_solution
from jaxreg.loss import Params
from jaxreg.solvers.least_squares import solve


class RidgePath(NamedTuple):
    """It is a pytree. If `y` has one dimension, the axis for the targets is left out."""

    ridges: Array
    params: Params  # with a first axis for the ridges
    leave_one_out: Array  # the weighted mean square error, for each ridge and target
    best_ridge: Array  # for each target
    best: Solution  # each target's fit at its own best ridge


def ridge_path(
    X: ArrayLike,
    y: ArrayLike,
    ridges: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    throw: bool = True,
) -> RidgePath:
    """The fit of `least_squares` at each ridge, and its error on rows left out one at a time.

    >>> path = ridge_path([0, 1, 2, 3], [0, 2, 1, 3], [0.1, 1, 10])
    >>> print(path.best_ridge, path.leave_one_out.round(2))
    0.1 [1.36 1.58 2.05]
    """
    data = admit(X, y, weights, recentre=intercept)
    ridges = data.cast(as_ridges(ridges))
    path = data.compute(_path, data.rows, data.terms(0.0, intercept), ridges, data.transformed)
    best = data.deliver(path.best, options=ridges, throw=throw)
    path = path._replace(params=data.as_given(path.params), best=best)
    return _nan_if_failed(path) if is_traced(best.status) else path


def _path(rows: Rows, terms: Terms, ridges: Any, transformed: bool) -> RidgePath:
    columns, xp = rows.with_y_in_columns(), namespace(ridges)
    fits = fit_path(columns, terms, ridges)
    if not rows.wide:
        fits = _choose_as_least_squares_does(fits, columns, terms, transformed)

    chosen = xp.where(xp.isnan(fits.leave_one_out), np.inf, fits.leave_one_out).argmin(0)
    each = (chosen, np.arange(len(chosen)))
    params = Params(fits.params.intercept[each], fits.params.coef.swapaxes(1, 2)[each].T)
    best = Fit(params, fits.rss[each].sum(), fits.rank[chosen].min())

    outputs = (fits.params, fits.leave_one_out, ridges[chosen])
    if rows.y.ndim == 1:
        outputs = jax.tree.map(lambda a: a[..., 0], outputs)
    return RidgePath(ridges, *outputs, closed_form_solution(best, rows.y.ndim))


def _choose_as_least_squares_does(fits: Fits, rows: Rows, terms: Terms, transformed: bool) -> Fits:
    """Where no ridge holds collinear columns: the shortest solution on standardised columns."""
    xp, not_unique = namespace(rows.X), fits.rank < rows.X.shape[1] + terms.intercept

    def shortest() -> Params:
        intercept, coef = solve(rows, terms, transformed).params
        return Params(
            xp.where(not_unique[:, None], intercept, fits.params.intercept),
            xp.where(not_unique[:, None, None], coef, fits.params.coef),
        )

    return fits._replace(params=replace_if(not_unique.any(), shortest, fits.params))


@compiled
def _nan_if_failed(path: RidgePath) -> RidgePath:
    """Under a transform nothing can raise, so the path turns NaN when its best fit has."""
    poison = jnp.where(jnp.isnan(path.best.rss), np.nan, 1.0)
    params, errors, ridge = jax.tree.map(lambda a: a * poison, path[1:-1])
    return path._replace(params=params, leave_one_out=errors, best_ridge=ridge)
