"""Where a fit runs, and the branches that only an accelerator takes."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg import Params, conjugate_gradient, least_squares, predict, ridge_path
from tests.marks import slow
from tests.oracles import ROOT, SOLVERS, by_svd, distance, tame


@pytest.mark.parametrize(("n", "levels"), [(1_000_000, 4), slow(60_000, 70)])
def test_an_accelerator_sees_float32_indicators_as_collinear(accelerator_branches, n, levels):
    rng = np.random.default_rng(0)
    level = np.sort(rng.integers(0, levels, n))
    y = level + rng.normal(size=n)
    fit = least_squares(jnp.asarray(np.eye(levels)[level]), y)
    assert fit.rank == levels
    means = np.bincount(level, y) / np.bincount(level)
    np.testing.assert_allclose(predict(fit.params, np.eye(levels)), means, atol=levels * 1e-6)


@pytest.mark.parametrize(
    ("solve", "shape"),
    [
        (least_squares, (200, 4)),  # a CPU adds up tiny problems in plain sums
        slow(least_squares, (100_000, 20)),  # and takes many rows in blocks
        slow(least_squares, (8, 3000)),
        slow(conjugate_gradient, (17_001, 260)),
        slow(lambda X, y, ridge, **rest: ridge_path(X, y, [ridge], **rest).best, (40_000, 12)),
    ],
)
def test_an_accelerators_branches_give_the_fit(accelerator_branches, solve, shape):
    X, y, weights = map(np.float32, tame(*shape))
    X[:, 1] = X[:, 0] + X[:, 1] / 100  # near enough to collinear for the careful paths
    fit = solve(jnp.asarray(X), y, weights=weights, ridge=1.0)
    assert distance(fit.coef, by_svd(X, y, 1.0, weights)) < 1e-3


@pytest.mark.parametrize("name", ["least_squares", slow("cg"), slow("sgd")])
def test_a_fit_and_its_gradient_can_be_lowered_for_a_gpu(name):
    X, y = (jax.ShapeDtypeStruct(shape, np.float32) for shape in ((100_000, 20), (100_000,)))
    program = jax.jit(jax.value_and_grad(lambda X, y: SOLVERS[name](X, y).rss))
    _, gradient = program.trace(X, y).lower(lowering_platforms=("cuda",)).out_info
    assert gradient.shape == X.shape


def test_a_product_on_the_cpu_is_the_same_whether_or_not_there_is_a_gpu(monkeypatch):
    def lowered():
        program = jax.jit(lambda X: predict(Params(0.0, jnp.ones(3)), X)).trace(np.ones((9, 3)))
        return program.lower(lowering_platforms=("cpu",)).as_text()

    without = lowered()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert lowered() == without


@pytest.mark.slow
def test_the_result_is_on_the_device_of_the_data():
    X, y = map(jnp.asarray, tame(200, 4)[:2])
    assert least_squares(X, y).coef.devices() == X.devices()


PLACES = """
import jax, numpy as np, jaxreg

X, y, _ = jaxreg.datasets.make_problem(21, 2)
first, second = jax.devices()

def descend():
    places = set()

    def loss(params, X, y):
        jax.debug.inspect_array_sharding(X, callback=lambda s: places.update(s.device_set))
        return jaxreg.rss(params, X, y)

    return jaxreg.gradient_descent(X, y, loss=loss), places

assert jaxreg.least_squares(*jax.device_put((X, y), second)).coef.device == second
plain, places = descend()
assert places == {first}, places
with jax.default_device(second):
    (chosen, places), closed = descend(), jaxreg.least_squares(X, y)
assert places == {second}, places
assert type(closed.coef) is type(chosen.coef) is np.ndarray and closed.coef.dtype == np.float64
np.testing.assert_allclose([chosen.coef, closed.coef], [plain.coef] * 2, rtol=1e-8)
"""


@pytest.mark.slow
def test_computation_follows_the_data_or_else_the_default_device():
    env = dict(os.environ, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2", PYTHONPATH=str(ROOT))
    run = subprocess.run([sys.executable, "-c", PLACES], env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
