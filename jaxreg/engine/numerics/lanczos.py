"""The largest eigenvalue of a symmetric matrix that is known only by its products."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.engine.numerics.backend import Linear, eigh
from jaxreg.engine.numerics.frame import length, reciprocal

PRODUCTS = 20


def largest_eigenvalue(times: Linear, start: Array) -> Array:
    """From below, by Lanczos's method: that of the matrix within the span of `PRODUCTS` products.

    A random `start` has a part along each eigenvector, and products soon bring out the largest.
    """
    half_the_digits = float(np.finfo(start.dtype).eps) ** 0.5

    def step(
        carry: tuple[Array, Array], _: None
    ) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        vector, behind = carry
        image = times(vector) - behind
        diagonal = jnp.vdot(vector, image)
        new = image - diagonal * vector
        size = length(new)
        size = jnp.where(size > half_the_digits * diagonal, size, 0)  # else the span is complete
        return (new * reciprocal(size), size * vector), (diagonal, size)

    first = (start * reciprocal(length(start)), jnp.zeros_like(start))
    diagonal, beside = jax.lax.scan(step, first, length=PRODUCTS)[1]
    tridiagonal = jnp.diag(diagonal) + jnp.diag(beside[:-1], 1) + jnp.diag(beside[:-1], -1)
    top = eigh(jax.lax.stop_gradient(tridiagonal))[1][:, -1]
    return top @ tridiagonal @ top
