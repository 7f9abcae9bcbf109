"""Start a loop, and drive it to its end: in stretches if it is eager, and else in one piece.

Between stretches Python can hear Ctrl-C, show progress, and take the history so far.
"""

import time
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.descent.history import check_length, empty_log, history_of, recorded
from jaxreg.engine.descent.problem import Objective, Problem
from jaxreg.engine.descent.progress import progress_line
from jaxreg.engine.descent.stopping import MAX_PASSES, RUNNING, Run, first_run
from jaxreg.engine.inputs.call import Call
from jaxreg.engine.numerics.shapes import Theta
from jaxreg.engine.numerics.tracing import any_member, lenient, without_derivatives
from jaxreg.engine.solution import History, Solution, Status
from jaxreg.loss import Params

if TYPE_CHECKING:
    from jaxreg.solvers.minimise import Loop

STRETCH_SECONDS = 0.25
MAX_GROWTH = 16  # of a stretch over the one before
FIRST_CELLS = 2**28  # read in the first stretch, before its speed is known: a fraction of a second
FIRST_STEPS = 2**11  # likewise
STEP_CELLS = 2**9  # that could be read in the time that any step takes
ROOM_NUMBERS = 2**18  # that a stretch keeps room for, if there is a history
ROOM_PASSES = 512  # likewise


def start(loop: "Loop", problem: Problem, init: Params | None) -> Run:
    loss, theta = Objective(problem), problem.theta(init)
    state = loop.rule.init(loss, theta)
    run = first_run(loss, theta, state, test=loop.stop.test, from_zero=init is None)
    if loop.history != "steps":
        return run
    return run._replace(visited=jnp.zeros((loop.batches.per_pass, *theta.shape), theta.dtype))


def _report(loop: "Loop", problem: Problem, run: Run) -> Solution:
    """The RSS takes a pass, so a run that is still going has 0."""
    params, ended = problem.params(run.theta), any_member(~run.running)
    # Going back to the data's units can overflow.
    overflowed = (run.status == Status.CONVERGED.value) & ~jnp.isfinite(params.intercept).all()
    return Solution(
        params=params,
        rss=jax.lax.cond(ended, problem.rss, lambda theta: jnp.zeros((), theta.dtype), run.theta),
        steps=run.passes.astype(int) * loop.batches.per_pass,
        status=jnp.where(overflowed, Status.NON_FINITE.value, run.status),
        rank=None if problem.factor is None else problem.factor.rank,
        passes=run.passes,
    )


def run_in_one_piece(
    loop: "Loop", problem: Problem, init: Params | None, history_length: int | None
) -> tuple[Solution, Theta, Any]:
    """The solution, its `theta`, and the iterates of each pass. None has derivatives."""
    loop, problem, init = without_derivatives((loop, problem, init))

    def run(problem: Problem) -> tuple[Solution, Theta, Any]:
        first, room = without_derivatives(start(loop, problem, init)), None
        if history_length is not None:
            check_length(history_length * recorded(first).size)
            room = history_length + 1  # the last turn only judges
        end, log = loop.repeat(problem, first, empty_log(first, loop.stop.max_passes + 1, room))
        return _report(loop, problem, end), end.theta, None if room is None else log.iterates[:-1]

    if not problem.centres_on_the_way:
        return run(problem.centred())
    return jax.lax.cond(
        any_member(problem.moments.has_large_offsets),
        lambda: run(problem._replace(centres_in_blocks=True)),
        lambda: run(problem._replace(centres_in_blocks=False)),
    )


@lenient()
def run_in_stretches(loop: "Loop", problem: Problem, init: Params | None, call: Call) -> Solution:
    run, rows = call.jit(_start)(loop, problem, init), problem.data.rows
    per_pass, room = int(loop.batches.per_pass), None
    numbers_per_pass = run.theta.size if run.visited is None else run.visited.size
    if loop.history:
        room = int(np.clip(ROOM_NUMBERS // numbers_per_pass, 1, ROOM_PASSES))
    cells_per_pass = rows.X.shape[1] * rows.y.size + STEP_CELLS * per_pass
    # The shortest run makes one pass and judges it, which is two turns of the loop.
    turns = min(FIRST_CELLS / cells_per_pass, max(FIRST_STEPS / per_pass, 2))

    parts: list[History] = []
    passes = 0
    with progress_line(max_steps=int(loop.stop.max_passes) * per_pass) as show:
        while True:
            began, turns = time.monotonic(), min(max(turns, 1), room or MAX_PASSES)
            run, solution = call.jit(_stretch)(loop, problem, run, np.int32(turns), room)
            run.status.block_until_ready()  # unlike reading it, this hears Ctrl-C
            before, passes = passes, int(np.asarray(run.passes))
            if solution.history is not None:
                check_length(passes * numbers_per_pass)
                entries = (passes - before) * numbers_per_pass // run.theta.size
                parts.append(_cut(solution.history, first=1 if parts else 0, last=entries))
            if np.asarray(run.status) != RUNNING:
                break
            show(passes * per_pass, float(run.norms.now))
            if jax.process_count() == 1:  # several must make the same calls, whatever their clocks
                seconds = max(time.monotonic() - began, STRETCH_SECONDS / MAX_GROWTH)
                turns *= STRETCH_SECONDS / seconds

    if not parts:
        return solution
    history = jax.tree.map(lambda *columns: np.concatenate(columns), *parts)
    if not call.on_host:
        history = jax.tree.map(_placed_like, solution.history, history)
    return solution._replace(history=history)


# A rule's state may hold functions of the data, such as `loss`, which cannot outlive the program
# that made them. So only its arrays pass from one stretch to the next.


def _start(loop: "Loop", problem: Problem, init: Params | None) -> Run:
    run = start(loop, problem.centred(), init)
    return run._replace(state=jax.tree.leaves(run.state))


def _stretch(
    loop: "Loop", problem: Problem, run: Run, turns: np.int32, room: int | None
) -> tuple[Run, Solution]:
    problem = problem.centred()
    structure = jax.tree.structure(loop.rule.init(Objective(problem), run.theta))
    run = run._replace(state=jax.tree.unflatten(structure, run.state))

    end, log = loop.repeat(problem, run, empty_log(run, limit=turns, room=room))
    solution = _report(loop, problem, end)
    if log.iterates is not None:
        history = history_of(problem, run.theta, log.iterates, end.passes - run.passes)
        solution = solution._replace(history=history)
    return end._replace(state=jax.tree.leaves(end.state)), solution


def _cut(history: History, first: int, last: int) -> History:
    """A copy, since a view would keep all of the stretch's room."""
    return jax.tree.map(lambda a: np.asarray(a)[first : last + 1].copy(), history)


def _placed_like(model: jax.Array, values: np.ndarray) -> jax.Array:
    return jax.device_put(values, model.sharding if model.committed else None)
