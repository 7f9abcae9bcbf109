"""Derivatives of an optimum in the data, from the equation that defines it: gradient = 0.

They do not depend on how the optimum was found, so all solvers have the same ones.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.loss import Array, Params
from jaxreg.solvers.descent.problem import Problem
from jaxreg.solvers.solution import Solution
from jaxreg.solvers.tracing import derivative_only, is_traced

Linear = Callable[[Array], Array]


def at_optimum(problem: Problem, theta: Array) -> tuple[Params, Array]:
    """The parameters and RSS at `theta`, the optimum of a scaled problem, made differentiable."""
    theta, factor = jax.lax.stop_gradient(theta), problem.factor
    ambiguous = (factor.rank < len(theta) - 1 + factor.frame.intercept_gain).astype(theta.dtype)
    source = factor.solve(theta)

    def gradient(theta: Array) -> Array:
        return jax.grad(problem.objective)(theta) / (2 * factor.total)

    def equation(candidate: Array) -> Array:
        # The shortest of many solutions is also the Hessian times something, here `source`.
        excess = candidate - jax.jvp(gradient, (theta,), (source,))[1]
        return gradient(candidate) + ambiguous * factor.undetermined(excess)

    def invert(_: Linear, v: Array) -> Array:
        return factor.solve(v) + ambiguous * factor.undetermined(v)

    def solve_by_factor(linear: Linear, v: Array) -> Array:
        return jax.lax.custom_linear_solve(linear, v, invert, invert)

    if problem.quadratic:
        theta = jax.lax.custom_root(equation, theta, lambda _, found: found, solve_by_factor)
    else:
        theta = jax.lax.custom_root(gradient, theta, lambda _, found: found, _solve_densely)
    return problem.frame.to_params(theta), problem.rss(theta)


def with_derivatives(
    run: Solution, problem: Problem, theta: Array, stepwise: bool, options: Any
) -> Solution:
    """A converged run gets the optimum's derivatives, and any other keeps those of its steps.

    If the steps were not kept, its derivatives in the data and in `options` are NaN.
    """
    optimum, least = at_optimum(problem, theta)
    leaves = [a for a in jax.tree.leaves(options) if is_traced(a) and a.dtype == theta.dtype]
    unknown = jnp.where(run.ok, 1.0, jnp.nan)

    def choose(value: Array, ideal: Array) -> Array:
        own = value if stepwise else unknown * (ideal + sum(a.sum() for a in leaves))
        return jax.lax.stop_gradient(value) + derivative_only(jnp.where(run.ok, ideal, own))

    params, rss = jax.tree.map(choose, (run.params, run.rss), (problem.like_y(optimum), least))
    return run._replace(params=params, rss=rss)


def _solve_densely(linear: Linear, v: Array) -> Array:
    hessian = jax.jacfwd(linear)(jnp.zeros_like(v)).reshape(v.size, v.size)
    return (jnp.linalg.pinv(hessian, hermitian=True) @ v.ravel()).reshape(v.shape)
