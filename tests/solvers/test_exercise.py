"""Profit on R&D spend, on the bundled table and on the original."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg import JaxregError, Status, gradient_descent, least_squares, sgd
from tests.oracles import by_length, flat

DOLLARS = [49032.899141, 0.85429137]


@pytest.fixture(params=["bundled", "original"])
def table(request):
    if request.param == "bundled":
        return jaxreg.datasets.load_startups()
    return pd.read_csv(request.getfixturevalue("reference") / "50_Startups.csv")


@pytest.fixture
def data(table):
    return table["R&D Spend"], table["Profit"]


def test_least_squares_gives_the_published_line(data):
    np.testing.assert_allclose(flat(least_squares(*data)), DOLLARS, rtol=1e-7)
    np.testing.assert_allclose(
        flat(least_squares(*by_length(*data))), [0.0583169, 0.6221875], atol=1e-7
    )


def test_step_one_hundredth_arrives(data):
    run = gradient_descent(*by_length(*data), step_size=0.01, atol=1e-4, scale=False)
    assert abs(run.steps - 1491) <= 1
    assert flat(run).round(3).tolist() == [0.058, 0.622]


def test_step_one_tenth_stops_early_and_gives_the_limit(data):
    options = dict(step_size=0.1, atol=1e-4, scale=False)
    with pytest.raises(JaxregError, match=r"step_size 0\.1 .* limit of 0\.0197"):
        gradient_descent(*by_length(*data), **options)
    run = gradient_descent(*by_length(*data), **options, throw=False, history=True)
    assert run.status == Status.DIVERGED
    assert run.steps < 20
    assert (np.diff(run.history.rss) > 0).all()


def test_default_gd_converges_on_dollars(data):
    np.testing.assert_allclose(flat(gradient_descent(*data)), DOLLARS, rtol=1e-6)


@pytest.mark.slow
def test_default_sgd_finds_the_slope_for_each_of_100_keys(data):
    slopes = [sgd(*data, key=jax.random.key(seed)).coef[0] for seed in range(100)]
    np.testing.assert_allclose(slopes, DOLLARS[1], rtol=0.005)
    assert len(set(slopes)) == 100


def test_default_sgd_nears_the_minimum_with_all_features(table):
    X = pd.get_dummies(table.drop(columns="Profit"), drop_first=True, dtype=float)
    minimum = np.linalg.lstsq(np.c_[np.ones(50), X], table.Profit)[1][0]
    assert sgd(X, table.Profit, key=jax.random.key(0)).rss < 1.001 * minimum


@pytest.mark.parametrize("solver", [least_squares, gradient_descent])
@pytest.mark.slow
def test_float32_keeps_the_intercept_in_dollars(data, solver):
    fit = solver(*(jnp.asarray(column.to_numpy()) for column in data))
    assert fit.coef.dtype == jnp.float32
    np.testing.assert_allclose(flat(fit), DOLLARS, rtol=1e-4)
