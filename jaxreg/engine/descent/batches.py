"""One pass over the data: all at once, or in random minibatches."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.engine.descent.shuffle import shuffle
from jaxreg.engine.inputs.checks import as_count, as_key
from jaxreg.engine.numerics.blocks import Rows
from jaxreg.engine.numerics.shapes import Number

T = TypeVar("T")
# From a carry, a batch and its share of all the rows, to the new carry and something to record.
Step: TypeAlias = Callable[[T, Rows, Number], tuple[T, Any]]


class FullBatch(NamedTuple):
    padded: bool  # whether rows of weight 0 fill the data up to a common size

    @property
    def per_pass(self) -> int:
        return 1

    def sweep(self, step: Step[T], carry: T, rows: Rows, passes: Array) -> tuple[T, Any]:
        carry, record = step(carry, rows, 1.0)
        return carry, jax.tree.map(lambda a: a[None], record)


class Minibatches(NamedTuple):
    key: Array | None  # None if the rows go in order
    sampling: str
    n: Any  # these three are traced if the rows are padded, so that they compile nothing
    size: Any
    per_pass: Any
    room: int | None  # for a batch, if so

    @property
    def padded(self) -> bool:
        return self.room is not None

    def sweep(self, step: Step[T], carry: T, rows: Rows, passes: Array) -> tuple[T, Any]:
        """Scan `step` over the batches of one pass. Rows left over make a last, smaller batch."""
        if self.room is not None:
            return self._sweep_padded(step, carry, rows, passes, self.room), None
        order = self._order(passes, rows=self.n, draws=self.per_pass * self.size)

        def step_on(carry: T, index: Array) -> tuple[T, Any]:
            return step(carry, rows.take(index), len(index) / self.n)

        whole = len(order) // self.size * self.size
        carry, records = jax.lax.scan(step_on, carry, order[:whole].reshape(-1, self.size))
        if whole == len(order):
            return carry, records
        carry, last = step_on(carry, order[whole:])
        return carry, jax.tree.map(lambda a, b: jnp.concatenate([a, b[None]]), records, last)

    def _order(self, passes: Array, *, rows: int, draws: int) -> Array:
        """The rows of one pass. There are `draws` of them if they are drawn with replacement."""
        if self.key is None:
            return jnp.arange(rows, dtype=np.int32)
        key = self.key if self.sampling == "once" else jax.random.fold_in(self.key, passes)
        if self.sampling == "replacement":
            return jax.random.randint(key, (draws,), 0, self.n, np.int32)
        return shuffle(key, self.n, room=rows)

    def _sweep_padded(self, step: Step[T], carry: T, rows: Rows, passes: Array, room: int) -> T:
        """The same steps, on batches that are filled up with rows of weight 0."""
        order = jnp.pad(self._order(passes, rows=len(rows.X), draws=len(rows.X) + room), (0, room))
        length = self.per_pass * self.size if self.sampling == "replacement" else self.n

        def step_on(number: Array, carry: T) -> T:
            first = number * self.size
            batch = rows.take(jax.lax.dynamic_slice_in_dim(order, first, room))
            size = jnp.minimum(self.size, length - first)
            batch = batch._replace(weights=jnp.where(jnp.arange(room) < size, batch.weights, 0))
            return step(carry, batch, size.astype(rows.X.dtype) / self.n)[0]

        return jax.lax.fori_loop(np.int32(0), self.per_pass, step_on, carry)


Batches: TypeAlias = FullBatch | Minibatches


def minibatches(n: int, *, size: int, key: Any, sampling: str, padded: bool) -> Minibatches:
    key = None if sampling == "in_order" else as_key(key)
    size = min(as_count("batch_size", size, least=1), n)
    per_pass = math.ceil(n / size)
    if not padded:
        return Minibatches(key, sampling, n=n, size=size, per_pass=per_pass, room=None)
    room = 1 << (size - 1).bit_length()
    return Minibatches(
        key, sampling, n=np.int32(n), size=np.int32(size), per_pass=np.int32(per_pass), room=room
    )
