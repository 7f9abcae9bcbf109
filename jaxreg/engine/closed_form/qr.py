"""The careful way to a factor: QR and, if that leaves the rank in doubt, an SVD of the triangle.

The RSS depends on the data only through the triangle R of `[1, X, y]`, and two triangles merge
into one. That serves blocks, shards and files larger than memory alike.
"""

from typing import Any

import jax
import numpy as np

from jaxreg.engine.closed_form.factor import Factor, magnified, triangular_factor
from jaxreg.engine.closed_form.rank import (
    MAX_NOISE_SHARE,
    determined,
    is_drowned,
    made_of_rounding,
    rounding_noise,
)
from jaxreg.engine.closed_form.standardise import Survey, Terms, survey_of
from jaxreg.engine.numerics.backend import invert_triangle, namespace, replace_if, svd
from jaxreg.engine.numerics.frame import column_lengths, reciprocal
from jaxreg.engine.numerics.rows import Rows, fold, weighted_columns
from jaxreg.engine.numerics.tall_qr import tall_triangle


def triangle(rows: Rows, origin: Any) -> Any:
    """R from the QR decomposition of the weighted `[1, X - origin, y - origin]`."""
    return fold(_triangle, merge_triangles, rows, origin)


def merge_triangles(a: Any, b: Any) -> Any:
    return tall_triangle(namespace(a).vstack([a, b]))


def factor_of_triangle(R: Any, origin: Any, count: Any, terms: Terms) -> Factor:
    """The factor of `count` rows that have weight."""
    # The first row of R holds the means, and the others the centred data.
    data = R[:, 1:] * (1 / R[0, 0])
    offset = data[0] * float(terms.intercept)
    data = data[1:] if terms.intercept and len(R) > 1 else data - offset
    survey = survey_of(R[0, 0] ** 2, origin, offset, column_lengths(data), count, terms)
    return qr_factor(data * survey.gain, survey, count)


def qr_factor(standardised: Any, survey: Survey, count: Any) -> Factor:
    """From the standardised `[X, y]`, or any matrix with the same products of columns."""
    thin = len(standardised) < len(survey.penalty)
    factor = (_svd_factor if thin else _with_the_ridge)(standardised, survey, count)
    Z, y = namespace(standardised).split(standardised, [len(survey.penalty)], axis=1)
    residual = y - Z @ factor.slopes
    return factor._replace(by_cholesky=np.False_, unexplained=(residual * residual).sum(0))


def _with_the_ridge(standardised: Any, survey: Survey, count: Any) -> Factor:
    xp, d = namespace(standardised), len(survey.penalty)
    # The ridge is one more row for each column. So is a 1 that holds a constant column at 0.
    diagonal = survey.penalty + (survey.frame.x_gain == 0)
    rows = xp.where(xp.eye(d, standardised.shape[1], dtype=bool), diagonal[:, None], 0)
    R = tall_triangle(xp.vstack([standardised, rows]))
    root, projected = R[:d, :d], R[:d, d:]
    whiten = invert_triangle(root)

    one = xp.ones_like(survey.total)
    our_noise, worst = rounding_noise(count, one), rounding_noise(count, one, side=d) + survey.noise
    perturbation = xp.where(diagonal > our_noise + survey.noise, 0, worst * worst)
    held = magnified(perturbation, whiten) <= MAX_NOISE_SHARE  # by the ridge, or by the data
    projected -= made_of_rounding(projected, whiten, diagonal, standardised[:, :d], worst)
    error = xp.full(d, our_noise * xp.sqrt((whiten * whiten).sum(1).max()))
    factor = triangular_factor(survey, root, whiten, projected, error)
    # A product with an inverse leaves more of a residual than back substitution, so solve again.
    factor = factor._replace(slopes=factor.slopes + whiten @ (projected - root @ factor.slopes))
    return replace_if(~held, lambda: _svd_factor(R, survey, count), factor)


def _svd_factor(R: Any, survey: Survey, count: Any) -> Factor:
    """`R` includes the ridge, unless it is thin: then the ridge is a multiple of the identity."""
    xp, frame, d = namespace(R), survey.frame, len(survey.penalty)
    thin, varies = len(R) < d, frame.x_gain > 0
    Z, y = xp.where(varies, R[:d, :d], 0), R[:d, d:]
    U, s, Vt = svd(Z)

    our_noise = rounding_noise(count, 1, largest=s[0], side=len(s))
    floor = survey.penalty.max() if thin else xp.zeros_like(survey.total)
    data_noise = xp.sqrt(((Vt * survey.noise) ** 2).sum(1) * xp.maximum(d / count, 1))
    singular = xp.hypot(s, floor) if thin else s
    keep, held = determined(singular, our_noise, data_noise), thin and floor > our_noise
    rank = xp.where(held, d, keep.sum(dtype=R.dtype)) + frame.intercept_gain

    basis, inverse = xp.where(keep & varies[:, None], Vt.T, 0), 1 / xp.where(keep, singular, np.inf)
    whiten, projected = basis * inverse, U.T @ y
    slopes = whiten @ ((s * inverse)[:, None] * projected if thin else projected)
    if not thin:  # solve again, for what the SVD's own rounding has left
        slopes += whiten @ (U.T @ (y - Z @ slopes))

    sound: Any = np.True_
    if (count <= d) is not False:
        needed = count - frame.intercept_gain
        drowned = is_drowned((survey.spread * survey.gain)[:d], our_noise, needed)
        sound = ~(survey.common_scale & (rank < count) & drowned)
    return Factor(
        survey=survey,
        sound=sound,
        by_cholesky=np.False_,
        root=s[:, None] * Vt,
        projected=projected,
        basis=basis,
        whiten=whiten,
        ridge_inverse=reciprocal(xp.where(held, floor**2, 0)),
        rank=rank.astype(np.int32),
        error=xp.full(d, our_noise * inverse.max()),
        slopes=slopes,
        unexplained=xp.zeros_like(frame.y_scale),
    )


def _triangle(block: Rows, origin: Any) -> Any:
    columns = weighted_columns(block, origin)
    if namespace(columns) is not np:
        # Without this, XLA copies all of X to QR's column order even when no QR is needed.
        columns = jax.lax.optimization_barrier(columns.ravel()).reshape(columns.shape)
    return tall_triangle(columns)
