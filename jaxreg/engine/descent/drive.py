"""Drive an eager descent from Python, a compiled stretch of passes at a time.

Between stretches Python can hear Ctrl-C, show progress, and take the history so far.
"""

import time

import jax
import numpy as np

from jaxreg.engine.descent.ends import Loop, report, start
from jaxreg.engine.descent.history import check_length, empty_log, history_of
from jaxreg.engine.descent.messages import progress_line
from jaxreg.engine.descent.objective import Objective
from jaxreg.engine.descent.stopping import MAX_PASSES, RUNNING, Run
from jaxreg.engine.descent.task import Task
from jaxreg.engine.inputs.boundary import Data
from jaxreg.engine.numerics.tracing import compiled
from jaxreg.engine.solution import History, Solution
from jaxreg.loss import Params

STRETCH_SECONDS = 0.25
MAX_GROWTH = 16  # of a stretch over the one before
FIRST_CELLS = 2**28  # read in the first stretch, before its speed is known: a fraction of a second
FIRST_STEPS = 2**11  # likewise
STEP_CELLS = 2**9  # that could be read in the time that any step takes
ROOM_NUMBERS = 2**18  # that a stretch keeps room for, if there is a history
ROOM_PASSES = 512  # likewise


def run_in_stretches(loop: Loop, task: Task, data: Data, init: Params | None) -> Solution:
    run = data.run(_start, loop, task, init)
    per_pass, room = int(loop.batches.per_pass), None
    numbers_per_pass = run.params.size if run.visited is None else run.visited.size
    if loop.history:
        room = int(np.clip(ROOM_NUMBERS // numbers_per_pass, 1, ROOM_PASSES))
    cells_per_pass = task.rows.X.shape[1] * task.rows.y.size + STEP_CELLS * per_pass
    # The shortest run makes one pass and judges it, which is two turns of the loop.
    turns = min(FIRST_CELLS / cells_per_pass, max(FIRST_STEPS / per_pass, 2))

    parts: list[History] = []
    passes = 0
    with progress_line(max_steps=int(loop.stop.max_passes) * per_pass) as show:
        while True:
            began, turns = time.monotonic(), min(max(turns, 1), room or MAX_PASSES)
            run, solution = data.run(_stretch, loop, task, run, np.int32(turns), room)
            run.status.block_until_ready()  # unlike reading it, this hears Ctrl-C
            before, passes = passes, int(np.asarray(run.passes))
            if solution.history is not None:
                check_length(passes * numbers_per_pass)
                entries = (passes - before) * numbers_per_pass // run.params.size
                parts.append(_cut(solution.history, first=1 if parts else 0, last=entries))
            if np.asarray(run.status) != RUNNING:
                break
            show(passes * per_pass, float(run.watch.now))
            if jax.process_count() == 1:  # several must make the same calls, whatever their clocks
                seconds = max(time.monotonic() - began, STRETCH_SECONDS / MAX_GROWTH)
                turns *= STRETCH_SECONDS / seconds

    if not parts:
        return solution
    history = jax.tree.map(lambda *columns: np.concatenate(columns), *parts)
    if not data.on_host:
        history = jax.tree.map(_placed_like, solution.history, history)
    return solution._replace(history=history)


# A rule's state may hold functions of the data, such as `loss`, which cannot outlive the program
# that made them. So only its arrays pass from one stretch to the next.


@compiled
def _start(loop: Loop, task: Task, init: Params | None) -> Run:
    run = start(loop, task.problem(), init)
    return run._replace(state=jax.tree.leaves(run.state))


@compiled
def _stretch(
    loop: Loop, task: Task, run: Run, turns: np.int32, room: int | None
) -> tuple[Run, Solution]:
    problem = task.problem()
    structure = jax.tree.structure(loop.rule.init(Objective.of_all_rows(problem), run.params))
    run = run._replace(state=jax.tree.unflatten(structure, run.state))

    end, log = loop.repeat(problem, run, empty_log(run, limit=turns, room=room))
    solution = report(loop, problem, end)
    if log.iterates is not None:
        history = history_of(problem, run.params, log.iterates, end.passes - run.passes)
        solution = solution._replace(history=history)
    return end._replace(state=jax.tree.leaves(end.state)), solution


def _cut(history: History, first: int, last: int) -> History:
    """A copy, since a view would keep all of the stretch's room."""
    return jax.tree.map(lambda a: np.asarray(a)[first : last + 1].copy(), history)


def _placed_like(model: jax.Array, values: np.ndarray) -> jax.Array:
    return jax.device_put(values, model.sharding if model.committed else None)
