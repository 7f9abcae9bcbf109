"""Check the shapes, sizes and ranges of what a solver is given."""

import contextlib
from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, ArrayLike, Scalar, as_array, check_indexes
from jaxreg.engine.numerics.backend import namespace
from jaxreg.engine.numerics.blocks import Rows
from jaxreg.engine.numerics.shapes import Flag
from jaxreg.engine.numerics.tracing import (
    compiled,
    is_traced,
    lenient,
    on_array,
    without_derivatives,
)
from jaxreg.errors import JaxregError
from jaxreg.loss import Params

# The closed form factors a square matrix whose side is the smaller of the row and column counts.
MAX_SIDE = 20_000
MAX_WIDE_WITH_ZEROS = 5000  # columns; with a ridge of 0 on only some, even wide data factor those

_NON_NEGATIVE = (lambda x: (x >= 0) & (x < np.inf), "must be finite and not negative")
_RANGES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "weights": _NON_NEGATIVE,
    "ridge": _NON_NEGATIVE,
    "ridges": _NON_NEGATIVE,
    "decay": _NON_NEGATIVE,
    "atol": _NON_NEGATIVE,
    "rtol": _NON_NEGATIVE,
    "burn_in": _NON_NEGATIVE,
    "step_size": (lambda x: (x > 0) & (x < np.inf), "must be finite and positive"),
    "momentum": (lambda x: (x >= 0) & (x < 1), "must be at least 0 and under 1"),
}


def as_rows(X: ArrayLike, y: ArrayLike, weights: ArrayLike | None) -> Rows:
    """The data as arrays of matching shapes, with `X` in columns."""
    check_indexes(X=X, y=y, weights=weights)
    X, y = as_columns(as_array("X", X)), as_array("y", y)
    _check_shape("y", y)
    if len(X) != len(y):
        raise JaxregError(f"X has {len(X)} rows but y has {len(y)}")
    if weights is not None:
        weights = as_array("weights", weights)
        if weights.shape != (len(X),):
            raise JaxregError(f"weights has shape {weights.shape}; it must be ({len(X)},)")
    return Rows(X, y, weights)


def as_columns(X: Array) -> Array:
    _check_shape("X", X)
    return on_array(_as_column, X) if X.ndim == 1 else X


def _check_shape(name: str, array: Array) -> None:
    if not all(isinstance(side, int) for side in array.shape):
        raise JaxregError(
            f"{name} has the symbolic shape {array.shape}, and a fit needs fixed sizes; "
            "export it for the most rows, and give any spare ones a weight of 0"
        )
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise JaxregError(f"{name} has shape {array.shape}; it must be (n,) or (n, columns)")


def _as_column(x: Array) -> Array:
    return x[:, None]


def numpy_rows(X: ArrayLike, y: ArrayLike, weights: ArrayLike | None) -> Rows:
    """`as_rows`, in NumPy float64."""
    return jax.tree.map(lambda a: np.asarray(a, np.float64), as_rows(X, y, weights))


def as_number(name: str, value: Scalar) -> Scalar:
    """An option that may be traced."""
    if type(value) is float and _RANGES[name][0](value):  # the usual case, with no arrays made
        return np.float64(value)
    if isinstance(value, str):
        raise JaxregError(f"{name} must be a number, not {value!r}")
    number = as_array(name, value)
    if number.ndim:
        raise JaxregError(f"{name} must be one number; use jax.vmap to try several")
    return _in_range(name, number)


def as_ridge(value: ArrayLike, d: int) -> Any:
    """One number, or one for each of `d` columns unless they are known to be equal."""
    if isinstance(value, str | float) or not (ridge := as_array("ridge", value)).ndim:
        return as_number("ridge", value)  # type: ignore[arg-type]
    if ridge.shape != (d,):
        raise JaxregError(
            f"ridge must be one number, or one for each of the {d} columns of X, not shape "
            f"{ridge.shape}; to try several, use ridge_path or jax.vmap"
        )
    ridge = _in_range("ridge", ridge)
    return ridge if is_traced(ridge) or np.ptp(ridge) else ridge[0]


