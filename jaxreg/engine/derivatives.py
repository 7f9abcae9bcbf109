"""Derivatives of an optimum in the data, from the equation that defines it: gradient = 0.

They do not depend on how the optimum was found, so all solvers have the same ones.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from jaxreg.engine.problem import Problem
from jaxreg.engine.solution import Solution
from jaxreg.linalg.frame import length, reciprocal
from jaxreg.loss import Array, Params, rss
from jaxreg.tracing import derivative_only, is_traced

Linear = Callable[[Array], Array]


def at_optimum(problem: Problem, theta: Array) -> tuple[Params, Array]:
    """The parameters and RSS at `theta`, the optimum of a scaled problem, made differentiable."""
    theta, factor = jax.lax.stop_gradient(theta), problem.factor
    ambiguous = (factor.rank < len(theta) - 1 + factor.frame.intercept_gain).astype(theta.dtype)
    source = factor.solve(theta)

    def gradient(theta: Array, problem: Problem = problem) -> Array:
        return jax.grad(problem.objective)(theta) / (2 * factor.total)

    def equation(candidate: Array) -> Array:
        # The shortest of many solutions is also the RSS's Hessian times something, here `source`.
        spanned = jax.jvp(lambda t: gradient(t, problem._replace(loss=rss)), (theta,), (source,))[1]
        return gradient(candidate) + ambiguous * factor.undetermined(candidate - spanned)

    def invert(v: Array) -> Array:
        return factor.solve(v) + ambiguous * factor.undetermined(v)

    def solve(linear: Linear, v: Array) -> Array:
        if problem.quadratic:
            return jax.lax.custom_linear_solve(
                linear, v, lambda _, v: invert(v), lambda _, v: invert(v)
            )
        # Another loss has a Hessian of its own, but the RSS's takes out its ill-conditioning.
        matrix = jax.jacfwd(lambda u: invert(linear(u)))(jnp.zeros_like(v)).reshape(v.size, v.size)
        unused = jnp.zeros_like(v).at[0].set(1 - factor.frame.intercept_gain)
        return jnp.linalg.solve(matrix + jnp.diag(unused.ravel()), invert(v).ravel()).reshape(
            v.shape
        )

    root = jax.lax.custom_root(equation, theta, lambda _, found: found, solve)
    if problem.quadratic and len(problem.rows.X) < len(theta):
        root = jnp.where(problem.ridge > 0, theta + derivative_only(_by_rows(problem)), root)
    # A run that ended at another of many solutions has no derivative that we know, but its RSS has.
    elsewhere = ambiguous * length(factor.undetermined(theta)) > 1e-3 * length(theta)
    tangent = derivative_only(root * jnp.where(elsewhere, jnp.nan, 1.0))
    return problem.frame.to_params(theta + tangent), problem.rss(root)


def with_derivatives(
    run: Solution, problem: Problem, theta: Array, stepwise: bool, options: Any
) -> Solution:
    """A converged run gets the optimum's derivatives, and any other keeps those of its steps.

    If the steps were not kept, its derivatives in the data and in `options` are NaN.
    """
    optimum, least = at_optimum(problem, theta)
    leaves = [a for a in jax.tree.leaves(options) if is_traced(a) and a.dtype == theta.dtype]
    nan_if_failed = jnp.where(run.ok, 1.0, jnp.nan)

    def choose(value: Array, ideal: Array) -> Array:
        own = value if stepwise else nan_if_failed * (ideal + sum(a.sum() for a in leaves))
        return jax.lax.stop_gradient(value) + derivative_only(jnp.where(run.ok, ideal, own))

    params, total = jax.tree.map(choose, (run.params, run.rss), (problem.like_y(optimum), least))
    return run._replace(params=params, rss=total)


def _by_rows(problem: Problem) -> Array:
    """The ridge solution of wide data as a combination of the rows: `ridge * a = w * residual`.

    The equation in the coefficients would divide its own rounding errors by the ridge.
    """
    (X, y, weights), view = problem.rows.with_y_in_columns(), problem.view
    gains = problem.factor.frame.x_gain
    unit = jnp.where(gains > 0, gains, gains.max()).min()
    w = jnp.ones_like(y[:, 0]) if weights is None else weights
    ridge = jnp.where(problem.ridge > 0, problem.ridge * unit * unit, 1)
    # Centred rows are dependent. A column of ones mends that, and its coefficient is 0.
    Z = jnp.column_stack([jnp.full_like(w, view.intercept_gain), (X - view.x_mean) * unit])
    # Solve in a basis where the matrix is near the identity, so as not to square its condition.
    Z0, w0, ridge0 = jax.lax.stop_gradient((Z, w, ridge))
    root_w, eye = jnp.sqrt(w0), jnp.eye(len(w), dtype=w.dtype)
    T = solve_triangular(jnp.linalg.qr(jnp.vstack([Z0.T * root_w, eye * ridge0**0.5]), "r"), eye)
    root_w = jnp.where(root_w > 0, root_w, 1)
    left, right = T.T * (w / root_w), (Z.T * root_w) @ T
    slopes = right[1:] @ jnp.linalg.solve(ridge * T.T @ T + (left @ Z) @ right, left @ y)
    return jnp.pad(slopes * (unit * reciprocal(view.x_gain))[:, None], ((1, 0), (0, 0)))
