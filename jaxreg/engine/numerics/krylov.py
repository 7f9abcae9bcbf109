"""Work with a symmetric matrix H that is known only by its products, and may be singular."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.engine.numerics.backend import epsilon, length, reciprocal
from jaxreg.engine.numerics.matrices import eigh
from jaxreg.engine.numerics.shapes import Flag, Linear, Number

MAX_PRODUCTS = 100_000  # as many as a descent may take steps
PRODUCT_ROUNDINGS = 16  # of the longest fitted values: any shorter than that are noise
LANCZOS_PRODUCTS = 20  # typically enough for 1%


class Split(NamedTuple):
    """`vector = H @ solution + residual`."""

    solution: Array
    residual: Array
    flat: Flag  # whether H has no curvature along the residual


class _Iterate(NamedTuple):
    split: Split
    steps: Number
    direction: Array
    product: Array  # H @ direction
    energy: Number  # r @ H @ r, for the residual before this one
    largest_curvature: Number


def conjugate_residual(
    times: Linear,
    vector: Array,
    *,
    done: Callable[[Array, Array], Flag],
    max_products: Number = MAX_PRODUCTS,
    flat_curvature: Any = 0.0,
) -> Split:
    """Iterate until `done(solution, residual)`, or until the residual is in a flat direction.

    Conjugate residuals (Stiefel, 1955) differ from conjugate gradients in making the residual as
    short as they can. So where H is singular they do not diverge: the residual that is left is the
    part of `vector` in the null space.

    The entries of `vector` and the eigenvalues of H should be of order 1. Along each coordinate, a
    curvature under its `flat_curvature` counts as none.
    """

    def goes_on(now: _Iterate) -> Flag:
        solution, residual, flat = now.split
        hopeful = (now.steps < max_products) & jnp.isfinite(residual).all()
        return hopeful & ~flat & ~done(solution, residual)

    def iterate(now: _Iterate) -> _Iterate:
        solution, residual, _ = now.split
        image = times(residual)
        square, energy = jnp.vdot(residual, residual), jnp.vdot(residual, image)
        stretch = jnp.sqrt(jnp.vdot(image, image) / square)
        largest = jnp.maximum(now.largest_curvature, stretch)
        # `energy` is a sum of squares of fitted values, so its rounding is a square too.
        noise = flat_curvature + (PRODUCT_ROUNDINGS * epsilon(vector)) ** 2 * largest
        flat = abs(energy) <= jnp.vdot(residual, noise * residual)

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
        energy=jnp.zeros((), vector.dtype),
        largest_curvature=jnp.ones((), vector.dtype),
    )
    return jax.lax.while_loop(goes_on, iterate, start).split


def pseudo_solve(times: Linear, vector: Array, flat_curvature: Any = 0.0) -> Split:
    """The pseudo-inverse times `vector`, and its part in the null space. NaN if it runs out."""
    unit = abs(vector).max()

    def done(_: Array, residual: Array) -> Flag:
        return abs(residual).max() <= epsilon(vector)

    solution, residual, flat = conjugate_residual(
        times, vector * reciprocal(unit), done=done, flat_curvature=flat_curvature
    )
    # The solution's own part in the null space is a multiple of the residual.
    null = jnp.where(flat, residual, 0)
    solution -= jnp.vdot(null, solution) * reciprocal(jnp.vdot(null, null)) * null
    unit = jnp.where(flat | done(solution, residual), unit, np.nan)
    return Split(unit * solution, unit * null, flat)


def pseudo_solve_each(times: Linear, vectors: Array, flat_curvature: Any = 0.0) -> Split:
    """`pseudo_solve`, with each column to its own precision. `times` must not mix them."""
    unit = abs(vectors).max(0)
    solution, residual, flat = pseudo_solve(times, vectors * reciprocal(unit), flat_curvature)
    return Split(solution * unit, residual * unit, flat)


def largest_eigenvalue(times: Linear, start: Array) -> Number:
    """From below, by Lanczos's method: that of H within the span of a few products.

    A random `start` has a part along each eigenvector, and products soon bring out the largest.
    """

    def step(carry: tuple[Array, Array], _: None) -> tuple[Any, tuple[Number, Number]]:
        vector, behind = carry
        image = times(vector) - behind
        diagonal = jnp.vdot(vector, image)
        new = image - diagonal * vector
        size = length(new)
        size = jnp.where(size > epsilon(start) ** 0.5 * diagonal, size, 0)  # or the span is whole
        return (new * reciprocal(size), size * vector), (diagonal, size)

    first = (start * reciprocal(length(start)), jnp.zeros_like(start))
    diagonal, beside = jax.lax.scan(step, first, length=LANCZOS_PRODUCTS)[1]
    tridiagonal = jnp.diag(diagonal) + jnp.diag(beside[:-1], 1) + jnp.diag(beside[:-1], -1)
    top = eigh(jax.lax.stop_gradient(tridiagonal))[1][:, -1]
    return top @ tridiagonal @ top
