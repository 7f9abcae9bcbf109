"""The one loop that every descent runs in, for any update rule.

Written for Python, it would be:

    state = rule.init(loss, params)
    while not stop(jax.grad(loss)(params)):
        for batch in batches:
            params, state = rule.step(loss_on(batch), params, state)

`Loop` is that, in a form that JAX compiles. `loss` is `rss` from `jaxreg/loss.py`, with the data
filled in. What this file takes from `engine/` can be left unread.
"""

import math
from typing import Any, NamedTuple

import jax

from jaxreg.arrays import ArrayLike, Scalar
from jaxreg.engine.derivatives.descent import run_transformed
from jaxreg.engine.descent import messages
from jaxreg.engine.descent.batches import Batches, choose_batches
from jaxreg.engine.descent.drive import run_in_stretches
from jaxreg.engine.descent.history import HistoryOption, Log, as_option
from jaxreg.engine.descent.objective import Objective
from jaxreg.engine.descent.problem import Batch, Problem
from jaxreg.engine.descent.rules import CheckedRule, Rule, checked
from jaxreg.engine.descent.stopping import FULL_BATCH_RTOL, Run, Stop, choose_stop
from jaxreg.engine.descent.task import can_pad, is_centred, set_task
from jaxreg.engine.inputs.boundary import admit
from jaxreg.engine.inputs.checks import as_count
from jaxreg.engine.numerics.tracing import any_member, is_traced, without_derivatives
from jaxreg.engine.shortest import AlongGradients, shortest_in_own_units
from jaxreg.engine.solution import Solution
from jaxreg.loss import Loss, Params, rss


class Loop(NamedTuple):
    rule: CheckedRule
    batches: Batches
    stop: Stop
    history: HistoryOption

    def repeat(self, problem: Problem, run: Run, log: Log) -> tuple[Run, Log]:
        """Judge the gradient on all the data, and make a pass, until the run ends.

        `log` keeps any history. When it is full, the engine lets Python run, and calls again.
        """
        loss = Objective.of_all_rows(problem)

        def goes_on(carry: tuple[Run, Log]) -> jax.Array:
            run, log = carry
            return any_member(run.running) & ~log.full  # under `vmap` there are many runs

        def turn(carry: tuple[Run, Log]) -> tuple[Run, Log]:
            run, log = carry
            gradient = self.rule.gradient(loss, run.params, run.state)  # `jax.grad(loss)(params)`
            run = self.stop.judge(problem, run, gradient)
            run = self.batches.unless_ended(run, lambda run: self.one_pass(problem, run))
            return without_derivatives((run, log.add(run)))  # the engine supplies those

        return jax.lax.while_loop(goes_on, turn, (run, log))

    def one_pass(self, problem: Problem, run: Run) -> Run:
        """One step of the rule on each batch. Without minibatches, that is one on all the rows."""

        def step(carry: tuple[jax.Array, Any], batch: Batch) -> tuple[Any, jax.Array | None]:
            params, state = carry
            params, state = self.rule.step(Objective(problem, batch), params, state)
            return (params, state), params if self.history == "steps" else None

        (params, state), visited = self.batches.sweep(
            step, (run.params, run.state), problem.rows, run.passes
        )
        return run._replace(params=params, state=state, passes=run.passes + 1, visited=visited)


def minimise(
    rule: Rule,
    X: ArrayLike,
    y: ArrayLike,
    *,
    key: jax.Array | None = None,
    batch_size: int | None = None,
    sampling: str = "reshuffle",
    scale: bool = True,
    atol: Scalar = 0.0,
    rtol: Scalar | None = None,
    max_steps: int = 100_000,
    init: Params | None = None,
    loss: Loss = rss,
    history: HistoryOption = False,
    weights: ArrayLike | None = None,
    ridge: Scalar = 0.0,
    intercept: bool = True,
    throw: bool = True,
) -> Solution:
    """Minimise `loss + ridge * |coef|**2` by an update rule of your own.

    A rule is a named tuple with two methods. In both, `params` is one array, intercept first, and
    `loss` is a function of it: of all the data in `init`, and of the current batch in `step`.

    On the full batch the run stops as `gradient_descent` does. With a `batch_size` and a `key` it
    stops as `sgd` does, and `max_steps` is rounded up to whole passes.

    >>> class Plain(NamedTuple):
    ...     step_size: float
    ...
    ...     def init(self, loss, params):
    ...         return None
    ...
    ...     def step(self, loss, params, state):
    ...         return params - self.step_size * jax.grad(loss)(params), state
    >>> minimise(Plain(0.1), [0, 1, 2], [1, 3, 5]).coef.round(6)
    array([2.])
    """
    data = admit(X, y, weights, recentre=intercept and is_centred(loss, scale), limited=False)
    history, checked_rule = as_option(history), checked(rule)
    tracked = checked_rule.tracks_gradient
    padded = can_pad(data, loss) and (batch_size is None or history != "steps")
    batches = choose_batches(
        len(data.rows.X), batch_size, key, sampling, padded=padded, shares_gradient=not tracked
    )
    stop = choose_stop(
        atol=atol,
        rtol=rtol,
        default_rtol=getattr(rule, "default_rtol", FULL_BATCH_RTOL),
        max_passes=math.ceil(as_count("max_steps", max_steps, least=0) / int(batches.per_pass)),
        minibatches=batch_size is not None,
        estimates=tracked,
    )
    loop = data.cast(Loop(checked_rule, batches, stop, history))
    init, terms = data.start(init), data.terms(ridge, intercept)
    shortest = isinstance(rule, AlongGradients) and is_centred(loss, scale) and init is None
    task = set_task(data, terms, loss=loss, scale=scale, shortest=shortest, padded=padded)

    if data.transformed:
        solution = run_transformed(loop, task, data, init, throw=bool(throw))
    else:
        solution = run_in_stretches(loop, task, data, init)
    if shortest:
        solution = shortest_in_own_units(solution, data, terms)

    solution = data.deliver(solution, options=(loop, terms.ridge), throw=throw)
    if throw and not is_traced(solution.status) and not solution.ok:
        raise messages.not_converged(
            solution,
            diverged="the rule diverged at step {steps}; lower its step size, "
            "or look for a division by zero",
            out_of_steps=f"the rule had not converged after max_steps={max_steps}; "
            "raise max_steps or rtol, or change its step size",
        )
    return solution
