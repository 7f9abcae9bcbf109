"""Conjugate gradients: descent on the RSS with no step size, in directions that undo no step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.arrays import ArrayLike, Scalar
from jaxreg.engine.descent.history import HistoryOption
from jaxreg.engine.descent.problem import Objective
from jaxreg.engine.numerics.backend import length, reciprocal, replace_if
from jaxreg.engine.run import Failure
from jaxreg.engine.solution import Solution
from jaxreg.errors import JaxregError
from jaxreg.loss import Loss, Params, rss
from jaxreg.solvers.minimise import minimise


class Heading(NamedTuple):
    gradient: Array
    direction: Array


class ConjugateGradient(NamedTuple):
    """Go to the lowest point along a line, and then turn so as to stay lowest along that line.

    The RSS is a quadratic, so its gradient changes at a constant rate along any line. That rate is
    the Hessian times the line's direction, and one such product is all that a step costs.
    """

    def init(self, loss: Objective, params: Array) -> Heading:
        gradient = jax.grad(loss)(params)
        return Heading(gradient, direction=-gradient)

    def step(self, loss: Objective, params: Array, old: Heading) -> tuple[Array, Heading]:
        along = old.direction * reciprocal(length(old.direction))  # `reciprocal` is 0 at 0
        _, rate = jax.jvp(jax.grad(loss), (params,), (along,))
        slope, curvature = jnp.vdot(old.gradient, along), jnp.vdot(rate, along)
        distance = -slope * reciprocal(curvature)

        gradient = old.gradient + distance * rate
        momentum = (length(gradient) * reciprocal(length(old.gradient))) ** 2
        direction = momentum * old.direction - gradient
        return params + distance * along, Heading(gradient, direction)


def conjugate_gradient(
    X: ArrayLike,
    y: ArrayLike,
    *,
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
    """Minimise `rss + ridge * |coef|**2` by conjugate gradients, which need no step size.

    Its steps grow with the root of the condition number, and those of `gradient_descent` with the
    number itself. Steps after it has arrived do no harm.

    Args:
        X, y, weights, ridge, intercept, throw: As for `least_squares`.
        scale, atol, rtol, max_steps, init, history: As for `gradient_descent`.
        loss: It must be `rss`, since the steps rely on a constant Hessian.

    >>> fit = conjugate_gradient([[0, 1], [1, 0], [2, 2], [3, 1]], [4, 3, 11, 10])
    >>> print(fit.steps, fit.coef.round(6))
    2 [2. 3.]
    """
    if loss is not rss:
        raise JaxregError(
            "conjugate_gradient takes only the loss rss, since its steps rely on a constant "
            "Hessian; for another loss use gradient_descent, or optax_descent with optax.lbfgs()"
        )

    def advice(failure: Failure) -> str:
        remedy = "add a ridge, compute in float64, or use least_squares"
        remedy = remedy if scale else "set scale=True, or use least_squares"
        if failure.diverged:
            return f"conjugate gradients diverged at step {failure.steps}; {remedy}"
        return (
            f"conjugate gradients had not converged after max_steps={max_steps}; "
            f"raise max_steps, {remedy}"
        )

    return minimise(
        WithRestarts(ConjugateGradient()),
        X,
        y,
        scale=scale,
        atol=atol,
        rtol=rtol,
        max_steps=max_steps,
        init=init,
        history=history,
        weights=weights,
        ridge=ridge,
        intercept=intercept,
        throw=throw,
        shortest=True,
        advice=advice,
    )


DRIFT = 1000  # roundings of the first gradient, which the updates to it are sure to stay within


class Cycle(NamedTuple):
    heading: Heading
    drift: Array  # how far its gradient may be from the true one
    rounding: Array  # of each entry of the true one

    @property
    def is_spent(self) -> Array:
        return (abs(self.heading.gradient) <= self.rounding).all()


class WithRestarts(NamedTuple):
    """Start afresh from the true gradient when all that is left of the updated one is rounding.

    Otherwise the rule would go on to fit that rounding, and on collinear columns it would diverge.
    """

    rule: ConjugateGradient

    def init(self, loss: Objective, params: Array) -> Cycle:
        heading = self.rule.init(loss, params)
        drift = DRIFT * jnp.finfo(params.dtype).eps * length(heading.gradient)
        return Cycle(heading, drift, rounding=loss.gradient_rounding(params))

    def step(self, loss: Objective, params: Array, cycle: Cycle) -> tuple[Array, Cycle]:
        restart = cycle.is_spent | (length(cycle.heading.gradient) <= cycle.drift)
        cycle = replace_if(restart, lambda: self.init(loss, params), cycle)
        params, heading = self.rule.step(loss, params, cycle.heading)
        return params, cycle._replace(heading=heading)

    def tracked_gradient(self, cycle: Cycle) -> Array:
        """With this, the loop takes no gradient of its own until the run seems to be over."""
        return jnp.where(cycle.is_spent, 0, cycle.heading.gradient)
