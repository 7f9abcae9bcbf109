"""The loop that every iterative solver runs in: stopping, status and history, written once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.problem import Problem
from jaxreg.engine.solution import History, Status
from jaxreg.engine.stopping import Stop
from jaxreg.linalg.frame import length, length_near
from jaxreg.loss import Array

RUNNING = -1
BLOW_UP = 1e6  # times the first gradient; no convergent run overshoots by so much


class State(NamedTuple):
    theta: Array
    gradient: Array  # of the objective on the whole data set, at `theta`
    steps: Array
    memory: Any  # whatever else the update rule carries


Advance = Callable[[State], State]  # one pass over the data


class Progress(NamedTuple):
    state: State
    passes: Array
    status: Array


def iterate(
    problem: Problem,
    state: State,
    advance: Advance,
    converged: Stop,
    at_zero: Array,
    max_passes: int,
    stepwise: bool,
) -> tuple[Progress, History | None]:
    """Advance until the run ends. A `stepwise` run has a history and can be differentiated."""
    fixed = jax.lax.stop_gradient
    first_norm = fixed(jnp.maximum(at_zero, length(state.gradient)))

    def judge(state: State, passes: Array) -> Progress:
        theta, gradient = fixed((state.theta, state.gradient))
        norm = length_near(gradient, first_norm)
        status = jnp.where(passes == max_passes, Status.MAX_STEPS.value, RUNNING)
        status = jnp.where(norm > BLOW_UP * first_norm, Status.DIVERGED.value, status)
        status = jnp.where(converged(theta, gradient, norm), Status.CONVERGED.value, status)
        broken = jnp.where(passes == 0, Status.NON_FINITE.value, Status.DIVERGED.value)
        status = jnp.where(jnp.isfinite(norm), status, broken)
        return Progress(state, passes, status.astype(np.int32))

    def running(progress: Progress) -> Array:
        return progress.status == RUNNING

    def proceed(progress: Progress) -> Progress:
        return judge(advance(progress.state), progress.passes + 1)

    start = judge(state, jnp.zeros((), np.int32))
    if not stepwise:
        return jax.lax.while_loop(running, lambda p: fixed(proceed(p)), fixed(start)), None

    def with_entry(progress: Progress) -> tuple[Progress, History]:
        theta, gradient, *_ = progress.state
        params = problem.like_y(problem.frame.to_params(theta))
        return progress, History(params, problem.rss(theta), length(gradient))

    @jax.checkpoint  # keep only the state of each pass for reverse mode, not its residuals
    def record(carry: tuple[Progress, History], _: None) -> tuple[Any, History]:
        carry = jax.lax.cond(
            running(carry[0]), lambda: with_entry(proceed(carry[0])), lambda: carry
        )
        return carry, carry[1]

    first = with_entry(start)
    (end, _), entries = jax.lax.scan(record, first, length=max_passes)
    return end, jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), first[1], entries)
