"""Check chunks of rows, and give them to a running fit."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from jaxreg.arrays import ArrayLike, WithDtypes, column_dtypes, column_names
from jaxreg.engine import running
from jaxreg.engine.closed_form.running import Summary
from jaxreg.engine.inputs import checks
from jaxreg.engine.numerics.blocks import Rows, block_size, join
from jaxreg.engine.solution import Solution
from jaxreg.errors import JaxregError

Chunks: TypeAlias = Iterable[Sequence[ArrayLike | None]]
BLOCKS_IN_A_BATCH = 4  # at least, so that the threads have work and each merge is worth its cost


def fit_chunks(
    chunks: Chunks, *, ridge: ArrayLike, intercept: bool, throw: bool
) -> tuple[Solution, Any]:
    """The solution, and the factor that standard errors need."""
    summary: Any = Summary
    seen = 0
    for (X, y, weights), dtypes in _batches(_checked(chunks)):
        if not seen:  # before the source is used up
            checks.as_ridge(ridge, X.shape[1])
        summary = running.extend(summary, WithDtypes(X, dtypes), y, weights, intercept, throw=False)
        if throw and not running.is_finite(summary):
            checks.name_non_finite(Rows(X, y, weights), first_row=seen)
        seen += len(X)
    if not seen or not summary.count:
        raise JaxregError("chunks has no rows, or none with a positive weight")
    return running.solve(summary, ridge, throw)


def _checked(chunks: Chunks) -> Iterator[tuple[Rows, Sequence[Any]]]:
    """Each chunk's rows, and the dtypes of its columns."""
    orders: dict[str, list[Any]] = {}
    shapes = None
    for number, chunk in enumerate(chunks):
        if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
            raise JaxregError(f"chunk {number} must be (X, y) or (X, y, weights)")
        X, y = (_in_order(chunk[i], orders, name, number) for i, name in enumerate("Xy"))
        dtypes = column_dtypes(X)
        X, y, weights = checks.as_rows(X, y, chunk[2] if len(chunk) == 3 else None)
        shapes = shapes or (X.shape[1:], y.shape[1:])
        if (X.shape[1:], y.shape[1:]) != shapes:
            raise JaxregError(f"chunk {number} has other columns in X or y than chunk 0")
        checks.check_size(np.inf, X.shape[1])
        if len(X):
            yield jax.tree.map(np.asarray, Rows(X, y, weights)), dtypes


def _in_order(table: Any, orders: dict[str, list[Any]], name: str, number: int) -> Any:
    """A DataFrame with its columns in the order of the first one, which `orders` remembers."""
    if (columns := column_names(table)) is None:
        return table
    order = orders.setdefault(name, columns)
    if columns == order:
        return table
    if len(columns) != len(order) or set(columns) != set(order) or len(set(order)) < len(order):
        raise JaxregError(
            f"chunk {number} has the columns {columns} in {name}, but the first had {order}"
        )
    return table[order] if hasattr(table, "iloc") else table.select(order)


def _batches(
    chunks: Iterable[tuple[Rows, Sequence[Any]]],
) -> Iterator[tuple[Rows, Sequence[Any]]]:
    """Join small chunks of the same dtypes, so that their sizes cost no time."""
    for dtypes, alike in itertools.groupby(chunks, key=lambda chunk: chunk[1]):
        waiting: list[Rows] = []
        count = 0
        for rows, _ in alike:
            count += len(rows.X)
            if count < BLOCKS_IN_A_BATCH * block_size(rows):
                waiting.append(jax.tree.map(np.array, rows))  # the source may reuse its buffer
                continue
            yield join([*waiting, rows]), dtypes
            waiting, count = [], 0
        if waiting:
            yield join(waiting), dtypes
