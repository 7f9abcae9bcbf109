"""The start and the end of a descent, whichever way its loop is driven."""

from typing import Protocol

import jax
import jax.numpy as jnp

from jaxreg.engine.descent.batches import Batches
from jaxreg.engine.descent.history import HistoryOption, Log
from jaxreg.engine.descent.objective import Objective
from jaxreg.engine.descent.problem import Problem
from jaxreg.engine.descent.rules import CheckedRule
from jaxreg.engine.descent.stopping import Run, Stop, first_run
from jaxreg.engine.numerics.tracing import any_member
from jaxreg.engine.solution import Solution, Status
from jaxreg.loss import Params


class Loop(Protocol):
    """What `solvers/minimise.py` defines."""

    @property
    def rule(self) -> CheckedRule: ...
    @property
    def batches(self) -> Batches: ...
    @property
    def stop(self) -> Stop: ...
    @property
    def history(self) -> HistoryOption: ...
    def one_pass(self, problem: Problem, run: Run) -> Run: ...
    def repeat(self, problem: Problem, run: Run, log: Log) -> tuple[Run, Log]: ...


def start(loop: Loop, problem: Problem, init: Params | None) -> Run:
    loss, params = Objective.of_all_rows(problem), problem.theta(init)
    run = first_run(loss, params, state=loop.rule.init(loss, params))
    if loop.history != "steps":
        return run
    return run._replace(visited=jnp.zeros((loop.batches.per_pass, *params.shape), params.dtype))


def report(loop: Loop, problem: Problem, run: Run) -> Solution:
    """The RSS takes a pass, so a run that is still going has 0."""
    params = problem.params(run.params)
    # Going back to the data's units can overflow.
    overflowed = (run.status == Status.CONVERGED.value) & ~jnp.isfinite(params.intercept).all()
    zero, ended = jnp.zeros_like(problem.loss_unit), any_member(~run.running)
    return Solution(
        params=params,
        rss=jax.lax.cond(ended, problem.rss, lambda _: zero, run.params),
        steps=run.passes.astype(int) * loop.batches.per_pass,
        status=jnp.where(overflowed, Status.NON_FINITE.value, run.status),
        rank=problem.hessian.rank,
        passes=run.passes,
    )
