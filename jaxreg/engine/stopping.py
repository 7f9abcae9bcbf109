"""When a run has converged. Both rules judge the gradient on the whole data set."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.problem import Problem
from jaxreg.linalg.frame import length, length_near, reciprocal
from jaxreg.loss import Array, rss

Stop = Callable[[Array, Array, Array], Array]  # of theta, its gradient and that gradient's length


def small_gradient(
    problem: Problem, at_zero: Array, atol: Array, rtol: Array | None, usual: float
) -> Stop:
    """The gradient's length is under `atol`, or under `rtol` times its length at zero.

    With `rtol` unset, `usual` serves, as far as the precision allows. A short gradient can also
    mean a flat valley, so then the distance that remains to the optimum must be small as well.
    """
    if rtol is not None:
        tolerance = jnp.maximum(atol, rtol * at_zero)
        return lambda theta, gradient, norm: (norm <= tolerance) & (atol + rtol > 0)

    eps = float(np.finfo(at_zero.dtype).eps)
    frame, radius, curvature = problem.factor.frame, problem.radius(), problem.curvature()
    rounding = 2 * eps * curvature
    if problem.scaled and not problem.quadratic:  # on raw data, offsets cancel in each residual
        rounding *= 1 + length(
            jnp.hstack([frame.x_mean * frame.x_gain, frame.y_mean / frame.y_scale])
        )

    def converged(theta: Array, gradient: Array, norm: Array) -> Array:
        stiffness, mean_square = _against_rss(problem, theta)
        pull = 1 if problem.quadratic else jnp.minimum(stiffness, jnp.sqrt(mean_square.sum()))
        floor = rounding * (pull * radius + stiffness * length_near(theta, radius))

        def near() -> Array:
            standard = theta if problem.scaled else frame.to_theta(problem.frame.to_params(theta))
            remaining = jnp.linalg.norm(problem.factor.solve(_standardised(problem, gradient)))
            allowed = jnp.sqrt(jnp.maximum(usual, 8 * eps)) * (1 + jnp.linalg.norm(standard))
            return (norm < atol) | (remaining <= allowed * stiffness)

        short = (norm < atol) | (norm <= jnp.maximum(usual * at_zero, floor))
        return jax.lax.cond(short, near, lambda: short)

    return converged


def small_excess(problem: Problem, rtol: Array) -> Stop:
    """The objective is within a fraction `rtol` of its minimum, by its gradient and curvature."""
    factor = problem.factor
    exact_fit = max(1e-12, float(np.finfo(factor.total.dtype).eps))  # where a fraction of 0 is 0

    def converged(theta: Array, gradient: Array, norm: Array) -> Array:
        pull = _standardised(problem, gradient)
        excess = (pull * factor.solve(pull)).sum(0)
        stiffness, mean_square = _against_rss(problem, theta)
        coef = problem.frame.to_params(theta).coef / factor.frame.y_scale
        mean_square += stiffness * (problem.ridge / factor.total * coef * coef).sum(0)
        close = excess * (1 + rtol) <= jnp.maximum(rtol * mean_square, exact_fit * stiffness**2)
        return close.all() & (rtol > 0)

    return converged


def _y_ratio(problem: Problem) -> Array:
    return problem.frame.y_scale / problem.factor.frame.y_scale


def _standardised(problem: Problem, gradient: Array) -> Array:
    """The gradient on standardised data, over `2 * total`: `Factor.solve` makes it a distance."""
    frame = problem.factor.frame
    if not problem.scaled:
        slopes = frame.x_gain[:, None] * (gradient[1:] - frame.x_mean[:, None] * gradient[0])
        gradient = jnp.vstack([gradient[0], slopes])
    return gradient * _y_ratio(problem) / (2 * problem.factor.total)


def _against_rss(problem: Problem, theta: Array) -> tuple[Array, Array]:
    """How hard the loss pulls, as a multiple of `rss`, and each target's mean square pull.

    A row's pull is half the loss's derivative in its `y`: for `rss`, its weighted residual.
    """
    X, y, weights = problem.rows
    params, total = problem.view.to_params(theta), problem.factor.total
    w = 1.0 if weights is None else weights[:, None]
    per_standard_y = _y_ratio(problem) / problem.view.y_scale

    def pull(loss: Callable[..., Array]) -> Array:
        slope = jax.grad(loss, 2)(problem.like_y(params), X, y, weights)
        return slope.reshape(len(y), -1) * per_standard_y / 2

    def mean_square(pulls: Array) -> Array:
        return (pulls * reciprocal(w) * pulls).sum(0) / total

    plain = pull(rss)
    if problem.quadratic:
        return jnp.ones_like(total), mean_square(plain)
    own = pull(problem.loss)
    own = jnp.where(jnp.isfinite(own).all() & own.any(), own, plain)  # if it is not smooth in y
    # A geometric mean, which neither an outlier nor a row on a kink can dominate.
    ratio = abs(own * reciprocal(plain))
    logs = jnp.log(jnp.where(ratio > 0, ratio, 1))
    return jnp.exp(logs.sum() / (ratio > 0).sum().clip(min=1).astype(logs.dtype)), mean_square(own)
