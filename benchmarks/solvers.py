"""Descents on what is costly or too large to factor: python benchmarks/large.py [PART ...]

The parts are "memory", which needs Linux and 8 GB, "ridge" and "race". By default it runs all.
"""

import gc
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from common import describe_machine, device_of, forget_peak, header, peak_megabytes, row, timed  # isort: skip

import jax
import jax.numpy as jnp
import numpy as np
from problems import distance, gaussian
from sklearn.linear_model import Ridge

import jaxreg

RIDGE = 1.0
TURNS = 5
MAX_STEPS = 500  # or passes, in the race


def beside_ridge(n, d):
    X, y = gaussian(n, d)
    truth = Ridge(RIDGE, solver="cholesky").fit(np.float64(X), np.float64(y)).coef_
    data = jnp.asarray(X), jnp.asarray(y)
    header(f"{n:,} × {d:,}, ridge 1", "Device", "First (s)", "Warm (s)", "jaxreg is", "Error")
    fits = {
        "`conjugate_gradient`": lambda: jaxreg.conjugate_gradient(*data, ridge=RIDGE).coef,
        "The same from NumPy": lambda: jaxreg.conjugate_gradient(X, y, ridge=RIDGE).coef,
        '`Ridge(solver="cholesky")`': by_sklearn(X, y, solver="cholesky"),
        '`Ridge(solver="sparse_cg", tol=1e-6)`': by_sklearn(X, y, solver="sparse_cg", tol=1e-6),
        '`Ridge(solver="sparse_cg")`': by_sklearn(X, y, solver="sparse_cg"),
    }
    for name, coef, first, warm, ratio in in_turn(fits):
        error = distance(coef, truth)
        row(name, device_of(coef), f"{first:.2g}", f"{warm:.2g}", f"{ratio:.1f}×", f"{error:.0e}")


def in_turn(calls):
    """Each one's name, result, first and median seconds, and that median over the first one's.

    They take turns, since the speed of memory on a shared machine changes within a minute.
    """
    results, seconds = {}, {name: [] for name in calls}
    for _ in range(1 + TURNS):
        for name, call in calls.items():
            time.sleep(0.3)  # let the last library's threads stop spinning
            start = time.perf_counter()
            results[name] = jax.block_until_ready(call())
            seconds[name].append(time.perf_counter() - start)
    warm = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    base = next(iter(warm.values()))
    return [
        (name, results[name], seconds[name][0], warm[name], warm[name] / base) for name in calls
    ]


def by_sklearn(X, y, **options):
    return lambda: Ridge(RIDGE, **options).fit(X, y).coef_


def race():
    key, limit = jax.random.key(0), dict(ridge=RIDGE, throw=False)
    solvers = {
        "`least_squares`": lambda X, y: jaxreg.least_squares(X, y, ridge=RIDGE),
        "`conjugate_gradient`": lambda X, y: jaxreg.conjugate_gradient(X, y, ridge=RIDGE),
        "`gradient_descent`": lambda X, y: jaxreg.gradient_descent(
            X, y, max_steps=MAX_STEPS, **limit
        ),
        "`sgd`, to 1%": lambda X, y: jaxreg.sgd(
            X, y, key=key, rtol=1e-2, max_passes=MAX_STEPS // 10, **limit
        ),
    }
    header("Job", "Device", *solvers)
    for n, d, correlation in [
        (1_000_000, 20, 0),
        (500_000, 500, 0),
        (20_000, 1000, 0),
        (20_000, 1000, 0.9),
        (20_000, 5000, 0),
        (2000, 50_000, 0),
    ]:
        X, y = map(jnp.asarray, gaussian(n, d, correlation))
        cells = []
        for solve in solvers.values():
            fit, _, warm = timed(lambda solve=solve, X=X, y=y: solve(X, y), budget=0)
            passes = "" if fit.passes is None else f" ({fit.passes})"
            cells.append(f"{warm:.2g}{passes}" if fit.ok else f"over {warm:.2g}")
        row(f"{n:,} × {d:,}" + (", correlated" if correlation else ""), device_of(fit), *cells)


def too_large_to_factor(name):
    jax.config.update("jax_platforms", "cpu")  # the memory measured is the host's
    X, y = map(jnp.asarray, gaussian(30_000, 30_000))
    y.block_until_ready()
    X.sum().block_until_ready()  # after this, JAX has let go of the NumPy array
    gc.collect()
    before, start = forget_peak(), time.perf_counter()
    if name == "`conjugate_gradient`":
        fit = jaxreg.conjugate_gradient(X, y, ridge=1000)
    else:
        fit = jaxreg.sgd(X, y, key=jax.random.key(0), ridge=1000, max_passes=1, throw=False)
    assert before < 1.5 * X.nbytes / 1e6, "a second copy of X would hide the extra memory"
    extra = peak_megabytes() - before
    seconds = time.perf_counter() - start
    return name, int(fit.passes), f"{seconds:.1f}", f"{extra:.0f}", f"{extra * 1e6 / X.nbytes:.0%}"


def memory():
    header(
        "30,000 × 30,000, ridge 1,000, on the CPU",
        "Passes",
        "Seconds",
        "Extra memory (MB)",
        "Of `X`",
    )
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for cells in pool.map(too_large_to_factor, ("`conjugate_gradient`", "`sgd`")):
            row(*cells)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["memory", "ridge", "race"]
    if "memory" in parts:  # before this process takes the device's memory
        memory()
    print()
    describe_machine("jax", "numpy", "scikit-learn")
    if "ridge" in parts:
        beside_ridge(12_000, 3000)
        beside_ridge(20_000, 5000)
    if "race" in parts:
        race()
