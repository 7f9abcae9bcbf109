"""What is compiled, where it runs, and how much of it is kept."""

import contextlib
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg import gradient_descent, least_squares, programs
from tests.oracles import ROOT, exact_fit, flat, sgd, tame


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


def test_the_closed_form_compiles_nothing_for_numpy_input():
    X, y, _ = tame(30, 40)
    with compilations() as names:
        for d in (1, 7, 40):
            least_squares(X[:, :d], y)
            jaxreg.least_squares_from_chunks([(X[:, :d], y)])
            jaxreg.fit(pd.DataFrame(X[:, :d]).assign(y=y), "y").summary()
    assert names == []


@pytest.mark.parametrize(("solver", "tolerance"), [(gradient_descent, 1e-8), (sgd, 0.05)])
@pytest.mark.slow
def test_groups_of_different_sizes_share_a_descents_programs(solver, tolerance):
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


def lowered_for(platform, function, *shapes):
    arrays = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
    return jax.jit(function).trace(*arrays).lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize("shape", [(1_000_000, 20), (20_000, 768)])
def test_a_gpu_gets_whole_arrays_where_a_cpu_gets_blocks_and_pieces(shape):
    cpu, gpu = (lowered_for(name, least_squares, shape, shape[:1]) for name in ("cpu", "cuda"))
    slices_rows = f"(tensor<{shape[0]}x{shape[1]}xf32>, tensor<i32>, tensor<i32>)"
    assert slices_rows in cpu
    assert slices_rows not in gpu
    assert any("geqrf" in line and f"<{shape[0]}x" in line for line in gpu.splitlines())


PLACES = """
import jax, numpy as np, jaxreg
from jaxreg.engine import stretches

jax.config.update("jax_num_cpu_devices", 2)
X, y, _ = jaxreg.datasets.make_problem(20, 2)
second, seen, stretch = jax.devices()[1], [], stretches._stretch

def spy(*args):
    run, solution = stretch(*args)
    seen.append(run.params.device.id)
    return run, solution

assert jaxreg.least_squares(*jax.device_put((X, y), second)).coef.device == second
stretches._stretch = spy
plain = jaxreg.gradient_descent(X, y)
with jax.default_device(second):
    chosen, closed = jaxreg.gradient_descent(X, y), jaxreg.least_squares(X, y)
assert (seen[0], seen[-1]) == (0, 1), seen
assert type(closed.coef) is type(chosen.coef) is np.ndarray and closed.coef.dtype == np.float64
np.testing.assert_allclose([chosen.coef, closed.coef], [plain.coef] * 2, rtol=1e-8)
"""


@pytest.mark.slow
def test_computation_follows_the_data_or_else_the_default_device():
    env = {"JAX_PLATFORMS": "cpu", "PYTHONPATH": str(ROOT)}
    run = subprocess.run([sys.executable, "-c", PLACES], env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
