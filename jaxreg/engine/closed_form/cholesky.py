"""The fast way to a factor: the Gram matrix and Cholesky. It reports when that is not enough."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxreg.engine.closed_form.factor import Factor, magnified, triangular_factor
from jaxreg.engine.closed_form.rank import MAX_NOISE_SHARE
from jaxreg.engine.closed_form.standardise import Survey, Terms, survey_of
from jaxreg.engine.numerics.backend import by_platform, cholesky, namespace, sums
from jaxreg.engine.numerics.rows import MANY_TARGETS, Rows, add_each, fold, weighted_columns

TINY_BLOCK = (512, 11)  # rows and columns


def cholesky_factor(
    correlation: Any, survey: Survey, rounding: Any, limit: float
) -> tuple[Any, Factor]:
    """Whether the factor's error is under `limit`, and the factor.

    `correlation` is that of `X` with `[X, y]`, and `rounding` its relative error.
    """
    xp, d = namespace(correlation), len(correlation)
    added = survey.penalty**2 + (survey.frame.x_gain == 0)  # a constant column is held at 0
    root, whiten = cholesky(correlation[:, :d] + xp.where(xp.eye(d, dtype=bool), added, 0))
    error = rounding * inverse_row_lengths((whiten**2).sum(1))
    trusted = magnified(rounding / limit + survey.noise**2 / MAX_NOISE_SHARE, whiten) <= 1
    return trusted, triangular_factor(survey, root, whiten, whiten.T @ correlation[:, d:], error)


def correlate(rows: Rows, origin: Any, terms: Terms) -> tuple[Any, Survey, Any]:
    """The arguments of `cholesky_factor`, from one pass over the rows."""
    (gram, squares), d = fold(_gram, add_each, rows, origin), rows.X.shape[1]
    xp, info, total = namespace(gram), np.finfo(gram.dtype), gram[0, 0]
    moments = gram[:, 1:] * (1 / total)
    offset, square = moments[0] * float(terms.intercept), squares[1:] * (1 / total)
    variance = xp.maximum(square - offset * offset, 0)
    survey = survey_of(total, origin, offset, xp.sqrt(variance), rows.count(), terms)
    gain, mean = survey.gain, origin + offset
    correlation = gain[:d, None] * (moments[1:] - offset[:d, None] * offset) * gain

    # Centring cancels digits. A column that seems constant may have lost all of them.
    cancelled = xp.where(gain > 0, square * gain * gain, square / (info.eps * mean**2))
    size = variance + (info.eps * mean) ** 2 + terms.ridge / total * (np.arange(len(mean)) < d)
    in_range = (size > info.tiny / info.eps) & (size < np.inf)
    return correlation, survey, info.eps * xp.where(in_range, cancelled, np.inf).max().clip(min=1)


def half_the_digits(dtype: np.dtype, side: int) -> float:
    """The estimated error that Cholesky may have. The estimate loosens as the matrix grows."""
    return (float(np.finfo(dtype).eps) * side) ** 0.5


def inverse_row_lengths(diagonal: Any) -> Any:
    """Bounds on them, from the inverse's `diagonal`, for a matrix whose own diagonal is 1.

    Any `d - 1` eigenvalues of the matrix sum to under `d`, so their inverses sum to over
    `(d - 1)**2 / d`. What is left of the inverse's trace bounds its largest eigenvalue.
    """
    d = len(diagonal)
    return (diagonal * (diagonal.sum() - (d - 1) ** 2 / d)) ** 0.5


def triangle_of(factor: Factor) -> np.ndarray:
    """A triangle with the RSS that QR's would give, from a Cholesky factor with no ridge."""
    x_spread, y_scale = factor.survey.spread[: len(factor.root)], factor.frame.y_scale
    unexplained = np.diag(np.sqrt(factor.unexplained) * y_scale)
    centred = np.block(
        [
            [factor.root * x_spread, factor.projected * y_scale],
            [np.zeros((len(y_scale), len(x_spread))), unexplained],
        ]
    )
    means = np.r_[1, factor.survey.offset]
    return np.sqrt(factor.total) * np.vstack([means, np.pad(centred, ((0, 0), (1, 0)))])


def products_with(columns: Any, count: int) -> tuple[Any, Any]:
    """Those of the first `count` columns with all the columns, and of each with itself."""
    xp = namespace(columns)
    if columns.shape[1] - count <= max(count // 2, MANY_TARGETS):
        gram = columns.T @ columns  # the others' products are too few to be worth leaving out
        return gram[:count], xp.diagonal(gram)
    return columns[:, :count].T @ columns, (columns * columns).sum(0)


def _gram(block: Rows, origin: Any) -> tuple[Any, Any]:
    """The weighted products of `[1, X]` with `[1, X, y]`, less the origin, and the squares."""
    n, width = len(block.X), 1 + len(origin)
    if namespace(block.X) is jnp and n <= TINY_BLOCK[0] and width <= TINY_BLOCK[1]:
        return by_platform(block, origin, cpu=_by_sums, other=_by_product)
    return _by_product(block, origin)


def _by_product(block: Rows, origin: Any) -> Any:
    return products_with(weighted_columns(block, origin), 1 + block.X.shape[1])


def _by_sums(block: Rows, origin: Any) -> Any:
    """Thousands of tiny problems under `vmap` run ten times as fast in one loop of plain sums."""
    X, y, weights = block
    values = [a[:, j] for a in (X, y) for j in range(a.shape[1])]
    z = [jnp.ones_like(values[0])] + [value - origin[j] for j, value in enumerate(values)]
    wz = z if weights is None else [weights * column for column in z]
    i, j = np.tril_indices(len(z))
    place = np.zeros((len(z), len(z)), np.int32)
    place[i, j] = place[j, i] = range(len(i))
    gram = jnp.stack(sums(*(wz[a] * z[b] for a, b in zip(i, j))))[place]
    return gram[: 1 + X.shape[1]], jnp.diagonal(gram)
