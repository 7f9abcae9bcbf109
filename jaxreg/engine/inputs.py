"""Check what the user gave, and put it in the working precision."""

from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.errors import JaxregError
from jaxreg.linalg.rows import Rows
from jaxreg.loss import Array
from jaxreg.tracing import is_traced

# The solvers factor a square matrix whose side is the smaller of the row and column counts.
MAX_SIDE = 20_000

_NON_NEGATIVE = (lambda x: (x >= 0) & (x < np.inf), "must be finite and not negative")
_RANGES: dict[str, tuple[Callable[[Array], Array], str]] = {
    "weights": _NON_NEGATIVE,
    "ridge": _NON_NEGATIVE,
    "atol": _NON_NEGATIVE,
    "rtol": _NON_NEGATIVE,
    "burn_in": _NON_NEGATIVE,
    "step_size": (lambda x: (x > 0) & (x < np.inf), "must be finite and positive"),
    "momentum": (lambda x: (x >= 0) & (x < 1), "must be at least 0 and under 1"),
}


def as_array(name: str, value: Any) -> Array:
    """A JAX array as it is, and anything else as a NumPy array of real numbers."""
    if not isinstance(value, jax.Array):
        if isinstance(value, np.ma.MaskedArray):
            value = np.ma.filled(value.astype(np.float64), np.nan)
        try:
            value = np.asarray(value)
            value = value.astype(np.float64) if value.dtype == object else value
        except jax.errors.TracerArrayConversionError:  # a list of tracers
            value = jnp.asarray(value)
        except (TypeError, ValueError) as error:
            raise JaxregError(f"{name} must be a dense array of numbers: {error}") from error
    if value.dtype.kind in "cmMSU":
        raise JaxregError(
            f"{name} must hold real numbers, not {value.dtype}; jaxreg.fit encodes text and dates"
        )
    return value


def as_rows(X: Any, y: Any, weights: Any) -> Rows:
    """The data as arrays of matching shapes, with `X` in columns."""
    indexes = [a.index for a in (X, y, weights) if hasattr(a, "iloc")]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise JaxregError("X, y and weights have different indexes; align them first")
    X, y = as_array("X", X), as_array("y", y)
    for name, array in (("X", X), ("y", y)):
        if array.ndim not in (1, 2) or 0 in array.shape[1:]:
            raise JaxregError(f"{name} has shape {array.shape}; it must be (n,) or (n, columns)")
    if len(X) != len(y):
        raise JaxregError(f"X has {len(X)} rows but y has {len(y)}")
    if weights is not None:
        weights = as_array("weights", weights)
        if weights.shape != (len(X),):
            raise JaxregError(f"weights has shape {weights.shape}; it must be ({len(X)},)")
    return Rows(X[:, None] if X.ndim == 1 else X, y, weights)


def check_size(n_rows: float, n_columns: int) -> None:
    if n_rows == 0:
        raise JaxregError("X and y have no rows")
    if min(n_rows, n_columns) > MAX_SIDE:
        raise JaxregError(
            f"X is over the limit: its rows or its columns must be {MAX_SIDE:,} or fewer"
        )


def check_count(name: str, value: Any, least: int) -> int:
    """A setting that fixes a shape, and so cannot be traced."""
    if is_traced(value) or not least <= value < 2**31 or value != int(value):
        raise JaxregError(f"{name} must be a whole number from {least} to 2**31 - 1, not {value}")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise JaxregError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_range(name: str, value: Array) -> Array:
    """Raise if `value` is out of range. A tracer cannot raise, so return whether it is in range."""
    test, rule = _RANGES[name]
    if value.ndim and name != "weights":
        raise JaxregError(f"{name} must be one number; use jax.vmap to try several")
    ok = test(value).all()
    if not is_traced(ok) and not ok:
        raise JaxregError(f"{name} {rule}" + ("" if value.ndim else f", not {value}"))
    return ok


def name_non_finite(rows: Rows, first_row: int = 0) -> None:
    """Raise on the first NaN or inf. Solvers notice them for free, so this runs only then."""
    for name, array in (("X", rows.X), ("y", rows.y)):
        bad = ~(abs(array) < np.inf).reshape(len(array), -1)
        if bad.any():
            row, column = divmod(int(bad.argmax()), bad.shape[1])
            raise JaxregError(
                f"{name} holds NaN or inf at row {first_row + row}, column {column}; "
                "fix or drop that row"
            )


def origin_for(array: Array, weights: Array | None, dtype: Any) -> Array | None:
    """What to subtract from each column so that a cast to `dtype` keeps its low digits.

    Epoch seconds in float32 and nanoseconds in float64 need this. The origin is the column's
    value nearest to zero, so no cell grows and integers cannot overflow.
    """
    kind, surplus = array.dtype.kind, array.dtype.itemsize - np.dtype(dtype).itemsize
    if not ((kind in "iu" and surplus >= 0) or (kind == "f" and surplus > 0)):
        return None
    if isinstance(array, np.ndarray) and weights is not None and not is_traced(weights):
        array = array[np.asarray(weights) > 0]
    low, high = array.min(0), array.max(0)
    origin = low.clip(min=0) + high.clip(max=0)
    if kind == "f":  # a column that varies only by rounding should stay constant
        return origin * (high - low > 8 * np.finfo(array.dtype).eps * abs(origin))
    return origin * (abs(origin.astype(dtype)) > 2.0 ** np.finfo(dtype).nmant)
