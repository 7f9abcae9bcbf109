"""The second step: a root of `C = Z.T @ Z + penalty**2`, by Cholesky, else QR, else an SVD.

Cholesky is the fastest, but forming C squares the condition number. Each way estimates its own
error, and hands over to the next only if it must.
"""

from typing import NamedTuple

import numpy as np

from jaxreg.engine.closed_form import rank
from jaxreg.engine.closed_form.rank import MAX_NOISE_SHARE, arithmetic_noise, magnified
from jaxreg.engine.closed_form.standardise import Correlations, Moments, moments_of
from jaxreg.engine.closed_form.triangle import triangle
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics import matrices
from jaxreg.engine.numerics.backend import (
    epsilon,
    finite_part,
    length,
    namespace,
    reciprocal,
    replace_if,
    with_care_if,
)
from jaxreg.engine.numerics.matrices import diagonal_matrix, invert_triangle, tall_triangle
from jaxreg.engine.numerics.shapes import Flag, Matrix, Number, PerColumn, PerVariable, Slopes

ACCURATE = 2**10  # roundings for each column: 2e-13 for one in float64, and 1e-9 for 4,000
MAX_UNDECIDED = 0.1  # directions, in all, between those that only the ridge holds and the others
RIDGE_SHARE = 0.85  # of a direction's curvature, from which only the ridge holds it
SQUARINGS, SHARPENINGS = 5, 6  # which make a projector; see `_made_of_rounding`


class Factor(NamedTuple):
    """Describes C. Here r is d, but for a triangle of fewer rows."""

    moments: Moments
    root: Matrix  # (r, d): root.T @ root is C, in the directions that the data determine
    inverse_root: Matrix  # (d, r): inverse_root @ inverse_root.T inverts C in those
    projected: Matrix  # (r, k): root.T @ projected is Z.T @ y
    basis: Matrix  # (d, r): orthonormal columns, or zeros, that span those directions
    rank: Number  # with the intercept
    error: PerColumn  # an estimate of the relative error of a solve
    by_cholesky: Flag

    def solve(self, v: Slopes) -> Slopes:
        """`inverse(C) @ v`."""
        return self.inverse_root @ (self.inverse_root.T @ v)


def factorise(
    data: Data, correlations: Correlations, *, accurate: bool = False, shortest: bool = True
) -> Factor:
    """By Cholesky if that keeps about half the digits, which refinement makes whole.

    An `accurate` factor is for results that are not refined, such as standard errors. With
    `shortest`, few rows get the solution that is shortest in the data's own units.
    """
    moments, matrix, gram_error = correlations
    d, limit = len(matrix), rank.half_the_digits(matrix)
    limit = min(ACCURATE * d * epsilon(matrix), limit) if accurate else limit
    root, inverse_root = matrices.cholesky(matrix[:, :d] + diagonal_matrix(_added(moments) ** 2))
    error = gram_error * inverse_row_lengths((inverse_root**2).sum(1))
    fast = _triangular(moments, root, inverse_root, inverse_root.T @ matrix[:, d:], error)
    # Both `gram_error * trace(inverse(C))` and the noise's share of any direction must be small.
    trusted = magnified(gram_error / limit + moments.noise**2 / MAX_NOISE_SHARE, inverse_root) <= 1

    def careful() -> Factor:
        return factorise_by_qr(data, finite_part(moments.mean), shortest=shortest)

    return with_care_if(~trusted, careful, fast, optimistic=data.optimistic)


def inverse_row_lengths(diagonal: PerColumn) -> PerColumn:
    """Upper bounds on the lengths of the rows of `inverse(C)`, from its `diagonal`.

        |row j|**2 <= diagonal[j] * (the largest eigenvalue of inverse(C))

    Any `d - 1` eigenvalues of C sum to under `d`, so their inverses sum to over
    `(d - 1)**2 / d`. What is left of the inverse's trace bounds its largest eigenvalue.
    """
    d = len(diagonal)
    return (diagonal * (diagonal.sum() - (d - 1) ** 2 / d)) ** 0.5


