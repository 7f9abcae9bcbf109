"""Part of by_hand.py: time two functions under `jit`, and print a row."""

import statistics
from functools import partial

from common import device_of, row, timed  # isort: skip

import jax
import numpy as np

SHORT = 20  # times fewer rows and columns
COLUMNS = ("Device", "First (s)", "Over by hand", "Warm (s)", "Over by hand", "Error", "By hand")


def race(job, ours, theirs, arguments, error, settings):
    """They take turns, and each turn starts with JAX's caches empty."""
    arguments = jax.device_put(arguments, settings.device)
    figures, results = {ours: [], theirs: []}, []
    for _ in range(1 if settings.short else 3):
        for fit, runs in figures.items():
            jax.clear_caches()
            call = partial(jax.jit(fit), *arguments)
            result, first, warm = timed(call, budget=0 if settings.short else 0.5)
            runs.append((first, warm, error(np.asarray(result))))
            results.append(result)
    medians = ([*map(statistics.median, zip(*runs))] for runs in figures.values())
    (first, warm, wrong), by_hand = medians
    row(
        job,
        device_of(results),
        f"{first:.2f}",
        f"{first / by_hand[0]:.1f}×",
        f"{warm:.3g}",
        f"{warm / by_hand[1]:.1f}×",
        f"{wrong:.0e}",
        f"{by_hand[2]:.0e}",
    )
