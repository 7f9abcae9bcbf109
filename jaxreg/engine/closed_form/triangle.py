"""The triangle R from the QR decomposition of the weighted `[1, X - origin, y - origin]`.

The RSS depends on the data only through R, and two triangles merge into one. That serves blocks,
shards and files larger than memory alike.
"""

import functools

import jax
import numpy as np

from jaxreg.engine.numerics.backend import epsilon, namespace, replace_if
from jaxreg.engine.numerics.blocks import Rows, fold, weighted_columns
from jaxreg.engine.numerics.matrices import cholesky, tall_triangle
from jaxreg.engine.numerics.shapes import Matrix, PerVariable

CHOLESKY_ROUNDINGS = (
    2.0**13
)  # that a solution may lose: at most 1e-3 in float32, and 2e-12 in float64
PROBES = 4  # the chance that they show a tenth of the norm is under 1 in 1,000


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
    columns of length 1. Products with a few random vectors measure that norm.
    """
    if len(rows.X) <= rows.width:
        return merge_triangles(R, weighted_columns(rows, origin))

    def products(block: Rows) -> Matrix:
        columns = weighted_columns(block, origin)
        return columns.T @ columns

    gram = R.T @ R + fold(products, rows)
    (root, inverse_root), squares = cholesky(gram), gram.diagonal()
    lengths, probes = squares[:, None] ** 0.5, _probes(len(gram)).astype(gram.dtype)
    solved = lengths * (inverse_root @ (inverse_root.T @ (lengths * probes)))
    no_underflow = squares.min() > np.finfo(gram.dtype).tiny / epsilon(gram)
    is_accurate = no_underflow & ((solved * solved).sum() <= PROBES * CHOLESKY_ROUNDINGS**2)
    return replace_if(~is_accurate, lambda: merge_triangles(R, triangle(rows, origin)), root)


@functools.lru_cache
def _probes(size: int) -> Matrix:
    return np.random.default_rng(0).standard_normal((size, PROBES))
