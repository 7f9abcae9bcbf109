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

from jaxreg.arrays import Array
from jaxreg.engine.numerics.backend import by_platform, namespace

T = TypeVar("T")
FEW_ROWS = 32  # enough for a rough mean
FEW_COLUMNS = 32  # under this, NumPy is faster on whole columns than on rows
MANY_COLUMNS = 64  # from here a matrix product outweighs reading its rows, and uses every core
MANY_TARGETS = 8  # from here, products for all targets beat a pass for each
WIDE_BLOCK = 2**11  # rows, at least, if there are many columns
LARGE_BLOCK = 2**22  # cells, of which a copy costs little memory
CACHE_BYTES = 2**22  # of a block that is read twice, for a product and then for its transpose
FEWEST_ROWS = 8  # in such a block, however long they are
ACCELERATOR_BLOCK = 2**24  # cells: it has no use for small ones, but a copy should fit in memory
_POOL = ThreadPoolExecutor(min(os.cpu_count() or 1, 8), "jaxreg")  # threads start on first use


class Rows(NamedTuple):
    """Data on the host or on a device. Which, is known only when the program runs."""

    X: Any
    y: Any
    weights: Any  # or None

    @property
    def wide(self) -> bool:
        """Whether there are no more rows than columns."""
        return len(self.X) <= self.X.shape[1]

    @property
    def many(self) -> bool:
        """Whether there are many columns, or many targets."""
        return self.X.shape[1] > MANY_COLUMNS or self.y.shape[1] > MANY_TARGETS

    def count(self) -> Any:  # type: ignore[override]
        """Of the rows that have weight, as a float."""
        if self.weights is None:
            return float(len(self.X))
        return (self.weights > 0).sum(dtype=self.X.dtype)

    def with_y_in_columns(self) -> "Rows":
        return self._replace(y=self.y.reshape(len(self.y), -1))

    def with_zero_weights_held(self) -> "Rows":
        """The same values, but a weight of 0 passes on no derivative."""
        if self.weights is None:
            return self
        return self._replace(weights=namespace(self.X).where(self.weights == 0, 0, self.weights))

    def take(self, index: Any) -> "Rows":
        return Rows(*(None if a is None else a[index] for a in self))


