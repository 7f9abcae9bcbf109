"""The step sizes that solvers choose when they are given none."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.problem import Problem
from jaxreg.linalg.frame import length, reciprocal
from jaxreg.loss import Array


def safe_step(problem: Problem, start: Array) -> Array:
    """For `rss`, half the largest stable step. For another loss, a short first move."""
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


class Tuner(NamedTuple):
    """SGD's step: the farthest it has gone, over the root of its summed squared gradients.

    That needs no tuning, and shrinks as noise builds up (Ivgi, Hinder and Carmon, 2023). With
    little noise it hardly shrinks, and a long step biases the average of shuffled passes. So it is
    also kept under `patience / count`, which even the flattest direction has time to follow.
    """

    distance: Array  # squared
    gradients: Array
    patience: Array

    @staticmethod
    def start(problem: Problem, batch_size: int) -> "Tuner":
        factor = problem.factor
        patience = jnp.full_like(factor.total, jnp.inf)
        if problem.quadratic and problem.scaled:
            flattest = 2 * factor.total / (1 + (factor.whiten**2).sum())  # a bound from below
            patience = 6 / flattest * len(problem.rows.X) / batch_size
        return Tuner((problem.radius() / 10) ** 2, jnp.zeros_like(patience), patience)

    def update(self, travelled: Array, gradient: Array) -> "Tuner":
        return self._replace(
            distance=jnp.maximum(self.distance, (travelled * travelled).sum()),
            gradients=self.gradients + (gradient * gradient).sum(),
        )

    def step_size(self, count: Array) -> Array:
        size = jnp.sqrt(self.distance / jnp.where(self.gradients > 0, self.gradients, 1))
        return jnp.minimum(size, self.patience / (count + 1).astype(size.dtype))
