"""The fast way to a factor: the Gram matrix and Cholesky. It reports when that is not enough."""

import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxreg.arrays import Scalar
from jaxreg.linalg import doubled
from jaxreg.linalg.factor import Factor, data_noise, standardise
from jaxreg.linalg.frame import reciprocal
from jaxreg.linalg.rows import Rows, fold
from jaxreg.tracing import compiled

MAX_NOISE_SHARE = 0.01  # of any direction's variance that rounding the data may account for


def cholesky_factor(
    rows: Rows, origin: Array, ridge: Scalar, intercept: bool, limit: float
) -> tuple[Array, Factor]:
    """Whether the factor's error is over `limit`, and the factor."""
    return _factor(gram_matrix(rows, origin), origin, rows.X.shape[1], ridge, intercept, limit)


def triangle_of(factor: Factor) -> np.ndarray:
    """A triangle with the RSS that QR's would give, from a Cholesky factor with no ridge."""
    f = jax.tree.map(np.asarray, factor)
    x_spread, y_scale = f.spread[: len(f.root)], f.frame.y_scale
    centred = np.block(
        [
            [f.root * x_spread, f.root @ f.theta[1:] * y_scale],
            [np.zeros((len(y_scale), len(x_spread))), np.diag(np.sqrt(f.unexplained) * y_scale)],
        ]
    )
    return np.sqrt(f.total) * np.vstack([np.r_[1, f.offset], np.pad(centred, ((0, 0), (1, 0)))])


def gram_matrix(rows: Rows, origin: Array) -> Array:
    """The weighted products of all pairs of the columns `[1, X - origin, y - origin]`."""
    return fold(_gram, operator.add, rows, origin)


def weighted_columns(block: Rows, origin: Array) -> Array:
    """`[1, X, y]`, less the origin so that large offsets cost no digits, times root weights."""
    X, y, weights = block
    d = X.shape[1]
    columns = jnp.hstack([jnp.ones_like(y[:, :1]), X - origin[:d], y - origin[d:]])
    return columns if weights is None else columns * jnp.sqrt(weights)[:, None]


@compiled
def _gram(block: Rows, origin: Array) -> Array:
    X, y, weights = block
    if len(X) > 512 or len(origin) > 10:
        columns = weighted_columns(block, origin)
        if len(origin) < 64:
            return columns.T @ columns
        # With many columns, XLA's faster product repays really transposing them first.
        transposed = jax.lax.optimization_barrier(columns.T)
        return transposed @ transposed.T
    # Thousands of tiny problems under vmap run ten times faster as plain sums than as products.
    values = [a[:, j] for a in (X, y) for j in range(a.shape[1])]
    z = [jnp.ones_like(values[0])] + [value - origin[j] for j, value in enumerate(values)]
    wz = z if weights is None else [weights * column for column in z]
    i, j = np.tril_indices(len(z))
    place = np.zeros((len(z), len(z)), np.int32)
    place[i, j] = place[j, i] = range(len(i))
    return jnp.stack(doubled.sums([wz[a] * z[b] for a, b in zip(i, j)], 0))[place]


@compiled
def _factor(
    gram: Array, origin: Array, d: int, ridge: Any, intercept: bool, limit: float
) -> tuple[Array, Factor]:
    info, eye = np.finfo(gram.dtype), jnp.eye(d, dtype=gram.dtype)
    total = gram[0, 0]
    moments = gram[1:, 1:] / total
    offset = gram[0, 1:] / total * float(intercept)
    covariance = moments - jnp.outer(offset, offset)
    mean, variance = origin + offset, jnp.diag(covariance).clip(min=0)
    frame = standardise(mean, jnp.sqrt(variance), d, jnp.sqrt(ridge / total), intercept)

    gain = jnp.hstack([frame.x_gain, 1 / frame.y_scale])
    scaled = gain[:, None] * covariance * gain
    varies = frame.x_gain > 0
    lower = jnp.linalg.cholesky(jnp.where(eye == 1, 1, scaled[:d, :d]), symmetrize_input=False)
    whiten = solve_triangular(lower, eye, lower=True).T * varies.astype(gram.dtype)
    inverse = whiten @ whiten.T
    rotated = whiten.T @ scaled[:d, d:]
    slopes = whiten @ rotated
    penalty = ridge / total * ((slopes * frame.x_gain[:, None]) ** 2).sum(0)
    unexplained = jnp.diag(scaled)[d:] - (rotated**2).sum(0) - penalty

    # Centring cancels digits, and then the inverse magnifies what is left of the error.
    size = jnp.where(gain > 0, reciprocal(gain) ** 2, info.eps * mean**2)
    cancelled = (jnp.diag(moments) / size).max().clip(min=1)
    error = info.eps * cancelled * jnp.sqrt((inverse**2).sum(1))
    squares = (
        variance + (info.eps * mean) ** 2 + jnp.pad(jnp.full(d, ridge / total), (0, len(mean) - d))
    )
    accurate = error.sum() <= limit
    in_range = ((squares > info.tiny / info.eps) & (squares < np.inf)).all()
    independent = data_noise(frame) ** 2 @ jnp.diag(inverse) < MAX_NOISE_SHARE
    trusted = accurate & in_range & independent
    basis = eye * varies.astype(gram.dtype)
    factor = Factor(
        total=total,
        origin=origin,
        offset=offset,
        spread=jnp.sqrt(variance),
        frame=frame,
        root=lower.T @ basis,
        basis=basis,
        whiten=whiten,
        ridge_inverse=jnp.zeros_like(total),
        rank=varies.sum(dtype=np.int32) + int(intercept),
        error=error,
        theta=jnp.pad(slopes, ((1, 0), (0, 0))),
        unexplained=unexplained.clip(min=0),
    )
    # NaN in a factor that QR is about to replace is no fault.
    if jax.config.jax_debug_nans:  # type: ignore[attr-defined]
        factor = jax.tree.map(lambda a: jnp.where(trusted, a, jnp.nan_to_num(a)), factor)
    return ~trusted, factor
