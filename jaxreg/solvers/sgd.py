"""Stochastic gradient descent: the rule, and the pieces that choose its step and average it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.arrays import ArrayLike, Scalar, WithDtypes, column_dtypes
from jaxreg.engine.descent.history import HistoryOption
from jaxreg.engine.descent.problem import Objective
from jaxreg.engine.descent.rules import Rule
from jaxreg.engine.inputs.checks import as_count, as_number, as_rows
from jaxreg.engine.run import Failure
from jaxreg.engine.solution import Solution
from jaxreg.errors import JaxregError
from jaxreg.loss import Loss, Params, rss
from jaxreg.solvers.minimise import minimise

Schedule: TypeAlias = Callable[[Array], Scalar]  # from the step count to a step size

DEFAULT_BATCHES = 256  # in a pass, until each has MAX_DEFAULT_BATCH rows
MAX_DEFAULT_BATCH = 256
DEFAULT_ROW_VISITS = 20_000_000  # up to half a minute's work
DEFAULT_PASSES = (200, 200_000)  # the least and the most that those visits are spread over


class SGD(NamedTuple):
    """Plain gradient descent. What is stochastic is `loss`, which is of one random batch."""

    step_size: Scalar

    def init(self, loss: Objective, params: Array) -> None:
        return None

    def step(self, loss: Objective, params: Array, state: None) -> tuple[Array, None]:
        gradient = jax.grad(loss)(params)
        return params - self.step_size * gradient, None


def sgd(
    X: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    step_size: Scalar | Schedule | None = None,
    batch_size: int | None = None,
    sampling: str = "reshuffle",
    average: bool = True,
    burn_in: int | None = None,
    scale: bool = True,
    rtol: Scalar = 1e-4,
    max_passes: int | None = None,
    init: Params | None = None,
    loss: Loss = rss,
    history: HistoryOption = False,
    weights: ArrayLike | None = None,
    ridge: ArrayLike = 0.0,
    intercept: bool = True,
    throw: bool = True,
) -> Solution:
    """Minimise `loss + ridge * |coef|**2` by steps along the gradient of one batch at a time.

    Args:
        X, y, weights, ridge, intercept, throw: As for `least_squares`.
        key: A JAX random key. Only `sampling="in_order"` needs none.
        step_size: What the gradient, summed over the batch, is multiplied by: a number, or a
            function of the step count, such as an optax schedule. The default tunes itself.
        batch_size: The rows in a step: by default `n // 256`, from 1 to 256. Rows left over make a
            last, smaller batch.
        sampling: "reshuffle" before each pass, shuffle "once", draw with "replacement", or take the
            rows "in_order".
        average: Whether to return the average of the iterates, which cancels their noise.
        burn_in: Average evenly after this many steps. Unset, step `t` weighs about `t**3`.
        rtol: Stop when all the rows show the objective within this fraction of its minimum.
        max_passes: Reaching it is a failure. The default is 20 million rows' worth, from 200 to
            200,000 passes.
        scale, init, loss, history: As for `gradient_descent`.

    >>> sgd([0, 1, 2], [1, 3, 5], key=jax.random.key(0)).coef.round(3)
    array([2.])
    """
    given = as_rows(X, y, weights)
    X, n = WithDtypes(given.X, column_dtypes(X)), max(len(given.X), 1)
    if batch_size is None:
        batch_size = default_batch_size(n)
    batch_size = min(as_count("batch_size", batch_size, least=1), n)
    if max_passes is None:
        max_passes = default_max_passes(n)

    rule: Rule
    if step_size is None:
        rule = WithSelfTuningStep()
    elif callable(step_size):
        rule = WithSchedule(step_size)
    else:
        rule = SGD(as_number("step_size", step_size))
    if average:
        rule = Averaged(rule, None if burn_in is None else as_number("burn_in", burn_in))
    elif burn_in is not None:
        raise JaxregError("burn_in applies to the average; leave it unset, or set average=True")

    def advice(failure: Failure) -> str:
        if failure.diverged:
            return f"SGD diverged in pass {failure.passes}; lower step_size or leave it unset"
        if not scale:
            remedy = "set scale=True"
        elif step_size is not None or not average:
            remedy = "leave step_size and average at their defaults"
        elif loss is rss:
            remedy = "use least_squares"
        else:
            remedy = "check that the loss is a sum over rows, and not a mean"
        return (
            f"SGD was not yet within rtol of the minimum after max_passes={failure.passes}; "
            f"raise either, or {remedy}"
        )

    return minimise(
        rule,
        X,
        given.y,
        key=key,
        batch_size=batch_size,
        sampling=sampling,
        scale=scale,
        rtol=rtol,
        max_steps=as_count("max_passes", max_passes, least=0) * math.ceil(n / batch_size),
        init=init,
        loss=loss,
        history=history,
        weights=given.weights,
        ridge=ridge,
        intercept=intercept,
        throw=throw,
        shortest=True,
        advice=advice,
    )


def default_batch_size(n_rows: int) -> int:
    return min(max(n_rows // DEFAULT_BATCHES, 1), MAX_DEFAULT_BATCH)


def default_max_passes(n_rows: int) -> int:
    return min(max(DEFAULT_ROW_VISITS // n_rows, DEFAULT_PASSES[0]), DEFAULT_PASSES[1])


class WithSchedule(NamedTuple):
    """SGD whose step size is a function of the steps taken so far."""

    schedule: Schedule

    def init(self, loss: Objective, params: Array) -> int:
        return 0

    def step(self, loss: Objective, params: Array, count: Array) -> tuple[Array, Array]:
        step_size = jnp.asarray(self.schedule(count), params.dtype)
        params, _ = SGD(step_size).step(loss, params, None)
        return params, count + 1


FADE = 4  # how fast a running mean forgets its start
FIRST_MOVE = 0.1  # of the radius
DECAY = 6  # under the cap, the flattest direction's error falls as steps**-DECAY


def fading(count: Array) -> Array:
    """The newest term's share of a running mean in which term t weighs about `t**(FADE - 1)`."""
    return FADE / (count + FADE)


