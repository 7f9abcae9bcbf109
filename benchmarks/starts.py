"""Part of speed.py: what a new process waits for. Each job runs in processes of its own."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from common import header, row  # isort: skip

import jax
import numpy as np

import jaxreg

PROCESSES = 3
STATSMODELS = """
import sys, pandas, statsmodels.api as sm
table = pandas.read_csv(sys.argv[1])
y = table.pop("Profit")
X = sm.add_constant(pandas.get_dummies(table, drop_first=True, dtype=float))
print(sm.OLS(y, X).fit().summary())
"""


def error_of(fit, X, y):
    """Against NumPy's `lstsq`, relative to the largest parameter."""
    truth = np.linalg.lstsq(np.c_[np.ones(len(y)), X], np.float64(y))[0]
    return abs(np.hstack(fit.params) - truth).max() / abs(truth).max()


def startups():
    table = jaxreg.datasets.load_startups()
    yield table["R&D Spend"], table["Profit"]


def jax_arrays(n, d):
    yield jax.device_put(jaxreg.datasets.make_problem(n, d)[:2])


def forward_selection():
    """820 fits, of 40 shapes."""
    X, y, _ = jaxreg.datasets.make_problem(500, 40)
    chosen, left = [], set(range(40))
    while left:
        totals = {}
        for column in left:
            totals[column] = (yield X[:, [*chosen, column]], y).rss
        chosen.append(min(left, key=totals.get))
        left.remove(chosen[-1])


def groups():
    for size in np.geomspace(20, 1000, 60).astype(int) + np.arange(60):
        yield jaxreg.datasets.make_problem(size, 3, seed=size)[:2]


def in_this_process(job, name):
    """Print the seconds of the first fit and of all the fits, and the worst error."""
    solver = getattr(jaxreg, name)
    solver = partial(solver, key=jax.random.key(0)) if name == "sgd" else solver
    problems, fit, seconds, errors = JOBS[job](), None, [], []
    while problem := next_problem(problems, fit):
        start = time.perf_counter()
        fit = jax.block_until_ready(solver(*problem))
        seconds.append(time.perf_counter() - start)
        errors.append(error_of(fit, *problem))
    print(json.dumps([seconds[0], sum(seconds), max(errors)]))


def next_problem(problems, last_fit):
    try:
        return problems.send(last_fit)
    except StopIteration:
        return None


def whole_process(*command):
    start = time.perf_counter()
    subprocess.run([sys.executable, *command], check=True, capture_output=True)
    return time.perf_counter() - start


JOBS = {
    "The startups table": startups,
    "JAX arrays, 1,000 × 10": partial(jax_arrays, 1000, 10),
    "JAX arrays, 100,000 × 20": partial(jax_arrays, 100_000, 20),
    "Forward selection over 40 columns": forward_selection,
    "60 groups of 20 to 1,059 rows": groups,
}


def run():
    header("In a new process, on the CPU", "Call", "First fit (s)", "All fits (s)", "Error")
    solvers = (
        ["least_squares", "gradient_descent", "sgd"],
        ["least_squares", "gradient_descent"],
        ["least_squares"],
        ["least_squares"],
        ["gradient_descent", "sgd"],
    )
    for job, names in zip(JOBS, solvers):
        for name in names:
            command = [sys.executable, __file__, job, name]
            runs = [json.loads(subprocess.check_output(command)) for _ in range(PROCESSES)]
            first, total, error = map(statistics.median, zip(*runs))
            row(
                job if name == names[0] else "",
                f"`{name}`",
                f"{first:.2g}",
                f"{total:.2g}",
                f"{error:.0e}",
            )

    with tempfile.TemporaryDirectory() as folder:
        file = str(Path(folder, "startups.csv"))
        jaxreg.datasets.load_startups().to_csv(file, index=False)
        commands = (["-m", "jaxreg", "fit", file, "--target", "Profit"], ["-c", STATSMODELS, file])
        runs = [[whole_process(*command) for command in commands] for _ in range(2 * PROCESSES)]
    ours, theirs = map(statistics.median, zip(*runs))
    header("The whole process, on 50 rows", "Seconds", "Over the script's")
    row("`jaxreg fit`", f"{ours:.2f}", f"{ours / theirs:.2f}×")
    row("A pandas and statsmodels script", f"{theirs:.2f}", "")


if __name__ == "__main__":
    in_this_process(*sys.argv[1:])
