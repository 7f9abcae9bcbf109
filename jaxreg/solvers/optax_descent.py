"""Any optax optimizer, on the same loss and in the same loop."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.engine.batches import check_sampling, sweep
from jaxreg.engine.driver import Plan, descend
from jaxreg.engine.inputs import as_rows, check_count
from jaxreg.engine.loop import Advance, State
from jaxreg.engine.problem import Problem
from jaxreg.engine.solution import Solution, Status
from jaxreg.errors import JaxregError, import_extra
from jaxreg.linalg.rows import Rows
from jaxreg.loss import Array, Loss, Params, rss


def _rule(
    problem: Problem,
    start: Array,
    optimizer: Any,
    key: Array | None,
    batch_size: int | None,
    sampling: str,
) -> tuple[Any, Advance]:
    import optax

    optimizer = optax.with_extra_args_support(optimizer)

    def step(carry: Any, batch: Rows | None, gradient: Array | None = None) -> Any:
        def loss(params: Params) -> Array:
            return problem.objective(jnp.vstack(params), batch)

        theta, memory, count = carry
        params = Params(theta[0], theta[1:])
        grad = jax.grad(loss)(params) if gradient is None else Params(gradient[0], gradient[1:])
        # Line searches, as in L-BFGS, use the extra arguments. Other optimizers ignore them.
        updates, memory = optimizer.update(
            grad, memory, params, value=loss(params), grad=grad, value_fn=loss
        )
        return jnp.vstack(optax.apply_updates(params, updates)), memory, count + 1

    def one_pass(state: State) -> State:
        carry = (state.theta, state.memory, state.steps)
        if batch_size is None:
            carry = step(carry, None, state.gradient)
        else:
            carry = sweep(step, carry, problem.rows, key, state.steps, batch_size, sampling)
        theta, memory, count = carry
        return State(theta, jax.grad(problem.objective)(theta), count, memory)

    return optimizer.init(Params(start[0], start[1:])), one_pass


def optax_descent(
    X: Array,
    y: Array,
    optimizer: Any,
    *,
    key: Array | None = None,
    batch_size: int | None = None,
    sampling: str = "reshuffle",
    scale: bool = True,
    atol: Array = 0.0,
    rtol: Array | None = None,
    max_steps: int = 100_000,
    init: Params | None = None,
    loss: Loss = rss,
    history: bool = False,
    weights: Array | None = None,
    ridge: Array = 0.0,
    intercept: bool = True,
    throw: bool = True,
) -> Solution:
    """Minimise `loss + ridge * |coef|**2` with an optax optimizer.

    On the full batch it stops as `gradient_descent` does, by default at `rtol` 1e-8. With a
    `batch_size` and a `key` it stops as `sgd` does, and `max_steps` is rounded up to whole passes.
    Each new optimizer object is compiled afresh, so make it once.

    >>> import optax
    >>> optax_descent([0, 1, 2], [1, 3, 5], optax.lbfgs()).coef.round(6)
    array([2.])
    """
    import_extra("optax", "optax")
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise JaxregError("optimizer must be an optax optimizer, such as optax.adam(0.1)")
    rows, max_passes = as_rows(X, y, weights), check_count("max_steps", max_steps, 0)
    if batch_size is not None:
        check_sampling(key, sampling)
        if isinstance(atol, float | int) and atol:
            raise JaxregError("atol applies to the full batch; with batch_size, set rtol")
        n = max(len(rows.X), 1)
        batch_size = min(check_count("batch_size", batch_size, 1), n)
        max_passes = math.ceil(max_passes / math.ceil(n / batch_size))

    def advice(solution: Solution, _: Array) -> str:
        if solution.status == Status.DIVERGED:
            return f"the optimizer diverged at step {solution.steps}; lower its learning rate"
        return (
            f"the optimizer had not converged after max_steps={max_steps}; "
            "raise max_steps or rtol, or give it a learning rate that decays"
        )

    stochastic = batch_size is not None
    plan = Plan(_rule, loss, intercept, scale, history, throw, max_passes, stochastic, 1e-8)
    settings = dict(optimizer=optimizer, key=key, batch_size=batch_size, sampling=sampling)
    return descend(plan, rows, init, dict(atol=atol, rtol=rtol, ridge=ridge), settings, advice)
