"""Every ridge's fit, and its exact leave-one-out error, from one SVD: `Z = left @ s @ right.T`.

Along a singular vector, a ridge leaves the share `ridge / (s**2 + ridge)` of the target unfitted.
Leaving a row out changes its residual to `residual / (1 - leverage)`, where

    slopes       = right @ (s / (s**2 + ridge) * (left.T @ target))
    residual     = (the residual with no ridge)     + left @ (unfitted * (left.T @ target))
    1 - leverage = (1 - the leverage with no ridge) + left**2 @ unfitted

Neither sum cancels, so both are accurate however small they are.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxreg.engine.closed_form import rank
from jaxreg.engine.closed_form.centred import Centred
from jaxreg.engine.numerics import matrices
from jaxreg.engine.numerics.backend import epsilon, length, namespace, reciprocal, replace_if
from jaxreg.engine.numerics.blocks import Rows, fold
from jaxreg.engine.numerics.shapes import Flag, Matrix, Number, PerColumn, PerRow, Targets, Vector
from jaxreg.loss import Params

PATH_RTOL = 1e-11  # the estimated error above which a more careful decomposition takes over
PATH_ROUNDINGS = 1024  # the same, in a precision that cannot reach that
HIGH_LEVERAGE = 0.9  # above it, `1 - leverage` has lost a digit


class Spectrum(NamedTuple):
    """The SVD of Z, with m the length of its short side. That of wide data includes the filling."""

    left: Matrix  # (n, m)
    singular: Vector  # (m,): 0 where the data determine nothing
    right: Matrix  # (d, m)
    undetermined: PerColumn  # the share of each column's coefficient that the data leave open
    noise: Number  # of the arithmetic, on standardised columns


class Path(NamedTuple):
    """With a first axis for the ridges, and a last for the targets."""

    params: Params
    rss: Matrix
    leave_one_out: Matrix


def decompose(centred: Centred, *, wide: bool, intercept: bool) -> Spectrum:
    """By the eigenvalues of the short side's products if they are accurate, and else with care."""
    xp, Z = namespace(centred.Z), centred.Z
    values, vectors = matrices.eigh(centred.row_products() if wide else Z.T @ Z)
    singular = xp.sqrt(values.clip(min=0))
    others = (Z.T if wide else Z) @ (vectors * reciprocal(singular))
    fast = Spectrum(
        left=vectors if wide else others,
        singular=singular,
        right=others if wide else vectors,
        undetermined=xp.zeros_like(Z[0]),
        noise=xp.asarray(rank.arithmetic_noise(Z, centred.count), Z.dtype),
    )
    noise = centred.noise_eigenvalue / rank.MAX_NOISE_SHARE
    trusted = _is_accurate(values[0] - noise, values[-1])
    return replace_if(~trusted, lambda: _decompose_with_care(centred, wide, int(intercept)), fast)


def _is_accurate(smallest: Number, largest: Number) -> Flag:
    """A plain decomposition leaves each value off by about one rounding of the largest."""
    eps = epsilon(largest)
    return eps * largest < max(PATH_RTOL, PATH_ROUNDINGS * eps) * smallest


def _decompose_with_care(centred: Centred, wide: bool, intercept: int) -> Spectrum:
    xp, d = namespace(centred.Z), centred.Z.shape[1]
    if wide:
        A = xp.concat([centred.Z, centred.filling()], axis=1)
    else:
        # With the intercept's column first, even the smallest directions are orthogonal to it.
        Q = matrices.tall_qr(xp.concat([centred.ones[:, :intercept], centred.Z], axis=1))[0]
        Q = Q[:, intercept:]
        A = Q.T @ centred.Z
    U, _, Vt, keep, noise = centred.directions(A)
    left, T, right = matrices.complete_orthogonal(A, U, keep)
    in_range, pivots = xp.arange(len(T)) < keep.sum(), abs(T.diagonal())
    is_graded = ~_is_accurate(pivots.min(where=in_range, initial=np.inf), pivots.max())
    P, singular, Wt = replace_if(is_graded, lambda: matrices.graded_svd(T), (*matrices.svd(T),))
    return Spectrum(
        left=left @ Wt.T if wide else Q @ (left @ Wt.T),
        singular=xp.where(in_range, singular, 0),
        right=right[:d] @ P,
        undetermined=xp.where(
            centred.column_sizes > 0, (Vt[:, :d] ** 2 * ~keep[:, None]).sum(0), 0
        ),
        noise=noise,
    )


