"""Check chunks of rows, and fold them into one triangle and its fit."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from jaxreg.arrays import ArrayLike, column_dtypes, column_names
from jaxreg.engine.closed_form.factor import Factor, factor_of_triangle
from jaxreg.engine.closed_form.refine import in_own_units, solve
from jaxreg.engine.closed_form.triangle import merge_triangles, quick_triangle
from jaxreg.engine.inputs import checks, precision
from jaxreg.engine.inputs.call import NOT_FINITE
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics.blocks import Rows, block_size, join, rough_mean
from jaxreg.engine.numerics.shapes import PerColumn
from jaxreg.engine.numerics.tracing import to_numpy
from jaxreg.engine.solution import Fit, Solution, Status, as_solution
from jaxreg.errors import JaxregError
from jaxreg.loss import Params

Chunks: TypeAlias = Iterable[Sequence[ArrayLike | None]]
BLOCKS_IN_A_BATCH = 4  # at least, so that the threads have work and each merge is worth its cost
FLOAT64 = np.dtype(np.float64)


@np.errstate(all="ignore")  # what is not finite is reported
def fit_chunks(
    chunks: Chunks, *, ridge: float, intercept: bool, throw: bool
) -> tuple[Solution, Factor]:
    """The solution, and the factor that standard errors need."""
    ridge = float(checks.as_number("ridge", ridge))
    R: Any = None
    origin, shifts, seen, count = None, [np.zeros(())] * 2, 0, 0.0
    for batch, coarsest in _batches(_checked(chunks)):  # noqa: B007, as the last is wanted
        shifts = _shifts(batch) if R is None and intercept else shifts
        rows = _as_floats(batch, shifts)
        near = rough_mean(rows)
        part = quick_triangle(rows, origin=near)
        if throw and not np.isfinite(part).all():
            checks.name_non_finite(batch, first_row=seen)
        seen, count = seen + len(batch.X), count + batch.count()
        if not part.any():  # all its weights are zero
            continue
        if origin is None:
            origin = near if intercept else np.zeros_like(near)
        part[0, 1:] += part[0, 0] * (near - origin)  # only the first row holds the means
        R = part if R is None else merge_triangles(R, part)
    if R is None:
        raise JaxregError("chunks has no rows, or none with a positive weight")

    data, d = Data(batch, ridge, bool(intercept), precision=coarsest), len(coarsest)
    factor = factor_of_triangle(
        R, data, origin=origin, count=float(count), few_rows=bool(count <= d)
    )
    fit = in_own_units(solve(factor), factor)
    # The first row of R holds the mean residual, which an intercept takes away.
    residuals = (R[:, 1 + d :] - R[:, 1 : 1 + d] @ fit.params.coef)[int(data.intercept) :]
    (x_shift, y_shift), (height, coef) = shifts, fit.params
    params = Params(height + y_shift - (x_shift * coef.T).sum(-1), coef)
    solution = to_numpy(as_solution(Fit(params, (residuals**2).sum(), fit.rank), batch.y.ndim))
    if throw and not solution.ok:
        raise JaxregError(NOT_FINITE)
    return solution._replace(status=Status(int(solution.status))), factor


def _checked(chunks: Chunks) -> Iterator[tuple[Rows, PerColumn]]:
    """Each chunk's rows, and the coarsest precision that each column has had so far."""
    orders: dict[str, list[Any]] = {}
    shapes, coarsest = None, np.zeros(())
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
        if weights is not None:
            weights = np.asarray(weights, FLOAT64)
            checks.check_weights(weights, may_all_be_zero=True)
        if len(X):
            coarsest = np.maximum(coarsest, precision.column_precision(dtypes, X.shape[1], FLOAT64))
            yield Rows(np.asarray(X), np.asarray(y), weights), coarsest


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


def _batches(chunks: Iterable[tuple[Rows, PerColumn]]) -> Iterator[tuple[Rows, PerColumn]]:
    """Join small chunks, so that their sizes cost no time."""
    waiting: list[Rows] = []
    count = 0
    for rows, coarsest in chunks:
        count += len(rows.X)
        if count < BLOCKS_IN_A_BATCH * block_size(rows):
            waiting.append(jax.tree.map(np.array, rows))  # the source may reuse its buffer
            continue
        yield join([*waiting, rows]), coarsest
        waiting, count = [], 0
    if waiting:
        yield join(waiting), coarsest


def _shifts(batch: Rows) -> list[Any]:
    """What to take from `X` and from `y`, so that long integers keep their low digits as floats."""
    origins = (precision.narrowed(values, batch.weights, FLOAT64)[1] for values in batch[:2])
    return [np.zeros(()) if origin is None else origin for origin in origins]


def _as_floats(batch: Rows, shifts: list[Any]) -> Rows:
    X, y = (
        precision.measured_from(shift, values) if shift.any() else np.asarray(values, FLOAT64)
        for shift, values in zip(shifts, batch)
    )
    return Rows(X, y, batch.weights).with_y_in_columns()
