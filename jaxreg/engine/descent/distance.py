"""How far a descent is from the optimum, against tolerances that no single row can loosen.

So they rest on the typical spread of `y`, and not on its standard deviation. A row that is huge
is forgiven its own rounding, and lends none to the others.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.arrays import Scalar
from jaxreg.engine.descent.curvature import Search
from jaxreg.engine.descent.problem import Problem, sum_of_squares
from jaxreg.engine.numerics.frame import reciprocal
from jaxreg.engine.numerics.rows import Rows
from jaxreg.loss import predict

ROUNDING = 2  # times eps times a value: what the few operations behind a residual may lose
REACHABLE = 8  # times eps: the smallest rtol that a precision can show
EXACT_FIT = 1e-12  # of the squared spread: the excess allowed where a fraction of 0 would be 0


def is_near(problem: Problem, theta: Array, gradient: Array, rtol: float, passes: Array) -> Array:
    """Whether the way to the optimum is short, with `size` a typical spread plus a residual.

    It must move the fitted values by under `tolerance * size`, in root mean square, and each
    coefficient of a standardised column by under `tolerance * (size + abs(coefficient))`. The
    tolerance is `sqrt(rtol)`: 1e-5 by default, or 1e-3 in float32. Centring may cost as much again.
    """
    eps, standard = float(np.finfo(theta.dtype).eps), problem.summary.frame
    tolerance = jnp.sqrt(jnp.maximum(rtol, REACHABLE * eps))
    size = jnp.minimum(problem.y_spread(theta) + problem.residual_size(theta), standard.y_scale)
    params = problem.frame.to_params(theta)

    by_row = tolerance * size + ROUNDING * eps * (abs(problem.y) + abs(params.intercept))
    x_spread = reciprocal(standard.x_gain)[:, None]
    by_coef = tolerance * (size + abs(params.coef) * x_spread)
    by_coef += ROUNDING * eps * abs(problem.bulk.centre)

    def coef_norm(step: Array) -> Array:
        return _over(abs(problem.frame.to_change(step).coef) * x_spread, by_coef).max()

    def norm(step: Array) -> Array:
        return jnp.maximum(_row_norm(problem, step, by_row), coef_norm(step))

    sharp = (_centring_error(problem) <= tolerance * size).all()
    search = Search(passes, too_long=lambda step: coef_norm(step) > 1)
    return sharp & problem.is_within(norm, theta, gradient, tolerance, search)


def small_by_distance(
    problem: Problem, theta: Array, gradient: Array, rtol: Scalar, passes: Array
) -> Array:
    """Whether the way to the optimum moves the fitted values by under `sqrt(rtol)` residuals.

    For `rss` the squared move is the objective's excess over its minimum, so this says that the
    excess is under `rtol` times that minimum.
    """
    eps = float(np.finfo(theta.dtype).eps)
    spread = problem.y_spread(theta)
    tolerance = jnp.sqrt(rtol)
    allowed = jnp.maximum(
        tolerance * problem.residual_size(theta), max(EXACT_FIT, eps) ** 0.5 * spread
    )
    by_row = allowed + eps / 2 * abs(problem.y)

    def norm(step: Array) -> Array:
        return _row_norm(problem, step, by_row)

    search = Search(passes, too_long=lambda step: norm(step) > 1)
    return problem.is_within(norm, theta, gradient, tolerance, search)


def small_by_excess(
    problem: Problem, theta: Array, gradient: Array, rtol: Scalar, passes: Array
) -> Array:
    """On a quadratic the excess is `gradient @ inverse(hessian) @ gradient / 2`.

    All sums here are per unit of weight, and in standard deviations of each target.
    """
    unit, total = problem.y_scale(), problem.summary.total
    gradient *= problem.frame.y_scale / unit
    coef = problem.frame.to_params(theta).coef / unit
    residual, spread = problem.residual_size(theta) / unit, problem.y_spread(theta) / unit
    objective = residual**2 + (problem.ridge / total * coef * coef).sum(0)
    exact_fit = max(EXACT_FIT, float(np.finfo(theta.dtype).eps)) * spread**2

    def is_small(step: Array) -> Array:
        excess = (gradient * step).sum(0) / (2 * total)
        allowed = jnp.maximum(rtol * (objective - excess), exact_fit)
        return (excess + (_centring_error(problem) / unit) ** 2 <= allowed).all()

    search = Search(passes, too_long=lambda step: ~is_small(step))
    step, settled = problem.hessian.newton_step(gradient, spread + residual, search)
    return settled & is_small(step)


def _row_norm(problem: Problem, step: Array, allowed: Array) -> Array:
    """The root mean square change in the fitted values, over what is `allowed` each of them."""
    change = problem.row_frame.to_change(step)

    def squares(block: Rows) -> Array:
        X, allowed, weights = block
        moves = predict(change, X) * problem.row_unit
        return sum_of_squares(_over(moves, allowed), weights)

    total = problem.sum_over(problem.rows._replace(y=allowed), squares)
    return jnp.sqrt(total.max() / problem.summary.total)


def _over(change: Any, allowed: Array) -> Array:
    """No change is within even an allowance of 0."""
    return jnp.where(change == 0, 0, change / allowed)


def _centring_error(problem: Problem) -> Array:
    """What a typical row loses to rounding, if a huge one has dragged the mean far from it."""
    centre = problem.bulk.centre
    subtracted = problem.frame.y_mean - problem.row_frame.y_mean
    growth = abs(centre - subtracted) - abs(centre)
    return np.finfo(centre.dtype).eps * growth.clip(min=0)
