"""The triangle R from the QR decomposition of the weighted `[1, X - origin, y - origin]`.

The RSS depends on the data only through R, and two triangles merge into one. That serves blocks,
shards and files larger than memory alike.
"""

import jax
import numpy as np

from jaxreg.engine.closed_form.rank import magnified
from jaxreg.engine.numerics.backend import epsilon, namespace
from jaxreg.engine.numerics.blocks import Rows, fold, weighted_columns
from jaxreg.engine.numerics.matrices import cholesky, tall_triangle
from jaxreg.engine.numerics.shapes import Matrix, PerVariable

ACCURATE = 2**10  # roundings for each column: 2e-13 for one in float64, and 1e-9 for 4,000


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


def quick_triangle(rows: Rows, origin: PerVariable) -> Matrix:
    """That of NumPy rows, by Cholesky wherever that is `ACCURATE`: it is ten times as fast."""

    def products(block: Rows) -> Matrix:
        columns = weighted_columns(block, origin)
        return columns.T @ columns

    if len(rows.X) > rows.width:
        gram = fold(products, rows)
        (root, inverse), squares = cholesky(gram), gram.diagonal()
        no_underflow = squares.min() > np.finfo(gram.dtype).tiny / epsilon(gram)
        if no_underflow and magnified(squares, inverse) <= ACCURATE * len(gram):
            return root
    return triangle(rows, origin)
