"""Run a descent under `jit`, `vmap` or `grad`: in one piece, and with derivatives.

The loop itself is never differentiated. A run that converged gets the derivatives of the optimum.
Any other gets those of its own steps, from taking them again in a loop of a fixed length, which
reverse mode needs. Neither costs anything unless a derivative is asked for.
"""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.engine.closed_form.wide import fit_wide, fit_wide_by_products
from jaxreg.engine.derivatives.optimum import at_optimum, for_few_rows, nan_if_elsewhere
from jaxreg.engine.descent.ends import Loop, report, start
from jaxreg.engine.descent.history import check_length, empty_log, history_of, recorded
from jaxreg.engine.descent.problem import Problem
from jaxreg.engine.descent.stopping import Run
from jaxreg.engine.descent.task import Task, has_a_short_side
from jaxreg.engine.inputs.boundary import Data
from jaxreg.engine.numerics.tracing import (
    is_traced,
    is_traced_float,
    with_derivatives_of,
    without_derivatives,
)
from jaxreg.engine.solution import Solution
from jaxreg.loss import Params, rss

T = TypeVar("T")
MAX_UNROLLED = 10_000  # passes that an unfinished run is differentiated through, with no history


def run_transformed(
    loop: Loop, task: Task, data: Data, init: Params | None, *, throw: bool
) -> Solution:
    max_passes = int(loop.stop.max_passes)
    unroll = not throw and (bool(loop.history) or max_passes <= MAX_UNROLLED)
    length = max_passes if unroll or loop.history else None  # else a new limit compiles nothing
    solution = data.run(_descend, loop, task, init, length, unroll)
    if solution.history is None or is_traced(solution.passes):
        return solution
    # Under `grad` alone the run's length is known, so its history need not repeat the end.
    entries = 1 + int(solution.steps if loop.history == "steps" else solution.passes)  # type: ignore[arg-type]
    return solution._replace(history=jax.tree.map(lambda a: a[:entries], solution.history))


def _descend(
    loop: Loop, task: Task, init: Params | None, length: int | None, unroll: bool
) -> Solution:
    still_loop, still_task, still_init = without_derivatives((loop, task, init))
    still = still_task.problem()
    first = without_derivatives(start(still_loop, still, still_init))
    room = None
    if loop.history and length is not None:
        check_length(length * recorded(first).size)
        room = length + 1  # the last turn only judges
    log = empty_log(first, limit=loop.stop.max_passes + 1, room=room)
    end, log = still_loop.repeat(still, first, log)
    solution = report(loop, still, end)
    problem = task.differentiable_problem()

    def optimum() -> tuple[Params, Array]:
        return _at_optimum(task, still, end.params)

    def own_steps() -> tuple[Params, Array]:
        theta = _replay(loop, problem, init, end.passes, length)[0].params
        return problem.params(theta), problem.rss(theta)

    if unroll:
        source = jax.lax.cond(solution.ok, optimum, own_steps)
    else:
        source = _nan_unless(solution.ok, optimum(), options=(loop, init))
    params, total = with_derivatives_of(source, (solution.params, solution.rss))
    solution = solution._replace(params=params, rss=total)
    if log.iterates is None:
        return solution

    replayed = _replay(loop, problem, init, end.passes, length)[1]
    iterates = with_derivatives_of(replayed, log.iterates[:-1])
    return solution._replace(history=history_of(problem, problem.theta(init), iterates, end.passes))


def _at_optimum(task: Task, descended: Problem, theta: Array) -> tuple[Params, Array]:
    """Differentiate on standardised data, however the optimum was found."""
    scaled = task._replace(scale=True).differentiable_problem()
    theta = theta if task.scale else scaled.theta(descended.params(theta))
    still = descended if task.scale else without_derivatives(task)._replace(scale=True).problem()
    hessian = still.hessian
    singular = hessian.is_singular()
    outputs = at_optimum(scaled, theta, hessian, singular)
    if task.loss is rss:
        fit = fit_wide if has_a_short_side(task.rows) else fit_wide_by_products
        outputs = for_few_rows(outputs, task.rows, task.terms, where=~singular, fit=fit)
    params, total = outputs
    return nan_if_elsewhere(params, theta, hessian, singular), total


def _replay(
    loop: Loop, problem: Problem, init: Params | None, passes: Array, length: int | None
) -> tuple[Run, Array]:
    """The run's own `passes` again, with the iterates of each of `length` turns."""

    @jax.checkpoint  # reverse mode keeps the state after each pass, and not its residuals
    def turn(run: Run, count: Array) -> tuple[Run, Array]:
        run = jax.lax.cond(count < passes, lambda: loop.one_pass(problem, run), lambda: run)
        return run, recorded(run)

    return jax.lax.scan(turn, start(loop, problem, init), jnp.arange(length or 0))


def _nan_unless(ok: Array, values: T, options: object) -> T:
    """Make the derivatives of a failed run NaN, in the data and in the `options`."""
    floats = [a for a in jax.tree.leaves(options) if is_traced_float(a)]
    of_options = jnp.where(ok, 0, sum(a.sum() for a in floats))
    return jax.tree.map(lambda a: (a + of_options) * jnp.where(ok, 1, jnp.nan), values)