class Tuning(NamedTuple):
    steps: Any
    start: Array
    squared_distance: Array  # the farthest from `start` so far
    squared_gradients: Any  # their sum so far
    flattest: Array  # the smallest curvature of a batch, averaged over the recent ones


class WithSelfTuningStep(NamedTuple):
    """SGD's default step, "distance over gradients" (Ivgi, Hinder and Carmon, 2023).

        step_size = (the farthest distance from the start) / sqrt(sum of |gradient|**2)

    It needs no tuning, and shrinks as noise builds up. With little noise it hardly shrinks, and a
    long step biases the average of shuffled passes. So it is also kept under
    `DECAY / (smallest curvature * steps)`, which even the flattest direction has time to follow.
    """

    def init(self, loss: Objective, params: Array) -> Tuning:
        return Tuning(
            steps=0,
            start=params,
            squared_distance=(FIRST_MOVE * loss.radius()) ** 2,
            squared_gradients=0.0,
            flattest=jnp.zeros_like(loss.smallest_curvature(params)),
        )

    def step(self, loss: Objective, params: Array, old: Tuning) -> tuple[Array, Tuning]:
        count = old.steps.astype(params.dtype)
        share = fading(count)
        new = old._replace(
            steps=old.steps + 1,
            squared_distance=jnp.maximum(old.squared_distance, ((params - old.start) ** 2).sum()),
            squared_gradients=old.squared_gradients + (jax.grad(loss)(params) ** 2).sum(),
            flattest=(1 - share) * old.flattest + share * loss.smallest_curvature(params),
        )
        gradients = jnp.where(new.squared_gradients > 0, new.squared_gradients, 1)
        step_size = jnp.sqrt(new.squared_distance / gradients)
        over_cap = step_size * new.flattest.min() * (count + 1) / DECAY
        params, _ = SGD(step_size / jnp.maximum(over_cap, 1)).step(loss, params, None)
        return params, new


class Averaging(NamedTuple):
    steps: Any
    iterate: Array
    lag: Array  # the average less the iterate
    inner: Any  # the state of the rule


class Averaged(NamedTuple):
    """Polyak's average of any rule's iterates, which cancels their noise.

        average = (1 - share) * average + share * iterate

    After a `burn_in`, all iterates weigh the same. With none, the early ones fade out instead.
    """

    rule: Rule
    burn_in: Scalar | None = None

    def init(self, loss: Objective, params: Array) -> Averaging:
        return Averaging(0, params, lag=jnp.zeros_like(params), inner=self.rule.init(loss, params))

    def step(self, loss: Objective, average: Array, old: Averaging) -> tuple[Array, Averaging]:
        iterate, inner = self.rule.step(loss, old.iterate, old.inner)
        count = old.steps.astype(iterate.dtype)
        if self.burn_in is None:
            share = fading(count)
        else:
            share = 1 / jnp.maximum(count + 1 - self.burn_in, 1)
        # Late updates would round away if they were added to the average itself.
        lag = (1 - share) * (old.lag + (old.iterate - iterate))
        return iterate + lag, Averaging(old.steps + 1, iterate, lag, inner)
