"""Solve with a Hessian that is known only by its products, and may be singular."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.engine.numerics.frame import reciprocal

MAX_ITERATIONS = 100
ROUNDING = 64  # times eps times the largest curvature met: under it, a curvature is noise


class _Iterate(NamedTuple):
    steps: Array
    solution: Array
    residual: Array
    direction: Array
    residual_square: Array  # r @ inverse(M) @ r
    direction_square: Array  # d @ M @ d
    largest_curvature: Array  # of H relative to M
    curved: Array


def truncated_cg(
    times: Callable[[Array], Array], vector: Array, precondition: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Conjugate gradients for `H @ x = vector`, where `precondition` inverts some M like H.

    It returns `x`, and whether that solves the system. It gives up at a direction with no
    curvature, and returns what it has: at first, the preconditioned `vector`.
    """
    eps = float(np.finfo(vector.dtype).eps)
    unit = abs(vector).max()
    vector *= reciprocal(unit)  # so that no square overflows
    first = precondition(vector)
    first_square = (vector * first).sum()

    def solved(now: _Iterate) -> Array:
        return now.residual_square <= eps * first_square  # half the digits

    def iterate(now: _Iterate) -> _Iterate:
        product = times(now.direction)
        energy = (now.direction * product).sum()
        curvature = energy / now.direction_square
        curved = curvature > ROUNDING * eps * now.largest_curvature
        step = jnp.where(curved, now.residual_square * reciprocal(energy), 0)
        residual = now.residual - step * product
        preconditioned = precondition(residual)
        square = (residual * preconditioned).sum()
        ratio = square / now.residual_square
        return _Iterate(
            steps=now.steps + 1,
            solution=now.solution + step * now.direction,
            residual=residual,
            direction=preconditioned + ratio * now.direction,
            residual_square=square,
            direction_square=square + ratio**2 * now.direction_square,
            largest_curvature=jnp.maximum(now.largest_curvature, curvature),
            curved=curved,
        )

    start = _Iterate(
        steps=jnp.zeros((), np.int32),
        solution=jnp.zeros_like(vector),
        residual=vector,
        direction=first,
        residual_square=first_square,
        direction_square=first_square,
        largest_curvature=jnp.zeros_like(first_square),
        curved=jnp.ones((), bool),
    )
    end = jax.lax.while_loop(
        lambda now: ~solved(now) & now.curved & (now.steps < MAX_ITERATIONS), iterate, start
    )
    return unit * jnp.where(end.solution.any(), end.solution, first), solved(end)
