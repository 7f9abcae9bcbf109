"""Least squares in one pass over data that do not fit in memory."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from jaxreg.engine import inputs
from jaxreg.engine.boundary import NOT_FINITE
from jaxreg.engine.solution import Solution, Status
from jaxreg.errors import JaxregError
from jaxreg.linalg.cholesky import gram_matrix
from jaxreg.linalg.factor import Factor
from jaxreg.linalg.factorise import find_origin
from jaxreg.linalg.qr import qr_factor, triangle
from jaxreg.linalg.refine import first_fit
from jaxreg.linalg.rows import Rows, block_size, join
from jaxreg.loss import Array
from jaxreg.solvers.least_squares import as_solution
from jaxreg.tracing import in_float64

Chunks = Iterable[Sequence[Array]]


def least_squares_from_chunks(
    chunks: Chunks, *, ridge: float = 0.0, intercept: bool = True, throw: bool = True
) -> Solution:
    """`least_squares` on all the rows of an iterable of `(X, y)` or `(X, y, weights)`.

    It works in float64 and returns NumPy. It cannot go back to refine, so it is as accurate as QR.

    >>> least_squares_from_chunks([([0, 1], [1, 3]), ([2], [5])]).coef.round(12)
    array([2.])
    """
    return solve_chunks(chunks, ridge, intercept, throw)[0]


def solve_chunks(
    chunks: Chunks, ridge: float, intercept: bool, throw: bool
) -> tuple[Solution, Factor]:
    """The solution, and the factor that standard errors need."""
    inputs.check_range("ridge", inputs.as_array("ridge", ridge))
    R, origin, seen = None, None, 0
    for batch in _batches(chunks):
        near, part = _summarise(batch)
        if throw and not np.isfinite(part).all():
            inputs.name_non_finite(batch, first_row=seen)
        seen += len(batch.X)
        if not part.any():  # all its weights are zero
            continue
        if origin is None:
            origin = near * bool(intercept)
        part[0, 1:] += part[0, 0] * (near - origin)  # only the first row holds the means
        R = part if R is None else np.linalg.qr(np.vstack([R, part]), mode="r")
    if R is None:
        raise JaxregError("chunks has no rows, or none with a positive weight")

    def finish() -> tuple[Solution, Factor]:
        factor = qr_factor(R, origin, float(seen), batch.X.shape[1], float(ridge), bool(intercept))
        return as_solution(first_fit(factor, False)[1], factor.rank, batch.y.ndim), factor

    solution, factor = in_float64(finish)
    if throw and not solution.ok:
        raise JaxregError(NOT_FINITE)
    return solution._replace(status=Status(solution.status)), factor


def _batches(chunks: Chunks) -> Iterator[Rows]:
    """Check the chunks and join small ones, so that their sizes cost neither time nor compiling."""
    waiting: list[Rows] = []
    shapes, count = None, 0
    for number, chunk in enumerate(chunks):
        if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
            raise JaxregError(f"chunk {number} must be (X, y) or (X, y, weights)")
        X, y, weights = inputs.as_rows(*(*chunk, None)[:3])
        shapes = shapes or (X.shape[1:], y.shape[1:])
        if (X.shape[1:], y.shape[1:]) != shapes:
            raise JaxregError(f"chunk {number} has other columns in X or y than chunk 0")
        inputs.check_size(np.inf, X.shape[1])
        weights = np.ones(len(X)) if weights is None else np.asarray(weights, np.float64)
        inputs.check_range("weights", weights)
        rows = Rows(np.asarray(X), np.asarray(y), weights)
        count += len(X)
        if not len(X):
            continue
        if count < 4 * block_size(rows.with_y_in_columns()):
            waiting.append(Rows(*map(np.array, rows)))  # copy, as the source may reuse its buffer
            continue
        yield join([*waiting, rows])
        waiting, count = [], 0
    if waiting:
        yield join(waiting)


def _summarise(batch: Rows) -> tuple[Array, Array]:
    """A point near the batch's mean, and the triangle of the batch measured from that point."""
    X, y, weights = batch.with_y_in_columns()
    rows = Rows(np.asarray(X, np.float64), np.asarray(y, np.float64), weights)
    near = origin = find_origin(rows, True)
    if any(a.dtype.kind in "iu" and a.itemsize == 8 for a in (X, y)):
        d = X.shape[1]
        rows, origin = Rows(_minus(X, near[:d]), _minus(y, near[d:]), weights), 0 * near

    gram, p = gram_matrix(rows, origin), X.shape[1] + 1
    with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError):
        scale = np.sqrt(np.diag(gram))
        lower = np.linalg.cholesky(gram / scale / scale[:, None])
        # Cholesky is ten times faster than QR, and as good unless columns are close to dependent.
        independent = (np.linalg.inv(lower[:p, :p]) ** 2).sum() < p + 1000
        if independent and np.diag(lower)[p:].min() > 0.003 and scale.min() > 1e-140:
            return near, lower.T * scale
    return near, np.array(in_float64(triangle, rows, origin))


def _minus(values: Array, origin: Array) -> Array:
    """`values - origin`, keeping the low digits of integers that are too long for float64."""
    low = values % 2048 if values.dtype.kind in "iu" and values.itemsize == 8 else 0
    return (values - low).astype(np.float64) - origin + low
