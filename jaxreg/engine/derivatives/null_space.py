"""Derivatives of the shortest of many solutions, under changes that keep the Hessian's rank.

The equation `gradient = 0` leaves a change in the null space of the Hessian H open. The shortest
solution has no part there, and must keep none as the null space turns (Golub and Pereyra, 1973).
Any vector splits into the two parts by

    null_part + H @ multiplier = vector
    H @ null_part              = 0

These are linear, so solving them gives the derivatives of every order.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.engine.numerics.backend import replace_if
from jaxreg.engine.numerics.shapes import Flag, Linear, Matrix
from jaxreg.engine.numerics.tracing import without_derivatives


class Hessian(NamedTuple):
    times: Linear  # only this has derivatives
    pseudo_solve: Linear
    null_part: Linear
    is_singular: Flag


def kept_shortest(vector: Matrix, hessian: Hessian) -> Matrix:
    """`vector`, which has no null part, with the derivatives that keep it so."""

    def equations(parts: Array) -> Array:
        of_null_part, of_multiplier = jax.vmap(hessian.times)(parts)
        return jnp.stack([parts[0] + of_multiplier - vector, of_null_part])

    def split(_: Linear, right_sides: Array) -> Array:
        first, second = right_sides
        in_range = hessian.pseudo_solve(second)
        null_part = in_range + hessian.null_part(first)
        return jnp.stack([null_part, hessian.pseudo_solve(first - in_range)])

    def solve(times: Linear, right_sides: Array) -> Array:
        return jax.lax.custom_linear_solve(times, right_sides, split, symmetric=True)

    def less_its_null_part() -> Matrix:
        multiplier = hessian.pseudo_solve(without_derivatives(vector))
        parts = jnp.stack([jnp.zeros_like(vector), multiplier])
        null_part, _ = jax.lax.custom_root(equations, parts, lambda _, found: found, solve)
        return vector - null_part

    return replace_if(hessian.is_singular, less_its_null_part, vector)
