"""Time and memory for a billion rows, and for a thousand shapes: python benchmarks/scale.py

Each measurement has a process of its own, so that its peak memory is its own. Linux only.
All of it runs on the CPU, whose memory is what is measured.
"""

import itertools
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from common import describe_machine, forget_peak, header, peak_megabytes, row, timed  # isort: skip

import jax
import numpy as np

import jaxreg

CHUNK = 1_000_000
jax.config.update("jax_platforms", "cpu")


def in_memory(n):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 20))
    y = X.sum(1) + rng.standard_normal(n)
    jaxreg.least_squares(X[:20_000], y[:20_000])  # compile first
    before = forget_peak()
    warm = timed(lambda: jaxreg.least_squares(X, y))[2]
    extra = peak_megabytes() - before
    return (
        f"{n:,}",
        f"{warm:.3f}",
        f"{warm / n * 1e9:.0f}",
        f"{extra:.0f}",
        f"{extra * 1e6 / X.nbytes:.0%}",
    )


def chunks(n):
    rng = np.random.default_rng(0)
    for _ in range(n // CHUNK):
        X = rng.random((CHUNK, 3))
        yield X, 1 + X @ [2, 3, 4] + (rng.random(CHUNK) - 0.5)


def streamed(n):
    start = time.perf_counter()
    for _ in chunks(n):
        pass
    generated = time.perf_counter()
    fit = jaxreg.least_squares_from_chunks(chunks(n))
    seconds = generated - start, time.perf_counter() - generated
    error = np.abs(np.hstack(fit.params) - [1, 2, 3, 4]).max()
    return f"{n:,}", *(f"{s:.1f}" for s in seconds), f"{peak_megabytes():.0f}", f"{error:.0e}"


def many_shapes(kind):
    """The table's rows, each with the most that was held up to then."""
    rng, rows, maps = np.random.default_rng(0), [], 0
    place = np.asarray if kind == "NumPy" else lambda a: jax.device_put(np.float32(a))
    for count, (n, d) in enumerate(itertools.product(range(10, 50), range(100, 125)), 1):
        X = rng.normal(size=(n, d))
        assert jaxreg.least_squares(place(X), place(X.sum(1))).rank == n
        maps = max(maps, Path("/proc/self/maps").read_bytes().count(b"\n"))
        if count in (100, 250, 500, 1000):
            rows.append((kind, f"{count:,}", f"{peak_megabytes():.0f}", f"{maps:,}"))
    return rows


if __name__ == "__main__":
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        pool.submit(describe_machine, "jax", "numpy").result()
        header("Rows × 20, in memory", "Warm (s)", "ns a row", "Extra memory (MB)", "Of `X`")
        for cells in pool.map(in_memory, (1_000_000, 3_000_000, 10_000_000)):
            row(*cells)
        header(
            "Rows × 3, in chunks",
            "Generating (s)",
            "Generating and fitting (s)",
            "Peak memory (MB)",
            "Distance from the true line",
        )
        for cells in pool.map(streamed, (10**7, 10**8, 10**9)):
            row(*cells)
        header("Input", "Shapes fitted", "Peak memory (MB)", "Peak memory maps")
        for rows in pool.map(many_shapes, ("NumPy", "JAX")):
            for cells in rows:
                row(*cells)
