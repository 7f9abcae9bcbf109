"""One pass over the data: all at once, or in random minibatches."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.engine.inputs import as_count, check_choice
from jaxreg.engine.stopping import Run
from jaxreg.errors import JaxregError
from jaxreg.linalg.rows import Rows
from jaxreg.tracing import any_member, select

T = TypeVar("T")
Step: TypeAlias = Callable[[T, Rows], tuple[T, Any]]  # the new carry, and something to record
SAMPLINGS = ("reshuffle", "once", "replacement")


class FullBatch(NamedTuple):
    @property
    def per_pass(self) -> int:
        return 1

    def sweep(self, step: Step[T], carry: T, rows: Rows, passes: Array) -> tuple[T, Any]:
        carry, record = step(carry, rows)
        return carry, jax.tree.map(lambda a: a[None], record)

    def unless_ended(self, run: Run, one_pass: Callable[[Run], Run]) -> Run:
        """Step even so, and throw it away: with no branch, rule and stop share one gradient."""
        return _move(run, one_pass(run))


class Minibatches(NamedTuple):
    key: Array
    size: int
    per_pass: int
    sampling: str

    def sweep(self, step: Step[T], carry: T, rows: Rows, passes: Array) -> tuple[T, Any]:
        """Scan `step` over the batches of one pass. Rows left over make a last, smaller batch."""
        n = len(rows.X)
        key = self.key if self.sampling == "once" else jax.random.fold_in(self.key, passes)
        if self.sampling == "replacement":
            order = jax.random.randint(key, (self.per_pass * self.size,), 0, n, np.int32)
        else:
            order = shuffle(key, n)

        whole = len(order) // self.size * self.size
        indexes = order[:whole].reshape(-1, self.size)
        carry, records = jax.lax.scan(lambda c, index: step(c, rows.take(index)), carry, indexes)
        if whole == len(order):
            return carry, records
        carry, last = step(carry, rows.take(order[whole:]))
        return carry, jax.tree.map(lambda a, b: jnp.concatenate([a, b[None]]), records, last)

    def unless_ended(self, run: Run, one_pass: Callable[[Run], Run]) -> Run:
        return _move(run, jax.lax.cond(any_member(run.running), one_pass, lambda run: run, run))


Batches: TypeAlias = FullBatch | Minibatches


def choose_batches(n: int, size: int | None, key: Array | None, sampling: str) -> Batches:
    check_choice("sampling", sampling, SAMPLINGS)
    if size is None:
        return FullBatch()
    typed = isinstance(key, jax.Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    if key is None or np.shape(key) != (() if typed else (2,)):
        raise JaxregError("minibatches need key: one JAX random key, such as jax.random.key(0)")
    size = min(as_count("batch_size", size, least=1), n)
    return Minibatches(key, size, per_pass=math.ceil(n / size), sampling=sampling)


def _move(run: Run, moved: Run) -> Run:
    """Under `vmap`, a member that has ended stays where it is while the others go on."""
    return select(run.running, moved, run)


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