def along_the_path(centred: Centred, spectrum: Spectrum, ridges: Vector) -> Path:
    xp, singular, ones = namespace(ridges), spectrum.singular, centred.ones
    # Take out the intercept's direction, which no ridge touches, and what the data leave open.
    left = (spectrum.left - ones * (ones * spectrum.left).sum(0)) * (singular > 0)
    projected = left.T @ centred.target
    one_minus_leverage, residual = _with_no_ridge(centred, spectrum, left)

    # `unfitted` is `most_unfitted * shares`: neither overflows, even at a ridge of 0.
    root_ridges = (xp.sqrt(ridges / centred.moments.total) / centred.unit)[:, None]
    sizes = xp.where(singular > 0, xp.hypot(singular, root_ridges), np.inf)
    smallest = xp.minimum(sizes.min(1, keepdims=True), np.finfo(sizes.dtype).max)
    most_unfitted, shares = (root_ridges / smallest) ** 2, (smallest / sizes) ** 2

    def sums(block: Rows) -> tuple[Matrix, Matrix]:
        """Each array here has axes for the rows, the ridges and the targets."""
        left, one_minus_leverage, residual = block.X, block.y[:, None, :1], block.y[:, None, 1:]
        to_residual = xp.tensordot(left, shares[..., None] * projected, (1, 1))
        to_leverage = (left * left @ shares.T)[..., None]
        residual = residual + most_unfitted * to_residual
        # For a row that alone fixes a parameter, both are 0 but for the ridge, which cancels.
        alone = one_minus_leverage == 0
        left_out = xp.where(alone, to_residual, residual)
        left_out *= reciprocal(
            xp.where(alone, to_leverage, one_minus_leverage + most_unfitted * to_leverage)
        )
        counted = block.all_weights()[:, None, None]
        return (counted * residual * residual).sum(0), (counted * left_out * left_out).sum(0)

    has_weight = (centred.root_share > 0).astype(left.dtype)
    # These are packed as `Rows` only so that `fold` can cut them into blocks.
    by_row = Rows(left, xp.concat([one_minus_leverage[:, None], residual], axis=1), has_weight)
    mean_square, leave_one_out = fold(sums, by_row)
    slopes = spectrum.right @ ((singular / sizes / sizes)[..., None] * projected)
    # With its only row left out, a fit predicts 0.
    only_row = centred.count <= centred.moments.has_intercept
    leave_one_out = xp.where(only_row, centred.moments.units.y_mean**2, leave_one_out)
    return Path(centred.params(slopes), centred.moments.total * mean_square, leave_one_out)


def _with_no_ridge(centred: Centred, spectrum: Spectrum, left: Matrix) -> tuple[PerRow, Targets]:
    """`1 - leverage` and the residuals, both exactly 0 for a row that alone fixes a parameter."""
    xp, (n, m), ones = namespace(left), left.shape, centred.ones

    def unexplained(v: Matrix) -> Matrix:
        return v - ones * (ones * v).sum(0) - left @ (left.T @ v)

    one_minus_leverage, residual = (
        1 - ones[:, 0] ** 2 - (left * left).sum(1),
        unexplained(centred.target),
    )

    def without_cancelling() -> tuple[PerRow, Targets]:
        """With u what the columns leave of a row's indicator, these are `u @ u` and `u @ y`."""
        # The leverages sum to at most 1 + m, so only so many can be high.
        high = xp.argsort(one_minus_leverage)[: math.ceil((1 + m) / HIGH_LEVERAGE)]
        indicators = (xp.arange(n)[:, None] == high).astype(left.dtype)
        u = unexplained(unexplained(indicators))  # twice, for what rounding leaves of the first
        squares = (u * u).sum(0)
        # The columns' noise enters u times the standardised slopes that fit the indicator.
        to_slopes = centred.column_sizes[:, None] * spectrum.right * reciprocal(spectrum.singular)
        noise = spectrum.noise * (1 + length(to_slopes @ left[high].T, axis=0))
        is_real = squares > xp.minimum(noise * noise, epsilon(left))
        is_high = indicators.any(1)
        return (
            xp.where(is_high, indicators @ (squares * is_real), one_minus_leverage),
            xp.where(is_high[:, None], indicators @ ((u * is_real).T @ residual), residual),
        )

    return replace_if(
        (one_minus_leverage < 1 - HIGH_LEVERAGE).any(),
        without_cancelling,
        (one_minus_leverage, residual),
    )


def ranks(centred: Centred, spectrum: Spectrum, ridges: Vector) -> tuple[Vector, Any]:
    """At each ridge: the rank, and whether a direction that the data leave open is not held."""
    xp, moments = namespace(ridges), centred.moments
    ridge_std = xp.sqrt(ridges / moments.total)[:, None]
    penalty = ridge_std * reciprocal(xp.hypot(moments.x_std, ridge_std))
    (n, d), lost = centred.Z.shape, (spectrum.singular == 0).sum(dtype=ridges.dtype)
    determined = (centred.count - moments.has_intercept if n <= d else d) - lost
    of_columns = rank.rank_with_ridge(determined, penalty, spectrum.noise)
    left_open = xp.where(
        rank.ridge_exceeds_noise(penalty, spectrum.noise), 0, spectrum.undetermined
    ).sum(1)
    return (of_columns + moments.has_intercept).astype(np.int32), left_open > rank.MAX_NOISE_SHARE
