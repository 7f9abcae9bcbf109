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

P = ParamSpec("P")
T = TypeVar("T")
_TRACED = (jax.Array, np.ndarray, np.generic, float)


@contextlib.contextmanager
def usual_promotion() -> Iterator[None]:
    """Let ranks and dtypes mix as they do in NumPy, however strict the caller's settings are."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def compiled(function: Callable[P, T]) -> Callable[P, T]:
    """`jax.jit`, with arrays and floats traced, all else static, and full-precision products."""

    def run(tree: Any, static: tuple[Any, ...], traced: list[Any]) -> T:
        args, kwargs = tree.unflatten([s if t is None else t for s, t in zip(static, traced)])
        with jax.default_matmul_precision("highest"), usual_promotion():
            return function(*args, **kwargs)

    run.__name__ = function.__name__  # for profiles and jaxprs
    jitted = jax.jit(run, static_argnums=(0, 1))

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        leaves, tree = jax.tree.flatten((args, kwargs))
        traced = [x if isinstance(x, _TRACED) else None for x in leaves]
        return jitted(tree, tuple(x if t is None else None for x, t in zip(leaves, traced)), traced)

    return call


def in_float64(function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Call with JAX's x64 flag on, and return NumPy: float64 JAX arrays decay once it is off."""
    with jax.enable_x64(True):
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


def repeat_while(step: Callable[[Any, T], tuple[Any, T]], data: Any, needed: Any, state: T) -> T:
    """Apply `step(data, state)`, which also says if it is needed again, while it is needed.

    Eagerly, a step that is not needed is never compiled. Under `vmap`, it runs only if some
    member needs it, where `lax.cond` would always run it.
    """
    if is_traced(needed):
        # The barrier keeps XLA from hoisting work on `data` out of a loop that may never run.
        return jax.lax.while_loop(
            lambda carry: carry[0],
            lambda carry: step(*jax.lax.optimization_barrier((data, carry[1]))),
            (needed, state),
        )[1]
    while np.asarray(needed):  # ten times as fast as JAX's own conversion
        needed, state = step(data, state)
    return state


@jax.custom_batching.custom_vmap
def any_member(flag: Array) -> Array:
    """`flag`, or under `vmap` whether any member's is set.

    A branch or a loop on this stays one, where `vmap` would run both sides and select.
    """
    return flag


any_member.def_vmap(lambda _size, _batched, flags: (any_member(flags.any(0)), False))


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
    return jax.tree.map(lambda a, b: jax.lax.stop_gradient(a) + derivative_only(b), values, source)


def without_derivatives(tree: T) -> T:
    """`stop_gradient` for a pytree that may also hold NumPy arrays, functions and text."""
    return jax.tree.map(lambda a: jax.lax.stop_gradient(a) if is_traced_float(a) else a, tree)
