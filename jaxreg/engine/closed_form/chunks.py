"""Check chunks of rows, and fold them into one triangle and its fit."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from jaxreg.arrays import ArrayLike, column_dtypes
from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.closed_form.factorise import accurate_triangle, find_origin
from jaxreg.engine.closed_form.qr import factor_of_triangle, merge_triangles
from jaxreg.engine.closed_form.refine import fit_of
from jaxreg.engine.closed_form.standardise import Terms
from jaxreg.engine.inputs import checks as inputs
from jaxreg.engine.inputs import precision
from jaxreg.engine.inputs.boundary import NOT_FINITE
from jaxreg.engine.numerics.rows import Rows, block_size, join
from jaxreg.engine.numerics.tracing import to_numpy
from jaxreg.engine.solution import Solution, Status, closed_form_solution
from jaxreg.errors import JaxregError

Chunks: TypeAlias = Iterable[Sequence[ArrayLike | None]]
BLOCKS_IN_A_BATCH = 4  # at least, so that the threads have work and each merge is worth its cost


def fit_chunks(
    chunks: Chunks, *, ridge: float, intercept: bool, throw: bool
) -> tuple[Solution, Factor]:
    """The solution, and the factor that standard errors need."""
    penalty = float(inputs.as_number("ridge", ridge))
    R: Any = None
    origin, seen, count = None, 0, 0.0
    checked = _Checked(chunks)
    for batch in _batches(checked):
        near, part = _summarise(batch)
        if throw and not np.isfinite(part).all():
            inputs.name_non_finite(batch, first_row=seen)
        seen, count = seen + len(batch.X), count + batch.count()
        if not part.any():  # all its weights are zero
            continue
        if origin is None:
            origin = near if intercept else np.zeros_like(near)
        with np.errstate(all="ignore"):  # what is not finite is reported
            part[0, 1:] += part[0, 0] * (near - origin)  # only the first row holds the means
        R = part if R is None else merge_triangles(R, part)
    if R is None:
        raise JaxregError("chunks has no rows, or none with a positive weight")

    terms = Terms(penalty, bool(intercept), precision=checked.precision)
    with np.errstate(all="ignore"):
        factor = factor_of_triangle(R, origin, float(count), terms)
        solution = to_numpy(closed_form_solution(fit_of(factor), batch.y.ndim))
    if throw and not solution.ok:
        raise JaxregError(NOT_FINITE)
    return solution._replace(status=Status(int(solution.status))), factor


class _Checked:
    """The chunks as rows. It notes the coarsest `precision` that each column has had."""

    def __init__(self, chunks: Chunks):
        self.chunks = chunks
        self.precision: Any = 0.0

    def __iter__(self) -> Iterator[Rows]:
        names: dict[str, list[Any]] = {}
        shapes = None
        for number, chunk in enumerate(self.chunks):
            if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
                raise JaxregError(f"chunk {number} must be (X, y) or (X, y, weights)")
            X, y = (_in_order(chunk[i], names, name, number) for i, name in enumerate("Xy"))
            dtypes = column_dtypes(X)
            X, y, weights = inputs.as_rows(X, y, chunk[2] if len(chunk) == 3 else None)
            shapes = shapes or (X.shape[1:], y.shape[1:])
            if (X.shape[1:], y.shape[1:]) != shapes:
                raise JaxregError(f"chunk {number} has other columns in X or y than chunk 0")
            inputs.check_size(np.inf, X.shape[1])
            if weights is not None:
                weights = np.asarray(weights, np.float64)
                inputs.check_weights(weights, some=False)
            if len(X):
                own = precision.column_precision(dtypes, X.shape[1], np.dtype(np.float64))
                self.precision = np.maximum(self.precision, own)
                yield Rows(np.asarray(X), np.asarray(y), weights)


def _in_order(table: Any, orders: dict[str, list[Any]], name: str, number: int) -> Any:
    """A DataFrame with its columns in the order of the first one, which `orders` remembers."""
    if not hasattr(table, "columns"):
        return table
    columns = list(getattr(table, "column_names", table.columns))  # Arrow's `columns` are data
    order = orders.setdefault(name, columns)
    if columns == order:
        return table
    if len(columns) != len(order) or set(columns) != set(order) or len(set(order)) < len(order):
        raise JaxregError(
            f"chunk {number} has the columns {columns} in {name}, but the first had {order}"
        )
    return table[order] if hasattr(table, "iloc") else table.select(order)


def _batches(chunks: Iterable[Rows]) -> Iterator[Rows]:
    """Join small chunks, so that their sizes cost no time."""
    waiting: list[Rows] = []
    count = 0
    for rows in chunks:
        count += len(rows.X)
        if count < BLOCKS_IN_A_BATCH * block_size(rows.with_y_in_columns()):
            waiting.append(jax.tree.map(np.array, rows))  # the source may reuse its buffer
            continue
        yield join([*waiting, rows])
        waiting, count = [], 0
    if waiting:
        yield join(waiting)


@np.errstate(all="ignore")
def _summarise(batch: Rows) -> tuple[np.ndarray, np.ndarray]:
    """A point near the batch's mean, and the triangle of the batch measured from that point."""
    X, y, weights = batch.with_y_in_columns()
    rows = Rows(np.asarray(X, np.float64), np.asarray(y, np.float64), weights)
    near = origin = find_origin(rows, intercept=True)
    if any(precision.loses_digits(values, np.dtype(np.float64)) for values in (X, y)):
        x_near, y_near = np.split(near, [X.shape[1]])
        rows = Rows(precision.measured_from(x_near, X), precision.measured_from(y_near, y), weights)
        origin = np.zeros_like(near)
    return near, accurate_triangle(rows, origin)
