"""Matrix factorisations, for NumPy and JAX alike. None raises: a failure gives NaN."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxreg.engine.numerics.backend import by_platform, epsilon, finite_part, length, namespace
from jaxreg.engine.numerics.shapes import Matrix, Vector
from jaxreg.engine.numerics.tracing import compiled, in_float64

SHORTEST_PIECE = 256  # rows of a tall matrix that are factored together
PIECE_ROWS_PER_COLUMN = 8  # so that the pieces' triangles have at most an eighth of the rows
GRADED = 64  # the ratio of sizes from which rounding the larger costs the smaller its digits
ROTATION_ROUNDINGS = 4  # of a column's length: the most that one entry of its rotation is off by


def diagonal_matrix(entries: Vector, width: int | None = None) -> Matrix:
    """With `width` columns in all. Unlike `jnp.diag`, XLA fuses it with what uses it."""
    xp = namespace(entries)
    return xp.where(xp.eye(len(entries), width, dtype=bool), entries[:, None], 0)


def cholesky(matrix: Matrix) -> tuple[Matrix, Matrix]:
    """The upper triangle R with `R.T @ R = matrix`, and its inverse."""
    if namespace(matrix) is not np:
        root = jax.lax.linalg.cholesky(matrix, symmetrize_input=False).T
    else:
        root = _or_nan(np.linalg.cholesky, matrix).T
    return root, invert_triangle(root)


def invert_triangle(upper: Matrix) -> Matrix:
    """By back substitution, so that `upper @ inverse` is near the identity."""
    if namespace(upper) is np:
        return _or_nan(np.linalg.inv, upper)
    identity = jax.numpy.eye(len(upper), dtype=upper.dtype)
    return jax.lax.linalg.triangular_solve(upper, identity, left_side=True)


def _or_nan(function: Callable[[Matrix], Matrix], matrix: Matrix) -> Matrix:
    try:
        return function(matrix)
    except np.linalg.LinAlgError:
        return np.full_like(matrix, np.nan)


def eigh(matrix: Matrix) -> tuple[Vector, Matrix]:
    """The eigenvalues, the smallest first, and the eigenvectors as columns."""
    return namespace(matrix).linalg.eigh(finite_part(matrix))


def svd(matrix: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """`U`, `s` and `Vt`, for a matrix with no more rows than columns."""
    xp, matrix = namespace(matrix), finite_part(matrix)
    if matrix.shape[1] <= _piece_rows(len(matrix)):
        return xp.linalg.svd(matrix, full_matrices=False)
    Q, R = tall_qr(matrix.T)
    U, s, Vt = xp.linalg.svd(R.T)
    return U, s, Vt @ Q.T


def graded_svd(triangle: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """By QR iteration: slower than `svd`, but accurate if the rows fall steeply in size."""
    if namespace(triangle) is np:  # which has no such SVD
        return in_float64(_by_qr_iteration, triangle)
    return _by_qr_iteration(triangle)


@compiled
def _by_qr_iteration(matrix: Matrix) -> Any:
    algorithm = jax.lax.linalg.SvdAlgorithm.QR
    return tuple(jax.lax.linalg.svd(finite_part(matrix), full_matrices=False, algorithm=algorithm))


# A tall matrix is factored by short pieces, and then their triangles are (TSQR; Demmel, Grigori,
# Hoemmen and Langou, 2012). The rounding of one long QR grows with its length, by an amount that
# depends on the device. That of pieces does not, and the rank is told on that assumption.


def tall_triangle(matrix: Matrix) -> Matrix:
    """The R of QR."""
    qr, width = partial(namespace(matrix).linalg.qr, mode="r"), matrix.shape[1]
    if len(matrix) <= _piece_rows(width):
        return qr(matrix)
    return tall_triangle(_of_each_piece(qr, matrix, in_turn=False).reshape(-1, width))


def tall_qr(matrix: Matrix) -> tuple[Matrix, Matrix]:
    """If piece i is `Q[i] @ R[i]` and the stacked `R[i]` are `P @ R`, it is `Q[i] @ P[i] @ R`."""
    qr, width = namespace(matrix).linalg.qr, matrix.shape[1]
    if len(matrix) <= _piece_rows(width):
        return qr(matrix)
    of_pieces, triangles = _of_each_piece(qr, matrix, in_turn=True)  # Q would overlap the next QR
    of_triangles, R = tall_qr(triangles.reshape(-1, width))
    Q = of_pieces @ of_triangles.reshape(triangles.shape)
    return Q.reshape(-1, width)[: len(matrix)], R


def _piece_rows(width: int) -> int:
    return max(SHORTEST_PIECE, PIECE_ROWS_PER_COLUMN * width)


def _of_each_piece(qr: Callable[[Matrix], Any], matrix: Matrix, *, in_turn: bool) -> Any:
    """The last piece is filled up with rows of zeros."""
    xp, width = namespace(matrix), matrix.shape[1]
    rows = _piece_rows(width)
    pieces = xp.pad(matrix, ((0, -len(matrix) % rows), (0, 0))).reshape(-1, rows, width)
    if xp is np:
        return qr(pieces)
    # A CPU always takes them in turn: batched LAPACK calls side by side can deadlock XLA's threads.
    one_by_one = partial(jax.lax.map, qr)
    return by_platform(pieces, cpu=one_by_one, other=one_by_one if in_turn else qr)


def complete_orthogonal(A: Matrix, U: Matrix, keep: Vector) -> tuple[Matrix, Matrix, Matrix]:
    """`A = left @ T.T @ right.T`, with each column of `A` accurate to its own size.

    `A` is (m, p) with m <= p, and `U` is an orthogonal (m, m) whose columns to `keep` span its
    range. `left` and `right` have orthonormal columns, those of the range first. T is an upper
    triangle, and zero outside the range.

    Householder's QR of `A.T` rounds each row only by that row's own size, if the large rows come
    first and the pivots are large (Cox and Higham, 1998). NumPy cannot pivot, so `A` is first
    rotated to make its m largest columns a triangle, as in Stewart's QLP decomposition (1999).
    """
    xp, m = namespace(A), len(A)
    sizes = length(A, axis=0)
    largest_first = xp.argsort(-sizes)
    A, sizes = A[:, largest_first], sizes[largest_first]
    U, in_range = U[:, xp.argsort(~keep, stable=True)], xp.arange(m) < keep.sum()

    left = U @ xp.linalg.qr((U * in_range).T @ A[:, :m])[0]
    rotated = (left * in_range).T @ A
    # Of a large column that repeats others, only rounding is left, which could outweigh small ones.
    is_rounding = abs(rotated) <= ROTATION_ROUNDINGS * epsilon(A) * sizes
    rotated = xp.where(is_rounding & (sizes > GRADED * sizes[:m, None]), 0, rotated)
    right, T = tall_qr(rotated.T)
    return left, T, right[xp.argsort(largest_first)]
