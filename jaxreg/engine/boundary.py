"""The one door into every solver: precision on the way in, failure on the way out.

NumPy input is computed in float64 and driven from Python, a compiled piece at a time. JAX input,
and any call under a transform, is compiled as a whole.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine import inputs
from jaxreg.engine.solution import Solution, Status
from jaxreg.errors import JaxregError
from jaxreg.linalg.rows import Rows
from jaxreg.loss import Array, Params
from jaxreg.tracing import compiled, in_float64, is_traced, under_transform

NOT_FINITE = (
    "the fit is beyond the floating-point precision, though the data are finite; use more "
    "moderate or more similar units, and check any init or loss that you gave"
)


def solve(
    method: Callable[..., tuple[Solution, Any]],
    data: tuple[Any, Any, Any],
    numbers: dict[str, Any],
    settings: dict[str, Any],
    *,
    throw: bool,
    recentre: bool,
    init: Params | None = None,
    advice: Callable[[Solution, Any], str] | None = None,
) -> Solution:
    """Run `method(rows, init, **numbers, **settings)` on the user's `(X, y, weights)`.

    `numbers` are checked and cast like the data. `recentre` says that moving a column's origin
    would change only the intercept. `method` returns its solution and a detail for `advice`,
    which words the error if the run did not converge.
    """
    given = inputs.as_rows(*data)
    inputs.check_size(*given.X.shape)
    on_host = not (under_transform() or any(isinstance(a, jax.Array) for a in given[:2]))
    dtype = np.float64 if on_host else _jax_dtype(given)

    def cast(value: Array) -> Array:
        return np.asarray(value, dtype) if on_host else value.astype(dtype, copy=False)

    numbers = {k: inputs.as_array(k, v) for k, v in numbers.items() if v is not None}
    valid = _check_ranges(numbers, given.weights)
    with np.errstate(all="ignore"):  # the solver reports what is not finite
        origins = [
            inputs.origin_for(a, given.weights, dtype) if recentre else None for a in given[:2]
        ]
        X, y = (cast(a if origin is None else a - origin) for a, origin in zip(given, origins))
    x_origin, y_origin = (0 if origin is None else cast(origin) for origin in origins)
    rows = Rows(X, y, None if given.weights is None else cast(given.weights))

    def shift(params: Params, sign: int) -> Params:
        if all(origin is None for origin in origins):
            return params
        coef = params.coef if y.ndim == 1 else params.coef.swapaxes(-1, -2)
        moved = (coef * x_origin).sum(-1)
        return params._replace(intercept=params.intercept + sign * (y_origin - moved))

    if init is not None:
        init = shift(Params(*map(cast, _check_init(init, rows))), -1)
    options = {**settings, **{k: cast(v) for k, v in numbers.items()}}
    if on_host:
        solution, detail = in_float64(method, rows, init, **options)
    else:
        solution, detail = _run_on_device(method, rows, init, options)

    history = solution.history
    solution = solution._replace(
        params=shift(solution.params, 1),
        history=history and history._replace(params=shift(history.params, 1)),
    )
    if is_traced(solution.status):
        return _flag(solution, valid, throw)
    if throw and not solution.ok:
        inputs.name_non_finite(given)
        if advice is None or solution.status == Status.NON_FINITE:
            raise JaxregError(NOT_FINITE)
        raise JaxregError(advice(solution, detail))
    return _tidy(solution, on_host)


def _jax_dtype(rows: Rows) -> Any:
    """The dtype of the JAX floats given, or JAX's default. Nothing factors half precision."""
    arrays = [a for a in rows[:2] if isinstance(a, jax.Array)]
    floats = [a.dtype for a in arrays if jnp.issubdtype(a.dtype, jnp.floating)]
    return max(
        [np.dtype(np.float32), *(floats or [jnp.result_type(float)])], key=lambda t: t.itemsize
    )


def _check_ranges(numbers: dict[str, Array], weights: Array | None) -> Array:
    valid: Array = True
    for name, value in numbers.items():
        valid &= inputs.check_range(name, value)
    if weights is not None:
        some = weights.any()
        if not is_traced(some) and not some:
            raise JaxregError("weights are all zero, which leaves no rows to fit")
        valid &= inputs.check_range("weights", weights) & some
    return valid


def _check_init(init: Params, rows: Rows) -> Params:
    intercept, coef = (inputs.as_array("init", value) for value in init)
    coef = coef.reshape(coef.shape or 1)
    shape = rows.X.shape[1:] + rows.y.shape[1:]
    if coef.shape != shape or intercept.shape not in ((), shape[1:]):
        raise JaxregError(f"init must be Params with shapes {shape[1:]} and {shape}")
    return Params(intercept, coef)


@compiled
def _run_on_device(
    method: Callable[..., Any], rows: Rows, init: Params | None, options: dict[str, Any]
) -> tuple[Solution, Any]:
    def run(rows: Rows) -> tuple[Solution, Any]:
        return method(rows, init, **options)

    meshes = [jax.typeof(a).sharding.mesh for a in jax.tree.leaves(rows)]
    for mesh in meshes:
        if mesh.explicit_axes:  # leave it to the compiler to place what is computed from the rows
            with jax.sharding.use_abstract_mesh(mesh):
                return jax.sharding.auto_axes(run, out_sharding=jax.P())(rows)
    return run(rows)


def _flag(solution: Solution, valid: Array, throw: bool) -> Solution:
    """Nothing can raise under a transform, so a failed fit and its derivatives turn NaN."""
    status = jnp.where(valid, solution.status, Status.INVALID_INPUT.value)
    keep = status == Status.CONVERGED.value if throw else valid
    params, rss = jax.tree.map(
        lambda a: a * jnp.where(keep, 1.0, np.nan), (solution.params, solution.rss)
    )
    return solution._replace(params=params, rss=rss, status=status)


def _tidy(solution: Solution, on_host: bool) -> Solution:
    """Cut the history, which has room for the longest run, to the length of this one."""
    if solution.history is not None:
        length = int(solution.passes) + 1  # type: ignore[arg-type]
        solution = solution._replace(history=jax.tree.map(lambda a: a[:length], solution.history))
    return solution._replace(status=Status(solution.status)) if on_host else solution
