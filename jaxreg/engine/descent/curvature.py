"""What a descent may ask about the Hessian H of the RSS.

On standardised data `H = 2 * total * C`, with C as in `closed_form/factor.py`. Up to 256 columns
the factor of C answers at once. With more, H is known only by its products, each of which costs as
much as a gradient. Vectors here are shaped like `theta`, with a column for each target.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.closed_form.rank import arithmetic_noise
from jaxreg.engine.closed_form.standardise import Moments, Standardisation
from jaxreg.engine.numerics import krylov
from jaxreg.engine.numerics.backend import epsilon, length, namespace, reciprocal
from jaxreg.engine.numerics.matrices import eigh
from jaxreg.engine.numerics.shapes import Flag, Linear, Matrix, Number, PerTarget, Theta, Vector

MAX_FACTORED = 256  # columns; their factor takes as long as about ten gradients
MAX_UNREFINED = 64  # parameters; the factor of more may keep too few digits for one solve
FEWEST_PRODUCTS = 100  # that a search may take, however short the run has been
PRODUCTS_PER_PASS = 2  # that it may take on top of those
PATIENCE = 8  # after a search that fails, the run grows by one part in this many before the next
SUMMING = 1 / 8  # times the root of the row count: the roundings that a sum of sorted rows may lose


class Search(NamedTuple):
    """How hard to look for Newton's step, where that takes more than one solve."""

    passes: Number  # that the run has made, and so can afford again
    too_long: Callable[[Theta], Flag]  # a cheap test that a step rules out stopping
    negligible: PerTarget  # an error in a standardised coefficient that would not matter


def column_sizes(moments: Moments) -> Vector:
    """(1 + d,): the root of C's diagonal, intercept first. Each is 0 or 1, unless on one scale."""
    of_x = jnp.hypot(moments.x_std * moments.x_inverse_scale, moments.penalty)
    return jnp.hstack([moments.has_intercept, of_x])


