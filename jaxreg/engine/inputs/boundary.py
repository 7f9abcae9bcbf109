"""The way into every solver and out again: precision going in, failure coming out.

Computation follows the data. NumPy input is computed in float64 on the CPU, where NumPy itself runs
the closed form's algebra, unless the user has set a default device. JAX input runs where it is.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, ArrayLike, Scalar, column_dtypes
from jaxreg.engine.closed_form.standardise import Terms
from jaxreg.engine.inputs import checks as inputs
from jaxreg.engine.inputs import precision
from jaxreg.engine.numerics.rows import Rows
from jaxreg.engine.numerics.tracing import (
    compiled,
    for_numpy_input,
    has_default_device,
    in_float64,
    is_traced,
    on_array,
    to_numpy,
    under_transform,
    usual_promotion,
)
from jaxreg.engine.solution import Solution, Status
from jaxreg.errors import JaxregError
from jaxreg.loss import Params

T = TypeVar("T")
NOT_FINITE = (
    "the data are finite, but the fit is not: they are beyond the floating-point precision, or "
    "a loss or init that you gave has no finite gradient; use more moderate or more similar units"
)


class Data(NamedTuple):
    """The user's data, checked and ready to compute on."""

    given: Rows
    rows: Rows  # in the working precision, measured from `origin`
    origin: tuple[Array, Array] | None  # of X and of y
    precision: np.ndarray  # the machine epsilon that each column of X came with
    valid: Any  # false if traced weights are out of range
    on_host: bool
    transformed: bool  # under `jit`, `vmap` or `grad`

    def cast(self, tree: T) -> T:
        """Put the floats of a pytree of options in the working precision."""

        def cast_leaf(leaf: Any) -> Any:
            return _cast(leaf, self.rows.X.dtype, self.on_host) if _is_float(leaf) else leaf

        return jax.tree.map(cast_leaf, tree)

    def terms(self, ridge: Scalar, intercept: bool) -> Terms:
        return Terms(self.cast(inputs.as_number("ridge", ridge)), bool(intercept), self.precision)

    def start(self, init: Params | None) -> Params | None:
        """The user's starting point, as parameters for `rows`."""
        if init is None:
            return None
        checked = inputs.as_init(init, self.rows)
        params = Params(*(_cast(a, self.rows.X.dtype, self.on_host) for a in checked))
        return self._shift(params, sign=-1)

    def run(self, function: Callable[..., T], *args: Any) -> T:
        """Call a `compiled` function where the data live, and in their precision."""
        if not self.on_host:
            return _run_on_device(function, *args)
        with for_numpy_input():
            return function(*args)

    def compute(self, algebra: Callable[..., T], *args: Any) -> T:
        """Like `run`, for a function that NumPy can run as well as JAX."""
        if self.on_host and not has_default_device():
            with np.errstate(all="ignore"):  # the solver reports what is not finite
                return algebra(*args)
        if not self.on_host:
            return _run_on_device(algebra, *args)
        return in_float64(_run_on_device, algebra, *args)

    def deliver(self, solution: Solution, options: Any, throw: bool) -> Solution:
        """The solution for the data as given. Traced `options` are NaN if they are invalid.

        Running out of steps and diverging are left for the solver to put into words.
        """
        if self.on_host:
            solution = to_numpy(solution)
            solution = solution._replace(status=Status(int(solution.status)))
        solution = solution._replace(params=self.as_given(solution.params))
        if (history := solution.history) is not None:
            path = self.as_given(history.params)
            solution = solution._replace(history=history._replace(params=path))

        if is_traced(solution.status):
            return _flag(solution, self.valid, options, bool(throw))
        if throw and not solution.ok:
            with usual_promotion():
                inputs.name_non_finite(self.given)
            if solution.status == Status.NON_FINITE.value:
                raise JaxregError(NOT_FINITE)
        return solution

    def as_given(self, params: Params) -> Params:
        """Parameters for `rows`, as ones for the data as given."""
        return self._shift(params, sign=1)

    def _shift(self, params: Params, sign: int) -> Params:
        if self.origin is None:
            return params
        x_origin, y_origin = self.origin
        coef = params.coef if self.rows.y.ndim == 1 else params.coef.swapaxes(-1, -2)
        with usual_promotion():
            moved = y_origin - (coef * x_origin).sum(-1)
            return params._replace(intercept=params.intercept + sign * moved)