def factorise_by_qr(data: Data, origin: PerVariable, *, shortest: bool = True) -> Factor:
    R, few_rows = triangle(data.rows, origin), shortest and data.goes_by_rows
    return factor_of_triangle(R, data, origin=origin, count=data.rows.count(), few_rows=few_rows)


def factor_of_triangle(
    R: Matrix, data: Data, *, origin: PerVariable, count: Number, few_rows: Flag
) -> Factor:
    """R stands for `count` rows with weight, and the rows of `data` are not read.

    It need not be a triangle, if its first column is 0 below the first row.

    `few_rows` is as `Data.goes_by_rows` gives it: True or False if the shapes settle it, so that
    nothing is compiled for the other case, and otherwise an array.
    """
    # The first row of R holds the means, and the others the centred data.
    rows = R[:, 1:] * reciprocal(R[0, 0])
    offset = rows[0] * float(data.intercept)
    rows = rows[1:] if data.intercept and len(R) > 1 else rows - offset
    std = length(rows, axis=0)
    moments = moments_of(data, total=R[0, 0] ** 2, origin=origin, offset=offset, std=std)
    rows, d = rows * moments.inverse_scale, len(data.precision)
    if few_rows is True and len(rows) < d:  # a row for each column's ridge would make it square
        return _by_svd(rows, moments, count, few_rows, ridge_std=moments.ridge_std)

    # The ridge is one more row for each column.
    xp, added = namespace(R), _added(moments)
    R = tall_triangle(xp.vstack([rows, diagonal_matrix(added, rows.shape[1])]))[:d]
    inverse_root = invert_triangle(R[:, :d])
    noise = arithmetic_noise(R, count)
    worst_noise = arithmetic_noise(R, count, side=d) + moments.noise
    unregularised_noise = xp.where(
        rank.ridge_exceeds_noise(added, noise + moments.noise), 0, worst_noise
    )
    has_full_rank = magnified(unregularised_noise**2, inverse_root) <= MAX_NOISE_SHARE

    def without_rounding() -> Slopes:
        return R[:, d:] - _made_of_rounding(R[:, d:], inverse_root, added, rows[:, :d], worst_noise)

    ridge_holds_a_direction = magnified(moments.penalty**2, inverse_root) > RIDGE_SHARE
    projected = replace_if(ridge_holds_a_direction, without_rounding, R[:, d:])
    error = xp.full(d, noise * xp.sqrt((inverse_root**2).sum(1).max()))
    factor = _triangular(moments, R[:, :d], inverse_root, projected, error)
    factor = factor._replace(by_cholesky=np.False_)
    return replace_if(~has_full_rank, lambda: _by_svd(R, moments, count, few_rows), factor)


def _added(moments: Moments) -> PerColumn:
    """The ridge's penalty, or a 1 that holds a constant column's coefficient at 0."""
    return namespace(moments.std).where(moments.x_inverse_scale == 0, 1, moments.penalty)


def _triangular(
    moments: Moments, root: Matrix, inverse_root: Matrix, projected: Slopes, error: PerColumn
) -> Factor:
    varies = (moments.x_inverse_scale > 0).astype(root.dtype)
    return Factor(
        moments=moments,
        root=root * varies,
        inverse_root=inverse_root * varies,
        projected=projected,
        basis=diagonal_matrix(varies),
        rank=(varies.sum() + moments.has_intercept).astype(np.int32),
        error=error,
        by_cholesky=np.True_,
    )


