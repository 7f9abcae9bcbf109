"""From an update rule to a solver: set up the problem, run the loop, and report."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from jaxreg.engine.boundary import solve
from jaxreg.engine.derivatives import with_derivatives
from jaxreg.engine.loop import Advance, State, iterate
from jaxreg.engine.problem import Problem, pose
from jaxreg.engine.solution import Solution, Status
from jaxreg.engine.stopping import small_excess, small_gradient
from jaxreg.errors import JaxregError
from jaxreg.linalg.factorise import factorise
from jaxreg.linalg.frame import length
from jaxreg.linalg.rows import Rows
from jaxreg.loss import Array, Loss, Params, rss
from jaxreg.tracing import compiled, under_transform

MAX_UNROLLED = 10_000  # passes that an unfinished run can be differentiated through
MAX_HISTORY = 2**28  # numbers in a history

# Given the problem, the starting point and its own options, a rule returns its memory and its step.
Rule = Callable[..., tuple[Any, Advance]]


class Plan(NamedTuple):
    """The settings that all iterative solvers have."""

    rule: Rule
    loss: Loss
    intercept: bool
    scale: bool
    history: bool
    throw: bool
    max_passes: int
    stochastic: bool = False  # stop on the excess RSS, since the gradient stays noisy
    usual_rtol: float = 1e-10


def descend(
    plan: Plan,
    data: tuple[Any, Any, Any],
    init: Params | None,
    numbers: dict[str, Any],
    settings: dict[str, Any],
    advice: Callable[[Solution, Any], str],
) -> Solution:
    """Run `plan.rule`, which gets `settings` and all `numbers` but `ridge`, `atol` and `rtol`."""
    # A NumPy bool would be traced, and these decide what is compiled.
    plan = Plan._make(bool(v) if isinstance(v, np.bool) else v for v in plan)
    settings = {"plan": plan, "transformed": under_transform(), **settings}
    recentre = plan.intercept and plan.scale and plan.loss is rss
    return solve(
        _set_up,
        data,
        numbers,
        settings,
        throw=plan.throw,
        recentre=recentre,
        init=init,
        advice=advice,
    )


def _set_up(
    rows: Rows,
    init: Params | None,
    plan: Plan,
    transformed: bool,
    ridge: Array,
    atol: Array = 0.0,
    rtol: Array | None = None,
    **options: Any,
) -> tuple[Solution, dict[str, Array]]:
    columns = rows.with_y_in_columns()
    if plan.history and plan.max_passes * (rows.X.shape[1] + 1) * columns.y.shape[1] > MAX_HISTORY:
        raise JaxregError(
            f"a history this long would hold over {MAX_HISTORY:,} numbers; "
            "lower max_steps or max_passes"
        )
    fixed = jax.lax.stop_gradient((columns, ridge)) if transformed else (columns, ridge)
    factor = factorise(*fixed, plan.intercept)
    problem = pose(rows, ridge, factor, plan.loss, plan.scale, transformed)
    stepwise = plan.history or (transformed and not plan.throw and plan.max_passes <= MAX_UNROLLED)
    rule = Partial(plan.rule, **options)
    same_program = plan._replace(throw=True)  # `throw` is no reason to compile again
    solution, theta, curvature = _run(problem, rule, init, atol, rtol, same_program, stepwise)
    facts = {"curvature": curvature} | {k: options.get(k) for k in ("step_size", "momentum")}
    if not transformed:
        return solution, facts

    if not plan.scale:
        params = problem.frame.to_params(theta)
        problem = pose(rows, ridge, factor, plan.loss, scale=True, transformed=True)
        theta = problem.frame.to_theta(params)
    solution = with_derivatives(solution, problem, theta, stepwise, (init, options))
    return solution, jax.lax.stop_gradient(facts)


@compiled
def _run(
    problem: Problem,
    rule: Rule,
    init: Params | None,
    atol: Array,
    rtol: Array | None,
    plan: Plan,
    stepwise: bool,
) -> tuple[Solution, Array, Array]:
    gradient_of = jax.grad(problem.objective)
    theta = zero = jnp.zeros_like(problem.factor.theta)
    if init is not None:
        theta = problem.frame.to_theta(Params(init.intercept, init.coef.reshape(zero[1:].shape)))
    at_zero = length(gradient_of(zero))
    if plan.stochastic:
        converged = small_excess(problem, jnp.asarray(1e-4 if rtol is None else rtol))
    else:
        converged = small_gradient(problem, at_zero, atol, rtol, plan.usual_rtol)

    memory, advance = rule(problem, theta)
    state = State(theta, gradient_of(theta), jnp.zeros((), int), memory)
    end, history = iterate(problem, state, advance, converged, at_zero, plan.max_passes, stepwise)

    theta = end.state.theta
    params = problem.like_y(problem.frame.to_params(theta))
    finite = jnp.isfinite(params.intercept).all() | (end.status != Status.CONVERGED.value)
    solution = Solution(
        params=params,
        rss=problem.rss(theta),
        steps=end.state.steps,
        status=jnp.where(finite, end.status, Status.NON_FINITE.value),
        rank=problem.factor.rank,
        passes=end.passes,
        history=history if plan.history else None,
    )
    return solution, theta, jnp.zeros_like(at_zero) if plan.stochastic else problem.curvature()
