"""jaxreg beside the solves and loops that one would write by hand: python benchmarks/by_hand.py

Both run under `jit`, on the same arrays, on one device. Name some of the PARTS to run only those.
"""

import argparse
from functools import partial

from common import describe_machine, header  # isort: skip

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve
from problems import activations, distance, gaussian, refined_in_long_double
from racing import COLUMNS, SHORT, race
from running import running_fits

import jaxreg

RIDGE = 1.0
STEPS = 100
FEW_STEPS, PREFIX_STEP_SIZE, PREFIX_RIDGE = 5, 0.004, 0.1
BATCH = 250  # rows
FIXED_LENGTH = dict(rtol=0, throw=False)


def solve_by_hand(X, y, ridge):
    """Cholesky on the short side."""
    X, y = X - X.mean(0), y - y.mean(0)
    short = X if len(X) < X.shape[1] else X.T
    factor = cho_factor(short @ short.T + ridge * jnp.eye(len(short), dtype=X.dtype))
    return X.T @ cho_solve(factor, y) if short is X else cho_solve(factor, X.T @ y)


def solve_by_jaxreg(X, y, ridge):
    return jaxreg.least_squares(X, y, ridge=ridge).coef


def step_by_hand(params, X, y, step_size, weights=1.0):
    def rss(params):
        intercept, coef = params
        return (weights * (y - intercept - X @ coef) ** 2).sum()

    return jax.tree.map(lambda p, g: p - step_size * g, params, jax.grad(rss)(params))


def descent_by_hand(X, y, step_size):
    start = (jnp.zeros(()), jnp.zeros(X.shape[1]))
    return jax.lax.fori_loop(0, STEPS, lambda _, p: step_by_hand(p, X, y, step_size), start)[1]


def descent_by_jaxreg(X, y, step_size):
    return jaxreg.gradient_descent(X, y, step_size=step_size, max_steps=STEPS, **FIXED_LENGTH).coef


def sgd_by_hand(X, y, step_size):
    def step(params, rows):
        return step_by_hand(params, X[rows], y[rows], step_size), None

    batches = jax.random.permutation(jax.random.key(0), len(X)).reshape(-1, BATCH)
    return jax.lax.scan(step, (jnp.zeros(()), jnp.zeros(X.shape[1])), batches)[0][1]


def sgd_by_jaxreg(X, y, step_size):
    options = dict(key=jax.random.key(0), batch_size=BATCH, average=False, max_passes=1)
    return jaxreg.sgd(X, y, step_size=step_size, **options, **FIXED_LENGTH).coef


def plain(fit):
    return fit


def vmap_of_grad(fit):
    return jax.vmap(jax.grad(lambda *args: (fit(*args) ** 2).sum()), (0, 0, None))


def grad_of_vmap(fit):
    return jax.grad(lambda *args: (jax.vmap(fit, (0, 0, None))(*args) ** 2).sum())


def race_solves(shape, targets, settings, transform=plain, dtype=np.float32):
    X, y = (a.astype(dtype) for a in activations(*shape, targets=targets))
    with jax.enable_x64(True):
        if dtype == np.float32:
            by_hand = jax.jit(transform(solve_by_hand))
            part, truth = ..., np.asarray(by_hand(np.float64(X), np.float64(y), RIDGE))
        else:  # of the first target
            part, truth = np.s_[:, 0], refined_in_long_double(X, y[:, 0], RIDGE)

    def error(result):
        return distance(result[part], truth)

    job = f"{size_of(shape)}, {targets} targets" + (", float64" if dtype == np.float64 else "")
    job = job if transform is plain else f"`{transform.__name__}` of {job}"
    with jax.enable_x64(dtype == np.float64):
        fits = transform(solve_by_jaxreg), transform(solve_by_hand)
        race(job, *fits, (X, y, RIDGE), error, settings)


def solves(settings):
    header("Closed form", *COLUMNS)
    if settings.short:
        race_solves((2, 5, 8), 5, settings, grad_of_vmap)
        return
    race_solves((1400, 512), 10, settings)
    race_solves((600, 2048), 10, settings)
    for dtype in (np.float32, np.float64):
        race_solves((20_000, 768), 100, settings, dtype=dtype)
    for transform in (vmap_of_grad, grad_of_vmap):
        race_solves((16, 25, 512), 5, settings, transform)


