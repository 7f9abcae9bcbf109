"""The careful way to a factor: QR, then an SVD of the small triangle to decide the rank.

The RSS depends on the data only through the triangle R of `[1, X, y]`, and two triangles merge
into one. That serves blocks, shards and files larger than memory alike.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.linalg.cholesky import weighted_columns
from jaxreg.linalg.factor import Factor, data_noise, standardise
from jaxreg.linalg.frame import length, reciprocal
from jaxreg.linalg.rows import Rows, fold
from jaxreg.tracing import compiled


def triangle(rows: Rows, origin: Array) -> Array:
    """R from the QR decomposition of the weighted `[1, X - origin, y - origin]`."""
    return fold(_triangle, merge_triangles, rows, origin)


@compiled
def _triangle(block: Rows, origin: Array) -> Array:
    columns = weighted_columns(block, origin)
    # Without this, XLA copies all of X to QR's column order even when no QR is needed.
    columns = jax.lax.optimization_barrier(columns.ravel()).reshape(columns.shape)
    (n, d), width = block.X.shape, columns.shape[1]
    if n <= d:  # wide data are one block, and their triangle stays thin
        return jnp.linalg.qr(columns, mode="r")
    # Rounding grows with a column's length, so factor short pieces, then their stacked triangles.
    while True:
        piece = max(width, min(len(columns), max(256, 8 * width)))
        pieces = jnp.pad(columns, ((0, -len(columns) % piece), (0, 0))).reshape(-1, piece, width)
        # Not as a batch: batched LAPACK calls that run side by side can deadlock XLA's threads.
        columns = jax.lax.map(lambda a: jnp.linalg.qr(a, mode="r"), pieces).reshape(-1, width)
        if len(pieces) == 1:
            return columns


@compiled
def merge_triangles(a: Array, b: Array) -> Array:
    return jnp.linalg.qr(jnp.vstack([a, b]), mode="r")


@compiled
def qr_factor(R: Any, origin: Any, n: float, d: int, ridge: Any, intercept: bool) -> Factor:
    """The factor of `n` rows and `d` columns, from their triangle."""
    eps, total = np.finfo(R.dtype).eps, R[0, 0] ** 2
    # The first row of R holds the means, and the others the centred data.
    offset = R[0, 1:] / R[0, 0] * float(intercept)
    data = R[:, 1:].at[0].multiply(float(not intercept)) / abs(R[0, 0])
    spread, ridge_spread = length(data, 0), jnp.sqrt(ridge / total)
    wide = len(R) < d
    if wide:  # on one common scale the ridge is a multiple of the identity, and needs no rows
        common = length(spread[:d]) / d**0.5
        spread = spread.at[:d].set(jnp.where(ridge > 0, common, spread[:d]))
    frame = standardise(origin + offset, spread, d, ridge_spread, intercept)

    Z, y = data[:, :d] * frame.x_gain, data[:, d:] / frame.y_scale
    penalty = ridge_spread * frame.x_gain
    floor = penalty.max() * float(wide)
    stacked = Z if wide else jnp.vstack([Z, jnp.diag(penalty)])
    finite = jnp.isfinite(R).all()  # an SVD of inf can hang
    U, s, Vt = jnp.linalg.svd(jnp.where(finite, stacked, 0), full_matrices=False)

    # A direction is undetermined if rounding, of the data or of ours, can account for it.
    our_noise = (16 + len(s) / 4 + n**0.5 / 8) * float(eps) * s[0]
    singular = jnp.hypot(s, floor)  # the singular values with the ridge
    keep = singular > our_noise + length(Vt * data_noise(frame), 1)
    held = floor > our_noise
    if wide:  # on a common scale, a column in huge units can drown the others in rounding
        smallest = jnp.where(Z.any(0), length(Z, 0), np.inf).min()
        finite &= held | (ridge == 0) | (our_noise < 0.01 * smallest)
    basis = Vt.T * keep.astype(R.dtype) * (frame.x_gain > 0).astype(R.dtype)[:, None]
    inverse = reciprocal(jnp.where(keep, singular, 0))
    slopes = basis @ ((s * inverse**2)[:, None] * (U[: len(y)].T @ y))
    return Factor(
        total=total,
        origin=origin,
        offset=offset,
        spread=length(data, 0),
        frame=frame,
        root=s[:, None] * Vt,
        basis=basis,
        whiten=basis * inverse,
        ridge_inverse=reciprocal(jnp.where(held, floor**2, 0)),
        rank=jnp.where(held, d, keep.sum(dtype=np.int32)) + int(intercept),
        error=jnp.full(d, our_noise * inverse.max(), R.dtype),
        theta=jnp.pad(jnp.where(finite, slopes, np.nan), ((1, 0), (0, 0))),
        unexplained=((y - Z @ slopes) ** 2).sum(0),
    )
