"""Stochastic gradient descent."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.engine.batches import check_sampling, sweep
from jaxreg.engine.driver import Plan, descend
from jaxreg.engine.inputs import as_rows, check_count
from jaxreg.engine.loop import Advance, State
from jaxreg.engine.problem import Problem
from jaxreg.engine.solution import Solution, Status
from jaxreg.engine.step_sizes import Tuner
from jaxreg.errors import JaxregError
from jaxreg.linalg.rows import Rows
from jaxreg.loss import Array, Loss, Params, rss

Schedule = Callable[[Array], Array]


def _rule(
    problem: Problem,
    start: Array,
    key: Array,
    batch_size: int,
    sampling: str,
    average: bool,
    schedule: Schedule | None,
    step_size: Array | None = None,
    burn_in: Array | None = None,
) -> tuple[Any, Advance]:
    gradient_of_loss = jax.grad(problem.objective)

    def step(carry: Any, batch: Rows) -> Any:
        params, lag, tuner, count = carry
        gradient = gradient_of_loss(params, batch)
        tuner = tuner.update(params - start, gradient)
        size = (schedule or tuner.step_size)(count) if step_size is None else step_size
        move = jnp.asarray(size, params.dtype) * gradient
        # The average is kept as `params + lag`: added to itself, late updates would round away.
        lag = (1 - _share(count.astype(params.dtype), burn_in)) * (lag + move) if average else lag
        return params - move, lag, tuner, count + 1

    def one_pass(state: State) -> State:
        carry = sweep(step, state.memory, problem.rows, key, state.steps, batch_size, sampling)
        params, lag, _, count = carry
        return State(params + lag, gradient_of_loss(params + lag), count, carry)

    tuner = Tuner.start(problem, batch_size)
    return (start, jnp.zeros_like(start), tuner, jnp.zeros((), int)), one_pass


def _share(count: Array, burn_in: Array | None) -> Array:
    """The newest iterate's share of the average. With no burn-in, early ones fade out instead."""
    return 4 / (count + 4) if burn_in is None else 1 / jnp.maximum(count + 1 - burn_in, 1)


def sgd(
    X: Array,
    y: Array,
    *,
    key: Array,
    step_size: Array | Schedule | None = None,
    batch_size: int | None = None,
    sampling: str = "reshuffle",
    average: bool = True,
    burn_in: int | None = None,
    scale: bool = True,
    rtol: Array = 1e-4,
    max_passes: int | None = None,
    init: Params | None = None,
    loss: Loss = rss,
    history: bool = False,
    weights: Array | None = None,
    ridge: Array = 0.0,
    intercept: bool = True,
    throw: bool = True,
) -> Solution:
    """Minimise `loss + ridge * |coef|**2` by steps along the gradient of one batch at a time.

    `step_size` is a number, or a function of the step count; it multiplies the gradient summed
    over the batch. `sampling` is "reshuffle" (each pass), "once" or "replacement". The answer is
    the `average` of the iterates, less the first `burn_in`. After each pass the run stops if the
    whole data set shows the RSS to be within a fraction `rtol` of its minimum.

    >>> sgd([0, 1, 2], [1, 3, 5], key=jax.random.key(0)).coef.round(3)
    array([2.])
    """
    check_sampling(key, sampling)
    if burn_in is not None and not average:
        raise JaxregError("burn_in applies to the average; leave it unset, or set average=True")
    rows = as_rows(X, y, weights)
    n = max(len(rows.X), 1)
    batch_size = min(max(n // 256, 1), 256) if batch_size is None else batch_size
    max_passes = min(max(20_000_000 // n, 200), 200_000) if max_passes is None else max_passes

    def advice(solution: Solution, _: Array) -> str:
        if solution.status == Status.DIVERGED:
            return f"SGD diverged in pass {solution.passes}; lower step_size or leave it unset"
        remedy = "set scale=True" if not scale else "leave step_size and average at their defaults"
        defaults = scale and average and step_size is None
        return (
            f"SGD was not yet within rtol of the minimum after max_passes={max_passes}; "
            f"raise either, or {'use least_squares' if defaults else remedy}"
        )

    plan = Plan(
        _rule,
        loss,
        intercept,
        scale,
        history,
        throw,
        check_count("max_passes", max_passes, 0),
        True,
    )
    schedule, constant = (step_size, None) if callable(step_size) else (None, step_size)
    numbers = dict(step_size=constant, burn_in=burn_in, rtol=rtol, ridge=ridge)
    settings = dict(key=key, sampling=sampling, average=bool(average), schedule=schedule)
    settings["batch_size"] = min(check_count("batch_size", batch_size, 1), n)
    return descend(plan, rows, init, numbers, settings, advice)
