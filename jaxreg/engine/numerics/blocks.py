"""One pass over the data, a block of rows at a time, wherever the rows live.

On a CPU a block stays in the cache, and no pass needs a second copy of `X`.
"""

import functools
import math
import operator
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.numerics.backend import by_platform, namespace
from jaxreg.engine.numerics.shapes import Matrix, Number, PerVariable

T = TypeVar("T")
FEW_ROWS = 32  # enough for a rough mean
FEW_COLUMNS = 32  # under this, NumPy is faster on whole columns than on rows
MANY_COLUMNS = 64  # from here a matrix product outweighs reading its rows
UNTHREADED_COLUMNS = 16  # up to this, OpenBLAS multiplies them on one core
MANY_TARGETS = 8  # from here, products for all targets beat a pass for each
WIDE_BLOCK = 2**11  # rows, at least, if there are many columns
LARGE_BLOCK = 2**22  # cells, of which a copy costs little memory
CACHE_BYTES = 2**22  # of a block that is read twice, for a product and then for its transpose
SHORTEST_BLOCK = 8  # rows in such a block, however long they are
ACCELERATOR_BLOCK = 2**24  # cells: it has no use for small ones, but a copy should fit in memory
ALIGNMENT = 64  # bytes
MAX_THREADS = 8  # beyond which memory is the limit


class Rows(NamedTuple):
    """Data on the host or on a device. Which, is known only when the program runs."""

    X: Matrix  # (n, d)
    y: Any  # (n,) or (n, k)
    weights: Any  # (n,), or None

    @property
    def many(self) -> bool:
        """Whether there are many columns, or many targets."""
        return self.X.shape[1] > MANY_COLUMNS or self.y.shape[1] > MANY_TARGETS

    @property
    def width(self) -> int:
        """The columns of `X` and of `y`."""
        return self.X.shape[1] + math.prod(self.y.shape[1:])

    def count(self) -> Number:  # type: ignore[override]
        """Of the rows that have weight, as a float."""
        if self.weights is None:
            return float(len(self.X))
        return (self.weights > 0).sum(dtype=self.X.dtype)

    def all_weights(self) -> Any:
        """Ones, if there are none."""
        if self.weights is None:
            return namespace(self.X).ones(len(self.X), self.X.dtype)
        return self.weights

    def with_y_in_columns(self) -> "Rows":
        return self._replace(y=self.y.reshape(len(self.y), -1))

    def take(self, index: Any) -> "Rows":
        return Rows(*(None if a is None else a[index] for a in self))


