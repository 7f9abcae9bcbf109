"""The Hessian of many columns, known only by its products. Each costs as much as a gradient."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.engine.descent.curvature import Hessian, Newton, Search
from jaxreg.engine.numerics.backend import Linear, as_symmetric_map
from jaxreg.engine.numerics.conjugate_residual import Split, conjugate_residual, pseudo_solve
from jaxreg.engine.numerics.frame import length, reciprocal
from jaxreg.engine.numerics.lanczos import largest_eigenvalue

FEWEST_PRODUCTS = 100  # that a search may take, however short the run has been
PRODUCTS_PER_PASS = 2  # that it may take on top of those
PATIENCE = 8  # after a search that fails, the run grows by one part in this many before the next
SUMMING = 1 / 8  # times the root of the row count: the roundings that a sum of sorted rows may lose


@dataclass(frozen=True)
class ProductHessian(Hessian):
    n_rows: int

    @property
    def rank(self) -> None:
        return None

    def may_be_singular(self) -> Array:
        return ~self.survey.penalty.any()

    def largest_eigenvalue(self) -> Array:
        return largest_eigenvalue(self.times, start=self._random_vector())

    def smallest_eigenvalue_bound(self) -> Array:
        """As if all were equal. That is under the smallest unless columns are near collinear."""
        if not self.scaled:
            return jnp.zeros_like(self.survey.total)
        d = len(self.survey.noise)
        count = min(self.n_rows, d)  # of eigenvalues, which sum to d
        return 2 * self.survey.total / (1 + count * count / d)

    def affords_a_search(self, passes: Array, last_search: Array) -> Array:
        return passes - last_search > last_search // PATIENCE

    def newton_step(self, gradient: Array, residual_size: Array, search: Search) -> Newton:
        return self._search(self.times, gradient, residual_size, search)

    def other_newton_step(
        self, times: Linear, gradient: Array, slope_size: Array, curvature: Array, search: Search
    ) -> Newton:
        """With no curvature to go by, the step is along the gradient."""
        gain = 1 / jnp.where(curvature > 0, curvature, 1)
        step, settled = self._search(
            lambda v: gain * times(v), gain * gradient, gain * slope_size / 2, search
        )
        downhill = self._from_standard(self._to_standard(gradient))
        return Newton(jnp.where(step.any() | settled, step, downhill), settled)

    def is_singular(self) -> Array:
        """A random vector has a part in any null space."""
        return self._split(self.times, self.may_be_singular() * self._random_vector()).flat

    def solve(self, vector: Array) -> Array:
        return self._by_target(vector).solution

    def solve_other(self, times: Linear, vector: Array) -> Array:
        probe = self._in_model(self._random_vector())
        curvature = jnp.vdot(probe, self._to_standard(times(probe))) / jnp.vdot(probe, probe)
        gain = reciprocal(abs(curvature))
        return gain * self._split(lambda v: gain * times(v), vector).solution

    def undetermined(self, vector: Array) -> Array:
        def project(vector: Array) -> Array:
            return self._by_target(vector).residual * (2 * self.survey.total)

        return as_symmetric_map(project, vector)

    def _search(self, times: Linear, gradient: Array, size: Array, search: Search) -> Newton:
        """Solve until the step is too long, or until what it leaves of the gradient is too small.

        That is half its digits, or its own rounding: `eps * size` for a standardised column. In a
        direction with no curvature, the rounding of the columns that make it up is forgiven too.
        """
        eps = float(np.finfo(gradient.dtype).eps)
        noise = jnp.pad(self.survey.noise, (1, 0))[:, None]
        gradient, columns = self._in_model(self._to_standard(gradient)), self.survey.column_sizes()
        largest = abs(gradient).max(0)
        unit = jnp.maximum(largest, eps * size)  # of each target, so that no square overflows
        rounding = columns[:, None] * size * reciprocal(unit)
        enough = jnp.maximum(eps * rounding, eps**0.5 * columns[:, None] / columns.max())

        def as_step(solution: Array) -> Array:
            return self._from_standard(solution * unit)

        def done(solution: Array, residual: Array) -> Array:
            return (abs(residual) <= enough).all() | search.too_long(as_step(solution))

        solution, residual, flat = conjugate_residual(
            self._standardised(times),
            gradient * reciprocal(unit),
            done=done,
            max_products=FEWEST_PRODUCTS + PRODUCTS_PER_PASS * search.passes.astype(unit.dtype),
            flat_curvature=jnp.maximum(eps, (2 * noise) ** 2),
        )
        noise_along = length(noise * residual) * reciprocal(length(residual))
        forgiven = enough + (noise_along + eps * SUMMING * self.n_rows**0.5) * rounding
        collinear = flat & (abs(residual) <= forgiven).all()
        return Newton(as_step(solution), settled=done(solution, residual) | collinear)

    def _by_target(self, vector: Array) -> Split:
        """Each target to its own precision."""
        unit = abs(vector).max(0)
        solution, residual, flat = self._split(self.times, vector * reciprocal(unit))
        return Split(solution * unit, residual * unit, flat)

    def _split(self, times: Linear, vector: Array) -> Split:
        return pseudo_solve(self._standardised(times), self._in_model(self._to_standard(vector)))

    def _standardised(self, times: Linear) -> Linear:
        return lambda v: self._in_model(self._to_standard(times(self._from_standard(v))))

    def _in_model(self, vector: Array) -> Array:
        """Without the entries of constant columns, or of an intercept that is not fitted."""
        return jnp.where(self.survey.column_sizes()[:, None] == 0, 0, vector)

    def _random_vector(self) -> Array:
        """The same one in every call, so that a fit can be repeated."""
        draws = np.random.default_rng(0).standard_normal(1 + len(self.survey.noise))
        return self._along(draws.astype(self.survey.total.dtype))
