"""Derivatives of an optimum, from the equation that defines it: `gradient(theta, data) = 0`.

Differentiating that gives `hessian @ d_theta = -d_gradient`, with `theta` held still on the right.
So the derivatives do not depend on how the optimum was found, and all solvers have the same ones.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.engine.problem import Linear, Problem, in_columns
from jaxreg.linalg.frame import length
from jaxreg.loss import Params
from jaxreg.tracing import derivative_only

ELSEWHERE = 1e-3  # of theta's length; with more than this undetermined, it is not the shortest


def at_optimum(problem: Problem, theta: Array) -> tuple[Params, Array]:
    """The parameters and RSS at `theta`, the optimum of a scaled problem, made differentiable.

    Of many solutions, the shortest is the one of the form `rss_hessian @ multiplier`. That
    condition stands in for the equation in the directions where the gradient is always 0.
    """
    theta, factor = jax.lax.stop_gradient(in_columns(theta)), problem.factor
    not_unique = (factor.rank < len(theta) - 1 + factor.frame.intercept_gain).astype(theta.dtype)
    multiplier = factor.solve(theta)

    def equation(candidate: Array) -> Array:
        gradient = jax.grad(problem.objective)(candidate) / (2 * factor.total)
        shortest = problem.rss_hessian_times(multiplier) / (2 * factor.total)
        return gradient + not_unique * factor.undetermined(candidate - shortest)

    def precondition(vector: Array) -> Array:
        return factor.solve(vector) + not_unique * factor.undetermined(vector)

    def solve(hessian: Linear, vector: Array) -> Array:
        return problem.solve_linear(hessian, vector, precondition)

    root = jax.lax.custom_root(equation, theta, lambda _, found: found, solve)
    root = problem.with_best_derivatives(root)
    # A run that ended at another of many solutions has no derivative that we know, but its RSS has.
    elsewhere = not_unique * length(factor.undetermined(theta)) > ELSEWHERE * length(theta)
    change = derivative_only(root * jnp.where(elsewhere, jnp.nan, 1.0))
    return problem.params(theta + change), problem.rss(root)