def _made_of_rounding(
    projected: Slopes, inverse_root: Matrix, penalty: PerColumn, Z: Matrix, noise: PerColumn
) -> Slopes:
    """The part of `projected` along collinear columns, which a small ridge would magnify.

    `penalty @ inverse(C) @ penalty` has the eigenvalues `ridge / (s**2 + ridge)`, for the singular
    values s of the data. A high power of it, once sharpened, is the projector on the directions
    that only the ridge holds, which saves an SVD. Those directions are collinear if no other is
    near them, and they move no fitted value by more than the `noise`.
    """
    half = penalty[:, None] * inverse_root
    projector = half.T @ half
    for _ in range(SQUARINGS):  # eigenvalues under about 0.7 go to 0
        projector = projector @ projector
    for _ in range(SHARPENINGS):  # and those over 0.9 back to 1, as `1 - e` becomes `(1 - e)**2`
        projector = 2 * projector - projector @ projector
    part = projector @ projected
    slopes = inverse_root @ part
    undecided = projector.trace() - (projector * projector).sum()  # the sum of `e * (1 - e)`
    invisible = ((Z @ slopes) ** 2).sum(0) <= ((noise[:, None] * slopes) ** 2).sum(0)
    return namespace(part).where((undecided < MAX_UNDECIDED) & invisible, part, 0)


def _by_svd(
    rows: Matrix, moments: Moments, count: Number, few_rows: Flag, ridge_std: Number = None
) -> Factor:
    """From standardised `[Z, y]` of at most d rows. They include the ridge unless it is given.

    Of many solutions, the one that the factor gives is the shortest on standardised columns, or
    with `few_rows` in the data's own units.
    """
    xp, varies, d = namespace(rows), moments.x_inverse_scale > 0, len(moments.rounding)
    Z, y = xp.where(varies, rows[:, :d], 0), rows[:, d:]
    found = rank.determined_directions(Z, moments.noise, count, by_qr=True)
    U, singular, Vt, keep, noise = found
    basis, inverse = xp.where(keep & varies[:, None], Vt.T, 0), keep * reciprocal(singular)
    determined = keep.sum(dtype=Z.dtype)
    if ridge_std is not None:
        determined = rank.rank_with_ridge(determined, moments.penalty, noise)
    factor = Factor(
        moments=moments,
        root=(U * keep).T @ Z,
        inverse_root=basis * inverse,
        projected=(U * keep).T @ y,
        basis=basis,
        rank=(determined + moments.has_intercept).astype(np.int32),
        error=xp.full(d, noise * inverse.max()),
        by_cholesky=np.False_,
    )
    if few_rows is False:
        return factor
    scale = xp.where(few_rows, reciprocal(moments.x_inverse_scale), varies)
    return factor._replace(**_shortest_in_units(scale, Z, y, found, ridge_std))


def _shortest_in_units(
    scale: PerColumn, Z: Matrix, y: Matrix, found: rank.Directions, ridge_std: Number
) -> dict[str, Matrix]:
    """The fields of a `Factor` whose solution makes `slopes / scale` as short as it can be.

    With `Z * scale = left @ T.T @ right.T`, that is `right @ u`. It leaves a small regression, of
    `left.T @ y` on `T.T`, with the same ridge.
    """
    xp, U, keep, inverse_unit = namespace(Z), found.U, found.keep, reciprocal(scale.max())
    scale, in_range = scale * inverse_unit, xp.arange(len(Z)) < keep.sum()
    left, T, right = matrices.complete_orthogonal(Z * scale, U, keep)
    small = xp.concat([T, y.T @ (left * in_range)]).T
    added = xp.where(in_range, 0 if ridge_std is None else ridge_std * inverse_unit, 1)
    R = tall_triangle(xp.vstack([small, diagonal_matrix(added.astype(Z.dtype), small.shape[1])]))
    root, projected = xp.split(R[: len(Z)], [len(Z)], axis=1)
    return dict(
        root=(root * in_range) @ right.T * reciprocal(scale),
        inverse_root=scale[:, None] * right @ (invert_triangle(root) * in_range),
        projected=projected,
    )
