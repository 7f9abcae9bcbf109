"""jaxreg beside the fastest of its peers at each job: python benchmarks/speed.py"""

from functools import partial

from common import describe_machine  # isort: skip

import jax
import jax.numpy as jnp
import lineax
import numpy as np
import scipy.linalg
import statsmodels.api as sm
from peers import beside_the_fastest, peers_header
from problems import activations, distance, gaussian, refined_in_long_double
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV, SGDRegressor

import jaxreg
from jaxreg.datasets import make_problem

LINEAX = {"lineax, QR": lineax.QR(), "lineax, Cholesky": lineax.Normal(lineax.Cholesky())}


def with_ones(X):
    return np.concatenate([np.ones_like(X[..., :1]), X], -1)


def by_lineax(solver, A, y):
    return lineax.linear_solve(lineax.MatrixLinearOperator(A), y, solver, throw=False).value


def by_sklearn(model, X, y):
    return lambda: model.fit(X, y).coef_


def closed_form(job, X, y):
    """Peers that fit no intercept are handed their column of ones, for free."""
    A = with_ones(X)
    peers = {
        "`LinearRegression`": by_sklearn(LinearRegression(), X, y),
        "`Ridge`, Cholesky": by_sklearn(Ridge(0, solver="cholesky"), X, y),
        "statsmodels": lambda: sm.OLS(y, A).fit().params[1:],
        "NumPy `lstsq`": lambda: np.linalg.lstsq(A, y)[0][1:],
        "SciPy `lstsq`": lambda: scipy.linalg.lstsq(A, y, lapack_driver="gelsy")[0][1:],
    }
    for name, solver in LINEAX.items():
        solve = jax.jit(lambda A, y, solver=solver: by_lineax(solver, A, y)[1:])
        peers[name] = partial(solve, A, y)
    error = partial(distance, truth=refined_in_long_double(X, y, ridge=0))
    with jax.enable_x64(True):
        beside_the_fastest(job, lambda: jaxreg.least_squares(X, y).coef, peers, error)


def many_small_fits():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((10_000, 200, 5), np.float32)
    y = X @ np.float32([1, 2, 3, 4, 5]) + rng.standard_normal(X.shape[:2], np.float32)
    truth = np.array([refined_in_long_double(*one, ridge=0) for one in zip(X, y)])
    A, X, y = map(jnp.asarray, (with_ones(X), X, y))

    def each(solve, columns):
        return partial(jax.jit(jax.vmap(solve)), columns, y)

    peers = {"`jnp.linalg.lstsq`": each(lambda A, y: jnp.linalg.lstsq(A, y)[0][1:], A)}
    for name, solver in LINEAX.items():
        peers[name] = each(lambda A, y, solver=solver: by_lineax(solver, A, y)[1:], A)
    ours = each(lambda X, y: jaxreg.least_squares(X, y).coef, X)
    job = "`vmap` of 10,000 fits of 200 × 5, float32"
    beside_the_fastest(job, ours, peers, partial(distance, truth=truth))


def path():
    """The error is that of the first target's fit, at the ridge that was chosen for it."""
    X, y = map(np.float64, activations(20_000, 768, targets=10))
    ridges = np.geomspace(1e-2, 1e6, 50)

    def ours():
        found = jaxreg.ridge_path(X, y, ridges)
        return np.r_[found.best_ridge[0], found.best.coef[:, 0]]

    def by_ridge_cv(mode):
        model = RidgeCV(ridges, alpha_per_target=True, gcv_mode=mode).fit(X, y)
        return np.r_[model.alpha_[0], model.coef_[0]]

    def error(result):
        return distance(result[1:], refined_in_long_double(X, y[:, 0], ridge=result[0]))

    peers = {f"`RidgeCV`, {mode}": partial(by_ridge_cv, mode) for mode in ("auto", "svd")}
    beside_the_fastest("`ridge_path`, 50 ridges, 20,000 × 768", ours, peers, error)


def conjugate_gradients():
    X, y = gaussian(12_000, 3000)
    truth = Ridge(1.0, solver="cholesky").fit(np.float64(X), np.float64(y)).coef_
    data = jnp.asarray(X), jnp.asarray(y)
    peers = {
        f"`Ridge`, {solver}": by_sklearn(Ridge(1.0, solver=solver, tol=1e-6), X, y)
        for solver in ("cholesky", "sparse_cg", "lsqr")
    }
    beside_the_fastest(
        "`conjugate_gradient`, 12,000 × 3,000, float32",
        lambda: jaxreg.conjugate_gradient(*data, ridge=1.0).coef,
        peers,
        partial(distance, truth=truth),
    )


def stochastic(X, y):
    one_pass = SGDRegressor(max_iter=1, tol=None, average=True, random_state=0)
    peers = {
        "`SGDRegressor`": by_sklearn(SGDRegressor(random_state=0), X, y),
        "`SGDRegressor`, one averaged pass": by_sklearn(one_pass, X, y),
    }
    beside_the_fastest(
        "`sgd`, 1,000,000 × 20",
        lambda: jaxreg.sgd(X, y, key=jax.random.key(0)).coef,
        peers,
        partial(distance, truth=refined_in_long_double(X, y, ridge=0)),
    )


if __name__ == "__main__":
    describe_machine("jax", "numpy", "scipy", "scikit-learn", "statsmodels", "lineax")
    peers_header()
    for n, d in [(100, 5), (1_000_000, 20), (500_000, 100), (20_000, 1000)]:
        closed_form(f"{n:,} × {d:,}", *make_problem(n, d)[:2])
    ill_conditioned = make_problem(1_000_000, 20, condition_number=1e10)[:2]
    closed_form("1,000,000 × 20, condition 1e10", *ill_conditioned)
    many_small_fits()
    path()
    conjugate_gradients()
    stochastic(*make_problem(1_000_000, 20)[:2])
