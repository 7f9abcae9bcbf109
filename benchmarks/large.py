"""Which of jaxreg's solvers wins, by the shape of the data: python benchmarks/large.py"""

from common import describe_machine, device_of, header, row, timed  # isort: skip

import jax
import jax.numpy as jnp
from problems import gaussian

import jaxreg

RIDGE = 1.0
MAX_STEPS = 500  # and a tenth as many passes of SGD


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


if __name__ == "__main__":
    describe_machine("jax", "numpy")
    race()
