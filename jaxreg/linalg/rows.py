"""One pass over the data, a block of rows at a time, wherever the rows live.

A block stays in the processor's cache, and no pass needs a second copy of `X`.
"""

import functools
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array

T = TypeVar("T")
FEW_ROWS = 32
# One thread copies its block to JAX while another computes. Threads start on first use.
_POOL = ThreadPoolExecutor(min(os.cpu_count() or 1, 8), "jaxreg")


class Rows(NamedTuple):
    """Data on the host or on a device. Which, is known only when the program runs."""

    X: Any
    y: Any
    weights: Any  # or None

    def with_y_in_columns(self) -> "Rows":
        return self._replace(y=self.y.reshape(len(self.y), -1))

    def take(self, index: Any) -> "Rows":
        return Rows(*(None if a is None else a[index] for a in self))


def join(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    return Rows(*(None if arrays[0] is None else np.concatenate(arrays) for arrays in zip(*parts)))


def fold(kernel: Callable[..., T], merge: Callable[[T, T], T], rows: Rows, *args: Any) -> T:
    """Merge `kernel(block, *args)` over all blocks. Padding has weight 0, and must add nothing."""
    on_host = isinstance(rows.X, np.ndarray)
    return (_fold_on_host if on_host else _fold_on_device)(kernel, merge, rows, args)


def block_size(rows: Rows) -> int:
    """A few MB of rows, and always more rows than columns."""
    width = rows.X.shape[1] + rows.y.shape[1] + 1
    cells = 2**19 if width <= 64 else 2**18
    return max(min(cells >> (width - 1).bit_length(), 2**15), 2 << width.bit_length())


def rough_mean(rows: Rows) -> tuple[Array, Array]:
    """The means of `X` and `y` over a few dozen rows: an origin that is near the data."""
    if isinstance(rows.X, np.ndarray):
        X, y, weights = rows.take(np.s_[:: max(1, len(rows.X) // FEW_ROWS)])
    else:
        shards = _by_shard(rows)
        X, y, weights = shards.take(np.s_[:, :: max(1, shards.X.shape[1] // FEW_ROWS)])
    down = tuple(range(X.ndim - 1))
    if weights is None:
        count = X.size // X.shape[-1]
        return X.sum(down) / count, y.sum(down) / count
    total = weights.sum()
    share = weights[..., None] / (total + (total == 0))
    return (share * X).sum(down), (share * y).sum(down)


def subtract(X: np.ndarray, origin: np.ndarray | float) -> np.ndarray:
    """`X - origin`, into 64-byte aligned memory, which JAX then need not copy."""
    room = np.empty(X.size + 8)
    start = -room.ctypes.data % 64 // 8
    with np.errstate(all="ignore"):  # the solver reports what is not finite
        return np.subtract(X, origin, out=room[start : start + X.size].reshape(X.shape))


def _fold_on_host(kernel: Callable[..., T], merge: Callable[[T, T], T], rows: Rows, args: Any) -> T:
    n, d = rows.X.shape
    # Sizes are powers of two, so that few are ever compiled.
    size = n if n <= d else min(block_size(rows), max(64, 1 << (n - 1).bit_length()))
    ones, device = np.ones(size), jax.config.jax_default_device  # type: ignore[attr-defined]

    def run(start: int) -> T:
        X, y, weights = rows.take(np.s_[start : start + size])
        block = Rows(X, y, ones[: len(X)] if weights is None else weights)
        if len(X) < size:
            block = block.take(np.minimum(np.arange(size), len(X) - 1))
            block.weights[len(X) :] = 0
        with jax.enable_x64(True), jax.default_device(device):  # each thread has its own settings
            return jax.tree.map(np.asarray, kernel(block, *args))

    if n <= size:
        return run(0)
    with np.errstate(all="ignore"):  # the solver reports what is not finite
        return functools.reduce(merge, _POOL.map(run, range(0, n, size)))


def _fold_on_device(
    kernel: Callable[..., T], merge: Callable[[T, T], T], rows: Rows, args: Any
) -> T:
    shards = _by_shard(rows)
    count, n = shards.X.shape[:2]
    blocks = math.ceil(n / block_size(rows))
    size = math.ceil(n / blocks)

    def fold_shard(shard: Rows) -> T:
        def run(i: Array) -> T:
            # The last block ends at the last row; the rows that it repeats get weight 0.
            start = jnp.minimum(i * size, n - size)
            X, y, w = jax.tree.map(lambda a: jax.lax.dynamic_slice_in_dim(a, start, size), shard)
            new = (start + jnp.arange(size) >= i * size).astype(X.dtype)
            return kernel(Rows(X, y, new if w is None else new * w), *args)

        return kernel(shard, *args) if blocks == 1 else _merge_all(run, merge, blocks)

    if count == 1:
        return fold_shard(rows)
    parts = jax.vmap(fold_shard)(shards)

    def part(i: Array) -> T:  # as a sum, so that devices exchange one small result at a time
        mine = jnp.arange(count) == i
        return jax.tree.map(lambda a: jnp.where(mine, a.T, 0).sum(-1).T, parts)

    return _merge_all(part, merge, count)


def _merge_all(part: Callable[[Array], T], merge: Callable[[T, T], T], count: int) -> T:
    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(part, 0))
    return jax.lax.fori_loop(0, count, lambda i, total: merge(total, part(i)), nothing)


def _by_shard(rows: Rows) -> Rows:
    """Add a leading axis that any even split of the rows over devices lines up with."""
    n, d = rows.X.shape
    count = 1 if isinstance(rows.X, np.ndarray) or n <= d else math.gcd(n, jax.device_count())
    return Rows(*(None if a is None else a.reshape(count, n // count, *a.shape[1:]) for a in rows))
