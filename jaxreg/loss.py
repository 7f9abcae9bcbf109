"""The model, the loss that every solver minimises, and its gradient derived by hand."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jaxreg.arrays import (
    Array,
    ArrayLike,
    Scalar,
    as_floats,
    check_indexes,
    column_names,
    index_of,
    matmul,
    readable,
)
from jaxreg.errors import JaxregError
from jaxreg.fields import with_field_docs

Loss: TypeAlias = Callable[..., Any]  # a function like `rss`; it may leave out `weights`


@with_field_docs
class Params(NamedTuple):
    """A line or a plane, as a pytree.

    Attributes:
        intercept: The fitted value where `X` is 0, of shape `()`, or `(k,)` for `k` targets.
        coef: A slope for each of the `d` columns of `X`, of shape `(d,)`, or `(d, k)`.
    """

    # Like any pytree it holds what it is given: numbers, lists, arrays, or optax's labels.
    intercept: Any
    coef: Any

    def __repr__(self) -> str:
        return f"Params(intercept={readable(self.intercept)}, coef={readable(self.coef)})"


def predict(params: Params, X: ArrayLike) -> Array:
    """The fitted values, `intercept + X @ coef`.

    Args:
        params: The line or plane.
        X: The features, of shape `(n, d)`, or `(n,)` for one.

    >>> predict(Params(1.0, [2.0]), [0.0, 1.0, 2.0])
    array([1., 3., 5.])
    """
    intercept, coef, columns = _model_arrays(params, X)
    slopes = matmul(columns, coef)
    return _broadcast(intercept, slopes.shape) + slopes


def rss(params: Params, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None) -> Array:
    """The residual sum of squares, `sum(weights * (y - predict(params, X))**2)`.

    Args:
        params, X: As for `predict`.
        y: The targets, of shape `(n,)` or `(n, k)`. They never broadcast.
        weights: What each row's squares are multiplied by, of shape `(n,)`.

    >>> float(rss(Params(0.0, [1.0]), [1.0, 2.0], [2.0, 4.0]))
    5.0
    """
    residual, w = _residual_and_weights(params, X, y, weights)
    return (w * residual * residual).sum()


def rss_gradient(
    params: Params, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None
) -> Params:
    """The gradient of `rss` by hand: `-2 sum(w r)` and `-2 X.T (w r)`. No solver calls it.

    Args:
        params, X, y, weights: As for `rss`.

    >>> rss_gradient(Params(0.0, [1.0]), [1.0, 2.0], [2.0, 4.0]).coef
    array([-10.])
    """
    residual, w = _residual_and_weights(params, X, y, weights)
    columns, by_row = as_floats(X=X, y=-2 * w * residual)
    coef = matmul(columns.reshape(by_row.shape[0], -1).T, by_row)
    return Params(by_row.sum(0), coef.reshape(np.shape(params.coef)))


def huber(
    params: Params,
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    delta: Scalar = 1.0,
) -> Array:
    """Like `rss` for small residuals and linear for large ones, so that outliers pull less.

    Args:
        params, X, y, weights: As for `rss`.
        delta: The size of residual at which the square becomes a line, in the units of `y`.

    >>> float(huber(Params(0.0, [0.0]), [1.0, 2.0], [0.5, 10.0]))
    19.25
    """
    if isinstance(delta, Real) and not delta > 0:
        raise JaxregError(f"delta must be positive, not {delta}")
    residual, w = _residual_and_weights(params, X, y, weights)
    residual, w, limit = as_floats(y=residual, weights=w, delta=delta)
    limit = _broadcast(limit, residual.shape)
    limit = limit.__array_namespace__().where(
        limit > 0, limit, np.nan
    )  # if traced, it cannot raise
    clipped = residual.clip(-limit, limit)
    return (w * clipped * (2 * residual - clipped)).sum()


def _model_arrays(params: Params, X: Any) -> tuple[Any, Any, Any]:
    """The intercept, the coefficients, and `X` in columns that match them."""
    intercept, coef = params
    names, terms = column_names(X), index_of(coef)
    if names and terms is not None and set(names) == set(terms) and names != list(terms):
        raise JaxregError("X has its columns in another order than coef's index; use X[coef.index]")
    intercept, coef, X = as_floats(intercept=intercept, coef=coef, X=X)
    X, coef = X[..., None] if X.ndim < 2 else X, coef.reshape(coef.shape or 1)
    if X.shape[-1] != len(coef):
        raise JaxregError(f"X has {X.shape[-1]} columns but coef has {len(coef)} entries")
    return intercept, coef, X


def _residual_and_weights(
    params: Params, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None
) -> tuple[Any, Any]:
    check_indexes(X=X, y=y, weights=weights)
    fitted, observed, w = as_floats(
        X=predict(params, X), y=y, weights=1.0 if weights is None else weights
    )
    if observed.shape != fitted.shape:
        raise JaxregError(
            f"y has shape {observed.shape} but the predictions have shape {fitted.shape}"
        )
    if w.shape not in ((), observed.shape[:1]):
        raise JaxregError(f"weights has shape {w.shape}; give one weight for each row of y")
    return observed - fitted, w.reshape(w.shape + (1,) * (observed.ndim - w.ndim))


def _broadcast(value: Any, shape: tuple[int, ...]) -> Any:
    """Add the leading axes that JAX does not add itself when rank promotion is set to raise."""
    return value.reshape((1,) * (len(shape) - value.ndim) + value.shape) if value.ndim else value
