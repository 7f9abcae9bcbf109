"""The arguments on which each function of the homework is tried.

A function has four cases, which differ in every argument, so that none can be hard-coded. The
settings that expose a slip are fixed, and the data are random.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.random import Generator

from jaxreg.errors import WrongAnswerError
from jaxreg.loss import Params

Cases = Iterator[tuple[Any, ...]]

MAX_CALLS = 1000  # of one case's loss, which a right answer calls a tenth as often
SHAPES = [(12, 3), (12, 3), (11, 2), (11, 2)]  # rows and parameters; each new one must be compiled


@jax.jit
def _bumpy_loss(A: jax.Array, y: jax.Array, theta: jax.Array, rows: jax.Array) -> jax.Array:
    """It is no quadratic, so only autodiff knows its gradient."""
    residual = y[rows] - A[rows] @ theta
    return jnp.sum(residual**2 + jnp.sin(residual))


def _loss_of(A: np.ndarray, y: np.ndarray) -> Callable[..., jax.Array]:
    all_rows, calls = range(len(y)), itertools.count()

    def loss(theta: Any, rows: Any = all_rows) -> jax.Array:
        if next(calls) > MAX_CALLS:
            raise WrongAnswerError("has a loop that does not end. Check the direction of its test.")
        return _bumpy_loss(A, y, theta, jnp.asarray(rows, int).ravel())

    return loss


def _problems(rng: Generator, *settings: Any) -> Cases:
    """For each case: a loss, a point, the number of rows, and its entry of each of `settings`."""
    for (n, d), *chosen in zip(SHAPES, *settings):
        loss = _loss_of(rng.standard_normal((n, d)), rng.standard_normal(n))
        yield loss, 1 + rng.random(d), n, *chosen


def _step_size(rng: Generator) -> float:
    return round(rng.uniform(0.005, 0.015), 5)


def residuals(rng: Generator) -> Cases:
    for sizes in ([0, 0.5], [-2, 3], [1000, 2000], [-1000, -2000]):
        yield ((sizes * rng.uniform(1, 2, 2)).round(2),)


def fits(rng: Generator) -> Cases:
    for (n, d), intercept in zip(SHAPES, (1, -1, 2, 1000)):  # the last is far off
        params = Params(intercept + rng.random(), rng.standard_normal(d))
        yield params, rng.standard_normal((n, d)), rng.standard_normal(n)


def descents(rng: Generator) -> Cases:
    for loss, start, _, steps in _problems(rng, (8, 5, 3, 6)):
        yield loss, start, _step_size(rng), steps


def descents_with_momentum(rng: Generator) -> Cases:
    for loss, start, _, momentum, steps in _problems(rng, (0.8, 0.5, 0.3, 0.9), (8, 5, 3, 6)):
        yield loss, start, _step_size(rng), momentum, steps


def limits(rng: Generator) -> Cases:
    for loss, theta, _, momentum in _problems(rng, (0.0, 0.5, 0.9, 0.3)):
        yield loss, theta, momentum


def searches(rng: Generator) -> Cases:
    for loss, start, _, longest, steps in _problems(rng, (1.0, 0.3, 5.0, 0.002), (10, 8, 9, 3)):
        yield loss, start, longest, steps


def passes(rng: Generator) -> Cases:
    """Batches that leave rows over, that divide the rows, of one row, and of more than all."""
    for loss, start, n, batch_size, count in _problems(rng, (5, 4, 1, 16), (3, 2, 1, 4)):
        yield loss, start, _step_size(rng), [rng.permutation(n) for _ in range(count)], batch_size


def paths(rng: Generator) -> Cases:
    for shape, burn_in in zip(SHAPES, (3, 5, 0, 8)):
        yield rng.standard_normal(shape), burn_in


def adam_runs(rng: Generator) -> Cases:
    betas = (0.8, 0.9, 0.5, 0.7), (0.95, 0.999, 0.9, 0.99)
    epsilons = (0.01, 0.1, 0.03, 0.2)  # large enough to be seen
    for loss, start, _, *settings in _problems(rng, (8, 5, 3, 6), *betas, epsilons):
        yield loss, start, 10 * _step_size(rng), *settings


def clippings(rng: Generator) -> Cases:
    """Lengths that clip half of the rows, all of them, and none."""
    for loss, theta, n, size, share in _problems(rng, (4, 5, 4, 5), (1, 1, 1e-4, 1e4)):
        rows = rng.permutation(n)[:size]
        lengths = [np.linalg.norm(jax.grad(loss)(theta, [row])) for row in rows]
        yield loss, theta, rows, share * float(np.median(lengths))


def corrections(rng: Generator) -> Cases:
    for loss, theta, n, size in _problems(rng, (4, 5, 1, 5)):
        snapshot = rng.standard_normal(len(theta))
        yield (
            loss,
            theta,
            rng.integers(n, size=size),
            snapshot,
            np.array(jax.grad(loss)(snapshot)),
            n,
        )


def svrg_runs(rng: Generator) -> Cases:
    shapes = (12, 4), (7, 5), (9, 1), (6, 5)  # steps, and rows in a batch
    for loss, start, n, shape, period in _problems(rng, shapes, (4, 3, 5, 2)):
        yield loss, start, _step_size(rng), rng.integers(n, size=shape), period, n
