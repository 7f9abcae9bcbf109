"""The triangle R from the QR decomposition of the weighted `[1, X - origin, y - origin]`.

The RSS depends on the data only through R, and two triangles merge into one. That serves blocks,
shards and files larger than memory alike.
"""

import jax
import numpy as np

from jaxreg.engine.numerics.backend import epsilon, namespace, replace_if
from jaxreg.engine.numerics.blocks import Rows, fold, weighted_columns
from jaxreg.engine.numerics.matrices import cholesky, diagonal_matrix, tall_triangle
from jaxreg.engine.numerics.shapes import Matrix, Number, PerVariable, Vector

CHOLESKY_RTOL = 2e-12  # the estimated error above which QR takes over
CHOLESKY_ROUNDINGS = 1024  # the same, in a precision that cannot reach that
PROBES = 4  # random vectors, so that one is sure to have a part along the worst direction


def triangle(rows: Rows, origin: PerVariable) -> Matrix:
    def of_block(block: Rows) -> Matrix:
        columns = weighted_columns(block, origin)
        if namespace(columns) is not np:
            # Without this, XLA copies all of X to QR's column order even when no QR is needed.
            columns = jax.lax.optimization_barrier(columns.ravel()).reshape(columns.shape)
        return tall_triangle(columns)

    return fold(of_block, rows, merge_triangles)


def merge_triangles(a: Matrix, b: Matrix) -> Matrix:
    return tall_triangle(namespace(a).vstack([a, b]))


def extend_triangle(R: Matrix, rows: Rows, origin: PerVariable) -> Matrix:
    """With more rows. Many go by Cholesky if that is accurate, since it is far faster than QR.

    Rounding the products of the columns, C, moves a solution by about `eps * |inverse(C)|`, on
    columns of length 1.
    """
    if len(rows.X) <= rows.width:
        return merge_triangles(R, weighted_columns(rows, origin))

    def products(block: Rows) -> Matrix:
        columns = weighted_columns(block, origin)
        return columns.T @ columns

    def sizes(block: Rows) -> Vector:
        return abs(weighted_columns(block, origin)).sum(0)

    xp, gram = namespace(R), R.T @ R + fold(products, rows)
    # A column of zeros, such as a dead unit's, sits out. One whose squares underflow must not.
    is_zero = gram.diagonal() == 0
    is_zero = replace_if(is_zero.any(), lambda: abs(R).sum(0) + fold(sizes, rows) == 0, is_zero)
    squares = gram.diagonal() + is_zero
    root, inverse_root = cholesky(gram + diagonal_matrix(is_zero.astype(gram.dtype)))
    root = xp.where(is_zero, 0, root)

    no_underflow = squares.min() > np.finfo(gram.dtype).tiny / epsilon(gram)
    limit = max(CHOLESKY_ROUNDINGS, CHOLESKY_RTOL / epsilon(gram))
    is_accurate = no_underflow & (_inverse_norm(inverse_root * squares[:, None] ** 0.5) <= limit)
    return replace_if(~is_accurate, lambda: merge_triangles(R, triangle(rows, origin)), root)


def _inverse_norm(inverse_root: Matrix) -> Number:
    """About the largest eigenvalue of `inverse_root @ inverse_root.T`, by two power steps."""
    probes = np.random.default_rng(0).standard_normal((len(inverse_root), PROBES))
    once = inverse_root @ (inverse_root.T @ probes.astype(inverse_root.dtype))
    twice = inverse_root @ (inverse_root.T @ once)
    return ((twice * twice).sum() / (once * once).sum()) ** 0.5
