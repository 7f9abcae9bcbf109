"""QR of a tall matrix by short pieces, and then of their triangles (TSQR; Demmel et al., 2012).

The rounding of one long QR grows with its length, by an amount that depends on the device. That of
short pieces does not, and `rank.rounding_noise` counts on this to tell the rank.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxreg.engine.numerics.backend import by_platform, namespace

SHORTEST_PIECE = 256  # rows
PIECE_ROWS_PER_COLUMN = 8  # so that the triangles have at most an eighth of the rows


def tall_triangle(matrix: Any) -> Any:
    """R alone."""
    qr, width = partial(namespace(matrix).linalg.qr, mode="r"), matrix.shape[1]
    if len(matrix) <= _piece_rows(width):
        return qr(matrix)
    return tall_triangle(_of_each_piece(qr, matrix).reshape(-1, width))


def tall_qr(matrix: Any) -> tuple[Any, Any]:
    """If piece i is `Q[i] @ R[i]` and the stacked `R[i]` are `P @ R`, it is `Q[i] @ P[i] @ R`."""
    qr, width = namespace(matrix).linalg.qr, matrix.shape[1]
    if len(matrix) <= _piece_rows(width):
        return qr(matrix)
    of_pieces, triangles = _of_each_piece(qr, matrix)
    of_triangles, R = tall_qr(triangles.reshape(-1, width))
    Q = of_pieces @ of_triangles.reshape(triangles.shape)
    return Q.reshape(-1, width)[: len(matrix)], R


def _piece_rows(width: int) -> int:
    return max(SHORTEST_PIECE, PIECE_ROWS_PER_COLUMN * width)


def _of_each_piece(qr: Callable[[Any], Any], matrix: Any) -> Any:
    """The last piece is filled up with rows of zeros."""
    xp, width = namespace(matrix), matrix.shape[1]
    rows = _piece_rows(width)
    pieces = xp.pad(matrix, ((0, -len(matrix) % rows), (0, 0))).reshape(-1, rows, width)
    if xp is np:
        return qr(pieces)
    # A CPU takes them in turn: batched LAPACK calls side by side can deadlock XLA's threads.
    return by_platform(pieces, cpu=partial(jax.lax.map, qr), other=qr)
