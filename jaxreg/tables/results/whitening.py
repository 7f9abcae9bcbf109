"""Coordinates in which the weighted design `[1, X]` is orthonormal, and what they leave open."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxreg.engine import Factor, is_constant

NEGLIGIBLE = 1e-8  # a share of a length that is put down to rounding; about the root of epsilon
ROUNDING_MARGIN = 30  # one row's rounding can be this many times the typical
SAME_VALUE = 1e-12  # as a share: what the arithmetic of a few steps may change


@dataclass(frozen=True)
class Whitening:
    factor: Factor
    precision: np.ndarray  # the machine epsilon that each column of X came with

    def __call__(self, X: np.ndarray) -> np.ndarray:
        ones = np.full(len(X), float(self.has_intercept))
        return (
            np.c_[ones, self._standardise(X) @ self.factor.inverse_root]
            / self.factor.moments.total**0.5
        )

    @property
    def has_intercept(self) -> bool:
        return bool(self.factor.moments.has_intercept)

    @cached_property
    def to_params(self) -> np.ndarray:
        """The intercept is the fitted value at zero, and a coefficient that value's slope."""
        slopes = (
            self.factor.moments.x_inverse_scale[:, None]
            * self.factor.inverse_root
            / self.factor.moments.total**0.5
        )
        at_zero = self(np.zeros((1, len(slopes))))
        return np.vstack([at_zero, np.pad(slopes, ((0, 0), (1, 0)))])

    @cached_property
    def constant(self) -> np.ndarray:
        units = self.factor.moments.units  # with a ridge, even a constant column has a scale
        return (units.x_inverse_scale == 0) | is_constant(
            self.factor.moments.std[:-1], units.x_mean
        )

    @cached_property
    def collinear(self) -> np.ndarray:
        """The columns whose coefficients can trade against others without changing the fit."""
        free = (self.factor.basis**2).sum(1) < 1 - SAME_VALUE
        not_unique = self.factor.rank < len(free) + self.has_intercept
        return np.asarray(free & ~self.constant & not_unique)

    @property
    def intercept_is_determined(self) -> bool:
        at_zero = np.zeros((1, len(self.constant)))
        return self.has_intercept and bool(self._agree_on(at_zero)[0])

    def is_determined(self, X: np.ndarray) -> np.ndarray:
        """Whether the data fix each new row's fitted value."""
        constants = self.factor.moments.units.x_mean[self.constant]
        rtol = ROUNDING_MARGIN * self.precision[self.constant] + SAME_VALUE
        as_fitted = abs(X[:, self.constant] - constants) <= rtol * abs(constants)
        return self._agree_on(X) & as_fitted.all(1)

    def _agree_on(self, X: np.ndarray) -> np.ndarray:
        """Whether all the solutions agree on each row's fitted value."""
        z, basis = self._standardise(X)[:, self.collinear], self.factor.basis[self.collinear]
        outside = np.linalg.norm(z - z @ basis @ basis.T, axis=1)
        noise = np.linalg.norm(self.factor.moments.noise[self.collinear])
        return outside <= (NEGLIGIBLE + ROUNDING_MARGIN * noise) * (1 + np.linalg.norm(z, axis=1))

    def _standardise(self, X: np.ndarray) -> np.ndarray:
        moments = self.factor.moments
        return (
            X - moments.mean[:-1] - moments.mean_remainder[:-1]
        ) * self.factor.moments.x_inverse_scale
