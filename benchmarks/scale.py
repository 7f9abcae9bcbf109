"""Time and memory as the rows grow to a billion: python benchmarks/scale.py

Each measurement has a process of its own, so that its peak memory is its own. Linux only.
"""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from common import describe_machine, header, row, timed  # isort: skip

import numpy as np

import jaxreg

CHUNK = 1_000_000


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def in_memory(n):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 20))
    y = X.sum(1) + rng.standard_normal(n)
    jaxreg.least_squares(X[:20_000], y[:20_000])  # compile first
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = peak_megabytes()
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
