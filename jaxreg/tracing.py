"""The few JAX devices that let one piece of code run eagerly, compiled and differentiated."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np

from jaxreg.loss import Array

T = TypeVar("T")
_TRACED = (jax.Array, np.ndarray, np.generic, float)


def compiled(function: Callable[..., T]) -> Callable[..., T]:
    """`jax.jit`, with arrays and floats traced, all else static, and full-precision products."""

    def run(tree: Any, static: tuple[Any, ...], traced: list[Any]) -> T:
        leaves = [s if t is None else t for s, t in zip(static, traced)]
        # Row and column vectors broadcast throughout, whatever the caller's setting.
        with jax.default_matmul_precision("highest"), jax.numpy_rank_promotion("allow"):
            return function(*tree.unflatten(leaves))

    run.__name__ = function.__name__  # for profiles and jaxprs
    jitted = jax.jit(run, static_argnums=(0, 1))

    @functools.wraps(function)
    def call(*args: Any) -> T:
        leaves, tree = jax.tree.flatten(args)
        traced = [x if isinstance(x, _TRACED) else None for x in leaves]
        return jitted(tree, tuple(x if t is None else None for x, t in zip(leaves, traced)), traced)

    return call


def in_float64(function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Call with JAX's x64 flag on, and return NumPy: float64 JAX arrays decay once it is off."""
    with jax.enable_x64(True):
        return jax.tree.map(lambda a: np.array(a)[()], function(*args, **kwargs))


def is_traced(value: Array) -> bool:
    return isinstance(value, jax.core.Tracer)


def under_transform() -> bool:
    """Whether the caller is inside `jit`, `vmap` or `grad`, whatever its arguments are."""
    state = jax.extend.core.get_opaque_trace_state()
    with jax.core.eval_context():
        return state != jax.extend.core.get_opaque_trace_state()


def repeat_while(
    step: Callable[[Any, T], tuple[Array, T]], data: Any, needed: Array, state: T
) -> T:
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
    while needed:
        needed, state = step(data, state)
    return state


@jax.custom_jvp
def derivative_only(value: Array) -> Array:
    """Zero, with the derivatives of `value`. Unless they are asked for, `value` costs nothing."""
    return jnp.zeros_like(value)


derivative_only.defjvp(lambda values, tangents: (derivative_only(*values), tangents[0]))
