"""Gradient descent, with optional momentum."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.driver import Plan, descend
from jaxreg.engine.inputs import check_count
from jaxreg.engine.loop import Advance, State
from jaxreg.engine.problem import Problem
from jaxreg.engine.solution import Solution, Status
from jaxreg.engine.step_sizes import follow_curvature, safe_step
from jaxreg.loss import Array, Loss, Params, rss


def _rule(
    problem: Problem, start: Array, momentum: Array, step_size: Array | None = None
) -> tuple[Any, Advance]:
    gradient_of_loss = jax.grad(problem.objective)
    # The curvature of `rss` is the same everywhere. That of a user's loss has to be tracked.
    adapt = step_size is None and not problem.quadratic

    def step(state: State) -> State:
        params, gradient, steps, (velocity, step_size, growth) = state
        velocity = momentum * velocity + gradient
        params = params - step_size * velocity
        new_gradient = gradient_of_loss(params)
        if adapt:
            step_size, growth = follow_curvature(
                step_size, growth, velocity, new_gradient - gradient
            )
        return State(params, new_gradient, steps + 1, (velocity, step_size, growth))

    first = safe_step(problem, start) if step_size is None else step_size
    return (jnp.zeros_like(start), first, jnp.ones_like(first)), step


def gradient_descent(
    X: Array,
    y: Array,
    *,
    step_size: Array | None = None,
    momentum: Array = 0.0,
    scale: bool = True,
    atol: Array = 0.0,
    rtol: Array | None = None,
    max_steps: int = 100_000,
    init: Params | None = None,
    loss: Loss = rss,
    history: bool = False,
    weights: Array | None = None,
    ridge: Array = 0.0,
    intercept: bool = True,
    throw: bool = True,
) -> Solution:
    """Minimise `loss + ridge * |coef|**2` by `params = params - step_size * gradient`.

    With `scale`, the steps are taken on standardised data. The run stops when the gradient's
    length is under `atol`, or under `rtol` times its length at zero. With `rtol` unset it goes on
    to 1e-10, or as far as the precision allows.

    >>> gradient_descent([0, 1, 2], [1, 3, 5]).coef.round(6)
    array([2.])
    """

    def advice(solution: Solution, facts: dict[str, Array]) -> str:
        step_size, curvature = facts["step_size"], facts["curvature"]
        limit = 2 * (1 + facts["momentum"]) / curvature if curvature else np.inf
        if step_size is not None and loss is rss and step_size > limit:
            return (
                f"gradient descent diverges: step_size {step_size:.3g} is above this problem's "
                f"limit of {limit:.3g}; lower it or leave it unset"
            )
        if solution.status == Status.DIVERGED:
            return (
                f"gradient descent diverged at step {solution.steps}; lower step_size or momentum"
            )
        return (
            f"gradient descent had not converged after max_steps={max_steps}; raise max_steps, "
            f"{'add momentum' if scale else 'set scale=True'}, or use least_squares"
        )

    plan = Plan(
        _rule, loss, intercept, scale, history, throw, check_count("max_steps", max_steps, 0)
    )
    numbers = dict(step_size=step_size, momentum=momentum, atol=atol, rtol=rtol, ridge=ridge)
    return descend(plan, (X, y, weights), init, numbers, {}, advice)
