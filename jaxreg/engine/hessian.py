"""The Hessian of the RSS in a descent's coordinates. Only this file asks the factor about it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxreg.linalg.backend import eigh, namespace
from jaxreg.linalg.factor import Factor
from jaxreg.linalg.frame import length, reciprocal


class Hessian(NamedTuple):
    """On standardised data it is `H = 2 * total * C`, where the factor describes C.

    On the data as given it is `T.T @ H @ T`, where `T` takes `[intercept, coef]` to
    `[intercept + x_mean @ coef, coef / x_gain]`. Vectors have a column for each target.
    """

    factor: Factor
    scaled: bool

    def solve(self, gradient: Array) -> Array:
        """The Newton step for `gradient`, with nothing in directions that change no fit."""
        factor, frame = self.factor, self.factor.frame
        if self.scaled:
            return factor.solve(gradient / (2 * factor.total))
        mean, gain = frame.x_mean[:, None], frame.x_gain[:, None]
        standardised = jnp.vstack([gradient[0], gain * (gradient[1:] - mean * gradient[0])])
        step = factor.solve(standardised / (2 * factor.total))
        coef = gain * step[1:]
        return jnp.vstack([step[0] - (mean * coef).sum(0), coef])

    def steepest_direction(self) -> Array:
        """The eigenvector of the largest eigenvalue."""
        frame, root, xp = self.factor.frame, self.factor.root, namespace(self.factor.root)
        first = xp.hstack([frame.intercept_gain, frame.x_mean * (not self.scaled)])
        rest = root if self.scaled else root * reciprocal(frame.x_gain)
        root = xp.vstack([first, xp.concat([0 * rest[:, :1], rest], axis=1)])
        root *= reciprocal(abs(root).max())  # so that its square cannot overflow
        direction = eigh(root @ root.T)[1][:, -1] @ root
        return direction * reciprocal(length(direction))

    def smallest_eigenvalue_bound(self) -> Array:
        """`1 / trace(inverse)`, which is under the smallest eigenvalue but 0; 0 if not scaled."""
        if not self.scaled:
            return jnp.zeros_like(self.factor.total)
        return 2 * self.factor.total / (1 + (self.factor.whiten**2).sum())
