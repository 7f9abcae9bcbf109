"""jaxreg beside its peers, in one process: python benchmarks/speed.py [PART ...]

The parts are "starts", "path" and "peers". By default it runs all three.
"""

import sys

from common import describe_machine, device_of, header, row, timed  # isort: skip

import jax
import jax.numpy as jnp
import lineax
import numpy as np
import starts
import statsmodels.api as sm
from problems import activations, distance, refined_in_long_double
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV, SGDRegressor

import jaxreg
from jaxreg.datasets import load_startups, make_problem

COLUMNS = ("Call", "Device", "First (s)", "Warm (s)", "jaxreg is", "Error")


def race(job, contestants, error):
    """Print a row for each contestant. The first is jaxreg."""
    ours = None
    for name, call in contestants.items():
        result, first, warm = timed(call)
        ratio = "" if ours is None else f"{warm / ours:.1f}×"
        wrong = "" if result is None else f"{error(np.asarray(result)):.0e}"
        times = f"{first:.3g}", f"{warm:.3g}"
        row(job if ours is None else "", name, device_of(result), *times, ratio, wrong)
        ours = ours or warm


def with_ones(X):
    return np.concatenate([np.ones_like(X[..., :1]), X], -1)


def reference(X, y):
    """The normal equations, refined in long double: an answer that no contestant gave."""
    A, theta = with_ones(X), np.zeros(X.shape[1] + 1, np.longdouble)
    gram, A = A.T @ A, A.astype(np.longdouble)
    for _ in range(4):
        theta += np.linalg.solve(gram, ((y - A @ theta) @ A).astype(float))
    return theta.astype(float)


def relative_to(truth):
    return lambda estimate: np.abs(estimate - truth).max() / np.abs(truth).max()


def by_sklearn(model, X, y):
    return lambda: np.r_[model.fit(X, y).intercept_, model.coef_]


@jax.jit
def by_lineax(A, y):
    return lineax.linear_solve(lineax.MatrixLinearOperator(A), y, lineax.QR()).value


def closed_form(job, X, y, everyone=False):
    def bare_product():
        np.matmul(X.T, X)

    contestants = {
        "`least_squares`": lambda: np.hstack(jaxreg.least_squares(X, y).params),
        "`LinearRegression`": by_sklearn(LinearRegression(), X, y),
        '`Ridge(solver="cholesky")`': by_sklearn(Ridge(0, solver="cholesky"), X, y),
    }
    if everyone:
        A = with_ones(X)
        contestants["statsmodels `OLS`"] = lambda: sm.OLS(y, A).fit().params
        contestants["`numpy.linalg.lstsq`"] = lambda: np.linalg.lstsq(A, y)[0]
        contestants["lineax, QR"] = lambda: by_lineax(A, y)
        contestants["`X.T @ X` alone"] = bare_product
    race(job, contestants, relative_to(reference(X, y)))


def stochastic(X, y):
    key, best = jax.random.key(0), reference(X, y)
    one_epoch = SGDRegressor(max_iter=1, tol=None, average=True, random_state=0)
    contestants = {
        "`sgd`": lambda: np.hstack(jaxreg.sgd(X, y, key=key).params),
        '`sgd`, `history="steps"`': lambda: np.hstack(
            jaxreg.sgd(X, y, key=key, history="steps").params
        ),
        "`SGDRegressor`": by_sklearn(SGDRegressor(random_state=0), X, y),
        "`SGDRegressor`, one averaged epoch": by_sklearn(one_epoch, X, y),
    }

    def rss(theta):
        return ((y - theta[0] - X @ theta[1:]) ** 2).sum()

    race("SGD, 1M × 20", contestants, lambda theta: rss(theta) / rss(best) - 1)


def exercise():
    table = load_startups()[["R&D Spend", "Profit"]].to_numpy()
    x, y = np.ascontiguousarray((table / np.linalg.norm(table, axis=0)).T)
    A = with_ones(x[:, None])

    def numpy_loop():
        theta = np.zeros(2)
        while np.linalg.norm(gradient := 2 * (A @ theta - y) @ A) >= 1e-4:
            theta -= 0.01 * gradient
        return theta

    def ours():
        return np.hstack(
            jaxreg.gradient_descent(x, y, step_size=0.01, atol=1e-4, scale=False).params
        )

    contestants = {"`gradient_descent`": ours, "NumPy loop": numpy_loop}
    race("The exercise's GD", contestants, relative_to(reference(x[:, None], y)))


def many_small_fits(dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 200, 5)).astype(dtype)
    y = (
        1 + np.einsum("bnd,bd->bn", X, rng.normal(size=(10_000, 5))) + rng.normal(size=X.shape[:2])
    ).astype(dtype)
    A = with_ones(X)
    truth = np.array([reference(a.astype(float), b) for a, b in zip(X, y)])
    X, A, y = map(jnp.asarray, (X, A, y))
    ours = jax.jit(jax.vmap(lambda X, y: jnp.hstack(jaxreg.least_squares(X, y).params)))
    theirs = jax.jit(jax.vmap(lambda A, y: jnp.linalg.lstsq(A, y)[0]))
    contestants = {
        "`least_squares`": lambda: ours(X, y),
        "`jnp.linalg.lstsq`": lambda: theirs(A, y),
    }
    race(f"10,000 fits of 200 × 5, {np.dtype(dtype)}", contestants, relative_to(truth))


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
        row(job, name, device_of(coef), f"{first:.3g}", f"{warm:.3g}", ratio, f"{error:.0e}")
        fastest = fastest or warm


def beside_peers():
    header("Job", *COLUMNS)
    tall = make_problem(1_000_000, 20)[:2]
    closed_form("100 × 5", *make_problem(100, 5)[:2])
    closed_form("200k × 50", *make_problem(200_000, 50)[:2])
    closed_form("1M × 20", *tall, everyone=True)
    closed_form("500k × 100", *make_problem(500_000, 100)[:2], everyone=True)
    closed_form("20k × 1,000", *make_problem(20_000, 1000)[:2])
    closed_form("1M × 20, condition 1e6", *make_problem(1_000_000, 20, condition_number=1e6)[:2])
    closed_form("1M × 20, condition 1e10", *make_problem(1_000_000, 20, condition_number=1e10)[:2])
    stochastic(*tall)
    exercise()
    many_small_fits(np.float64)
    many_small_fits(np.float32)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["starts", "path", "peers"]
    if "starts" in parts:  # before this process takes the device's memory
        starts.run()
    print()
    describe_machine("jax", "numpy", "scikit-learn", "statsmodels", "lineax")
    if "path" in parts:
        header("50 ridges on 20,000 × 768, 10 targets", *COLUMNS)
        against_ridge_cv(np.float64)
        against_ridge_cv(np.float32)
    if "peers" in parts:
        jax.config.update("jax_enable_x64", True)
        beside_peers()
