"""The dtype to compute in, and casts to it that keep the digits of columns with large offsets."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array
from jaxreg.linalg.rows import Rows
from jaxreg.tracing import is_traced

LOW_BITS = 2**11 - 1  # an integer without these fits in a float of its own width


def device_dtype(rows: Rows) -> np.dtype:
    """The dtype of the JAX floats given, or JAX's default. Nothing factors half precision."""
    arrays = [a for a in (rows.X, rows.y) if isinstance(a, jax.Array)]
    floats = [a.dtype for a in arrays if jnp.issubdtype(a.dtype, jnp.floating)]
    candidates = [np.dtype(np.float32), *(floats or [jnp.result_type(float)])]
    return max(candidates, key=lambda dtype: dtype.itemsize)


def loses_digits(values: Array, dtype: np.dtype) -> bool:
    if values.dtype.kind in "iu":
        return values.dtype.itemsize >= dtype.itemsize
    return values.dtype.kind == "f" and values.dtype.itemsize > dtype.itemsize


def origin_for(values: Array, weights: Array | None, dtype: np.dtype) -> Array | None:
    """What to subtract from each column so that a cast to `dtype` keeps its low digits.

    Epoch seconds in float32 and nanoseconds in float64 need this. The origin is the column's
    value nearest to zero, so that no cell grows. It is None if there is nothing to subtract.
    """
    if not loses_digits(values, dtype):
        return None
    on_host = isinstance(values, np.ndarray)
    if on_host and weights is not None and not is_traced(weights):
        values = values[np.asarray(weights) > 0]
    low, high = values.min(0), values.max(0)
    origin = (low.clip(min=0) + high.clip(max=0)).astype(_widest_float(values))
    if values.dtype.kind == "f":  # a column that varies only by rounding should stay constant
        needed = high - low > 8 * np.finfo(values.dtype).eps * abs(origin)
    else:
        needed = abs(origin) > 2.0 ** np.finfo(dtype).nmant
    return None if on_host and not needed.any() else origin * needed


def measured_from(origin: Array, values: Any) -> Array:
    """`values - origin` as floats, with the low digits of integers too long for a float."""
    dtype = _widest_float(values)
    if values.dtype.kind not in "iu" or not loses_digits(values, dtype):
        return values.astype(dtype, copy=False) - origin
    low = values & LOW_BITS
    return (values - low).astype(dtype) - origin + low.astype(dtype)


def _widest_float(values: Array) -> np.dtype:
    return np.dtype(np.float64) if isinstance(values, np.ndarray) else jnp.result_type(float)
