"""What differs between NumPy and JAX, and between a CPU and an accelerator.

The algebra is written once, on `xp`, which stands for `numpy` or `jax.numpy`. JAX arrays compile
it. NumPy arrays run it as it stands, and so wait for no compiler.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.numerics.shapes import Flag
from jaxreg.engine.numerics.tracing import any_member, is_traced, select, this_member

T = TypeVar("T")


def namespace(array: Any) -> Any:
    return jnp if isinstance(array, jax.Array) else np


def epsilon(array: Any) -> float:
    """The machine epsilon of its dtype."""
    return float(np.finfo(array.dtype).eps)


def by_platform(*args: Any, cpu: Callable[..., T], other: Callable[..., T]) -> T:
    """Only the branch for the device that runs the program is compiled."""
    return jax.lax.platform_dependent(*args, cpu=cpu, default=other)


def replace_if(needed: Flag, better: Callable[[], T], value: T) -> T:
    """`better()` if it is `needed`. Under `vmap`, it runs only if some member needs it."""
    if not is_traced(needed):
        return better() if needed else value
    return jax.lax.cond(
        any_member(needed), lambda: select(this_member(needed), better(), value), lambda: value
    )


def with_care_if(needed: Flag, careful: Callable[[], T], value: T, *, optimistic: bool) -> T:
    """`replace_if`, for a path that few data need. An `optimistic` program leaves it out.

    If it was needed after all, the first array in `value` turns NaN, and that must show in the
    program's result. `Call.jit_unless_numpy` then runs the whole program.
    """
    if not (optimistic and is_traced(needed)):
        return replace_if(needed, careful, value)
    (first, *others), structure = jax.tree.flatten(value)
    return jax.tree.unflatten(structure, [jnp.where(needed, np.nan, first), *others])


def repeat_while(step: Callable[[Any, T], tuple[Flag, T]], data: Any, needed: Flag, state: T) -> T:
    """Apply `step(data, state)`, which also says if it is needed again, while it is needed."""
    if any(map(is_traced, jax.tree.leaves((needed, state)))):
        # The barrier keeps XLA from hoisting work on `data` out of a loop that may never run.
        return jax.lax.while_loop(
            lambda carry: carry[0],
            lambda carry: step(*jax.lax.optimization_barrier((data, carry[1]))),
            (needed, state),
        )[1]
    while needed:
        needed, state = step(data, state)
    return state


def sums(*arrays: Any) -> Any:
    """Down each array. XLA then compiles one loop in all, and not three for each."""
    return reductions(*(("add", array, 0) for array in arrays))


def reductions(*jobs: tuple[str, Any, float]) -> Any:
    """Like `sums`, for triples of a ufunc's name, an array, and the value to start from."""
    names, arrays, starts = zip(*jobs)
    if namespace(arrays[0]) is np:
        return [getattr(np, name).reduce(array, initial=start) for name, array, start in jobs]

    def combine(left: list[Any], right: list[Any]) -> list[Any]:
        return [getattr(jnp, name)(a, b) for name, a, b in zip(names, left, right)]

    starts = tuple(np.asarray(start, array.dtype) for start, array in zip(starts, arrays))
    return jax.lax.reduce(list(arrays), list(starts), combine, [0])


def finite_part(array: Any) -> Any:
    """With 0 for NaN and inf, on which LAPACK can hang. The solver reports them."""
    xp = namespace(array)
    return xp.where(xp.isfinite(array), array, 0)


def reciprocal(x: Any) -> Any:
    """`1 / x`, and 0 at 0, with finite derivatives."""
    xp = namespace(x)
    return xp.where(x == 0, 0, 1 / xp.where(x == 0, 1, x))


def length(x: Any, axis: int | None = None) -> Any:
    """Euclidean length, safe from overflow, from underflow and from a NaN derivative at 0."""
    xp, largest = namespace(x), abs(x).max(axis, keepdims=True, initial=0)
    squares = ((x * reciprocal(largest)) ** 2).sum(axis)
    return largest.reshape(squares.shape) * xp.sqrt(xp.where(squares == 0, 1, squares))
