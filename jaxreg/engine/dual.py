"""A ridge fit to wide data, solved for one number a row."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxreg.engine.problem import Problem
from jaxreg.linalg.frame import reciprocal


def dual_solution(problem: Problem) -> Array:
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
