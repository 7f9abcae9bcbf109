"""Choose between the fast factor and the careful one."""

import numpy as np

from jaxreg.linalg.cholesky import cholesky_factor
from jaxreg.linalg.factor import Factor
from jaxreg.linalg.qr import qr_factor, triangle
from jaxreg.linalg.rows import Rows, rough_mean
from jaxreg.loss import Array
from jaxreg.tracing import compiled, repeat_while


def factorise(rows: Rows, ridge: Array, intercept: bool, limit: float | None = None) -> Factor:
    """By Cholesky if its error is under `limit`, by default half the digits; else by QR."""
    n, d = rows.X.shape
    origin = find_origin(rows, intercept)
    if n <= d:
        return qr_factor(triangle(rows, origin), origin, float(n), d, ridge, intercept)

    def careful(rows: Rows, fast: Factor) -> tuple[Array, Factor]:
        mean = _better_origin(fast.origin, fast.offset)
        return np.False_, qr_factor(triangle(rows, mean), mean, float(n), d, ridge, intercept)

    limit = limit or float(np.finfo(rows.X.dtype).eps) ** 0.5
    return repeat_while(careful, rows, *cholesky_factor(rows, origin, ridge, intercept, limit))


def find_origin(rows: Rows, intercept: bool) -> Array:
    xp = rows.X.__array_namespace__()
    if not intercept:
        return xp.zeros(rows.X.shape[1] + rows.y.shape[1], dtype=rows.X.dtype)
    with np.errstate(all="ignore"):  # the solver reports what is not finite
        return xp.concat(rough_mean(rows))


@compiled
def _better_origin(origin: Array, offset: Array) -> Array:
    return origin + offset
