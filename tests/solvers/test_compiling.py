"""What is compiled, and how much of it is kept."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg import gradient_descent, least_squares
from jaxreg.engine.numerics import programs
from tests.compiling import compilations
from tests.marks import slow
from tests.oracles import by_svd, distance, exact_fit, flat, sgd, tame


def test_the_closed_form_compiles_nothing_for_numpy_input(on_the_host):
    X, y, _ = tame(30, 40)
    with compilations() as names:
        for d in (1, 7, 40):
            least_squares(X[:, :d], y)
            jaxreg.least_squares_from_chunks([(X[:, :d], y)])
            jaxreg.fit(pd.DataFrame(X[:, :d]).assign(y=y), "y").summary()
    assert names == []


@pytest.mark.parametrize("shape", [(31, 3), slow((5, 9))])
def test_an_eager_fit_compiles_the_careful_paths_only_for_data_that_need_them(shape):
    X, y, _ = tame(*shape)
    X, Y = np.float32(X), np.float32(np.c_[y, y**2])
    repeated = X.copy()
    repeated[1] = repeated[0]
    repeated[:, 1] = repeated[:, 0]
    counts = []
    for columns in (X, repeated, X):
        with compilations() as names:
            fit = least_squares(jax.device_put(columns), Y)
        counts.append(len(names))
        assert distance(fit.coef, by_svd(columns, Y, 0)) < 1e-5
    assert counts == [1, 1, 0]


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
