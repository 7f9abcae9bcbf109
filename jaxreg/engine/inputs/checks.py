"""Check the shapes, sizes and ranges of what a solver is given."""

from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, ArrayLike, Scalar, as_array, check_indexes
from jaxreg.engine.numerics.backend import namespace
from jaxreg.engine.numerics.rows import Rows
from jaxreg.engine.numerics.tracing import compiled, is_traced, on_array
from jaxreg.errors import JaxregError
from jaxreg.loss import Params

# The closed form factors a square matrix whose side is the smaller of the row and column counts.
MAX_SIDE = 20_000

_NON_NEGATIVE = (lambda x: (x >= 0) & (x < np.inf), "must be finite and not negative")
_RANGES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "weights": _NON_NEGATIVE,
    "ridge": _NON_NEGATIVE,
    "atol": _NON_NEGATIVE,
    "rtol": _NON_NEGATIVE,
    "burn_in": _NON_NEGATIVE,
    "step_size": (lambda x: (x > 0) & (x < np.inf), "must be finite and positive"),
    "momentum": (lambda x: (x >= 0) & (x < 1), "must be at least 0 and under 1"),
}


def as_rows(X: ArrayLike, y: ArrayLike, weights: ArrayLike | None) -> Rows:
    """The data as arrays of matching shapes, with `X` in columns."""
    check_indexes(X=X, y=y, weights=weights)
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
    return Rows(on_array(_as_column, X) if X.ndim == 1 else X, y, weights)


def _as_column(x: Array) -> Array:
    return x[:, None]


def numpy_rows(X: ArrayLike, y: ArrayLike, weights: ArrayLike | None) -> Rows:
    """`as_rows`, in NumPy float64."""
    return jax.tree.map(lambda a: np.asarray(a, np.float64), as_rows(X, y, weights))


def as_number(name: str, value: Scalar) -> Scalar:
    """An option that may be traced. Out of range it raises or, as a tracer cannot, turns NaN."""
    if isinstance(value, str):
        raise JaxregError(f"{name} must be a number, not {value!r}")
    number = as_array(name, value)
    if number.ndim:
        raise JaxregError(f"{name} must be one number; use jax.vmap to try several")
    known = jax.lax.stop_gradient(number) if is_traced(number) else number  # as under `grad` alone
    test, requirement = _RANGES[name]
    if not is_traced(known) and not test(float(known)):
        raise JaxregError(f"{name} {requirement}, not {float(known):g}")
    return _nan_if_out_of_range(name, number) if is_traced(number) else np.float64(number)


@compiled
def _nan_if_out_of_range(name: str, number: Array) -> Array:
    return jnp.where(_RANGES[name][0](number), number, np.nan)


def as_ridges(value: ArrayLike) -> Array:
    """Like `as_number`, for several."""
    ridges = as_array("ridges", value)
    if ridges.ndim != 1 or not len(ridges):
        raise JaxregError(f"ridges must be a list of one or more numbers, not shape {ridges.shape}")
    known = jax.lax.stop_gradient(ridges) if is_traced(ridges) else ridges
    test, requirement = _RANGES["ridge"]
    if not is_traced(known) and not test(np.asarray(known)).all():
        raise JaxregError(f"ridges {requirement}")
    return _nan_if_out_of_range("ridge", ridges) if is_traced(ridges) else np.asarray(ridges, float)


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


def check_size(n_rows: float, n_columns: int) -> None:
    if min(n_rows, n_columns) > MAX_SIDE:
        raise JaxregError(
            f"X is over the closed form's limit: its rows or its columns must be {MAX_SIDE:,} or "
            "fewer. The descents take arrays of any size; try jaxreg.conjugate_gradient(X, y)"
        )


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise JaxregError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_weights(weights: Array, *, some: bool = True) -> Any:
    """Raise if one is out of range or, with `some`, if all are 0. For a tracer, return false."""
    in_range, any_positive = on_array(_judge_weights, weights)
    if is_traced(in_range):
        return in_range & any_positive
    if some and not any_positive:
        raise JaxregError("weights are all zero, which leaves no rows to fit")
    if not in_range:
        raise JaxregError(f"weights {_RANGES['weights'][1]}")
    return np.True_


def _judge_weights(weights: Array) -> tuple[Any, Any]:
    return _RANGES["weights"][0](weights).all(), weights.any()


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
