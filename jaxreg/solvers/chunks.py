"""Least squares in one pass over data that do not fit in memory."""

from jaxreg.arrays import ArrayLike
from jaxreg.engine.chunks import Chunks, fit_chunks
from jaxreg.engine.solution import Solution


def least_squares_from_chunks(
    chunks: Chunks, *, ridge: ArrayLike = 0.0, intercept: bool = True, throw: bool = True
) -> Solution:
    """`least_squares` in one pass over rows that need not fit in memory, in NumPy float64.

    Args:
        chunks: An iterable of `(X, y)` or `(X, y, weights)`, of any sizes. The columns of
            DataFrames are matched by name, and keep the order of the first chunk.
        ridge, intercept, throw: As for `least_squares`.

    >>> least_squares_from_chunks([([0, 1], [1, 3]), ([2], [5])]).coef.round(12)
    array([2.])
    """
    return fit_chunks(chunks, ridge=ridge, intercept=intercept, throw=throw)[0]
