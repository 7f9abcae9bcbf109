"""Part of by_hand.py: `RunningFit` in a `scan`, beside sums of `A.T @ A`."""

from functools import partial

from common import header  # isort: skip

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve
from problems import activations, distance
from racing import COLUMNS, race

import jaxreg

RIDGE = 1.0


def by_jaxreg(Xs, ys, ridge, solve_each):
    def step(fit, batch):
        fit = fit.update(*batch)
        return fit, fit.solve(ridge).coef if solve_each else None

    fit, coefs = jax.lax.scan(step, jaxreg.RunningFit.empty(Xs.shape[2], ys.shape[2]), (Xs, ys))
    return coefs[-1] if solve_each else fit.solve(ridge).coef


def by_hand(Xs, ys, ridge, solve_each):
    size = 1 + Xs.shape[2]
    penalty = ridge * jnp.diag(jnp.ones(size).at[0].set(0))

    def solve(sums):
        return cho_solve(cho_factor(sums[0] + penalty), sums[1])[1:]

    def step(sums, batch):
        A = jnp.pad(batch[0], ((0, 0), (1, 0)), constant_values=1)
        sums = (sums[0] + A.T @ A, sums[1] + A.T @ batch[1])
        return sums, solve(sums) if solve_each else None

    sums, coefs = jax.lax.scan(
        step, (jnp.zeros((size, size)), jnp.zeros((size, ys.shape[2]))), (Xs, ys)
    )
    return coefs[-1] if solve_each else solve(sums)


def smooth_features(batches, n, d, targets):
    """Random Fourier features of three inputs, which are nearly collinear."""
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(batches, n, 3))
    X = np.cos(inputs @ rng.normal(size=(3, d)) / 2 + rng.uniform(0, 2 * np.pi, d))
    y = (
        np.tanh(inputs @ rng.normal(size=(3, targets)))
        + rng.normal(size=(batches, n, targets)) / 10
    )
    return np.float32(X), np.float32(y)


JOBS = [  # with the batches, rows and columns, and the targets
    ("2,000 rows of 16, solved after each", activations, (2000, 1, 16), 1),
    ("50 batches of 2,048 × 256", activations, (50, 2048, 256), 10),
    ("20 batches of 2,048 × 768", activations, (20, 2048, 768), 10),
    ("50 batches of 2,048 × 256, ill-conditioned", smooth_features, (50, 2048, 256), 10),
]


def running_fits(settings):
    header("Float32 in a `scan`", *COLUMNS)
    for job, make, (batches, n, d), targets in JOBS[: 1 if settings.short else None]:
        Xs, ys = make(batches, n, d, targets=targets)
        X, y = (np.float64(a).reshape(batches * n, -1) for a in (Xs, ys))
        X, y = X - X.mean(0), y - y.mean(0)
        error = partial(distance, truth=np.linalg.solve(X.T @ X + RIDGE * np.eye(d), X.T @ y))
        fits = (partial(fit, solve_each=n == 1) for fit in (by_jaxreg, by_hand))
        race(job, *fits, (Xs, ys, RIDGE), error, settings)
