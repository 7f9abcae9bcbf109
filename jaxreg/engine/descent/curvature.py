"""What a descent may ask about the Hessian of the RSS, whether or not it was factored."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxreg.engine.closed_form.standardise import Survey
from jaxreg.engine.numerics.backend import Linear

MAX_FACTORED = 256  # columns; their factor takes as long as about ten gradients


class Search(NamedTuple):
    """How hard to look for a Newton step, where that takes more than one solve."""

    passes: Array  # that the run has made, and so can afford again
    too_long: Callable[[Array], Array]  # a cheap test that a step rules out stopping


class Newton(NamedTuple):
    step: Array
    settled: Any  # it is Newton's step, or a part of it that is too long already


@dataclass(frozen=True)
class Hessian(ABC):
    """On standardised data it is `H = 2 * total * C`, where C holds the columns' correlations.

    On the data as given it is `T.T @ H @ T`, where `T` takes `[intercept, coef]` to
    `[intercept + x_mean @ coef, coef / x_gain]`. Vectors have a column for each target.
    """

    times: Linear
    survey: Survey
    scaled: bool

    @property
    @abstractmethod
    def rank(self) -> Array | None:
        """None if it is not known."""

    @abstractmethod
    def may_be_singular(self) -> Array:
        """As far as is known without a pass over the data."""

    # For a rule's step

    @abstractmethod
    def largest_eigenvalue(self) -> Array: ...

    @abstractmethod
    def smallest_eigenvalue_bound(self) -> Array:
        """`1 / trace(inverse)`, which is under the smallest eigenvalue but 0; 0 if not scaled."""

    # For the stop

    @abstractmethod
    def affords_a_search(self, passes: Array, last_search: Array) -> Any:
        """Whether a run that looked for a Newton step after `last_search` passes may look again."""

    @abstractmethod
    def newton_step(self, gradient: Array, residual_size: Array, search: Search) -> Newton:
        """It has nothing in directions that change no fit. `residual_size` sets the rounding."""

    @abstractmethod
    def other_newton_step(
        self, times: Linear, gradient: Array, slope_size: Array, curvature: Array, search: Search
    ) -> Newton:
        """For another loss, whose Hessian is `times`: about `curvature` times this one."""

    # For derivatives, which are taken on standardised data

    @abstractmethod
    def is_singular(self) -> Array: ...

    @abstractmethod
    def solve(self, vector: Array) -> Array:
        """The pseudo-inverse times `vector`."""

    @abstractmethod
    def solve_other(self, times: Linear, vector: Array) -> Array:
        """Likewise for the Hessian of another loss."""

    @abstractmethod
    def undetermined(self, vector: Array) -> Array:
        """The part of `vector` that changes no fitted value."""

    def _to_standard(self, gradient: Array) -> Array:
        """The same gradient on standardised data, per unit of curvature."""
        if not self.scaled:
            mean, gain = self.survey.frame.x_mean[:, None], self.survey.frame.x_gain[:, None]
            gradient = jnp.vstack([gradient[0], gain * (gradient[1:] - mean * gradient[0])])
        return gradient / (2 * self.survey.total)

    def _from_standard(self, step: Array) -> Array:
        """The same step in the descent's coordinates."""
        if self.scaled:
            return step
        coef = self.survey.frame.x_gain[:, None] * step[1:]
        return jnp.vstack([step[0] - (self.survey.frame.x_mean[:, None] * coef).sum(0), coef])

    def _along(self, direction: Any) -> Array:
        """`direction` for the first target. All have the same Hessian."""
        shape = (len(direction), len(self.survey.frame.y_mean))
        return jnp.zeros(shape, self.survey.total.dtype).at[:, 0].set(direction)