def as_positive_ridge(ridge: Array) -> Array:
    if is_traced(ridge):
        return jnp.where(ridge > 0, ridge, np.nan)
    raise JaxregError(
        f"with over {MAX_WIDE_WITH_ZEROS:,} columns and fewer rows, the closed form needs a "
        "positive ridge on every column or on none; use a small one for 0, or conjugate_gradient"
    )


def as_ridges(value: ArrayLike) -> Array:
    ridges = as_array("ridges", value)
    if ridges.ndim != 1 or not len(ridges):
        raise JaxregError(f"ridges must be a list of one or more numbers, not shape {ridges.shape}")
    return _in_range("ridges", ridges)


def _in_range(name: str, values: Array) -> Any:
    """Out of range it raises or, as a tracer cannot, turns NaN."""
    known, (test, requirement) = without_derivatives(values), _RANGES[name]  # under `grad` alone
    if not is_traced(known):
        known = np.asarray(jax.device_get(known), np.float64)
        if not test(known).all():
            raise JaxregError(f"{name} {requirement}, not {known[~test(known)][0]:g}")
    return _nan_if_out_of_range(name, values) if is_traced(values) else known[()]


@compiled
def _nan_if_out_of_range(name: str, values: Array) -> Array:
    return jnp.where(_RANGES[name][0](values), values, np.nan)


def as_count(name: str, value: Any, least: int) -> int:
    """An option that fixes a shape, and so cannot be traced."""
    numeric = not is_traced(value) and np.asarray(value).dtype.kind in "iuf" and not np.ndim(value)
    if not (numeric and least <= float(value) < np.inf and value == int(value)):
        raise JaxregError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def as_init(init: Params, rows: Rows) -> Params:
    intercept, coef = (as_array("init", value) for value in init)
    coef = coef.reshape(coef.shape or 1)
    shape = rows.X.shape[1:] + rows.y.shape[1:]
    if coef.shape != shape or intercept.shape not in ((), shape[1:]):
        raise JaxregError(f"init must be Params with shapes {shape[1:]} and {shape}")
    return Params(intercept, coef)


@lenient()
def as_key(key: Any) -> jax.Array:
    """One random key of any generator, typed or in the older form of raw bits."""
    typed = isinstance(key, jax.Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        key = key if typed else jax.random.wrap_key_data(key)
        if key.shape == ():
            return key
    raise JaxregError("minibatches need key: one JAX random key, such as jax.random.key(0)")


def check_size(n_rows: float, n_columns: int) -> None:
    if min(n_rows, n_columns) > MAX_SIDE:
        raise JaxregError(
            f"X is over the closed form's limit: its rows or its columns must be {MAX_SIDE:,} or "
            "fewer. The descents take arrays of any size; try jaxreg.conjugate_gradient(X, y)"
        )


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise JaxregError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_weights(weights: Array, may_all_be_zero: Flag) -> Flag:
    """Raise if they are invalid. If that cannot be known yet, return whether they are valid."""
    in_range, leave_a_fit = on_array(_judge_weights, weights, may_all_be_zero)
    if not is_traced(in_range) and not in_range:
        raise JaxregError(f"weights {_RANGES['weights'][1]}")
    if not is_traced(leave_a_fit) and not leave_a_fit:
        raise JaxregError("weights are all zero, which leaves no rows to fit")
    return in_range & leave_a_fit if is_traced(leave_a_fit) else np.True_


def _judge_weights(weights: Array, may_all_be_zero: Flag) -> tuple[Flag, Flag]:
    return _RANGES["weights"][0](weights).all(), weights.any() | may_all_be_zero


@lenient()
def name_non_finite(rows: Rows, first_row: int = 0) -> None:
    """Raise on the first NaN or inf. Solvers notice them for free, so this runs only then."""
    for name, array in (("X", rows.X), ("y", rows.y)):
        finite = np.asarray(on_array(_is_each_row_finite, array))
        if not finite.all():
            row = int(finite.argmin())
            column = np.isfinite(np.asarray(array[row])).argmin()
            raise JaxregError(
                f"{name} holds NaN or inf at row {first_row + row}, column {column}; "
                "fix or drop that row"
            )


def _is_each_row_finite(array: Array) -> Array:
    return namespace(array).isfinite(array.reshape(len(array), -1)).all(1)
