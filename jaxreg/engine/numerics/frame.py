"""Standardised coordinates, and the way back to the data's own units."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.engine.numerics.backend import namespace
from jaxreg.loss import Params


class Frame(NamedTuple):
    """Columns become `(X - x_mean) * x_gain`, and targets `(y - y_mean) / y_scale`.

    The parameters of that problem are one array, `theta`, of shape (1 + d, k), whose first row is
    the intercept. A gain of 0 takes a constant column, or the intercept, out of the model.
    """

    x_mean: Array
    x_gain: Array
    y_mean: Array
    y_scale: Array
    intercept_gain: Array

    def to_params(self, theta: Array) -> Params:
        coef = theta[1:] * self.x_gain[:, None] * self.y_scale
        level = self.y_mean + self.intercept_gain * theta[0] * self.y_scale
        return Params(level - self.x_mean @ coef, coef)

    def to_change(self, step: Array) -> Params:
        """How the parameters change when `theta` changes by `step`."""
        return self._replace(y_mean=jnp.zeros_like(self.y_mean)).to_params(step)

    def to_theta(self, params: Params) -> Array:
        level = params.intercept + self.x_mean @ params.coef - self.y_mean
        slopes = params.coef * reciprocal(self.x_gain)[:, None]
        return jnp.vstack([self.intercept_gain * level, slopes]) / self.y_scale

    def identity(self) -> "Frame":
        """The frame of the same shape that changes nothing."""
        zeros, ones = jnp.zeros_like, jnp.ones_like
        x, y = self.x_mean, self.y_mean
        return Frame(zeros(x), ones(x), zeros(y), ones(y), self.intercept_gain)


def reciprocal(x: Any) -> Any:
    """`1 / x`, and 0 at 0, with finite derivatives."""
    xp = namespace(x)
    return xp.where(x == 0, 0, 1 / xp.where(x == 0, 1, x))


def column_lengths(x: Any) -> Any:
    """`length(x, 0)` in fewer operations, where no derivative is taken."""
    largest = abs(x).max(0) + np.finfo(x.dtype).tiny
    return largest * namespace(x).sqrt(((x / largest) ** 2).sum(0))


def length(x: Any, axis: int | None = None) -> Any:
    """Euclidean length, safe from overflow, from underflow and from a NaN derivative at 0."""
    xp, largest = namespace(x), abs(x).max(axis, keepdims=True, initial=0)
    squares = ((x * reciprocal(largest)) ** 2).sum(axis)
    return largest.reshape(squares.shape) * xp.sqrt(xp.where(squares == 0, 1, squares))