def join(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    if any(part.weights is not None for part in parts):
        parts = [Rows(X, y, np.ones(len(X)) if w is None else w) for X, y, w in parts]
    return Rows(*(None if arrays[0] is None else np.concatenate(arrays) for arrays in zip(*parts)))


def fold(kernel: Callable[..., T], merge: Callable[[T, T], T], rows: Rows, *args: Any) -> T:
    """Merge `kernel(block, *args)` over all blocks. A row of weight 0 must add nothing."""
    size = len(rows.X) if is_one_large_block(rows) else block_size(rows)
    width = rows.X.shape[1] + rows.y.shape[1]  # with fewer rows, a triangle would not be square
    return _fold(kernel, merge, rows, args, size=size, fewest_rows=width + 1)


def sum_over_blocks(kernel: Callable[..., T], rows: Rows, *args: Any) -> T:
    """A `fold` that adds up, in blocks that fit a cache however many columns there are.

    Its gradient reads `X` once, and keeps nothing of a block.
    """
    return _fold(kernel, add_each, rows, args, size=cached_block_size(rows), fewest_rows=1)


def cached_block_size(rows: Rows) -> int:
    targets = rows.y.size // len(rows.y)
    row_bytes = (rows.X.shape[1] + targets) * rows.X.dtype.itemsize
    return max(CACHE_BYTES // row_bytes, FEWEST_ROWS, targets)


def _fold(
    kernel: Callable[..., T],
    merge: Callable[[T, T], T],
    rows: Rows,
    args: Any,
    *,
    size: int,
    fewest_rows: int,
) -> T:
    if namespace(rows.X) is np:
        return _fold_on_host(kernel, merge, rows, args, size)
    for_cpu = functools.partial(_fold_on_device, kernel, merge, size=size, fewest_rows=fewest_rows)
    large = ACCELERATOR_BLOCK // (rows.X.shape[1] + rows.y.size // len(rows.y))
    if len(rows.X) <= size or large <= size:
        return for_cpu(rows, args)
    return by_platform(rows, args, cpu=for_cpu, other=functools.partial(for_cpu, size=large))


def add_each(a: T, b: T) -> T:
    return jax.tree.map(operator.add, a, b)


def is_one_large_block(rows: Rows) -> bool:
    """XLA arranges a product of many columns for the cache itself, and a loop must be compiled."""
    many = rows.X.shape[1] > MANY_COLUMNS
    return many and namespace(rows.X) is jnp and rows.X.size + rows.y.size <= LARGE_BLOCK


def block_size(rows: Rows) -> int:
    """For a CPU: a few MB of rows, and always more rows than columns."""
    width = rows.X.shape[1] + rows.y.shape[1] + 1
    if width > MANY_COLUMNS:
        return max(WIDE_BLOCK, 2 << width.bit_length())
    return min(2**18 // width, 2**15) | 1  # a stride of a power of two would thrash the cache


def side_by_side(X: Any, y: Any, origin: Any, *, ones: bool = False) -> Any:
    """The columns `[X, y] - origin`, after a column of `ones` if it is asked for."""
    n, d = X.shape
    if namespace(X) is jnp:
        parts = [jnp.ones((n, int(ones)), X.dtype), X, y]
        return jnp.concat(parts, axis=1) - jnp.pad(origin, (int(ones), 0))
    # NumPy's inner loop should run along the long side, and make no array that it can do without.
    columns = np.empty((n, ones + len(origin)), order="F" if d < FEW_COLUMNS else "C")
    columns[:, :ones] = 1
    np.subtract(X, origin[:d], out=columns[:, ones : ones + d])
    np.subtract(y, origin[d:], out=columns[:, ones + d :])
    return columns


def with_ones(X: Any) -> Any:
    """A column of ones, then those of `X`."""
    return side_by_side(X, X[:, :0], namespace(X).zeros(X.shape[1], X.dtype), ones=True)


def weighted_columns(block: Rows, origin: Any) -> Any:
    """`[1, X, y]`, less the origin so that large offsets cost no digits, times root weights."""
    columns = side_by_side(block.X, block.y, origin, ones=True)
    if block.weights is not None:
        columns *= namespace(columns).sqrt(block.weights)[:, None]
    return columns


def rough_mean(rows: Rows) -> tuple[Array, Array]:
    """The means of `X` and `y` over a few dozen rows: an origin that is near the data."""
    if isinstance(rows.X, np.ndarray):
        X, y, weights = rows.take(np.s_[:: max(1, len(rows.X) // FEW_ROWS)])
    else:
        shards = _by_shard(rows, fewest_rows=1)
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


def _fold_on_host(
    kernel: Callable[..., T], merge: Callable[[T, T], T], rows: Rows, args: Any, size: int
) -> T:
    def run(start: int) -> T:
        with np.errstate(all="ignore"):  # each thread has its own settings
            return kernel(rows.take(np.s_[start : start + size]), *args)

    starts = range(0, len(rows.X), size)
    in_parallel = len(starts) > 1 and rows.X.shape[1] + rows.y.shape[1] < MANY_COLUMNS
    return functools.reduce(merge, (_POOL.map if in_parallel else map)(run, starts))


def _fold_on_device(
    kernel: Callable[..., T],
    merge: Callable[[T, T], T],
    rows: Rows,
    args: Any,
    *,
    size: int,
    fewest_rows: int,
) -> T:
    shards = _by_shard(rows, fewest_rows)
    count, n = shards.X.shape[:2]
    blocks = math.ceil(n / size)
    size = math.ceil(n / blocks)

    def fold_shard(shard: Rows) -> T:
        @functools.partial(jax.checkpoint, prevent_cse=False)  # a gradient reads the block again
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
    # Not `fori_loop`: XLA would then fail to merge the gradient that a stop and a rule both take.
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
