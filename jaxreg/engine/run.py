"""A descent from its options to its result: all that goes before and after the loop."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import jax

from jaxreg.engine.derivatives.descent import run_with_derivatives
from jaxreg.engine.descent.batches import Batches, FullBatch, minibatches
from jaxreg.engine.descent.drive import run_in_stretches
from jaxreg.engine.descent.history import HistoryOption, as_option
from jaxreg.engine.descent.rules import CheckedRule, Rule, checked
from jaxreg.engine.descent.set_up import can_pad, largest_curvature, set_up
from jaxreg.engine.descent.stopping import Stop, choose_stop
from jaxreg.engine.inputs.call import Call, status_of
from jaxreg.engine.inputs.checks import as_count, check_choice
from jaxreg.engine.inputs.user_loss import as_it_is_now
from jaxreg.engine.numerics.tracing import is_traced, without_derivatives
from jaxreg.engine.shortest import shortest_in_own_units
from jaxreg.engine.solution import Solution, Status
from jaxreg.errors import JaxregError
from jaxreg.loss import Loss, Params, rss

if TYPE_CHECKING:
    from jaxreg.solvers.minimise import Loop

SAMPLINGS = ("reshuffle", "once", "replacement", "in_order")


class Failure(NamedTuple):
    """How an eager run ended without arriving."""

    diverged: bool  # or else it ran out of steps
    steps: int
    passes: int
    largest_curvature: Callable[[], float]  # of `rss`, as the descent saw it


Advice: TypeAlias = Callable[[Failure], str]


def plan(
    call: Call,
    rule: Rule,
    *,
    loss: Loss,
    key: Any,
    batch_size: int | None,
    sampling: str,
    atol: Any,
    rtol: Any,
    max_steps: int,
    history: object,
) -> tuple[CheckedRule, Batches, Stop, HistoryOption]:
    """The fields of a `Loop`, checked and in the working precision."""
    option, checked_rule = as_option(history), checked(rule)
    check_choice("sampling", sampling, SAMPLINGS)
    padded = can_pad(call, loss)
    batches: Batches = FullBatch(padded)
    if batch_size is not None:
        n, padded = len(call.given.X), padded and option != "steps"
        batches = minibatches(n, size=batch_size, key=key, sampling=sampling, padded=padded)
    max_passes = math.ceil(as_count("max_steps", max_steps, least=0) / int(batches.per_pass))
    stop = choose_stop(
        checked_rule,
        atol=atol,
        rtol=rtol,
        max_passes=max_passes,
        minibatches=batch_size is not None,
    )
    return call.cast((checked_rule, batches, stop, option))


def run_to_the_end(
    loop: "Loop",
    call: Call,
    *,
    loss: Loss,
    scale: bool,
    init: Params | None,
    shortest: bool,
    advice: Advice,
    throw: bool,
) -> Solution:
    shortest = shortest and bool(scale) and loss is rss and init is None
    init, loss = call.start(init), as_it_is_now(loss)
    problem = set_up(
        call,
        loss=loss,
        scale=scale,
        shortest=shortest,
        padded=loop.batches.padded,
        measures_distance=loop.stop.test != "gradient",
    )
    if call.data.transformed:
        solution = run_with_derivatives(loop, problem, init, call, throw=bool(throw))
    else:
        solution = run_in_stretches(loop, problem, init, call)
    if shortest:
        solution = shortest_in_own_units(solution, call)

    solution = call.result(solution, throw=throw, options=loop)
    if not throw or is_traced(solution.status) or status_of(solution) == Status.CONVERGED:
        return solution

    def curvature() -> float:
        return float(jax.device_get(call.jit(largest_curvature)(without_derivatives(problem))))

    status, steps, passes = jax.device_get((solution.status, solution.steps, solution.passes))
    raise JaxregError(
        advice(Failure(status == Status.DIVERGED.value, int(steps), int(passes), curvature))
    )
