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
from jax.custom_derivatives import SymbolicZero

from jaxreg.engine.numerics.programs import PREFIX, cache

P = ParamSpec("P")
T = TypeVar("T")
_TRACED = (jax.Array, np.ndarray, np.generic, float)


@contextlib.contextmanager
def usual_promotion() -> Iterator[None]:
    """Let ranks and dtypes mix as they do in NumPy, however strict the caller's settings are."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


@contextlib.contextmanager
def _full_precision() -> Iterator[None]:
    with jax.default_matmul_precision("highest"), usual_promotion():
        yield


def compiled(function: Callable[P, T]) -> Callable[P, T]:
    """`jax.jit`, with arrays and floats traced, all else static, and full-precision products."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        tree: Any
        leaves, tree = jax.tree.flatten((args, kwargs))
        traced = [x if isinstance(x, _TRACED) else None for x in leaves]
        static = tuple(x if t is None else None for x, t in zip(leaves, traced))

        def run(traced: list[Any]) -> T:
            args, kwargs = tree.unflatten([s if t is None else t for s, t in zip(static, traced)])
            with _full_precision():
                return function(*args, **kwargs)

        run.__name__ = PREFIX + function.__name__
        shapes = tuple(getattr(array, "shape", ()) for array in traced)
        return cache.call((function, tree, static, shapes), lambda: jax.jit(run), traced)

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


def is_traced_float(value: object) -> bool:
    return isinstance(value, jax.core.Tracer) and jnp.issubdtype(value.dtype, jnp.floating)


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


def with_derivatives_of(source: T, values: T) -> T:
    """The pytree `values`, with the derivatives of `source` in place of its own."""
    if not any(map(is_traced, jax.tree.leaves((source, values)))):
        return values
    return jax.tree.map(lambda a, b: jax.lax.stop_gradient(a) + derivative_only(b), values, source)


def differentiated_as(function: Callable[..., T], values: T, *args: Any) -> T:
    """`values`, with the derivatives of `function(*args)`, which only a derivative even traces.

    `values` must depend on `args`, so that `vmap` batches them whenever it batches the derivatives.
    """
    tree: Any
    leaves, tree = jax.tree.flatten(args)
    if not any(map(is_traced, leaves)):
        return values
    traced = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}
    static = [None if i in traced else leaf for i, leaf in enumerate(leaves)]

    @jax.custom_jvp
    def attach(values: T, traced: dict[int, Array]) -> T:
        return values

    def rule(primals: Any, tangents: Any) -> tuple[T, T]:
        traced = primals[1]
        moving = {i: t for i, t in tangents[1].items() if not isinstance(t, SymbolicZero)}

        def of_moving(moved: dict[int, Array]) -> T:
            arrays = traced | moved
            with _full_precision():
                return function(*tree.unflatten(arrays.get(i, a) for i, a in enumerate(static)))

        return attach(*primals), jax.jvp(of_moving, ({i: traced[i] for i in moving},), (moving,))[1]

    attach.defjvp(rule, symbolic_zeros=True)
    return attach(jax.lax.stop_gradient(values), traced)


def without_derivatives(tree: T) -> T:
    """`stop_gradient` for a pytree that may also hold NumPy arrays, functions and text."""
    return jax.tree.map(lambda a: jax.lax.stop_gradient(a) if is_traced_float(a) else a, tree)
