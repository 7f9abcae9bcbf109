"""The dtype to compute in, and casts to it that keep the digits of columns with large offsets."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array
from jaxreg.engine.numerics.backend import namespace
from jaxreg.engine.numerics.tracing import compiled, is_traced, on_array

LOW_BITS = 2**11 - 1  # an integer without these fits in a float of its own width
# How far rounding may have moved a narrow float, as a fraction of it, by the dtype's names in
# NumPy, JAX, pandas, Polars and Arrow. That is a machine epsilon, for the few operations that made
# the value. Half precision only stores values, so they were rounded once, by half an epsilon.
_PRECISIONS = {
    **dict.fromkeys(["float32", "float"], 2.0**-23),
    **dict.fromkeys(["float16", "halffloat"], 2.0**-10 / 2),
    "bfloat16": 2.0**-7 / 2,
}


def column_precision(dtypes: Sequence[Any], d: int, working: np.dtype) -> np.ndarray:
    """That of each of `d` columns: the coarser of its own and the `working` machine epsilon."""
    own = np.array([_own_precision(dtype) for dtype in dtypes], working)
    return np.maximum(own, np.full(d, np.finfo(working).eps))


@functools.lru_cache  # NumPy is slow to spell a dtype
def _own_precision(dtype: Any) -> float:
    return _PRECISIONS.get(str(dtype).lower().removesuffix("[pyarrow]"), 0)


def as_given(dtypes: Sequence[Any], values: Array, d: int) -> np.ndarray:
    """Like `column_precision`, before any cast. Integers are exact."""
    joined = _own_precision(values.dtype) or np.finfo(float).eps * (values.dtype.kind == "f")
    return np.maximum([_own_precision(dtype) for dtype in dtypes], np.full(d, joined))


def device_dtype(arrays: Sequence[Array]) -> np.dtype:
    """The dtype of the floats among them, or JAX's default. Nothing factors half precision."""
    floats = [a.dtype for a in arrays if jnp.issubdtype(a.dtype, jnp.floating)]
    candidates = [np.dtype(np.float32), *(floats or [jnp.result_type(float)])]
    return max(candidates, key=lambda dtype: dtype.itemsize)


def loses_digits(values: Array, dtype: np.dtype) -> bool:
    if values.dtype.kind in "iu":
        return values.dtype.itemsize >= dtype.itemsize
    return values.dtype.kind == "f" and values.dtype.itemsize > dtype.itemsize


def split(values: Array, dtype: np.dtype) -> tuple[Array, Array | None]:
    """`values` in `dtype`, and the low digits that the cast loses; None if it can lose none."""
    return on_array(_split, values, dtype) if loses_digits(values, dtype) else (values, None)


def _split(values: Array, dtype: np.dtype) -> tuple[Array, Array]:
    high = values.astype(dtype)
    return high, measured_from(high.astype(_widest_float(values)), values).astype(dtype)


def narrowed(values: Array, weights: Array | None, dtype: np.dtype) -> tuple[Array, Any]:
    """`values` less an origin, so that a cast to `dtype` keeps their low digits; and the origin.

    Epoch seconds in float32 and nanoseconds in float64 need this. The origin is a column's value
    nearest to zero among the rows that have weight, so that no cell grows. It is None if no
    digit is at risk.
    """
    if not loses_digits(values, dtype):
        return values, None
    if isinstance(values, np.ndarray) and is_traced(weights):
        return _narrow_by_pieces(_pieces(values, dtype), weights, _blur(values.dtype))
    return on_array(_narrow, values, weights, dtype)


def _narrow(values: Array, weights: Any, dtype: np.dtype) -> tuple[Array, Array]:
    xp = namespace(values)
    if xp is jnp:
        values = jax.lax.optimization_barrier(values)  # XLA reorders sums of constants
    counted = values
    if weights is not None:  # a row without weight stands in as the heaviest, or as 0 if all are so
        weights = xp.asarray(weights)
        heaviest = xp.where(weights.any(), values[weights.argmax()], 0)
        counted = xp.where(weights > 0, values.T, heaviest[..., None]).T
    low, high = counted.min(0), counted.max(0)
    origin = (low.clip(min=0) + high.clip(max=0)).astype(_widest_float(low))
    if values.dtype.kind == "f":  # a column that varies only by rounding should stay constant
        origin = xp.where(high - low > _blur(values.dtype) * abs(origin), origin, 0)
    else:
        origin = xp.where(abs(origin) > 2.0 ** np.finfo(dtype).nmant, origin, 0)
    return measured_from(origin, values).astype(dtype, copy=False), origin.astype(dtype)


def _blur(dtype: np.dtype) -> float:
    """The range that rounding alone can give a column, as a fraction of its values."""
    return 8 * float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0


def _pieces(values: np.ndarray, dtype: np.dtype) -> list[Array]:
    """Three arrays of `dtype` whose sum is `values`."""
    high = values.astype(dtype)
    rest = measured_from(high.astype(np.float64), values)
    middle = rest.astype(dtype)
    return [high, middle, (rest - middle).astype(dtype)]


@compiled
def _narrow_by_pieces(pieces: list[Any], weights: Any, blur: float) -> tuple[Array, Array]:
    """Which rows count is not yet known, so the subtraction must wait, and not lose digits."""
    pieces = jax.lax.optimization_barrier(pieces)  # XLA reorders sums of constants
    high, counted = pieces[0], (weights > 0).reshape(-1, *[1] * (pieces[0].ndim - 1))
    nearest = jnp.where(counted, abs(high), np.inf).argmin(0)[None]
    origins = [jnp.take_along_axis(piece, nearest, 0)[0] for piece in pieces]
    moved: Any = sum(piece - origin for piece, origin in zip(pieces, origins))
    varies = jnp.where(counted, abs(moved), 0).max(0) > blur * abs(origins[0])
    return jnp.where(varies, moved, high), origins[0] * varies


def measured_from(origin: Array, values: Any) -> Array:
    """`values - origin` as floats, with the low digits of integers too long for a float."""
    dtype = _widest_float(values)
    if values.dtype.kind not in "iu" or not loses_digits(values, dtype):
        return values.astype(dtype, copy=False) - origin
    low = values & LOW_BITS
    return (values - low).astype(dtype) - origin + low.astype(dtype)


def _widest_float(values: Array) -> np.dtype:
    return np.dtype(np.float64) if isinstance(values, np.ndarray) else jnp.result_type(float)
