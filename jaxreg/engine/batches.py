"""One pass over the data in random minibatches."""

import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.inputs import check_choice
from jaxreg.errors import JaxregError
from jaxreg.linalg.rows import Rows
from jaxreg.loss import Array

T = TypeVar("T")
SAMPLINGS = ("reshuffle", "once", "replacement")


def check_sampling(key: Array, sampling: str) -> None:
    check_choice("sampling", sampling, SAMPLINGS)
    typed = isinstance(key, jax.Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    if np.shape(key) != (() if typed else (2,)):
        raise JaxregError("key must be one JAX random key, such as jax.random.key(0)")


def sweep(
    step: Callable[[T, Rows], T],
    carry: T,
    rows: Rows,
    key: Array,
    steps_taken: Array,
    batch_size: int,
    sampling: str,
) -> T:
    """Apply `step` to each batch of one pass. Rows left over make a last, smaller batch."""
    n = len(rows.X)
    batches = math.ceil(n / batch_size)
    if sampling != "once":
        key = jax.random.fold_in(key, steps_taken // batches)
    if sampling == "replacement":
        order = jax.random.randint(key, (batches * batch_size,), 0, n, np.int32)
    else:
        order = shuffle(key, n)

    whole = len(order) // batch_size * batch_size
    full_batches = order[:whole].reshape(-1, batch_size)
    carry, _ = jax.lax.scan(lambda c, index: (step(c, rows.take(index)), None), carry, full_batches)
    return step(carry, rows.take(order[whole:])) if whole < len(order) else carry


def shuffle(key: Array, n: int) -> Array:
    """A random order of `range(n)`. JAX's own sorts, which for many rows outlasts the pass."""
    if n <= 1024:
        return jax.random.permutation(key, jnp.arange(n, dtype=np.int32))
    # A Feistel network: lay the rows on a square grid, and scramble each axis by the other in turn.
    side = math.isqrt(n - 1) + 1
    tables = jax.random.bits(key, (4, side), np.uint32) % side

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
        scramble(jnp.arange(n, dtype=np.uint32)),
    )
