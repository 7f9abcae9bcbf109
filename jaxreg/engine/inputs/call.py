"""The way into every solver and out again: precision going in, failure coming out.

Computation follows the data. NumPy input is computed in float64 on the CPU, where NumPy itself runs
the closed form's algebra, unless the user has set a default device. JAX input runs where it is.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, ArrayLike, column_dtypes
from jaxreg.engine.inputs import checks, precision
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics import tracing
from jaxreg.engine.numerics.blocks import LARGE_BLOCK, Rows, aligned_difference
from jaxreg.engine.numerics.shapes import Flag
from jaxreg.engine.numerics.tracing import compiled, is_float, is_traced, lenient
from jaxreg.engine.solution import Solution, Status
from jaxreg.errors import JaxregError
from jaxreg.loss import Params

T = TypeVar("T")
NOT_FINITE = (
    "the data are finite, but the fit is not: they are beyond the floating-point precision, or "
    "a loss or init that you gave has no finite gradient; use more moderate or more similar units"
)


class Place(NamedTuple):
    """Where a call computes, and in what precision."""

    dtype: np.dtype
    on_host: bool  # NumPy in, and NumPy out

    def jit(self, function: Callable[..., T]) -> Callable[..., T]:
        """`function` under `jax.jit`, where the data live and in their precision."""
        program = partial(_on_any_mesh, function)
        return tracing.for_numpy_input()(program) if self.on_host else program

    def cast(self, value: Any) -> Array:
        dtype, is_jax = self.dtype, isinstance(value, jax.Array)
        if self.on_host and isinstance(value, np.ndarray) and value.size > LARGE_BLOCK:
            return value if value.dtype == dtype else aligned_difference(value, np.float64(0))
        if self.on_host or not is_jax:
            return np.asarray(jax.device_get(value) if is_jax else value, dtype)
        ready = value.dtype == dtype and not value.weak_type
        return value if ready else tracing.on_array(jax.lax.convert_element_type, value, dtype)


class Call(NamedTuple):
    """One call of a solver: its data, where to compute on them, and the way back to the caller."""

    data: Data  # measured from `origin`
    given: Rows
    origin: tuple[Array, Array] | None  # of X and of y, if narrowing them needed one
    valid: Flag  # false if traced weights are out of range
    place: Place

    @property
    def on_host(self) -> bool:
        return self.place.on_host

    def jit(self, function: Callable[..., T]) -> Callable[..., T]:
        return self.place.jit(function)

    def jit_unless_numpy(self, function: Callable[..., T]) -> Callable[..., T]:
        """Like `jit`, for a function of `data` that NumPy can run as it stands.

        The careful paths take most of the time to compile, and few data need them. So an eager call
        tries a program without them first.
        """
        if self.on_host and not tracing.has_default_device():
            return np.errstate(all="ignore")(function)  # the solver reports what is not finite
        program = self.jit(function)
        # The first try gives NaN where it fails, which `jax_debug_nans` would raise on.
        at_once = self.data.transformed or jax.config.jax_debug_nans  # type: ignore[attr-defined]

        def run(data: Data, *args: Any) -> T:
            result = program(data._replace(optimistic=not at_once), *args)
            return result if at_once or not _shows_nan(result) else program(data, *args)

        return partial(tracing.in_float64, run) if self.on_host else run

    def cast(self, tree: T) -> T:
        """Put the floats of a pytree of options in the working precision."""
        return jax.tree.map(lambda leaf: self.place.cast(leaf) if is_float(leaf) else leaf, tree)

    def start(self, init: Params | None) -> Params | None:
        """The user's starting point, as parameters for `data`."""
        if init is None:
            return None
        return self._shift(Params(*map(self.place.cast, checks.as_init(init, self.given))), sign=-1)

    def as_given(self, params: Params) -> Params:
        """Parameters for `data`, as ones for the arrays that the user gave."""
        return self._shift(params, sign=1)

    def result(self, solution: Solution, *, throw: bool, options: Any = None) -> Solution:
        """The solution as the user gets it. Traced `options` are NaN if they are invalid.

        Running out of steps and diverging are left for the descent to put into words.
        """
        if self.on_host:
            solution = tracing.to_numpy(solution)
            solution = solution._replace(status=Status(int(solution.status)))
        solution = solution._replace(params=self.as_given(solution.params))
        if (history := solution.history) is not None:
            path = self.as_given(history.params)
            solution = solution._replace(history=history._replace(params=path))

        if is_traced(solution.status):
            return nan_if_failed(solution, self.valid, (self.data.ridge, options), bool(throw))
        if throw and (status := status_of(solution)) != Status.CONVERGED:
            checks.name_non_finite(self.given)
            if status == Status.NON_FINITE:
                raise JaxregError(NOT_FINITE)
        return solution

    def _shift(self, params: Params, sign: int) -> Params:
        if self.origin is None:
            return params
        x_origin, y_origin = self.origin
        coef = params.coef if self.given.y.ndim == 1 else params.coef.swapaxes(-1, -2)
        with lenient():
            moved = y_origin - (coef * x_origin).sum(-1)
            return params._replace(intercept=params.intercept + sign * moved)