def join(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    if any(part.weights is not None for part in parts):
        parts = [part._replace(weights=part.all_weights()) for part in parts]
    return Rows(*(None if arrays[0] is None else np.concatenate(arrays) for arrays in zip(*parts)))


def add_each(a: T, b: T) -> T:
    return jax.tree.map(operator.add, a, b)


def fold(
    kernel: Callable[[Rows], T],
    rows: Rows,
    merge: Callable[[T, T], T] = add_each,
    size: int | None = None,
) -> T:
    """Merge `kernel(block)` over all blocks. A row of weight 0 must add nothing.

    On a CPU a block has `size` rows, by default `block_size`. A gradient keeps nothing of a block.
    """
    if namespace(rows.X) is np:
        return _fold_on_host(kernel, merge, rows, size or block_size(rows))
    fewest_rows = 1 if size else rows.width + 1  # with fewer, a triangle would not be square
    size, large = size or block_size(rows), ACCELERATOR_BLOCK // rows.width
    for_cpu = functools.partial(_fold_on_device, kernel, merge, size=size, fewest_rows=fewest_rows)
    if len(rows.X) <= size or large <= size:
        return for_cpu(rows)
    return by_platform(rows, cpu=for_cpu, other=functools.partial(for_cpu, size=large))


def block_size(rows: Rows) -> int:
    """For a product of the columns: a few MB of rows, and always more rows than columns."""
    width = rows.width + 1
    if width > MANY_COLUMNS:
        return max(WIDE_BLOCK, 2 << width.bit_length())
    return min(2**18 // width, 2**15) | 1  # a stride of a power of two would thrash the cache


def cached_block_size(rows: Rows) -> int:
    """For products with vectors: rows that fit a cache however long they are, or all if few."""
    if rows.X.size <= LARGE_BLOCK:
        return len(rows.X)
    targets = rows.width - rows.X.shape[1]
    return max(CACHE_BYTES // (rows.width * rows.X.dtype.itemsize), SHORTEST_BLOCK, targets)


def with_ones(X: Matrix, y: Matrix, origin: PerVariable) -> Matrix:
    """A column of ones, and then the columns `[X, y] - origin`."""
    n, d = X.shape
    if namespace(X) is jnp:
        return jnp.concat([jnp.ones((n, 1), X.dtype), X, y], axis=1) - jnp.pad(origin, (1, 0))
    # NumPy's inner loop should run along the long side, and make no array that it can do without.
    columns = np.empty((n, 1 + len(origin)), order="F" if d < FEW_COLUMNS else "C")
    columns[:, 0] = 1
    np.subtract(X, origin[:d], out=columns[:, 1 : 1 + d])
    np.subtract(y, origin[d:], out=columns[:, 1 + d :])
    return columns


def weighted_columns(block: Rows, origin: PerVariable) -> Matrix:
    """`[1, X, y]`, less the origin so that large offsets cost no digits, times root weights."""
    columns = with_ones(block.X, block.y, origin)
    if block.weights is not None:
        columns *= namespace(columns).sqrt(block.weights)[:, None]
    return columns


def rough_mean(rows: Rows) -> PerVariable:
    """The means over a few dozen rows, from every shard: an origin that is near the data."""
    xp = namespace(rows.X)
    if xp is np and rows.weights is not None and rows.weights.any():  # a stride could miss them all
        with_weight = np.flatnonzero(rows.weights)
        rows = rows.take(with_weight[:: max(1, len(with_weight) // FEW_ROWS)])
    shards = rows.take(None) if xp is np else _by_shard(rows, fewest_rows=1)
    X, y, weights = shards.take(np.s_[:, :: max(1, shards.X.shape[1] // FEW_ROWS)])
    if weights is None:
        return xp.concat([X.sum((0, 1)), y.sum((0, 1))]) / math.prod(X.shape[:2])
    total = weights.sum()
    share = weights[..., None] / xp.where(total > 0, total, 1)
    return xp.concat([(share * X).sum((0, 1)), (share * y).sum((0, 1))])


def is_aligned(X: np.ndarray) -> bool:
    """Whether JAX can read it where it is."""
    return X.flags.c_contiguous and X.ctypes.data % ALIGNMENT == 0


def aligned_difference(X: np.ndarray, origin: Any) -> np.ndarray:
    """`X - origin`, in float64 that `is_aligned`."""
    room = np.empty(X.size + ALIGNMENT)
    start = -room.ctypes.data % ALIGNMENT // room.itemsize
    with np.errstate(all="ignore"):  # the solver reports what is not finite
        return np.subtract(X, origin, out=room[start : start + X.size].reshape(X.shape))


def _fold_on_host(kernel: Callable[..., T], merge: Callable[..., T], rows: Rows, size: int) -> T:
    if len(rows.X) <= size:
        return kernel(rows)

    def run(start: int) -> T:
        with np.errstate(all="ignore"):  # each thread has its own settings
            return kernel(rows.take(np.s_[start : start + size]))

    starts = range(0, len(rows.X), size)
    if 1 + rows.width > UNTHREADED_COLUMNS:  # our threads would fight those of BLAS
        return functools.reduce(merge, map(run, starts))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        return functools.reduce(merge, pool.map(run, starts))


def _fold_on_device(
    kernel: Callable[..., T], merge: Callable[..., T], rows: Rows, *, size: int, fewest_rows: int
) -> T:
    shards = _by_shard(rows, fewest_rows)
    count, n = shards.X.shape[:2]
    blocks = math.ceil(n / size)
    size = math.ceil(n / blocks)

    def fold_shard(shard: Rows) -> T:
        @functools.partial(jax.checkpoint, prevent_cse=False)  # a gradient reads the block again
        def run(i: Number) -> T:
            # The last block ends at the last row; the rows that it repeats get weight 0.
            start = jnp.minimum(i * size, n - size)
            X, y, w = jax.tree.map(lambda a: jax.lax.dynamic_slice_in_dim(a, start, size), shard)
            new = (start + jnp.arange(size) >= i * size).astype(X.dtype)
            return kernel(Rows(X, y, new if w is None else new * w))

        return kernel(shard) if blocks == 1 else _merge_all(run, merge, blocks)

    if count == 1:
        return fold_shard(rows)
    parts = jax.vmap(fold_shard)(shards)

    def part(i: Number) -> T:  # as a sum, so that devices exchange one small result at a time
        mine = jnp.arange(count) == i
        return jax.tree.map(lambda a: jnp.where(mine, a.T, 0).sum(-1).T, parts)

    return _merge_all(part, merge, count)


def _merge_all(part: Callable[[Number], T], merge: Callable[[T, T], T], count: int) -> T:
    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(part, 0))
    return jax.lax.scan(
        lambda total, i: (merge(total, part(i)), None), nothing, np.arange(count, dtype=np.int32)
    )[0]


def _by_shard(rows: Rows, fewest_rows: int) -> Rows:
    """Add a leading axis that any even split of the rows over devices lines up with."""
    n = len(rows.X)
    count = math.gcd(n, jax.device_count())
    if n // count < fewest_rows:
        count = 1
    return Rows(*(None if a is None else a.reshape(count, n // count, *a.shape[1:]) for a in rows))
