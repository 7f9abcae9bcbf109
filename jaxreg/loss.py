"""The model, the loss that every solver minimises, and its gradient derived by hand."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.errors import JaxregError

Array: TypeAlias = Any  # a JAX array, or anything that NumPy can read
Loss: TypeAlias = Callable[..., Array]  # any function with the signature of `rss`


class Params(NamedTuple):
    """A line or a plane. Shapes are () and (d,) for one target, (k,) and (d, k) for k."""

    intercept: Array
    coef: Array


def predict(params: Params, X: Array) -> Array:
    """The fitted values, `intercept + X @ coef`.

    >>> predict(Params(1.0, [2.0]), [0.0, 1.0, 2.0])
    array([1., 3., 5.])
    """
    intercept, coef, X = _arrays(*params, X)
    X, coef = _as_columns(X), coef.reshape(coef.shape or 1)
    if X.shape[-1] != len(coef):
        raise JaxregError(f"X has {X.shape[-1]} columns but coef has {len(coef)} entries")
    return intercept + _matmul(X, coef)


def rss(params: Params, X: Array, y: Array, weights: Array | None = None) -> Array:
    """The residual sum of squares, `sum(weights * (y - predict(params, X))**2)`.

    >>> float(rss(Params(0.0, [1.0]), [1.0, 2.0], [2.0, 4.0]))
    5.0
    """
    residual, w = _residual_and_weights(params, X, y, weights)
    return (w * residual * residual).sum()


def rss_gradient(params: Params, X: Array, y: Array, weights: Array | None = None) -> Params:
    """The gradient of `rss` by hand: `-2 sum(w r)` and `-2 X.T (w r)`. No solver calls it.

    >>> rss_gradient(Params(0.0, [1.0]), [1.0, 2.0], [2.0, 4.0]).coef
    array([-10.])
    """
    residual, w = _residual_and_weights(params, X, y, weights)
    X, pull = _arrays(X, -2 * w * residual)
    coef = _matmul(_as_columns(X).T, pull)
    return Params(pull.sum(0), coef.reshape(np.shape(params.coef)))


def huber(
    params: Params, X: Array, y: Array, weights: Array | None = None, *, delta: Array = 1.0
) -> Array:
    """Like `rss` for residuals up to `delta`, in the units of `y`, and linear beyond it.

    >>> float(huber(Params(0.0, [0.0]), [1.0, 2.0], [0.5, 10.0]))
    19.25
    """
    residual, w, delta = _arrays(*_residual_and_weights(params, X, y, weights), delta)
    clipped = residual.clip(-delta, delta)
    return (w * clipped * (2 * residual - clipped)).sum()


def _residual_and_weights(
    params: Params, X: Array, y: Array, weights: Array | None
) -> tuple[Array, Array]:
    fitted, y, w = _arrays(predict(params, X), y, 1.0 if weights is None else weights)
    if y.shape != fitted.shape:
        raise JaxregError(f"y has shape {y.shape} but the predictions have shape {fitted.shape}")
    if w.shape not in ((), y.shape[:1]):
        raise JaxregError(f"weights has shape {w.shape}; give one weight for each row of y")
    return y - fitted, w.reshape(w.shape + (1,) * (y.ndim - w.ndim))


def _arrays(*values: Array) -> list[Array]:
    """JAX arrays if any value is one; otherwise NumPy float64, whatever JAX's x64 flag says."""
    try:
        if any(isinstance(value, jax.Array) for value in values):
            return [_to_jax(value) for value in values]
        return [np.asarray(value, np.float64) for value in values]
    except jax.errors.TracerArrayConversionError:  # a list of tracers
        return [jnp.asarray(value) for value in values]


def _to_jax(value: Array) -> Array:
    # By way of floats, as JAX would wrap a large integer around.
    wraps = not isinstance(value, jax.Array) and np.asarray(value).dtype.kind in "iu"
    return jnp.asarray(np.asarray(value, np.float64) if wraps else value)


def _as_columns(X: Array) -> Array:
    return X[:, None] if X.ndim == 1 else X


def _matmul(a: Array, b: Array) -> Array:
    # Unless asked, a GPU multiplies float32 matrices to only three digits.
    return jnp.matmul(a, b, precision="highest") if isinstance(a, jax.Array) else a @ b
