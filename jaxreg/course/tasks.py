"""What each function is tried on, and what to say about each slip."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from jaxreg import Params
from marking import references

N = 11  # rows, which no batch size here divides
X, Y, _ = jaxreg.datasets.make_problem(N, 2, condition_number=5)
A = np.column_stack([np.ones(N), X])
RANDOM = np.random.default_rng(0)
START, *POINTS = RANDOM.standard_normal((4, 3))
PARAMS = [Params(point[0], point[1:]) for point in POINTS] + [Params(1000.0, START[1:])]  # far off
ORDERS = [RANDOM.permutation(N) for _ in range(3)]
BATCHES = RANDOM.integers(N, size=(12, 3))
PATH = RANDOM.standard_normal((10, 3))
RESIDUALS = (0.0, 0.5, -2.0, 1000.0, -1000.0)
MOMENTA = (0.0, 0.5, 0.9)


class Task(NamedTuple):
    reference: Callable
    run: Callable  # from a function to its answers, one for each step or case
    slips: dict[str, str]  # from a `slip` of the reference to the words for it
    unit: str = "step"
    labels: Sequence = ()  # of the answers, if not their numbers
    is_loss: bool = False  # of one residual, so that its derivative is checked too


class MisshapenError(Exception):
    pass


def gradient(theta, rows=None):
    """It gives NumPy arrays to a loop in Python, and can be traced by one in JAX."""
    theta, rows = jnp.asarray(theta), np.arange(N) if rows is None else jnp.asarray(rows).ravel()
    batch = jnp.asarray(X)[rows], jnp.asarray(Y)[rows]
    total = jnp.hstack(jaxreg.rss_gradient(Params(theta[0], theta[1:]), *batch))
    return total if isinstance(total, jax.core.Tracer) else np.array(total)


def as_vector(params):
    shapes = [np.shape(part) for part in params] if isinstance(params, tuple) else None
    if shapes != [(), X.shape[1:]]:
        raise MisshapenError("should return Params(a number, a vector with one entry a column).")
    return np.hstack(params)


def from_the_start(*arguments):
    return lambda descend: descend(gradient, START, *arguments)


NO_2 = "The factor of 2 is missing."
MEAN = "It takes the mean over the rows, where the loss is their sum."

_ALL = [
    Task(
        references.row_loss,
        run=lambda loss: jax.jit(loss)(np.array(RESIDUALS)),
        unit="residual",
        labels=RESIDUALS,
        is_loss=True,
        slips={
            "no 2": NO_2,
            "overflow": "cosh overflows for a large residual. Use the second formula.",
            "no absolute value": "The second formula needs |r|, or exp overflows.",
            "no constant": "The term log 2 is missing.",
        },
    ),
    Task(
        references.log_cosh,
        run=lambda loss: [jax.jit(loss)(params, X, Y) for params in PARAMS],
        unit="trial point",
        slips={
            "mean": MEAN,
            "no intercept": "The intercept is missing from the residual.",
            "sum first": "It sums the residuals, where it should sum their losses.",
        },
    ),
    Task(
        references.log_cosh_gradient,
        run=lambda function: [as_vector(function(params, X, Y)) for params in PARAMS],
        unit="trial point",
        slips={
            "sign": "The sign is flipped: the residual falls as the prediction rises.",
            "no 2": NO_2,
            "mean": MEAN,
            "rss": "That is the gradient of the RSS. The derivative of log cosh r is not r.",
            "overflow": "sinh and cosh overflow for a large residual. Their ratio has a name.",
        },
    ),
    Task(
        references.gradient_descent,
        run=from_the_start(0.01, 8),
        slips={
            "uphill": "It steps along the gradient, which points uphill.",
            "stale": "The gradient is always taken at the start. Take it at the latest iterate.",
        },
    ),
    Task(
        references.momentum_descent,
        run=from_the_start(0.01, 0.8, 8),
        slips={
            "forgets": "The velocity is not carried from one step to the next.",
            "damped": "The gradient is multiplied by 1 - momentum, which this rule does not do.",
            "late": "It steps with the old velocity. Update the velocity first.",
            "nesterov": "The gradient is taken ahead of the iterate, which is Nesterov's rule.",
        },
    ),
    Task(
        references.stable_limit,
        run=lambda limit: [limit(A, momentum) for momentum in MOMENTA],
        unit="momentum value",
        labels=MOMENTA,
        slips={
            "no 2": "The Hessian of the RSS has a factor of 2.",
            "smallest": "It uses the smallest eigenvalue, but the largest sets the limit.",
            "no momentum": "Momentum raises the limit.",
        },
    ),
    Task(
        references.sgd,
        run=from_the_start(0.02, ORDERS, 5),
        slips={
            "drops the rest": "The rows left over at the end of a pass are dropped.",
            "even": "The batches are evened out. Each has batch_size rows, but for the last.",
            "one order": "Every pass uses the first order.",
            "no shuffle": "It visits the rows as they are stored, not in the order given.",
            "mean": "It divides by the batch's size, but step_size is for the summed gradient.",
        },
    ),
    Task(
        references.averaged,
        run=lambda average: average(PATH, 3),
        slips={
            "no burn-in": "The iterates of the burn-in are in the average.",
            "early": "The average starts one step early: iterate burn_in is left out too.",
            "count": "It divides by all the steps, and not by those in the average.",
        },
    ),
    Task(
        references.adam,
        run=from_the_start(0.1, 8, 0.8, 0.95, 0.01),  # an epsilon that is large enough to see
        slips={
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
        references.corrected_gradient,
        run=lambda correct: [
            correct(gradient, point, rows, START, gradient(START), N)
            for point, rows in zip(POINTS, BATCHES)
        ],
        unit="trial point",
        slips={
            "no share": "The full gradient sums n rows. Scale it to the size of the batch.",
            "one row": "The full gradient is scaled to one row, and not to the batch.",
            "sign": "The correction is subtracted where it should be added.",
        },
    ),
    Task(
        references.svrg,
        run=from_the_start(0.02, BATCHES, 4, N),
        slips={
            "never": "The snapshot stays at the start.",
            "always": "It takes a snapshot at every step, which is just gradient descent.",
            "early": "The snapshots come one step early. Count the batches from 0.",
            "aliased": "The snapshot is the iterate's own array, which `-=` then changes. Copy it.",
            "stale": "The snapshot moves, but its full gradient is not taken again.",
        },
    ),
]
TASKS = {task.reference.__name__: task for task in _ALL}