class Curvature(NamedTuple):
    times: Linear  # by H, in the descent's coordinates
    units: Standardisation  # of those
    moments: Moments  # that standardise the columns for C
    factor: Factor | None
    n_rows: int
    steepest: Vector = None  # the `steepest_direction`, if NumPy has found it

    # For a rule's step

    def largest_eigenvalue(self) -> Number:
        if self.factor is None:
            return krylov.largest_eigenvalue(self.times, start=self._random_vector())
        # The factor gives the direction, and autodiff the curvature along it.
        direction = self.steepest_direction() if self.steepest is None else self.steepest
        vector = self._for_the_first_target(direction)
        return (vector * self.times(vector)).sum()

    def steepest_direction(self) -> Vector:
        """(1 + d,): the eigenvector of the largest eigenvalue, from a root of H."""
        assert self.factor is not None
        xp = namespace(self.factor.root)
        first = xp.hstack([self.units.has_intercept, self._shift * self.units.x_inverse_scale])
        rest = xp.pad(self.factor.root * reciprocal(self._stretch.T), ((0, 0), (1, 0)))
        root = xp.vstack([first, rest])
        root *= reciprocal(abs(root).max())  # so that its square cannot overflow
        return eigh(root.T @ root)[1][:, -1]

    def smallest_eigenvalue_bound(self) -> Number:
        """`1 / trace(inverse(H))`, on standardised data: under the smallest eigenvalue but 0."""
        if self.factor is not None:
            trace = ((self._stretch * self.factor.inverse_root) ** 2).sum()
        else:  # as if all were equal, which holds unless columns are near collinear
            d = len(self._stretch)
            trace = min(self.n_rows, d) ** 2 / d
        return 2 * self.moments.total / (1 + trace)

    # For the stop

    def may_be_singular(self) -> Flag:
        """As far as is known without a pass over the data."""
        if self.factor is None:
            return ~self.moments.has_ridge
        return self.factor.rank < len(self._stretch) + self.moments.has_intercept

    def affords_a_search(self, passes: Number, last_search: Number) -> Flag:
        return self.factor is not None or passes - last_search > last_search // PATIENCE

    def newton_step(self, gradient: Theta, size: PerTarget, search: Search) -> tuple[Theta, Flag]:
        """The step, and whether it is settled: it is Newton's, or a part that is too long already.

        It has nothing in directions that change no fit. The residuals' `size` sets the rounding.
        """
        if self.factor is None:
            return self.search(self.times, gradient, size, search)
        return self._as_step(self._precondition(gradient)), True

    def search(
        self, times: Linear, gradient: Theta, size: PerTarget, search: Search, relative: Number = 1
    ) -> tuple[Theta, Flag]:
        """`newton_step` by conjugate residuals, for a Hessian of about `relative` times H.

        The step is Newton's once r, the part of the gradient that it does not explain, is under:

            with a factor   half the gradient's digits.
            with a ridge    what could still matter: `|error[j]| <= |r / penalty| / penalty[j]`.
                            The ridge leaves no null space, so no rounding is excused.
            with neither    three quarters of the digits, or the gradient's own rounding, since a
                            flat valley's slope is small. In H's null space, the rounding of the
                            columns that make it up is excused too.
        """
        eps, sizes = epsilon(gradient), column_sizes(self.moments)[:, None]
        gradient, size = self._precondition(gradient) / relative, size / relative
        unit = jnp.maximum(abs(gradient).max(0), eps * size)  # so that no square overflows
        summands = sizes * size * reciprocal(unit)  # the size of what each entry is a sum of
        tolerance, has_ridge = eps**0.5, self.moments.has_ridge
        if self.factor is None:
            rounding = eps * summands / self.n_rows**0.5  # of rows whose errors cancel at random
            with_neither = jnp.maximum(rounding, eps**0.75 * sizes * reciprocal(sizes.max()))
            tolerance = jnp.where(has_ridge, eps, with_neither)
        noise = jnp.pad(self.moments.noise, (1, 0))[:, None]
        inverse_penalty = jnp.hstack([1, reciprocal(self.moments.penalty)])[:, None]

        def done(solution: Theta, residual: Theta) -> Flag:
            is_done = search.too_long(self._as_step(solution * unit))
            if self.factor is None:
                bound = length(inverse_penalty * residual, axis=0) * inverse_penalty.max()
                is_done |= has_ridge & (bound * unit * relative <= search.negligible).all()
            return is_done | (abs(residual) <= tolerance).all()

        solution, residual, flat = krylov.conjugate_residual(
            self._preconditioned(times, relative),
            gradient * reciprocal(unit),
            done=done,
            max_products=FEWEST_PRODUCTS + PRODUCTS_PER_PASS * search.passes.astype(unit.dtype),
            flat_curvature=self._flat_curvature,
        )
        step, settled = self._as_step(solution * unit), done(solution, residual)
        if self.factor is None:  # with one, the directions that change no fit are out already
            noise_along = length(noise * residual) * reciprocal(length(residual))
            excused = tolerance + (noise_along + eps * SUMMING * self.n_rows**0.5) * summands
            settled |= flat & (abs(residual) <= excused).all() & ~has_ridge
        # With no curvature to go by, the step is along the gradient.
        return jnp.where(step.any() | settled, step, self._as_step(gradient)), settled

    # For derivatives, which are taken on standardised data

    def is_singular(self) -> Flag:
        if self.factor is not None:
            return self.may_be_singular()
        # A random vector has a part in any null space.
        probe = jnp.where(self.may_be_singular(), self._random_vector(), 0)
        return self._split(probe).flat

    def solve(self, vector: Theta) -> Theta:
        """The pseudo-inverse of H times `vector`."""
        if self.factor is None:
            return self._split(vector).solution
        first = self._as_step(self._precondition(vector))
        if len(vector) <= MAX_UNREFINED:
            return first
        return first + self._as_step(self._precondition(vector - self.times(first)))

    def solve_other(self, times: Linear, vector: Theta) -> Theta:
        """Likewise for the Hessian of another loss, which is `times`."""
        probe = self._precondition(self.times(self._random_vector()))
        energy = abs(jnp.vdot(probe, self._preconditioned(times)(probe)))
        relative = jnp.where(energy > 0, energy * reciprocal(jnp.vdot(probe, probe)), 1)
        split = krylov.pseudo_solve(
            self._preconditioned(times, relative), self._precondition(vector), self._flat_curvature
        )
        return self._as_step(split.solution) / relative

    def undetermined(self, vector: Theta) -> Theta:
        """The part of `vector` that changes no fitted value."""
        if self.factor is not None:
            slopes, basis = vector[1:], self.factor.basis
            return jnp.pad(slopes - basis @ (basis.T @ slopes), ((1, 0), (0, 0)))
        return self._split(vector).residual * (2 * self.moments.total)

    def _split(self, vector: Theta) -> krylov.Split:
        return krylov.pseudo_solve_each(
            self._preconditioned(self.times), self._precondition(vector), self._flat_curvature
        )

    @property
    def _flat_curvature(self) -> Any:
        """For each entry of `theta`, the curvature that the closed form would put down to noise."""
        if self.factor is not None:  # which has left those directions out
            return 0
        of_data = jnp.pad(self.moments.noise, (1, 0))[:, None]
        return (2 * of_data + arithmetic_noise(of_data, self.n_rows, side=MAX_FACTORED)) ** 2

    # The preconditioner P leads from the descent's coordinates to those in which H is nearest to
    # the identity. It standardises the columns, less any constant ones, and then applies the
    # factor's `inverse_root` if there is one, which makes `P.T @ H @ P / (2 * total)` the identity.

    def _preconditioned(self, times: Linear, relative: Number = 1) -> Linear:
        return lambda v: self._precondition(times(self._as_step(v))) / relative

    def _precondition(self, gradient: Theta) -> Theta:
        """`P.T @ gradient / (2 * total)`."""
        shift = (self._shift * self.moments.x_inverse_scale)[:, None]
        slopes = self._stretch * gradient[1:] - shift * gradient[0]
        slopes = slopes if self.factor is None else self.factor.inverse_root.T @ slopes
        intercept = self.moments.has_intercept * gradient[0]
        return jnp.vstack([intercept, slopes]) / (2 * self.moments.total)

    def _as_step(self, step: Theta) -> Theta:
        """`P @ step`."""
        slopes = step[1:] if self.factor is None else self.factor.inverse_root @ step[1:]
        shift = (self._shift * self.moments.x_inverse_scale)[:, None]
        intercept = self.moments.has_intercept * step[0] - (shift * slopes).sum(0)
        return jnp.vstack([intercept, self._stretch * slopes])

    @property
    def _shift(self) -> Vector:
        """(d,): the means of the columns that the descent sees, in the data's units."""
        return self.moments.units.x_mean - self.units.x_mean

    @property
    def _stretch(self) -> Matrix:
        """(d, 1): from a standardised slope to the descent's."""
        return (self.moments.x_inverse_scale * reciprocal(self.units.x_inverse_scale))[:, None]

    def _for_the_first_target(self, direction: Vector) -> Theta:
        """All targets have the same Hessian."""
        return jnp.pad(direction[:, None], ((0, 0), (0, len(self.units.y_mean) - 1)))

    def _random_vector(self) -> Theta:
        """The same one in every call, so that a fit can be repeated."""
        draws = np.random.default_rng(0).standard_normal(1 + len(self._stretch))
        return self._for_the_first_target(draws.astype(self.moments.std.dtype))
