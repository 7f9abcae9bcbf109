"""Run a descent under `jit`, `vmap` or `grad`, and give it derivatives.

The loop itself is never differentiated. A run that converged gets the derivatives of the optimum.
Any other gets those of its own steps, from taking them again in a loop of a fixed length, which
reverse mode needs. Neither costs anything unless a derivative is asked for.
"""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from jaxreg.engine.derivatives.optimum import at_optimum, differentiable
from jaxreg.engine.derivatives.wide import Outputs, for_few_rows
from jaxreg.engine.descent.drive import run_in_one_piece, start
from jaxreg.engine.descent.history import history_of, recorded
from jaxreg.engine.descent.problem import Problem, in_columns
from jaxreg.engine.descent.set_up import has_a_short_side
from jaxreg.engine.descent.stopping import Run
from jaxreg.engine.inputs.call import Call
from jaxreg.engine.numerics import tracing
from jaxreg.engine.numerics.backend import length
from jaxreg.engine.numerics.shapes import Flag, Number, Theta
from jaxreg.engine.solution import Solution
from jaxreg.loss import Params, rss

if TYPE_CHECKING:
    from jaxreg.solvers.minimise import Loop

MAX_UNROLLED = 10_000  # passes that an unfinished run is differentiated through, with no history
ELSEWHERE = 1e-3  # of theta's length; with more than this undetermined, it is not the shortest


def run_with_derivatives(
    loop: "Loop", problem: Problem, init: Params | None, call: Call, *, throw: bool
) -> Solution:
    max_passes = int(loop.stop.max_passes)
    unroll = not throw and (bool(loop.history) or max_passes <= MAX_UNROLLED)
    turns = max_passes if unroll or loop.history else None  # else a new limit compiles nothing
    solution = call.jit(_descend)(loop, problem, init, turns, unroll)
    if solution.history is None or tracing.is_traced(solution.passes):
        return solution
    # Under `grad` alone the run's length is known, so its history need not repeat the end.
    last: Any = solution.steps if loop.history == "steps" else solution.passes
    return solution._replace(history=jax.tree.map(lambda a: a[: int(last) + 1], solution.history))


def _descend(
    loop: "Loop", problem: Problem, init: Params | None, turns: int | None, unroll: bool
) -> Solution:
    history_length = turns if loop.history else None
    solution, end, iterates = run_in_one_piece(loop, problem, init, history_length)
    passes: Number = solution.passes
    moving = differentiable(problem)

    def replay() -> tuple[Run, Any]:
        """The run's own passes again, with the iterates of each of the `turns`."""

        @jax.checkpoint  # reverse mode keeps the state after each pass, and not its residuals
        def turn(run: Run, count: Number) -> tuple[Run, Any]:
            run = jax.lax.cond(count < passes, lambda: loop.one_pass(moving, run), lambda: run)
            return run, recorded(run)

        return jax.lax.scan(turn, start(loop, moving, init), jnp.arange(turns or 0))

    def of_own_steps() -> Outputs:
        theta = replay()[0].theta
        return moving.params(theta), moving.rss(theta)

    def of_the_optimum() -> Outputs:
        return _on_standardised_data(problem, end)

    if unroll:
        source = jax.lax.cond(solution.ok, of_the_optimum, of_own_steps)
    else:
        source = _nan_unless(solution.ok, of_the_optimum(), options=(loop, init))
    params, total = tracing.with_derivatives_of(source, (solution.params, solution.rss))
    solution = solution._replace(params=params, rss=total)
    if iterates is None:
        return solution
    iterates = tracing.with_derivatives_of(replay()[1], iterates)
    return solution._replace(history=history_of(moving, moving.theta(init), iterates, passes))


def _on_standardised_data(descended: Problem, theta: Theta) -> Outputs:
    """Differentiate on standardised data, however the optimum was found."""
    problem, data = descended._replace(scaled=True), descended.data
    theta = theta if descended.scaled else problem.theta(descended.params(theta))
    theta = jax.lax.stop_gradient(in_columns(theta))
    curvature = tracing.without_derivatives(problem).centred().curvature
    singular = curvature.is_singular()
    outputs = at_optimum(differentiable(problem), theta, curvature, singular)
    if problem.loss is rss:
        where = ~singular & (data.rows.count() < len(data.precision) + data.intercept)
        outputs = for_few_rows(outputs, data, where, factored=has_a_short_side(data))

    # A run that ended at another of many solutions keeps its value, but its derivative turns NaN.
    away = length(curvature.undetermined(jnp.where(singular, theta, 0)))
    poison = jnp.where(away > ELSEWHERE * length(theta), jnp.nan, 0.0)
    params, total = outputs
    return jax.tree.map(lambda a: a + tracing.derivative_only(a * poison), params), total


def _nan_unless(ok: Flag, outputs: Outputs, options: object) -> Outputs:
    """Make the derivatives of a failed run NaN, in the data and in the `options`."""
    floats = [a for a in jax.tree.leaves(options) if tracing.is_traced(a) and tracing.is_float(a)]
    of_options = jnp.where(ok, 0, sum(a.sum() for a in floats))
    return jax.tree.map(lambda a: (a + of_options) * jnp.where(ok, 1, jnp.nan), outputs)
