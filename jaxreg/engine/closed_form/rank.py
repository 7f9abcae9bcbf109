"""The one decision on what the data determine, which every way to the fit asks.

It is always made on standardised columns, so that no column's units can hide another. Two kinds of
noise count: the rounding that the data came with, and that of our own arithmetic.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.engine.numerics.backend import epsilon, namespace
from jaxreg.engine.numerics.matrices import svd
from jaxreg.engine.numerics.shapes import Flag, Matrix, Number, PerColumn, Vector

MAX_NOISE_SHARE = 0.01  # of any direction's variance that rounding may account for
GAP = 8  # times the noise: collinear columns leave no singular value this near above it
CLEAR_GAP = 1000  # times the noise: beyond it, an SVD parts the directions on either side well
SMOOTH = 3  # singular values within that gap, which show that there is none
QR_ROUNDINGS = 16  # of a column's length, in a short QR
DOT_ROUNDINGS = 4  # likewise in a product
SUM_ROUNDINGS = 1 / 8  # more, times the root of the number of rows that are summed
SIDE_ROUNDINGS = 1 / 4  # more, for each reflection of a QR that goes over repeated values
SVD_ROUNDINGS = 1.25  # of the largest singular value: about the smallest that LAPACK returns


def is_constant(std: Any, mean: Any, precision: Any = None) -> Flag:
    """Whether a column varies by no more than the rounding of its own values.

    A constant that was computed, such as a sum of shares, is off by two roundings. One in half
    precision was only stored there, and is off by one.
    """
    precision = epsilon(mean) if precision is None else precision
    in_half_precision = precision > np.finfo(np.float32).eps
    return std <= namespace(mean).where(in_half_precision, precision, 2 * precision) * abs(mean)


def arithmetic_noise(like: Any, count: Number, side: int = 0) -> Number:
    """The singular value that QR's rounding can make of 0, for unit columns of `count` rows.

    QR moves each column by some roundings of its length. On repeated values, as in indicators,
    those add up with the triangle's `side`. Each factor is a margin over LAPACK's measured error.
    """
    return (QR_ROUNDINGS + SUM_ROUNDINGS * count**0.5 + SIDE_ROUNDINGS * side) * epsilon(like)


def magnified(perturbation: Vector, inverse_root: Matrix) -> Number:
    """`trace(diag(perturbation) @ inverse)`: what errors in a matrix's diagonal do to a solve.

    If this is small for the noise's variances, no direction is in doubt, and no SVD is needed.
    """
    return (inverse_root * inverse_root * perturbation[:, None]).sum()


def half_the_digits(matrix: Matrix) -> float:
    """The estimated error that Cholesky may have. The estimate loosens as the matrix grows."""
    return (epsilon(matrix) * len(matrix)) ** 0.5


class Directions(NamedTuple):
    """The SVD of an (m, p) matrix, and which of its m directions the data determine."""

    U: Matrix
    singular: Vector
    Vt: Matrix
    keep: Vector
    noise: Number  # of the arithmetic


def determined_directions(
    Z: Matrix, data_noise: Vector, count: Number, *, by_qr: bool
) -> Directions:
    """Keep the directions that rounding cannot account for.

    `Z` has standardised columns and no more rows than columns, and stands for `count` rows of data.
    It is noisier if it came from them `by_qr` than by a product.

    Collinear columns leave a gap above the noise. If the singular values run smoothly down into
    it, they are real, and are kept for as long as the SVD can tell them from 0.
    """
    xp, (U, singular, Vt) = namespace(Z), svd(Z)
    of_product = (DOT_ROUNDINGS + SUM_ROUNDINGS * count**0.5) * epsilon(Z)
    noise = arithmetic_noise(Z, count, side=len(Z)) if by_qr else of_product
    resolution = SVD_ROUNDINGS * epsilon(Z) * singular[0]
    noise += resolution
    # With fewer rows than columns, each direction gathers the rounding of several columns.
    columns_per_row = xp.maximum(Z.shape[1] / xp.maximum(count, 1), 1)
    # LAPACK can return a zero as tens of roundings of the largest value, but `u @ Z @ v` stays 0.
    measured = xp.minimum(singular, abs((U.T @ Z * Vt).sum(1)))
    above = measured - xp.sqrt(((Vt * data_noise) ** 2).sum(1) * columns_per_row)
    in_gap = ((above > noise) & (above < GAP * noise)).sum()
    keep = above > xp.where(in_gap >= SMOOTH, resolution, noise)
    return Directions(U, singular, Vt, keep, arithmetic_noise(Z, count) + resolution)


def ridge_exceeds_noise(penalty: PerColumn, noise: Number) -> PerColumn:
    """For each column, whether the ridge is large enough to fix its coefficient unaided."""
    return penalty > noise


def keep_regularised_directions(found: Directions, penalty: PerColumn, varies: Flag) -> Directions:
    """A ridge needs no direction dropped, and dropping one near the others would lose real data.

    So only those beyond a clear gap go. They are exact repeats, whose rounding it would magnify.
    """
    is_near = found.keep & (found.singular < CLEAR_GAP * found.noise)
    keep_all = is_near.any() & (ridge_exceeds_noise(penalty, found.noise) | ~varies).all()
    return found._replace(keep=found.keep | keep_all)


def rank_with_ridge(rank: Number, penalty: PerColumn, noise: Number) -> Number:
    """The data fix `rank` directions, and the ridge one more for each column that it holds."""
    held = ridge_exceeds_noise(penalty, noise).sum(-1, dtype=penalty.dtype)
    return namespace(penalty).minimum(rank + held, penalty.shape[-1])