@usual_promotion()
def admit(
    X: ArrayLike, y: ArrayLike, weights: ArrayLike | None, *, recentre: bool, limited: bool = True
) -> Data:
    """Check and cast. `recentre` says that moving a column's origin changes only the intercept.

    The size is `limited` for a caller that always factors.
    """
    given = inputs.as_rows(X, y, weights)
    if not len(given.X):
        raise JaxregError("X and y have no rows")
    if limited:
        inputs.check_size(*given.X.shape)
    transformed, dtypes = under_transform(), column_dtypes(X)
    on_host = not (transformed or isinstance(given.X, jax.Array) or isinstance(given.y, jax.Array))
    dtype = np.dtype(np.float64) if on_host else precision.device_dtype(given)

    valid = True if given.weights is None else inputs.check_weights(given.weights)

    def narrow(values: Array) -> tuple[Array, Array | None]:
        origin = None
        if recentre:
            values, origin = precision.narrowed(values, given.weights, dtype)
        if origin is not None:
            origin = _cast(origin, dtype, on_host)
        return _cast(values, dtype, on_host), origin

    with np.errstate(all="ignore"):  # the solver reports what is not finite
        (X, x_origin), (y, y_origin) = narrow(given.X), narrow(given.y)
    origin, zero = None, np.zeros((), dtype)
    if x_origin is not None or y_origin is not None:
        origin = (zero if x_origin is None else x_origin, zero if y_origin is None else y_origin)
    rows = Rows(X, y, None if given.weights is None else _cast(given.weights, dtype, on_host))
    epsilons = precision.column_precision(dtypes, X.shape[1], dtype)
    return Data(
        given=given,
        rows=rows,
        origin=origin,
        precision=epsilons,
        valid=valid,
        on_host=on_host,
        transformed=transformed,
    )


def _is_float(leaf: Any) -> bool:
    if isinstance(leaf, jax.Array):
        return jnp.issubdtype(leaf.dtype, jnp.floating)
    return isinstance(leaf, float | np.floating) or (
        isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f"
    )


def _cast(value: Any, dtype: np.dtype, on_host: bool) -> Array:
    if on_host or not isinstance(value, jax.Array):
        return np.asarray(value, dtype)
    ready = value.dtype == dtype and not value.weak_type
    return value if ready else on_array(_as_type, value, dtype)


def _as_type(value: Array, dtype: np.dtype) -> Array:
    return value.astype(dtype)


@compiled
def _run_on_device(function: Callable[..., T], *args: Any) -> T:
    leaves, structure = jax.tree.flatten(args)
    arrays = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}

    def run(arrays: dict[int, jax.Array]) -> T:
        return function(
            *jax.tree.unflatten(structure, (arrays.get(i, x) for i, x in enumerate(leaves)))
        )

    for array in arrays.values():
        mesh = jax.typeof(array).sharding.mesh
        if mesh.explicit_axes:  # leave it to the compiler to place what is computed from the rows
            with jax.sharding.use_abstract_mesh(mesh):
                return jax.sharding.auto_axes(run, out_sharding=jax.P())(arrays)
    return run(arrays)


@compiled
def _flag(solution: Solution, valid: Any, options: Any, throw: bool) -> Solution:
    """Nothing can raise under a transform, so a failed fit and its derivatives turn NaN."""
    for option in filter(_is_float, jax.tree.leaves(options)):
        valid &= ~jnp.isnan(option).any()
    status = jnp.where(valid, solution.status, Status.INVALID_INPUT.value)
    keep = status == Status.CONVERGED.value if throw else valid
    params, rss = jax.tree.map(
        lambda a: a * jnp.where(keep, 1.0, np.nan), (solution.params, solution.rss)
    )
    return solution._replace(params=params, rss=rss, status=status)
