"""What differs between NumPy and JAX, and between a CPU and an accelerator.

The algebra is written once, on `xp`, which stands for `numpy` or `jax.numpy`. JAX arrays compile
it. NumPy arrays run it as it stands, and so wait for no compiler.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.numerics.tracing import (
    any_member,
    compiled,
    in_float64,
    is_traced,
    select,
    this_member,
)

T = TypeVar("T")
Linear = Callable[[Any], Any]
SMALL_TRIANGLE = 64  # its side


def namespace(array: Any) -> Any:
    return jnp if isinstance(array, jax.Array) else np


def by_platform(*args: Any, cpu: Callable[..., T], other: Callable[..., T]) -> T:
    """Only the branch for the device that runs the program is compiled."""
    return jax.lax.platform_dependent(*args, cpu=cpu, default=other)


def replace_if(needed: Any, better: Callable[[], T], value: T) -> T:
    """`better()` if it is `needed`. Under `vmap`, it runs only if some member needs it."""
    if not is_traced(needed):
        return better() if needed else value
    return jax.lax.cond(
        any_member(needed), lambda: select(this_member(needed), better(), value), lambda: value
    )


def repeat_while(step: Callable[[Any, T], tuple[Any, T]], data: Any, needed: Any, state: T) -> T:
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


def solve_symmetric(times: Linear, vector: Any, solve: Callable[[Linear, Any], Any]) -> Any:
    """`solve(times, vector)`, with derivatives from `times(x) = vector` and not from `solve`."""
    if namespace(vector) is np:
        return solve(times, vector)
    return jax.lax.custom_linear_solve(times, vector, solve, symmetric=True)


def as_symmetric_map(apply: Linear, vector: Any) -> Any:
    """`apply(vector)`, which JAX differentiates and transposes without looking inside."""
    return solve_symmetric(lambda v: v, vector, lambda _, v: apply(v))


def sums(*arrays: Any, axis: int = 0) -> Any:
    """Of each array. XLA then compiles one loop in all, and not three for each."""
    if namespace(arrays[0]) is np:
        return [array.sum(axis) for array in arrays]
    zeros = [np.zeros((), array.dtype) for array in arrays]
    return jax.lax.reduce(list(arrays), zeros, lambda a, b: list(map(operator.add, a, b)), [axis])


def cholesky(matrix: Any) -> tuple[Any, Any]:
    """The upper triangle R with `R.T @ R = matrix`, and its inverse. NaN if there is none."""
    if namespace(matrix) is jnp:
        root = jax.lax.linalg.cholesky(matrix, symmetrize_input=False).T
        return root, invert_triangle(root)
    try:
        upper = np.linalg.cholesky(matrix).T
        return upper, _invert_by_halves(upper)
    except np.linalg.LinAlgError:
        return matrix * np.nan, matrix * np.nan


def invert_triangle(upper: Any) -> Any:
    """By back substitution, so that `upper @ inverse` is near the identity. It may hold NaN."""
    if namespace(upper) is jnp:
        eye = jnp.eye(len(upper), dtype=upper.dtype)
        return jax.lax.linalg.triangular_solve(upper, eye, left_side=True)
    try:
        return np.linalg.inv(upper)
    except np.linalg.LinAlgError:
        return upper * np.nan


def svd(matrix: Any) -> tuple[Any, Any, Any]:
    """The thin SVD."""
    return namespace(matrix).linalg.svd(finite_part(matrix), full_matrices=False)


def graded_svd(matrix: Any) -> tuple[Any, Any]:
    """`s` and `Vt` by QR iteration: slower, but accurate if the columns fall steeply in size."""
    return (
        _by_qr_iteration(matrix)
        if namespace(matrix) is jnp
        else in_float64(_by_qr_iteration, matrix)
    )


@compiled
def _by_qr_iteration(matrix: Any) -> tuple[Any, Any]:
    """NumPy has none."""
    algorithm = jax.lax.linalg.SvdAlgorithm.QR
    _, s, Vt = jax.lax.linalg.svd(finite_part(matrix), full_matrices=False, algorithm=algorithm)
    return s, Vt


def eigh(matrix: Any) -> tuple[Any, Any]:
    return namespace(matrix).linalg.eigh(finite_part(matrix))


def finite_part(matrix: Any) -> Any:
    """With 0 for NaN and inf, on which LAPACK can hang. The solver reports them."""
    xp = namespace(matrix)
    return xp.where(xp.isfinite(matrix), matrix, 0)


def _invert_by_halves(upper: np.ndarray) -> np.ndarray:
    """As accurate as Cholesky needs, in a quarter of the work of NumPy's general inverse."""
    if len(upper) <= SMALL_TRIANGLE:
        return np.linalg.inv(upper)
    half, inverse = len(upper) // 2, np.zeros(upper.shape)
    first = inverse[:half, :half] = _invert_by_halves(upper[:half, :half])
    last = inverse[half:, half:] = _invert_by_halves(upper[half:, half:])
    inverse[:half, half:] = -first @ (upper[:half, half:] @ last)
    return inverse
