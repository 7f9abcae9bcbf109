"""Part of speed.py: the jobs of research code, beside the solve that one would write by hand."""

import statistics

from common import header, row, timed  # isort: skip

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve
from sklearn.linear_model import RidgeCV

import jaxreg

FIRST_CALLS = 3  # of each contestant, in turn, with JAX's caches emptied


def by_hand(X, y, ridge):
    """Cholesky on the short side."""
    X, y = X - X.mean(0), y - y.mean(0)
    short = X if len(X) < X.shape[1] else X.T
    factor = cho_factor(short @ short.T + ridge * jnp.eye(len(short), dtype=X.dtype))
    return X.T @ cho_solve(factor, y) if short is X else cho_solve(factor, X.T @ y)


def by_jaxreg(X, y, ridge):
    return jaxreg.least_squares(X, y, ridge=ridge).coef


def activations(*shape, targets):
    """Rectified mixtures of 32 causes, like a network's layer, and noisy targets."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(*shape[:-1], 32)) @ rng.normal(size=(32, shape[-1])) / 32**0.5
    X = (causes + rng.normal(size=shape) / 2).clip(min=0)
    return np.float32(X), np.float32(
        0.3 * X[..., :targets] + rng.normal(size=(*shape[:-1], targets))
    )


def plain(fit):
    return fit


def vmap_of_grad(fit):
    return jax.vmap(jax.grad(lambda *args: (fit(*args) ** 2).sum()), (0, 0, None))


def grad_of_vmap(fit):
    return jax.grad(lambda *args: (jax.vmap(fit, (0, 0, None))(*args) ** 2).sum())


def refined_in_long_double(X, y, ridge):
    X, y = (a - a.mean(0) for a in (np.longdouble(X), np.longdouble(y)))
    gram, coef = np.float64(X).T @ np.float64(X) + ridge * np.eye(X.shape[1]), np.zeros(X.shape[1])
    for _ in range(3):
        coef = coef + np.linalg.solve(gram, np.float64((y - X @ coef) @ X - ridge * coef))
    return np.float64(coef)


def distance(values, truth):
    return np.linalg.norm(np.float64(values) - truth) / np.linalg.norm(truth)


def against_hand(job, X, y, transform=plain, dtype=np.float32):
    with jax.enable_x64(True):
        if dtype == np.float32:
            part, truth = ..., np.asarray(transform(by_hand)(np.float64(X), np.float64(y), 1.0))
        else:  # of the first target
            part, truth = np.s_[:, 0], refined_in_long_double(X, y[:, 0], 1.0)
    figures = {by_jaxreg: [], by_hand: []}
    with jax.enable_x64(dtype == np.float64):
        X, y = jnp.asarray(X, dtype), jnp.asarray(y, dtype)
        for _ in range(FIRST_CALLS):
            for fit, runs in figures.items():
                jax.clear_caches()
                call = jax.jit(transform(fit))
                result, first, warm = timed(lambda call=call: call(X, y, 1.0), budget=0.5)
                runs.append((first, warm, distance(np.asarray(result)[part], truth)))
    (first, warm, error), theirs = ([*map(statistics.median, zip(*r))] for r in figures.values())
    row(
        job,
        f"{first:.2f}",
        f"{first / theirs[0]:.1f}×",
        f"{warm:.3g}",
        f"{warm / theirs[1]:.1f}×",
        f"{error:.0e}",
        f"{theirs[2]:.0e}",
    )


def against_ridge_cv(dtype):
    X, y = (a.astype(dtype) for a in activations(20_000, 768, targets=10))
    ridges = np.geomspace(1e-2, 1e6, 50)
    ours = (X, y) if dtype == np.float64 else (jnp.asarray(X), jnp.asarray(y))

    def by_path():
        path = jaxreg.ridge_path(*ours, ridges)
        return path.best_ridge[0], path.best.coef[:, 0]

    def by_sklearn():
        model = RidgeCV(ridges, alpha_per_target=True).fit(X, y)
        return model.alpha_[0], model.coef_[0]

    fastest = None
    for name, call in (("`ridge_path`", by_path), ("`RidgeCV`", by_sklearn)):
        (ridge, coef), first, warm = timed(call)
        error = distance(coef, refined_in_long_double(X, y[:, 0], float(ridge)))
        ratio = f"{warm / fastest:.1f}×" if fastest else ""
        job = "" if fastest else "NumPy float64" if dtype == np.float64 else "JAX float32"
        row(job, name, f"{first:.3g}", f"{warm:.3g}", ratio, f"{error:.0e}")
        fastest = fastest or warm


def run():
    by_hand(*activations(9, 3, targets=1), 1.0)  # load LAPACK, so that neither contestant pays
    header("Job", "First (s)", "Over by hand", "Warm (s)", "Over by hand", "Error", "By hand")
    against_hand("1,400 × 512, 10 targets", *activations(1400, 512, targets=10))
    against_hand("600 × 2,048, 10 targets", *activations(600, 2048, targets=10))
    large = activations(20_000, 768, targets=100)
    against_hand("20,000 × 768, 100 targets", *large)
    against_hand("The same in float64", *large, dtype=np.float64)
    episodes = activations(16, 25, 512, targets=5)
    against_hand("`vmap(grad)` of 16 of 25 × 512, 5 targets", *episodes, vmap_of_grad)
    against_hand("`grad(vmap)` of the same", *episodes, grad_of_vmap)
    header(
        "50 ridges on 20,000 × 768, 10 targets",
        "Call",
        "First (s)",
        "Warm (s)",
        "jaxreg is",
        "Error",
    )
    against_ridge_cv(np.float64)
    against_ridge_cv(np.float32)
