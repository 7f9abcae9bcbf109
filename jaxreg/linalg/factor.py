"""The factored Hessian of the standardised problem, which is all that a solve needs."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.linalg.frame import Frame, length, reciprocal
from jaxreg.tracing import compiled

RSS_RTOL = 1e-11


class Factor(NamedTuple):
    """Describes C: the standardised columns' correlations, with the ridge on its diagonal.

    The Hessian is `2 * total` times C for the coefficients, and `2 * total` for the intercept.
    """

    total: Array  # of the weights
    origin: Array  # a point near the mean of [X, y], or zero if there is no intercept
    offset: Array  # the mean less `origin`, which keeps digits that their sum would lose
    spread: Array  # the standard deviation of each column of [X, y]
    frame: Frame
    root: Array  # root.T @ root is C, less the ridge if the data are wide
    basis: Array  # orthonormal columns that span the directions which the data determine
    whiten: Array  # whiten @ whiten.T inverts C in those directions
    ridge_inverse: Array  # that of C in all others: 0, unless a ridge holds wide data in place
    rank: Array
    error: Array  # for each coefficient, an estimate of the relative error of a solve
    theta: Array  # the solution, before any refinement
    unexplained: Array  # its mean square residual, for each standardised target

    def solve(self, v: Array) -> Array:
        """Apply the inverse Hessian, times `2 * total`, to an array shaped like `theta`."""
        slopes = self.whiten @ (self.whiten.T @ v[1:])
        if self.wide:  # project twice, as the inverse magnifies what rounding leaves of the first
            slopes += self.ridge_inverse * self.undetermined(self.undetermined(v))[1:]
        return jnp.vstack([self.frame.intercept_gain * v[0], slopes])

    def undetermined(self, v: Array) -> Array:
        """The part of `v` that changes no fitted value."""
        return jnp.vstack([jnp.zeros_like(v[0]), v[1:] - self.basis @ (self.basis.T @ v[1:])])

    @property
    def wide(self) -> bool:
        return self.basis.shape[1] < self.basis.shape[0]


def standardise(mean: Array, spread: Array, d: int, ridge_spread: Array, intercept: bool) -> Frame:
    """The frame for columns `[X, y]` of the given mean and standard deviation.

    Counting the ridge as spread keeps the Hessian's diagonal at 1.
    """
    scale = jnp.hypot(spread[:d], ridge_spread)
    x_gain = reciprocal(jnp.where(is_constant(scale, mean[:d]), 0, scale))
    y_scale = jnp.where(is_constant(spread[d:], mean[d:]), abs(mean[d:]), spread[d:])
    y_scale = jnp.where(y_scale == 0, 1, y_scale)
    return Frame(mean[:d], x_gain, mean[d:], y_scale, jnp.asarray(intercept, mean.dtype))


@compiled
def rss_is_rough(factor: Factor) -> Array:
    """The factor's RSS is a difference of two large sums, which cancel when the fit is close."""
    eps = float(np.finfo(factor.theta.dtype).eps)
    error = eps * (1 + length(factor.theta, 0)) ** 2
    return (error > max(RSS_RTOL, 256 * eps) * factor.unexplained).any()


def is_constant(spread: Any, mean: Any) -> Any:
    """Whether a column varies by no more than the rounding of its own values."""
    return spread <= 2 * np.finfo(mean.dtype).eps * abs(mean)


def data_noise(frame: Frame) -> Array:
    """How far rounding the data may have moved each standardised column."""
    return np.finfo(frame.x_gain.dtype).eps * abs(frame.x_mean) * frame.x_gain
