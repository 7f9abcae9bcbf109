"""The few JAX devices that let one piece of code run eagerly, compiled and differentiated."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.engine.numerics.programs import PREFIX, cache

P = ParamSpec("P")
T = TypeVar("T")
_TRACED = (jax.Array, np.ndarray, np.generic, float)


@contextlib.contextmanager
def lenient() -> Iterator[None]:
    """However strict the caller's settings, mix ranks and dtypes, and send options to a device."""
    ranks, dtypes = jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard")
    with ranks, dtypes, jax.transfer_guard("allow"):
        yield


@contextlib.contextmanager
def _full_precision() -> Iterator[None]:
    with jax.default_matmul_precision("highest"), lenient():
        yield


def partition(tree: Any, wanted: Callable[[Any], bool]) -> tuple[list[Any], Any]:
    """The `wanted` leaves, with None for the others; and all else that `combine` needs."""
    leaves, structure = jax.tree.flatten(tree)
    chosen = [leaf if wanted(leaf) else None for leaf in leaves]
    return chosen, (structure, tuple(a if b is None else None for a, b in zip(leaves, chosen)))


def combine(chosen: list[Any], rest: Any) -> Any:
    structure, others = rest
    return structure.unflatten(b if a is None else a for a, b in zip(chosen, others))


def compiled(function: Callable[P, T]) -> Callable[P, T]:
    """`jax.jit`, with arrays and floats traced, all else static, and full-precision products."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        traced, static = partition((args, kwargs), lambda leaf: isinstance(leaf, _TRACED))

        def run(traced: list[Any]) -> T:
            args, kwargs = combine(traced, static)
            with _full_precision():
                return function(*args, **kwargs)

        run.__name__ = PREFIX + function.__name__
        shapes = tuple(getattr(array, "shape", ()) for array in traced)
        with jax.transfer_guard("allow"):
            return cache.call((function, static, shapes), lambda: jax.jit(run), traced)

    return call


def on_array(function: Callable[..., T], array: Any, *args: Any) -> T:
    """Call it, `compiled` for a JAX array: JAX itself would keep a program for each operation."""
    return _call(function, array, *args) if isinstance(array, jax.Array) else function(array, *args)


@compiled
def _call(function: Callable[..., T], *args: Any) -> T:
    return function(*args)


def has_default_device() -> bool:
    return jax.config.jax_default_device is not None  # type: ignore[attr-defined]


@contextlib.contextmanager
def for_numpy_input() -> Iterator[None]:
    """Compute in float64, on the CPU unless the user has chosen a device or ruled the CPU out."""
    platforms = jax.config.jax_platforms  # type: ignore[attr-defined]
    chosen = has_default_device() or (platforms and "cpu" not in platforms)
    with jax.enable_x64(True), contextlib.nullcontext() if chosen else jax.default_device("cpu"):
        yield


def in_float64(function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Call with JAX's x64 flag on, and return NumPy: float64 JAX arrays decay once it is off."""
    with for_numpy_input():
        return to_numpy(function(*args, **kwargs))


def to_numpy(tree: T) -> T:
    return jax.tree.map(lambda a: np.array(a)[()], tree)


def is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)


def is_first_order_at(point: Array, value: Array) -> bool:
    """Whether `value` is that very `point` under one `grad` or `jvp`, and not under two."""
    return getattr(value, "primal", None) is point


def is_float(leaf: Any) -> bool:
    if isinstance(leaf, jax.Array):
        return jnp.issubdtype(leaf.dtype, jnp.floating)
    return isinstance(leaf, _TRACED) and np.asarray(leaf).dtype.kind == "f"


def under_transform() -> bool:
    """Whether the caller is inside `jit`, `vmap` or `grad`, whatever its arguments are."""
    state = jax.extend.core.get_opaque_trace_state()
    with jax.core.eval_context():
        return state != jax.extend.core.get_opaque_trace_state()


@jax.custom_batching.custom_vmap
def any_member(flag: Array) -> Array:
    """`flag`, or under `vmap` whether any member's is set.

    A branch or a loop on this stays one, where `vmap` would run both sides and select.
    """
    return flag


any_member.def_vmap(lambda _size, _batched, flags: (any_member(flags.any(0)), False))


@jax.custom_batching.custom_vmap
def this_member(flag: Array) -> Array:
    """In a branch on `any_member(flag)`: true, or under `vmap` each member's own flag."""
    return jnp.ones_like(flag)


this_member.def_vmap(lambda _size, _batched, flags: (flags, True))


def if_wanted(wanted: Array, test: Callable[[], Array]) -> Array:
    """`wanted & test()`, with no work for the test unless some member wants it."""
    return wanted & jax.lax.cond(any_member(wanted), test, lambda: np.False_)


def select(condition: Array, if_true: T, if_false: T) -> T:
    """`jnp.where` for pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


@jax.custom_jvp
def derivative_only(value: Array) -> Array:
    """Zero, with the derivatives of `value`. Unless they are asked for, `value` costs nothing."""
    # Not `zeros_like`, which would drop a batch axis that the derivative has.
    return jnp.where(False, value, jnp.zeros_like(value))


derivative_only.defjvp(lambda values, tangents: (derivative_only(*values), tangents[0]))


def differentiated_as(function: Callable[..., T], values: T, *args: Any) -> T:
    """`values`, with the derivatives of `function(*args)`, which only a derivative even traces.

    `values` must depend on `args`, so that `vmap` batches them whenever it batches the derivatives.
    """
    if not any(map(is_traced, jax.tree.leaves(args))):
        return values
    arrays, rest = partition(args, lambda leaf: isinstance(leaf, jax.Array))

    @jax.custom_jvp
    def attach(values: T, arrays: list[Any]) -> T:
        return values

    def rule(primals: Any, tangents: Any) -> tuple[T, T]:
        arrays = primals[1]
        moving = {i: t for i, t in enumerate(tangents[1]) if isinstance(t, jax.Array)}

        def of_moving(moved: dict[int, Array]) -> T:
            with _full_precision():
                return function(*combine([moved.get(i, a) for i, a in enumerate(arrays)], rest))

        return attach(*primals), jax.jvp(of_moving, ({i: arrays[i] for i in moving},), (moving,))[1]

    attach.defjvp(rule, symbolic_zeros=True)  # an argument that does not move gets no array
    return attach(jax.lax.stop_gradient(values), arrays)


def with_derivatives_of(source: T, values: T) -> T:
    """The pytree `values`, with the derivatives of `source` in place of its own."""
    return jax.tree.map(lambda a, b: jax.lax.stop_gradient(a) + derivative_only(b), values, source)


def without_derivatives(tree: T) -> T:
    """`stop_gradient` for a pytree that may also hold NumPy arrays, functions and text."""
    stop = jax.lax.stop_gradient
    return jax.tree.map(lambda a: stop(a) if is_traced(a) and is_float(a) else a, tree)
