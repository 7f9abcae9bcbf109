"""Solve with a symmetric matrix that is known only by its products, and may be singular.

Conjugate residuals (Stiefel, 1955) differ from conjugate gradients in making the residual as short
as they can. So where the matrix is singular they do not diverge: the residual that is left is the
part of the vector in the null space.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.engine.numerics.backend import Linear
from jaxreg.engine.numerics.frame import reciprocal

MAX_PRODUCTS = 100_000  # as many as a descent may take steps
ROUNDING = 16  # times eps times the largest curvature: under it, a product is noise


class Split(NamedTuple):
    """`vector = H @ solution + residual`."""

    solution: Array
    residual: Array
    flat: Array  # whether H has no curvature along the residual


class _Iterate(NamedTuple):
    split: Split
    steps: Array
    direction: Array
    product: Array  # H @ direction
    energy: Array  # r @ H @ r, for the residual before this one
    largest_curvature: Array


def conjugate_residual(
    times: Linear,
    vector: Array,
    *,
    done: Callable[[Array, Array], Array],
    max_products: Any = MAX_PRODUCTS,
    flat_curvature: Any = 0.0,
) -> Split:
    """Iterate until `done(solution, residual)`, or until the residual is in a flat direction.

    The entries of `vector` and the eigenvalues of the matrix should be of order 1. Along each
    coordinate, a curvature under its `flat_curvature` counts as none.
    """
    eps = float(np.finfo(vector.dtype).eps)

    def goes_on(now: _Iterate) -> Array:
        solution, residual, flat = now.split
        hopeful = (now.steps < max_products) & jnp.isfinite(residual).all()
        return hopeful & ~flat & ~done(solution, residual)

    def iterate(now: _Iterate) -> _Iterate:
        solution, residual, _ = now.split
        image = times(residual)
        square, energy = jnp.vdot(residual, residual), jnp.vdot(residual, image)
        stretch = jnp.sqrt(jnp.vdot(image, image) / square)
        largest = jnp.maximum(now.largest_curvature, stretch)
        noise = jnp.vdot(residual, flat_curvature * residual)
        flat = (stretch <= ROUNDING * eps * largest) | (abs(energy) < noise)

        ratio = energy * reciprocal(now.energy)
        direction, product = residual + ratio * now.direction, image + ratio * now.product
        step = jnp.where(flat, 0, energy / jnp.vdot(product, product))
        split = Split(solution + step * direction, residual - step * product, flat)
        return _Iterate(split, now.steps + 1, direction, product, energy, largest)

    zero = jnp.zeros_like(vector)
    start = _Iterate(
        split=Split(zero, vector, flat=jnp.zeros((), bool)),
        steps=jnp.zeros((), np.int32),
        direction=zero,
        product=zero,
        energy=zero.sum(),
        largest_curvature=zero.sum() + 1,
    )
    return jax.lax.while_loop(goes_on, iterate, start).split


def pseudo_solve(times: Linear, vector: Array) -> Split:
    """The pseudo-inverse times `vector`, and its part in the null space. NaN if it runs out."""
    eps, unit = float(np.finfo(vector.dtype).eps), abs(vector).max()

    def done(_: Array, residual: Array) -> Array:
        return abs(residual).max() <= eps

    solution, residual, flat = conjugate_residual(times, vector * reciprocal(unit), done=done)
    # The solution's own part in the null space is a multiple of the residual.
    null = jnp.where(flat, residual, 0)
    solution -= jnp.vdot(null, solution) * reciprocal(jnp.vdot(null, null)) * null
    unit = jnp.where(flat | done(solution, residual), unit, np.nan)
    return Split(unit * solution, unit * null, flat)
