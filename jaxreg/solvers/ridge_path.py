"""Many ridges from one factorisation, and the one that predicts best.

With `U @ s @ V.T` the SVD of the centred X, each ridge costs only a division:

    coef     = V @ (s / (s**2 + ridge) * (U.T @ y))
    leverage = 1 / n + U**2 @ (s**2 / (s**2 + ridge))

A row's error when it is left out is its residual over `1 - leverage`, so nothing is fitted again.
"""

from jaxreg.arrays import Array, ArrayLike
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.path import (
    fit_every_ridge,
    path_result,
    prepare_path,
    refit_where_not_unique,
    with_the_best,
)
from jaxreg.engine.solution import RidgePath
from jaxreg.solvers.least_squares import closed_form


def ridge_path(
    X: ArrayLike,
    y: ArrayLike,
    ridges: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    throw: bool = True,
) -> RidgePath:
    """A `RidgePath`: the fit at each ridge, and its error on rows left out one at a time.

    Args:
        X, y, weights, intercept, throw: As for `least_squares`.
        ridges: A list of values for the `ridge` of `least_squares`, in any order.

    >>> path = ridge_path([0, 1, 2, 3], [0, 2, 1, 3], [0.1, 1, 10])
    >>> print(path.best_ridge, path.leave_one_out.round(2))
    0.1 [1.36 1.58 2.05]
    """
    call, ridges, may_be_zero = prepare_path(X, y, ridges, weights=weights, intercept=intercept)
    path = call.jit_unless_numpy(_path)(call.data, ridges, may_be_zero)
    return path_result(path, call, throw=throw)


def _path(data: Data, ridges: Array, may_be_zero: bool) -> RidgePath:
    fits = fit_every_ridge(data, ridges, may_be_zero)  # the formulas above
    # Where a ridge is too small to part collinear columns, choose as `least_squares` does.
    fits = refit_where_not_unique(fits, data, ridges, closed_form)
    return with_the_best(fits, data, ridges)
