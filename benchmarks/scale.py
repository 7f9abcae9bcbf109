"""Time and memory on the largest data: python benchmarks/scale.py

Each job has a process of its own, so that its peak is its own. It needs Linux and 8 GB, and runs
on the CPU, whose memory is what is measured.
"""

import gc
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from common import describe_machine, header, row  # isort: skip

import jax
import jax.numpy as jnp
import numpy as np
from problems import gaussian

import jaxreg

CHUNK = 1_000_000
jax.config.update("jax_platforms", "cpu")


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def measure(job, data_bytes, fit):
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from what is in use
    before, start = peak_megabytes(), time.perf_counter()
    assert before < 1.5 * data_bytes / 1e6, "a second copy of the data would hide the extra memory"
    assert jax.block_until_ready(fit()).ok
    seconds, extra = time.perf_counter() - start, peak_megabytes() - before
    row(job, f"{seconds:.2g}", f"{data_bytes / 1e6:,.0f}", f"{extra:,.0f}")


def in_memory():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((10_000_000, 20))
    y, solve = X.sum(1) + rng.standard_normal(len(X)), jaxreg.least_squares
    measure("`least_squares`, 10,000,000 × 20", X.nbytes, lambda: solve(X, y))


def too_large_to_factor():
    X, y = map(jnp.asarray, gaussian(30_000, 30_000))
    X.sum().block_until_ready()  # after this, JAX has let go of the NumPy array
    job = "`conjugate_gradient`, 30,000 × 30,000, float32, ridge 1,000"
    measure(job, X.nbytes, lambda: jaxreg.conjugate_gradient(X, y, ridge=1000))


def streamed(n=10**9):
    def chunks():
        rng = np.random.default_rng(0)
        for _ in range(n // CHUNK):
            X = rng.random((CHUNK, 3))
            yield X, 1 + X @ [2, 3, 4] + (rng.random(CHUNK) - 0.5)

    job, solve = f"Chunks, {n:,} × 3, with generating them", jaxreg.least_squares_from_chunks
    measure(job, 3 * 8 * n, lambda: solve(chunks()))


if __name__ == "__main__":
    describe_machine("jax", "numpy")
    header("Job", "Seconds", "Data (MB)", "Extra memory (MB)")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for job in (in_memory, too_large_to_factor, streamed):
            pool.submit(job).result()
