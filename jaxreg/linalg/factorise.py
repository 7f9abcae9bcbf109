"""Choose between the fast factor and the careful one."""

from typing import Any

import numpy as np
from jax import Array

from jaxreg.arrays import Scalar
from jaxreg.linalg.cholesky import cholesky_factor, triangle_of
from jaxreg.linalg.factor import Factor, rss_is_rough
from jaxreg.linalg.qr import qr_factor, triangle
from jaxreg.linalg.rows import Rows, rough_mean
from jaxreg.tracing import compiled, repeat_while

ACCURATE = 1e-12  # the error allowed a float64 factor whose solution will not be refined


def factorise(rows: Rows, ridge: Scalar, intercept: bool, limit: float | None = None) -> Factor:
    """By Cholesky if its error is under `limit`, by default half the digits; else by QR."""
    n, d = rows.X.shape
    origin = find_origin(rows, intercept)
    if n <= d:
        return qr_factor(triangle(rows, origin), origin, float(n), d, ridge, intercept)

    def careful(rows: Rows, fast: Factor) -> tuple[bool, Factor]:
        mean = _better_origin(fast.origin, fast.offset)
        return False, qr_factor(triangle(rows, mean), mean, float(n), d, ridge, intercept)

    limit = limit or float(np.finfo(rows.X.dtype).eps) ** 0.5
    return repeat_while(careful, rows, *cholesky_factor(rows, origin, ridge, intercept, limit))


def accurate_triangle(rows: Rows, origin: Array) -> np.ndarray:
    """QR's triangle of NumPy rows, by Cholesky where that is as good: it is ten times as fast."""
    rough, factor = cholesky_factor(rows, origin, 0.0, True, ACCURATE)
    if rough or rss_is_rough(factor) or not np.asarray(factor.frame.x_gain).all():
        return np.array(triangle(rows, origin))
    return triangle_of(factor)


def find_origin(rows: Rows, intercept: bool) -> Any:
    xp = rows.X.__array_namespace__()
    if not intercept:
        return xp.zeros(rows.X.shape[1] + rows.y.shape[1], dtype=rows.X.dtype)
    with np.errstate(all="ignore"):  # the solver reports what is not finite
        return xp.concat(rough_mean(rows))


@compiled
def _better_origin(origin: Array, offset: Array) -> Array:
    return origin + offset