def loops(settings):
    shrink = SHORT if settings.short else 1
    descents = (f"{STEPS} steps of GD", descent_by_jaxreg, descent_by_hand)
    header("Descent", *COLUMNS)
    jobs = [
        (descents, 200_000, 50),
        (("A pass of SGD", sgd_by_jaxreg, sgd_by_hand), 1_000_000, 20),
        (descents, 10_000, 1000),
        (descents, 20_000, 5000),
    ]
    for (name, *fits), n, d in jobs[: 2 if settings.short else None]:
        X, y = gaussian(n // shrink, d // shrink)
        truth = jaxreg.least_squares(X, y).coef
        # The largest curvature of Gaussian columns is about 2 * (sqrt(n) + sqrt(d))**2.
        step_size = (0.5 if name == descents[0] else 4) / sum(np.sqrt(X.shape)) ** 2
        job, error = f"{name}, {size_of(X.shape)}", partial(distance, truth=truth)
        race(job, *fits, (X, y, float(step_size)), error, settings)


def on_each_prefix(fit):
    """For each of many problems, a fit to its first row, its first two rows, and so on."""

    def fits(X, y, masks):
        return jax.vmap(jax.vmap(fit, (None, None, 0)), (0, 0, None))(X, y, masks)

    return fits


def few_steps_by_hand(X, y, mask):
    def step(_, params):
        return step_by_hand(params, X, y, PREFIX_STEP_SIZE, mask)

    start = (jnp.zeros((), X.dtype), jnp.zeros(X.shape[1], X.dtype))
    return jax.lax.fori_loop(0, FEW_STEPS, step, start)[1]


def few_steps_by_jaxreg(X, y, mask):
    options = dict(step_size=PREFIX_STEP_SIZE, max_steps=FEW_STEPS, scale=False, weights=mask)
    return jaxreg.gradient_descent(X, y, **options, **FIXED_LENGTH).coef


def masked_solve_by_hand(X, y, mask):
    A = jnp.column_stack([jnp.ones_like(y), X])
    # The intercept has no penalty, but for what keeps the empty prefix from dividing by 0.
    penalty = jnp.diag(jnp.full_like(A[0], PREFIX_RIDGE).at[0].set(1e-20))
    return jnp.linalg.solve((A.T * mask) @ A + penalty, A.T @ (mask * y))[1:]


def masked_solve_by_jaxreg(X, y, mask):
    return jaxreg.least_squares(X, y, weights=mask, ridge=PREFIX_RIDGE).coef


def prefixes(settings):
    count, n, d = 2 if settings.short else 64, 40, 20
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, n, d))
    y = np.einsum("bnd,bd->bn", X, rng.normal(size=(count, d))) + rng.normal(size=(count, n)) / 10
    masks = np.tri(n + 1, n, -1)
    header(f"Each prefix of {count} problems of {size_of((n, d))}", *COLUMNS)
    for job, ours, by_hand, first_mask in [
        (f"{FEW_STEPS} steps of GD", few_steps_by_jaxreg, few_steps_by_hand, 1),
        (f"Ridge {PREFIX_RIDGE}", masked_solve_by_jaxreg, masked_solve_by_hand, 0),
    ]:
        arguments = [np.float32(a) for a in (X, y, masks[first_mask:])]
        with jax.enable_x64(True):
            truth = np.asarray(jax.jit(on_each_prefix(by_hand))(*map(np.float64, arguments)))
        fits = on_each_prefix(ours), on_each_prefix(by_hand)
        race(job, *fits, arguments, partial(distance, truth=truth), settings)


def size_of(shape):
    return " × ".join(f"{side:,}" for side in shape)


def named_device(name):
    platform, _, index = name.partition(":")
    return jax.devices(platform)[int(index or 0)]


PARTS = {"solves": solves, "loops": loops, "prefixes": prefixes, "running": running_fits}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=named_device, help="such as gpu or cpu:1")
    parser.add_argument("--short", action="store_true", help="small jobs, to see that it runs")
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    settings = parser.parse_args()
    describe_machine("jax", "numpy")
    solve_by_hand(*activations(9, 3, targets=1), RIDGE)  # load LAPACK, so that neither pays
    for name in settings.parts or PARTS:
        PARTS[name](settings)
