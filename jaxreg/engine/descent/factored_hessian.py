"""The Hessian of few columns, whose factor answers every question at once."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.descent.curvature import Hessian, Newton, Search
from jaxreg.engine.numerics.backend import Linear, eigh, namespace
from jaxreg.engine.numerics.conjugate_gradient import truncated_cg
from jaxreg.engine.numerics.frame import length, reciprocal
from jaxreg.engine.numerics.rows import MANY_COLUMNS


@dataclass(frozen=True)
class FactoredHessian(Hessian):
    factor: Factor
    steepest: Array | None  # the direction, if it is known already

    @property
    def rank(self) -> Array:
        return self.factor.rank

    def may_be_singular(self) -> Array:
        return self.is_singular()

    def largest_eigenvalue(self) -> Array:
        # The factor gives the direction, and autodiff the curvature along it.
        direction = self.steepest
        if direction is None:
            direction = steepest_direction(self.factor, self.scaled)
        vector = self._along(direction)
        return (vector * self.times(vector)).sum()

    def smallest_eigenvalue_bound(self) -> Array:
        if not self.scaled:
            return jnp.zeros_like(self.factor.total)
        return 2 * self.factor.total / (1 + (self.factor.whiten**2).sum())

    def affords_a_search(self, passes: Array, last_search: Array) -> bool:
        return True

    def newton_step(self, gradient: Array, residual_size: Array, search: Search) -> Newton:
        return Newton(self._solve_once(gradient), settled=True)

    def other_newton_step(
        self, times: Linear, gradient: Array, slope_size: Array, curvature: Array, search: Search
    ) -> Newton:
        return Newton(*truncated_cg(times, gradient, precondition=self._solve_once))

    def is_singular(self) -> Array:
        return self.rank < len(self.factor.slopes) + self.survey.frame.intercept_gain

    def solve(self, vector: Array) -> Array:
        first = self._solve_once(vector)
        if len(vector) <= MANY_COLUMNS:
            return first
        return first + self._solve_once(vector - self.times(first))  # a large factor may be rougher

    def solve_other(self, times: Linear, vector: Array) -> Array:
        """The Hessian of the RSS takes out its ill-conditioning, and 1 fills its null space."""
        zero, singular = jnp.zeros_like(vector), self.is_singular()
        no_intercept = zero.at[0].set(1 - self.survey.frame.intercept_gain)

        def preconditioned(v: Array) -> Array:
            return self._solve_once(times(v)) + singular * self.undetermined(v) + no_intercept * v

        matrix = jax.jacfwd(preconditioned)(zero).reshape(zero.size, zero.size)
        return jnp.linalg.solve(matrix, self._solve_once(vector).ravel()).reshape(vector.shape)

    def undetermined(self, vector: Array) -> Array:
        return self.factor.undetermined(vector)

    def _solve_once(self, gradient: Array) -> Array:
        return self._from_standard(self.factor.solve(self._to_standard(gradient)))


def steepest_direction(factor: Factor, scaled: bool) -> Array:
    """The eigenvector of the Hessian's largest eigenvalue."""
    frame, root, xp = factor.frame, factor.root, namespace(factor.root)
    first = xp.hstack(
        [frame.intercept_gain, xp.zeros_like(frame.x_mean) if scaled else frame.x_mean]
    )
    rest = root if scaled else root * reciprocal(frame.x_gain)
    root = xp.vstack([first, xp.concat([0 * rest[:, :1], rest], axis=1)])
    root *= reciprocal(abs(root).max())  # so that its square cannot overflow
    direction = eigh(root @ root.T)[1][:, -1] @ root
    return direction * reciprocal(length(direction))
