"""What is compiled, and how much of it is kept."""

import contextlib
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg import gradient_descent, least_squares
from jaxreg.engine.numerics import programs
from tests.oracles import exact_fit, flat, sgd, tame


@contextlib.contextmanager
def compilations():
    names = []

    def listen(event, *_, fun_name=None, **__):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def test_the_closed_form_compiles_nothing_for_numpy_input(on_the_host):
    X, y, _ = tame(30, 40)
    with compilations() as names:
        for d in (1, 7, 40):
            least_squares(X[:, :d], y)
            jaxreg.least_squares_from_chunks([(X[:, :d], y)])
            jaxreg.fit(pd.DataFrame(X[:, :d]).assign(y=y), "y").summary()
    assert names == []


@pytest.mark.parametrize(("solver", "tolerance"), [(gradient_descent, 1e-8), (sgd, 0.05)])
@pytest.mark.slow
def test_groups_of_different_sizes_share_a_descents_programs(on_the_host, solver, tolerance):
    solver(*tame(70, 6)[:2])
    with compilations() as names:
        for n in (65, 131, 256):
            X, y, _ = tame(n, 6)
            np.testing.assert_allclose(flat(solver(X, y)), exact_fit(X, y), rtol=tolerance)
    assert names == []


@pytest.mark.parametrize(("n", "sampling"), [(23, "replacement"), (1100, "reshuffle")])
@pytest.mark.slow
def test_padding_changes_no_step_of_sgd(n, sampling):
    X, y, weights = tame(n)
    options = dict(batch_size=7, sampling=sampling, weights=weights, ridge=2.0)
    options |= dict(max_passes=2, rtol=0, throw=False)
    padded, unpadded = sgd(X, y, **options), sgd(X, y, history="steps", **options)
    assert padded.steps == unpadded.steps
    np.testing.assert_allclose(flat(padded), flat(unpadded), rtol=1e-12)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it reads Linux's /proc")
@pytest.mark.slow
def test_only_the_most_recent_programs_are_kept(monkeypatch):
    def maps():
        return Path("/proc/self/maps").read_bytes().count(b"\n")

    monkeypatch.setattr(programs, "MAX_PROGRAMS", 2)
    counts = []
    for n in range(3, 8):
        X, y = (jax.device_put(np.float32(a)) for a in tame(n, 70)[:2])
        assert least_squares(X, y).rank == n
        counts.append(maps())
    assert counts[-1] - counts[1] < 100  # each of these programs has about 200
    with compilations() as names:
        least_squares(X, y)
    assert names == []
