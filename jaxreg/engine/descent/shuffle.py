"""A random order of the rows. JAX's own sorts, which for many rows outlasts the pass."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

MAX_SORTED = 1024
ROUNDS = 4


def shuffle(key: Array, n: Any, room: int) -> Array:
    """A random order of `range(n)`, then filler up to `room`, which does not change that order."""
    places = jnp.arange(room, dtype=np.uint32)
    if room <= MAX_SORTED:
        draws = jax.random.bits(jax.random.split(key)[1], (room,), np.uint32)
        return jnp.argsort(jnp.where(places < n, draws, np.uint32(2**32 - 1)), stable=True)

    # A Feistel network: lay the rows on a square grid, and scramble each axis by the other in turn.
    widest = math.isqrt(room - 1) + 1
    side = np.uint32(widest) if isinstance(n, int) else jnp.ceil(jnp.sqrt(n)).astype(np.uint32)
    draws = jax.random.bits(key, (ROUNDS * widest,), np.uint32) % side
    tables = [jax.lax.dynamic_slice_in_dim(draws, i * side, widest) for i in range(ROUNDS)]

    def scramble(index: Array) -> Array:
        left, right = index // side, index % side
        for table in tables:
            moved = left + table[right]
            left, right = right, jnp.where(moved < side, moved, moved - side)
        return left * side + right

    # The grid has spare cells. Scrambling again whatever lands on one keeps the map one-to-one.
    return jax.lax.while_loop(
        lambda order: (order >= n).any(),
        lambda order: jnp.where(order >= n, scramble(order), order),
        scramble(jnp.where(places < n, places, 0)),
    )
