"""Float32 and narrower: what is collinear, what a small ridge keeps, and large offsets."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg import least_squares, least_squares_from_chunks, ridge_path
from jaxreg.sklearn import JaxRegressor
from tests.oracles import by_svd, distance, tame
from tests.solvers.trials import relu


def random_features(n, d):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (n, 2))
    X = np.cos(2 * x @ rng.normal(size=(2, d)) + rng.uniform(0, 6.28, d))
    return np.float32(X), np.float32(np.sin(6 * x[:, 0]) * np.cos(5 * x[:, 1]))


@pytest.mark.parametrize("shape", [(2000, 512), (300, 1024)])
@pytest.mark.slow
@pytest.mark.as_users_compile
def test_a_small_ridge_keeps_every_direction_and_the_rss_falls_with_it(shape):
    X, y = random_features(*shape)
    ridges = [1e-2, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10, 0.0]
    fits = [least_squares(jnp.asarray(X), jnp.asarray(y), ridge=ridge) for ridge in ridges]
    for ridge, fit in zip(ridges[:4], fits):
        assert distance(fit.coef, by_svd(X, y, ridge)) < 1e-2
    totals = np.array([fit.rss for fit in fits])
    if len(X) > X.shape[1]:  # the coefficients have lost digits by now, but the RSS has not
        residual = y - np.float64(X) @ by_svd(X, y, ridges[5])
        assert totals[5] == pytest.approx(len(y) * residual.var(), rel=0.05)
    assert (np.diff(totals[:6]) < 0).all(), totals
    # The last two ridges are under float32's rounding, which then decides among the best fits.
    assert (totals[6:] < totals[4]).all(), totals


def test_a_small_ridge_does_not_magnify_rounding_along_exactly_collinear_columns():
    X, y = np.eye(70)[np.arange(300) % 70], np.float32(tame(300)[1])
    for ridge in (1e-4, 1e-6, 1e-8):
        fit = least_squares(jnp.asarray(X), y, ridge=ridge)
        assert distance(fit.coef, by_svd(X, y, ridge)) < 1e-3, ridge


def test_nor_along_identical_rows_with_different_targets():
    rng = np.random.default_rng(0)
    X, y = np.float32(rng.normal(size=(25, 512))), np.float32(rng.normal(size=25))
    X[1], y[1] = X[0], y[0] + 1
    for ridge in (1e-2, 1e-6, 1e-8, 1e-10):
        fit = least_squares(jnp.asarray(X), y, ridge=ridge)
        assert distance(fit.coef, by_svd(X, y, ridge)) < 1e-3, ridge


@pytest.mark.parametrize(("n", "d", "k"), [(400, 100, 3), (60, 200, 3), (300, 5, 200)])
@pytest.mark.parametrize(("array", "tolerance"), [(np.asarray, 1e-13), (jnp.asarray, 1e-5)])
@pytest.mark.slow
def test_many_columns_or_targets_are_refined_together(n, d, k, array, tolerance):
    rng = np.random.default_rng(0)
    X = np.float32(rng.normal(size=(n, 1)) + rng.normal(size=(n, d)) / 20 + 1)
    Y, weights = np.float32(X[:, :1] + rng.normal(size=(n, k))), np.float32(rng.uniform(1, 2, n))
    fit = least_squares(array(X), array(Y), weights=weights, ridge=1e-3)
    coef = by_svd(X, Y, 1e-3, weights)
    residual = Y - X @ coef
    residual -= np.average(residual, 0, np.float64(weights))
    assert distance(fit.coef, coef) < tolerance
    assert fit.rss == pytest.approx((weights @ residual**2).sum(), rel=100 * tolerance)


def shares_and_target():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(3), 40)
    return shares, shares @ [1, 2, 3] + rng.normal(size=40) / 10


@pytest.mark.parametrize(
    "rank",
    [
        lambda X, y: least_squares_from_chunks([(X[:9], y[:9]), (X[9:].astype(float), y[9:])]).rank,
        lambda X, y: JaxRegressor().fit(X, y).solution_.rank,
        lambda X, y: jaxreg.fit(X.assign(y=y), "y").solution.rank,
        lambda X, y: jaxreg.fit(X.assign(y=y), "y", solver="gradient_descent").solution.rank,
        lambda X, y: len(jaxreg.theory.analyse(X, y).eigenvalues),
        lambda X, y: least_squares(X.astype(np.float16), y).rank,
        lambda X, y: least_squares(jnp.asarray(X.to_numpy(), jnp.bfloat16), y).rank,
    ],
    ids=["chunks", "estimator", "table", "table-gd", "theory", "float16", "bfloat16"],
)
def test_every_way_in_judges_columns_by_the_precision_that_they_came_in(rank):
    shares, y = shares_and_target()
    assert rank(pd.DataFrame(shares, columns=[*"abc"]).astype({"a": np.float32}), y) == 3


@pytest.mark.parametrize("stream", [False, True])
def test_a_parquet_files_float32_columns_are_judged_as_such(tmp_path, stream):
    shares, y = shares_and_target()
    pd.DataFrame(np.float32(shares), columns=[*"abc"]).assign(y=y).to_parquet(
        tmp_path / "t.parquet"
    )
    assert jaxreg.fit(tmp_path / "t.parquet", "y", stream=stream).solution.rank == 3


def test_a_float32_column_does_not_blur_float64_ones_beside_it():
    X, y, _ = tame()
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 0] + 1e-9 * X[:, 1], "c": np.float32(X[:, 2])})
    assert least_squares(table, y).rank == 4


@pytest.mark.parametrize(
    "times",
    [
        1.7e9 + np.arange(600.0),
        1_760_000_000_000_000_001 + np.arange(600),
        jnp.asarray(1_760_000_001 + np.arange(600)),
    ],
    ids=["float64", "int64", "jax-int32"],
)
@pytest.mark.slow
def test_a_padding_row_with_traced_weights_does_not_cost_the_slope(times):
    xp = jnp if isinstance(times, jax.Array) else np
    padded = xp.concat([times, xp.zeros(1, times.dtype)])
    y, mask = np.r_[5 + 0.01 * np.arange(600), 0], np.arange(601) < 600
    fit = jax.jit(lambda weights: least_squares(padded, y, weights=weights))(mask)
    assert fit.coef[0] == pytest.approx(0.01, rel=1e-5)
    assert fit.intercept == pytest.approx(5 - 0.01 * float(times[0]), rel=1e-5)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_five_exact_values_in_half_precision_are_not_a_constant_but_two_may_be(dtype):
    rng = np.random.default_rng(0)
    first = 2019 if dtype is np.float16 else 250  # where the dtype holds whole numbers and no more
    year = rng.integers(first, first + 5, 200)
    fit = least_squares(year.astype(dtype), year + 0.1 * rng.normal(size=200))
    assert fit.coef[0] == pytest.approx(1, abs=0.05)
    assert least_squares((first + year % 2).astype(dtype), year).rank == 1


def test_a_zero_that_lapack_returns_as_many_roundings_is_still_zero():
    for seed in range(10):
        X, y = relu(np.random.default_rng(seed), 400, 80), tame(400)[1]  # one column is dead
        assert least_squares(X, y).rank == ridge_path(X, y, [0.0]).best.rank == 80


@pytest.mark.parametrize("n", [20, 5], ids=["tall", "wide"])
def test_every_route_shows_in_its_rank_a_ridge_too_small_for_the_precision(n):
    X, y, _ = tame(n, 6)
    X[:, 1] = X[:, 0]
    for ridge, rank in ((1e-40, min(n, 6)), (1e-9, 7)):
        fits = [
            least_squares(X, y, ridge=ridge),
            least_squares_from_chunks([(X[:2], y[:2]), (X[2:], y[2:])], ridge=ridge),
            ridge_path(X, y, [ridge]).best,
        ]
        assert [fit.rank for fit in fits] == [rank] * 3
        for fit in fits:
            assert distance(fit.coef, by_svd(X, y, ridge)) < 1e-6
