"""The one door for users' arrays: every public function reads its numbers through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.errors import JaxregError

# Full precision by other names: asked for "highest", jax 0.12 takes 7 times as long over a vector.
_CPU_PRECISIONS = {"float32": "F32_F32_F32", "float64": "default"}


class SupportsArray(Protocol):
    """Such as a pandas Series or DataFrame."""

    def __array__(self) -> np.ndarray: ...


@dataclass(frozen=True)
class WithDtypes:
    """Columns that have been joined into one array, and the dtypes that they had before."""

    values: Any
    dtypes: Sequence[Any]  # one for each column, or one for all

    def __array__(self) -> np.ndarray:
        return np.asarray(self.values)


Array: TypeAlias = jax.Array | np.ndarray
Scalar: TypeAlias = float | np.floating | np.integer | Array  # one number, which may be traced
ArrayLike: TypeAlias = Scalar | SupportsArray | list[Any] | tuple[Any, ...] | range

_NOT_REAL = "cmMSU"  # NumPy's kinds for complex numbers, durations, dates, bytes and text


def as_array(name: str, value: ArrayLike) -> Array:
    """A JAX array as it is, and anything else as a NumPy array of real numbers.

    A value that is masked or missing becomes NaN.
    """
    if isinstance(value, WithDtypes):
        return value.values
    if hasattr(value, "todense"):  # NumPy would read a sparse array a cell at a time
        raise JaxregError(f"{name} is sparse, and must be a dense array; use {name}.todense()")
    try:
        array = value if isinstance(value, jax.Array) else _read(value)
    except jax.errors.TracerArrayConversionError:  # a list of tracers
        array = jnp.asarray(value)
    except (TypeError, ValueError) as error:
        raise JaxregError(f"{name} must be a dense array of numbers: {error}") from error
    # Polars would hand over its dates and times as counts of some unit.
    times = [dtype for dtype in column_dtypes(value) if getattr(dtype, "is_temporal", bool)()]
    if array.dtype.kind in _NOT_REAL or times:
        dtype = times[0] if times else array.dtype
        raise JaxregError(
            f"{name} must hold real numbers, not {dtype}; jaxreg.fit encodes text and dates"
        )
    return array


def as_floats(**values: ArrayLike) -> list[Any]:
    """JAX arrays of one dtype if any value is a JAX array, and otherwise NumPy float64."""
    arrays = [as_array(name, value) for name, value in values.items()]
    if not any(isinstance(array, jax.Array) for array in arrays):
        return [np.asarray(array, np.float64) for array in arrays]
    # A plain Python number takes the others' precision, as it does in JAX.
    sized = [a for a, given in zip(arrays, values.values()) if type(given) not in (int, float)]
    with jax.numpy_dtype_promotion("standard"):
        dtype = jnp.result_type(float, *sized)
    return [jnp.asarray(array.astype(dtype, copy=False)) for array in arrays]


def column_dtypes(value: Any) -> Sequence[Any]:
    """Those of a table's columns, or the one of an array. A list has none."""
    if not (hasattr(value, "columns") or isinstance(value, WithDtypes)):
        return [getattr(value, "dtype", None)]
    if hasattr(value, "dtypes"):
        return list(value.dtypes)
    return getattr(getattr(value, "schema", None), "types", [None])  # an Arrow table


def column_names(value: Any) -> list[Any] | None:
    """Those of a pandas, Polars or Arrow table, and None for anything else."""
    if not hasattr(value, "columns"):
        return None
    return list(getattr(value, "column_names", value.columns))  # Arrow's `columns` are its data


def check_indexes(**values: object) -> None:
    """Rows are paired by position, so pandas objects must agree on which row is which."""
    indexes = {name: index for name, v in values.items() if (index := index_of(v)) is not None}
    first = next(iter(indexes), "")
    for name, index in indexes.items():
        if not index.equals(indexes[first]):
            raise JaxregError(f"{first} and {name} have different indexes; align them first")


def index_of(value: Any) -> Any:
    """The row labels of a Series or a DataFrame, and None for anything else."""
    return value.index if hasattr(value, "iloc") else None


def unmasked(value: Any) -> Any:
    """`value` with NaN behind its mask, if it has one. `np.asarray` would drop the mask."""
    if isinstance(value, np.ma.MaskedArray):
        return np.where(value.mask, np.nan, value.data) if np.ma.is_masked(value) else value.data
    if isinstance(value, list | tuple) and value and isinstance(value[0], np.ma.MaskedArray):
        return [unmasked(row) for row in value]
    return value


def _read(value: Any) -> np.ndarray:
    array = np.asarray(unmasked(value))
    if array.dtype != object:
        return array
    if index_of(value) is not None:  # pandas's NA is not a float
        array = np.where(value.isna(), np.nan, array)
    return array.astype(np.float64)


def matmul(a: Any, b: Any) -> Any:
    """In full precision. Unless asked, a GPU multiplies float32 matrices to only three digits."""
    return _matmul_on_device(a, b) if isinstance(a, jax.Array) else a @ b


@jax.jit
def _matmul_on_device(a: jax.Array, b: jax.Array) -> jax.Array:
    """Which device that is, JAX knows only when it compiles."""
    on_cpu = partial(jnp.matmul, precision=_CPU_PRECISIONS.get(a.dtype.name, "highest"))
    elsewhere = partial(jnp.matmul, precision="highest")
    return jax.lax.platform_dependent(a, b, cpu=on_cpu, default=elsewhere)


def readable(value: Any, **options: Any) -> str:
    """An array's numbers with no word of its type, by the `options` of `np.array2string`."""
    is_known = isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer)
    if isinstance(value, np.ndarray | np.generic | int) or (
        is_known and value.is_fully_addressable
    ):
        return np.array2string(np.asarray(value), separator=", ", **options)
    return repr(value)
