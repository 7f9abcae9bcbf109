"""The one loop that every descent runs in, for any update rule.

Written for Python, it would be:

    state = rule.init(loss, theta)
    while not stop(jax.grad(loss)(theta)):
        for batch in batches:
            theta, state = rule.step(loss_on(batch), theta, state)

`Loop` is that, in a form that JAX compiles. `theta` holds the intercept and the coefficients in one
array. `loss` is an `Objective`, which calls `rss` of `jaxreg/loss.py` with the data filled in. All
else that this file takes from `engine/` can be left unread.
"""

from functools import partial
from typing import Any, NamedTuple

import jax

from jaxreg.arrays import ArrayLike, Scalar
from jaxreg.engine.descent.batches import Batches, FullBatch
from jaxreg.engine.descent.history import HistoryOption, Log
from jaxreg.engine.descent.problem import Objective, Problem
from jaxreg.engine.descent.rules import CheckedRule, Rule
from jaxreg.engine.descent.stopping import Run, Stop
from jaxreg.engine.inputs.call import prepare
from jaxreg.engine.numerics.backend import replace_if
from jaxreg.engine.numerics.blocks import Rows
from jaxreg.engine.numerics.tracing import any_member, without_derivatives
from jaxreg.engine.run import Advice, Failure, plan, run_to_the_end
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
        loss = Objective(problem)

        def goes_on(carry: tuple[Run, Log]) -> jax.Array:
            run, log = carry
            return any_member(run.running) & ~log.full  # under `vmap` there are many runs

        def turn(carry: tuple[Run, Log]) -> tuple[Run, Log]:
            run, log = carry
            gradient = self.rule.gradient(loss, run.theta, run.state)  # `jax.grad(loss)(theta)`
            run = self.stop.judge(problem, run, gradient)
            known = (run.theta, gradient) if self.steps_from_there else None
            run = replace_if(run.running, partial(self.one_pass, problem, run, known), run)
            return without_derivatives((run, log.add(run)))  # the engine supplies those

        return jax.lax.while_loop(goes_on, turn, (run, log))

    @property
    def steps_from_there(self) -> bool:
        """Whether a step needs the very gradient that the stop has just taken."""
        return isinstance(self.batches, FullBatch) and not self.rule.tracks_gradient

    def one_pass(self, problem: Problem, run: Run, known: Any = None) -> Run:
        """One step of the rule on each batch. Without minibatches, that is one on all the rows."""

        def step(carry: tuple[jax.Array, Any], batch: Rows, share: Scalar) -> tuple[Any, Any]:
            theta, state = self.rule.step(Objective(problem, batch, share, known), *carry)
            return (theta, state), theta if self.history == "steps" else None

        (theta, state), visited = self.batches.sweep(
            step, (run.theta, run.state), problem.data.rows, run.passes
        )
        return run._replace(theta=theta, state=state, passes=run.passes + 1, visited=visited)


def general_advice(failure: Failure) -> str:
    if failure.diverged:
        return (
            f"the rule diverged at step {failure.steps}; lower its step size, "
            "or look for a division by zero"
        )
    return (
        f"the rule had not converged after max_steps={failure.steps}; "
        "raise max_steps or rtol, or change its step size"
    )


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
    ridge: ArrayLike = 0.0,
    intercept: bool = True,
    throw: bool = True,
    shortest: bool = False,
    advice: Advice = general_advice,
) -> Solution:
    """Minimise `loss + ridge * |coef|**2` by an update rule of your own.

    Args:
        rule: A named tuple with `init(loss, params) -> state` and `step(loss, params, state) ->
            (params, state)`. `params` is one array, intercept first. `loss` is a function of it: of
            all the data in `init`, and of the batch in `step`.
        X, y, weights, ridge, intercept, throw: As for `least_squares`.
        batch_size: The rows in a step: by default all of them. With one, the run stops by `rtol` as
            `sgd` does, and `max_steps` is rounded up to whole passes.
        key, sampling: As for `sgd`.
        scale, atol, rtol, max_steps, init, loss, history: As for `gradient_descent`.
        shortest: Whether to end at the solution that `least_squares` picks, if there are many. It
            is for a rule whose steps are sums of gradients.
        advice: A function that words the error of a failed run, from its `steps`, `passes` and
            whether it `diverged`.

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
    centred = bool(scale) and loss is rss
    call = prepare(
        X, y, weights=weights, ridge=ridge, intercept=intercept, may_shift=centred, any_size=True
    )
    parts = plan(
        call,
        rule,
        loss=loss,
        key=key,
        batch_size=batch_size,
        sampling=sampling,
        atol=atol,
        rtol=rtol,
        max_steps=max_steps,
        history=history,
    )
    return run_to_the_end(
        Loop(*parts),
        call,
        loss=loss,
        scale=scale,
        init=init,
        shortest=shortest,
        advice=advice,
        throw=throw,
    )
