"""The homework: each function's reference, its cases, and what to say about each slip."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.course import cases, references
from jaxreg.errors import WrongAnswerError


def _plainly(function: Callable, *arguments: Any) -> Any:
    return function(*arguments)


def _traced(function: Callable, *arguments: Any) -> Any:
    return jax.jit(function)(*arguments)


def _traced_and_differentiated(function: Callable, residuals: np.ndarray) -> Any:
    values = jax.jit(function)(residuals)
    slopes = jax.jit(jax.grad(lambda r: jnp.asarray(function(r)).sum()))(residuals)
    if np.isfinite(values).all() and not np.isfinite(slopes).all():
        raise WrongAnswerError(
            "has finite values, but jax.grad of it is not finite. Both branches of a jnp.where "
            "are differentiated, so neither may overflow."
        )
    return values


def _uncompiled_as_a_vector(function: Callable, params: Any, X: np.ndarray, y: np.ndarray) -> Any:
    with jax.disable_jit():  # a program that was compiled earlier would hide its use of autodiff
        gradient = function(params, X, y)
    shapes = [np.shape(part) for part in gradient] if isinstance(gradient, tuple) else None
    if shapes != [(), X.shape[1:]]:
        raise WrongAnswerError("should return Params(a number, a vector with one entry a column).")
    return np.hstack(gradient)


class Task(NamedTuple):
    reference: Callable
    cases: Callable[[np.random.Generator], cases.Cases]
    slips: dict[str, str]  # from a `slip` of the reference to the words for it
    is_path: bool = False  # whether the answer has a row for each step
    call: Callable = _plainly  # from a function and its arguments to the numbers that are compared
    allows_autodiff: bool = True


NO_2 = "The factor of 2 is missing."
MEAN = "It takes the mean over the rows, where it should take their sum."
UPHILL = {"uphill": "A sign is flipped: it steps along the gradient, which points uphill."}
STALE = {"stale": "The gradient is always taken at the start. Take it at the latest iterate."}

A_NEW_LOSS = [
    Task(
        references.row_loss,
        cases.residuals,
        call=_traced_and_differentiated,
        slips={
            "no 2": NO_2,
            "overflow": "cosh overflows for a large residual. Use the second formula.",
            "no absolute value": "The second formula needs |r|, or exp overflows.",
            "no constant": "The term log 2 is missing.",
        },
    ),
    Task(
        references.log_cosh,
        cases.fits,
        call=_traced,
        slips={
            "mean": MEAN,
            "no intercept": "The intercept is missing from the residual.",
            "sum first": "It sums the residuals, where it should sum their losses.",
        },
    ),
    Task(
        references.log_cosh_gradient,
        cases.fits,
        call=_uncompiled_as_a_vector,
        allows_autodiff=False,
        slips={
            "sign": "The sign is flipped: the residual falls as the prediction rises.",
            "no 2": NO_2,
            "mean": MEAN,
            "rss": "That is the gradient of the RSS. The derivative of log cosh r is not r.",
            "overflow": "sinh and cosh overflow for a large residual. Their ratio has a name.",
        },
    ),
]
DESCENT_AND_MOMENTUM = [
    Task(references.gradient_descent, cases.descents, is_path=True, slips=UPHILL | STALE),
    Task(
        references.momentum_descent,
        cases.descents_with_momentum,
        is_path=True,
        slips={
            **UPHILL,
            **STALE,
            "flipped velocity": "A sign is flipped: the old velocity should be added.",
            "forgets": "The velocity is not carried from one step to the next.",
            "damped": "The gradient is multiplied by 1 - momentum, which this rule does not do.",
            "late": "It steps with the old velocity. Update the velocity first.",
            "nesterov": "The gradient is taken ahead of the iterate, which is Nesterov's rule.",
        },
    ),
    Task(
        references.stable_limit,
        cases.limits,
        slips={
            "no 2": NO_2,
            "smallest": "It uses the smallest eigenvalue, but the largest sets the limit.",
            "entry": "It uses the Hessian's largest entry, and not its largest eigenvalue.",
            "at zero": "This loss is no quadratic, so take its Hessian at theta.",
            "no momentum": "Momentum raises the limit.",
        },
    ),
    Task(
        references.backtracking_descent,
        cases.searches,
        is_path=True,
        slips={
            "any fall": "It takes any step that lowers the loss. Ask for half the promised fall.",
            "no square": "The promised fall has the square of the gradient's length.",
            "no reset": "Each search should start again from longest_step.",
            "once": "It halves the step only once. Go on until the test is passed.",
        },
    ),
]
SGD_AND_ADAM = [
    Task(
        references.sgd,
        cases.passes,
        is_path=True,
        slips={
            **UPHILL,
            "drops the rest": "The rows left over at the end of a pass are dropped.",
            "empty batch": "When no rows are left over, it takes a step on an empty batch.",
            "even": "The batches are evened out. Each has batch_size rows, but for the last.",
            "one order": "Every pass uses the first order.",
            "no shuffle": "It visits the rows as they are stored, not in the order given.",
            "mean": "It divides by the batch's size, but step_size is for the summed gradient.",
        },
    ),
    Task(
        references.averaged,
        cases.paths,
        is_path=True,
        slips={
            "no burn-in": "The iterates of the burn-in are in the average.",
            "early": "The average starts one step early: iterate burn_in is left out too.",
            "count": "It divides by all the steps, and not by those in the average.",
        },
    ),
    Task(
        references.adam,
        cases.adam_runs,
        is_path=True,
        slips={
            **UPHILL,
            "no correction": "The bias correction is missing.",
            "m uncorrected": "The bias correction of m is missing.",
            "s uncorrected": "The bias correction of s is missing.",
            "from 0": "The steps are counted from 0, so the first correction divides by zero.",
            "no power": "The bias correction needs beta to the power of the step count.",
            "overwrites": "The corrected means are kept. Carry the uncorrected ones forward.",
            "no root": "The square root is missing.",
            "epsilon inside": "epsilon belongs outside the square root.",
            "no epsilon": "epsilon is missing from the divisor.",
            "one size": "It squares the gradient's length. Each parameter has its own square.",
            "swapped": "beta1 and beta2 are swapped.",
        },
    ),
    Task(
        references.clipped_gradient,
        cases.clippings,
        slips={
            "clips the sum": "It clips the batch's gradient. Clip each row's, and then add.",
            "stretches": "It also stretches the gradients that are short enough.",
            "entries": "It clips each entry, which turns the gradient. Shorten the whole vector.",
            "mean": MEAN,
        },
    ),
]
SVRG = [
    Task(
        references.corrected_gradient,
        cases.corrections,
        slips={
            "no share": "The full gradient sums n rows. Scale it to the size of the batch.",
            "one row": "The full gradient is scaled to one row, and not to the batch.",
            "sign": "The correction is subtracted where it should be added.",
        },
    ),
    Task(
        references.svrg,
        cases.svrg_runs,
        is_path=True,
        slips={
            **UPHILL,
            "never": "The snapshot stays at the start.",
            "always": "It takes a snapshot at every step, which is just gradient descent.",
            "early": "The snapshots come one step early. Count the batches from 0.",
            "aliased": "The snapshot moves with the iterate. Keep it until the next is due.",
            "stale": "The snapshot moves, but its full gradient is not taken again.",
        },
    ),
]
ASSIGNMENTS = {
    number: {task.reference.__name__: task for task in tasks}
    for number, tasks in enumerate([A_NEW_LOSS, DESCENT_AND_MOMENTUM, SGD_AND_ADAM, SVRG], start=1)
}
TASKS = {name: task for tasks in ASSIGNMENTS.values() for name, task in tasks.items()}
