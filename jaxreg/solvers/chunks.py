"""Least squares in one pass over data that do not fit in memory."""

from jaxreg.arrays import ArrayLike
from jaxreg.engine.chunks import Chunks, fit_chunks
from jaxreg.engine.solution import Solution


def least_squares_from_chunks(
    chunks: Chunks, *, ridge: ArrayLike = 0.0, intercept: bool = True, throw: bool = True
) -> Solution:
    """`least_squares` on all the rows of an iterable of `(X, y)` or `(X, y, weights)`.

    It is a `RunningFit` in NumPy float64. It cannot go back to refine, so it is as accurate as QR.
    The columns of DataFrames are matched by name, and keep the order of the first chunk.

    >>> least_squares_from_chunks([([0, 1], [1, 3]), ([2], [5])]).coef.round(12)
    array([2.])
    """
    return fit_chunks(chunks, ridge=ridge, intercept=intercept, throw=throw)[0]
