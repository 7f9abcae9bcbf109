"""The step sizes that solvers choose when they are given none."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.loss import Array
from jaxreg.solvers.descent.problem import Problem
from jaxreg.solvers.linalg.frame import length, reciprocal


def safe_step(problem: Problem, start: Array) -> Array:
    """For `rss`, half the largest stable step. For another loss, a short first move to learn from."""
    if problem.quadratic:
        return reciprocal(problem.curvature())
    return 0.01 * problem.radius() * reciprocal(length(jax.grad(problem.objective)(start)))


def follow_curvature(
    step_size: Array, growth: Array, direction: Array, gradient_change: Array
) -> tuple[Array, Array]:
    """The next step and its growth, from the curvature just crossed (Malitsky and Mishchenko)."""
    curvature = length(gradient_change) * reciprocal(length(direction))  # times the last step
    growth = 1 / jnp.maximum(2 * curvature, (1 + growth) ** -0.5)
    return step_size * growth, growth


class DistanceOverGradients(NamedTuple):
    """SGD's step: the farthest it has gone, over the root of its summed squared gradients.

    It needs no tuning and shrinks as noise builds up (Ivgi, Hinder and Carmon, 2023).
    """

    distance: Array
    gradients: Array

    def update(self, travelled: Array, gradient: Array) -> "DistanceOverGradients":
        return DistanceOverGradients(
            jnp.maximum(self.distance, (travelled * travelled).sum()),
            self.gradients + (gradient * gradient).sum(),
        )

    @property
    def step_size(self) -> Array:
        return jnp.sqrt(self.distance / jnp.where(self.gradients > 0, self.gradients, 1))