@lenient()
@np.errstate(all="ignore")  # the solver reports what is not finite
def prepare(
    X: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None,
    ridge: ArrayLike,
    intercept: bool,
    may_shift: bool = True,
    any_size: bool = False,
) -> Call:
    """Check and cast. `may_shift` says that moving a column's origin changes only the intercept.

    Only a solver that need not factor takes `any_size`.
    """
    given = checks.as_rows(X, y, weights)
    if not len(given.X):
        raise JaxregError("X and y have no rows")
    if not any_size:
        checks.check_size(*given.X.shape)
    transformed = tracing.under_transform()
    on_device = [a for a in given[:2] if isinstance(a, jax.Array)]
    place = place_for(on_device, transformed)
    dtype, cast = place.dtype, place.cast

    ridge, valid, weights = cast(checks.as_ridge(ridge, given.X.shape[1])), True, given.weights
    if weights is not None:
        valid, weights = (
            checks.check_weights(weights, may_all_be_zero=(ridge > 0).all()),
            cast(weights),
        )

    may_be_zero = bool(ridge.ndim) and (is_traced(ridge) or not ridge.all())
    if may_be_zero and not any_size and max(len(given.X), checks.MAX_WIDE_WITH_ZEROS) < len(ridge):
        ridge, may_be_zero = checks.as_positive_ridge(ridge), False

    arrays, origins = (given.X, given.y), (None, None)
    if intercept and may_shift:
        arrays, origins = zip(*(precision.narrowed(a, given.weights, dtype) for a in arrays))
    origin: Any = None
    if any(each is not None for each in origins):
        origin = tuple(cast(0 if each is None else each) for each in origins)

    data = Data(
        rows=Rows(cast(arrays[0]), cast(arrays[1]), weights),
        ridge=ridge,
        intercept=bool(intercept),
        precision=precision.column_precision(column_dtypes(X), given.X.shape[1], dtype),
        transformed=transformed,
        ridge_may_be_zero=may_be_zero,
    )
    return Call(data, given, origin, valid, place)


def status_of(solution: Solution) -> Status:
    """Of an eager fit, with no work on its device."""
    status = solution.status
    return status if isinstance(status, Status) else Status(int(jax.device_get(status)))


@lenient()
def _shows_nan(result: Any) -> bool:
    """In a number or a vector, such as an intercept. Matrices stay on their device."""
    small = [leaf for leaf in jax.tree.leaves(result) if leaf.ndim <= 1]
    return any(np.isnan(leaf).any() for leaf in map(np.asarray, small))


def place_for(on_device: list[Any], transformed: bool) -> Place:
    if on_device or transformed:
        return Place(precision.device_dtype(on_device), on_host=False)
    return Place(np.dtype(np.float64), on_host=True)


@compiled
def _on_any_mesh(function: Callable[..., T], *args: Any) -> T:
    """Over explicit axes too, leave it to the compiler to place what is computed from the rows."""
    arrays, rest = tracing.partition(args, lambda leaf: isinstance(leaf, jax.Array))

    def run(arrays: list[Any]) -> T:
        return function(*tracing.combine(arrays, rest))

    for array in jax.tree.leaves(arrays):
        if (mesh := jax.typeof(array).sharding.mesh).explicit_axes:
            with jax.sharding.use_abstract_mesh(mesh):
                return jax.sharding.auto_axes(run, out_sharding=jax.P())(arrays)
    return run(arrays)


@compiled
def nan_if_failed(solution: Solution, valid: Flag, options: Any, throw: bool) -> Solution:
    """Nothing can raise under a transform, so a failed fit and its derivatives turn NaN."""
    for option in filter(is_float, jax.tree.leaves(options)):
        valid &= ~jnp.isnan(option).any()
    status = jnp.where(valid, solution.status, Status.INVALID_INPUT.value)
    keep = status == Status.CONVERGED.value if throw else valid
    params, rss = jax.tree.map(
        lambda a: a * jnp.where(keep, 1.0, np.nan), (solution.params, solution.rss)
    )
    return solution._replace(params=params, rss=rss, status=status)
