"""Derivatives of an optimum, from the equation that defines it: `gradient(theta, data) = 0`.

Differentiating that gives `hessian @ d_theta = -d_gradient`, with `theta` held still on the right.
So the derivatives do not depend on how the optimum was found, and all solvers have the same ones.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxreg.engine.problem import Linear, Problem, in_columns
from jaxreg.engine.rss_problem import RssProblem
from jaxreg.linalg.frame import length, reciprocal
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
    if isinstance(problem, RssProblem) and len(problem.y) < len(theta):
        root = jnp.where(problem.ridge > 0, theta + derivative_only(_by_rows(problem)), root)
    # A run that ended at another of many solutions has no derivative that we know, but its RSS has.
    elsewhere = not_unique * length(factor.undetermined(theta)) > ELSEWHERE * length(theta)
    change = derivative_only(root * jnp.where(elsewhere, jnp.nan, 1.0))
    return problem.params(theta + change), problem.rss(root)


def _by_rows(problem: Problem) -> Array:
    """The ridge solution of wide data as a combination of the rows: `ridge * a = w * residual`.

    The equation in the coefficients would divide its own rounding errors by the ridge.
    """
    (X, y, weights), frame = problem.rows.with_y_in_columns(), problem.row_frame
    gains = problem.factor.frame.x_gain
    unit = jnp.where(gains > 0, gains, gains.max()).min()
    w = jnp.ones_like(y[:, 0]) if weights is None else weights
    ridge = jnp.where(problem.ridge > 0, problem.ridge * unit * unit, 1)
    # Centred rows are dependent. A column of ones mends that, and its coefficient is 0.
    Z = jnp.column_stack([jnp.full_like(w, frame.intercept_gain), (X - frame.x_mean) * unit])
    # Solve in a basis where the matrix is near the identity, so as not to square its condition.
    Z0, w0, ridge0 = jax.lax.stop_gradient((Z, w, ridge))
    root_w, eye = jnp.sqrt(w0), jnp.eye(len(w), dtype=w.dtype)
    T = solve_triangular(jnp.linalg.qr(jnp.vstack([Z0.T * root_w, eye * ridge0**0.5]), "r"), eye)
    root_w = jnp.where(root_w > 0, root_w, 1)
    left, right = T.T * (w / root_w), (Z.T * root_w) @ T
    slopes = right[1:] @ jnp.linalg.solve(ridge * T.T @ T + (left @ Z) @ right, left @ y)
    return jnp.pad(slopes * (unit * reciprocal(frame.x_gain))[:, None], ((1, 0), (0, 0)))
