"""Gradient descent, with optional momentum."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.arrays import ArrayLike, Scalar
from jaxreg.engine.descent.history import HistoryOption
from jaxreg.engine.descent.problem import Objective
from jaxreg.engine.descent.rules import Rule
from jaxreg.engine.inputs.checks import as_number
from jaxreg.engine.numerics.backend import length, reciprocal
from jaxreg.engine.run import Failure
from jaxreg.engine.solution import Solution
from jaxreg.loss import Loss, Params, rss
from jaxreg.solvers.minimise import minimise

FIRST_MOVE = 0.01  # of the radius, where the curvature is not yet known


class GradientDescent(NamedTuple):
    step_size: Scalar
    momentum: Scalar

    def init(self, loss: Objective, params: Array) -> Array:
        return jnp.zeros_like(params)

    def step(self, loss: Objective, params: Array, velocity: Array) -> tuple[Array, Array]:
        gradient = jax.grad(loss)(params)
        velocity = self.momentum * velocity + gradient
        return params - self.step_size * velocity, velocity


def gradient_descent(
    X: ArrayLike,
    y: ArrayLike,
    *,
    step_size: Scalar | None = None,
    momentum: Scalar = 0.0,
    scale: bool = True,
    atol: Scalar = 0.0,
    rtol: Scalar | None = None,
    max_steps: int = 100_000,
    init: Params | None = None,
    loss: Loss = rss,
    history: HistoryOption = False,
    weights: ArrayLike | None = None,
    ridge: ArrayLike = 0.0,
    intercept: bool = True,
    throw: bool = True,
) -> Solution:
    """Minimise `loss + ridge * |coef|**2` by `params = params - step_size * gradient`.

    Args:
        X, y, weights, ridge, intercept, throw: As for `least_squares`.
        step_size: What the gradient is multiplied by. For `rss` the default is half the stable
            limit, and for another loss it follows the curvature.
        momentum: The share of its velocity that a step keeps, from 0 to under 1. The step is along
            `velocity = momentum * velocity + gradient`, as in optax.
        scale: Whether to descend on standardised `X` and `y`, to which `step_size` and `atol` then
            refer. The result is in the data's units either way.
        atol: Stop when the gradient's length is under this.
        rtol: Stop when that length has fallen to this share of its length at zero. Unset, go on to
            1e-10, or as far as the precision allows, and check that the optimum is near.
        max_steps: Reaching it is a failure. For exactly `k` steps, pass `max_steps=k, rtol=0,
            throw=False`.
        init: Where to start, in the data's units. The default is zero, which with `scale` is the
            flat line at the mean of `y`.
        loss: A differentiable function of the residuals, with the signature of `rss`.
        history: `True` records each pass, and "steps" each update, up to 2**28 numbers.

    >>> gradient_descent([0, 1, 2], [1, 3, 5]).coef.round(6)
    array([2.])
    """
    momentum = as_number("momentum", momentum)
    rule: Rule
    if step_size is not None:
        rule = GradientDescent(as_number("step_size", step_size), momentum)
    elif loss is rss:
        rule = WithSafeStep(momentum)
    else:
        rule = WithAdaptiveStep(momentum)

    def advice(failure: Failure) -> str:
        if step_size is not None and loss is rss:
            size, carried = (float(jax.lax.stop_gradient(a)) for a in (step_size, momentum))
            # Gradient descent on the RSS diverges at steps over `2 * (1 + momentum) / curvature`.
            if size * (curvature := failure.largest_curvature()) > 2 * (1 + carried):
                return (
                    f"gradient descent diverges: step_size {size:.3g} is above this problem's "
                    f"limit of {2 * (1 + carried) / curvature:.3g}; lower it or leave it unset"
                )
        if failure.diverged:
            return f"gradient descent diverged at step {failure.steps}; lower step_size or momentum"
        remedy = "add momentum" if scale else "set scale=True"
        otherwise = "give an init, and a loss with no kinks"
        if loss is rss:
            otherwise = "use conjugate_gradient or least_squares"
        return (
            f"gradient descent had not converged after max_steps={max_steps}; "
            f"raise max_steps, {remedy}, or {otherwise}"
        )

    return minimise(
        rule,
        X,
        y,
        scale=scale,
        atol=atol,
        rtol=rtol,
        max_steps=max_steps,
        init=init,
        loss=loss,
        history=history,
        weights=weights,
        ridge=ridge,
        intercept=intercept,
        throw=throw,
        shortest=True,
        advice=advice,
    )


class WithSafeStep(NamedTuple):
    """The default step for `rss`: 1 over the largest curvature, which is half the stable limit."""

    momentum: Scalar

    def init(self, loss: Objective, params: Array) -> tuple[Array, Array]:
        return reciprocal(loss.largest_curvature()), jnp.zeros_like(params)

    def step(
        self, loss: Objective, params: Array, state: tuple[Array, Array]
    ) -> tuple[Array, tuple[Array, Array]]:
        step_size, velocity = state
        params, velocity = GradientDescent(step_size, self.momentum).step(loss, params, velocity)
        return params, (step_size, velocity)


class LastStep(NamedTuple):
    size: Array
    growth: Array  # of `size` over the one before
    gradient: Array
    velocity: Array


class WithAdaptiveStep(NamedTuple):
    """The default step for another loss follows the curvature that the last step crossed.

        curvature = |change in gradient| / |change in params|
        step_size = min(1 / (2 * curvature), sqrt(1 + last_growth) * last_step_size)

    That is Malitsky and Mishchenko's step (2020), which is for plain descent. With momentum, a
    step that grows also speeds up the past gradients. Holding its growth under `1 / momentum`
    lets that add less energy than the velocity's decay takes away. As the last step moved `params`
    by `last_step_size * |velocity|`, the new step is the last one over

        shrink = max(2 * last_step_size * curvature, 1 / sqrt(1 + last_growth), momentum)
    """

    momentum: Scalar

    def init(self, loss: Objective, params: Array) -> LastStep:
        gradient = jax.grad(loss)(params)
        cautious = FIRST_MOVE * loss.radius() * reciprocal(length(gradient))
        return LastStep(cautious, jnp.zeros_like(cautious), gradient, jnp.zeros_like(params))

    def step(self, loss: Objective, params: Array, last: LastStep) -> tuple[Array, LastStep]:
        gradient = jax.grad(loss)(params)
        speed = length(last.velocity)
        step_times_curvature = length(gradient - last.gradient) * reciprocal(speed)
        least_shrink = jnp.maximum((1 + last.growth) ** -0.5, self.momentum)
        shrink = jnp.maximum(2 * step_times_curvature, least_shrink)
        growth = jnp.where(speed > 0, 1 / shrink, 1)
        step_size = growth * last.size
        rule = GradientDescent(step_size, self.momentum)
        params, velocity = rule.step(loss, params, last.velocity)
        return params, LastStep(step_size, growth, gradient, velocity)
