import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.experimental.sparse import BCOO
from jax.flatten_util import ravel_pytree

from jaxreg import JaxregError, Params, huber, predict, rss, rss_gradient
from tests.needs import need

gradient_of_rss, hessian_of_rss = jax.jit(jax.grad(rss)), jax.jit(jax.jacfwd(jax.grad(rss)))


@st.composite
def problems(draw):
    n, d = draw(st.sampled_from([(1, 1), (2, 5), (9, 1), (30, 4)]))
    targets = draw(st.sampled_from([(), (1,), (3,)]))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    params = Params(rng.normal(size=targets), rng.normal(size=(d, *targets)))
    weights = rng.integers(0, 4, n) + (np.arange(n) == 0) * 0.5 if draw(st.booleans()) else None
    return params, rng.normal(size=(n, d)), rng.normal(size=(n, *targets)), weights


def central_differences(function, params):
    point, unflatten = ravel_pytree(params)

    def at(v):
        return ravel_pytree(function(jax.tree.map(np.asarray, unflatten(v))))[0]

    return np.array([at(point + e / 2) - at(point - e / 2) for e in np.eye(len(point))])


def assert_close(a, b, rtol):
    assert np.linalg.norm(a - b) <= rtol * np.linalg.norm(b)


@settings(max_examples=30)
@given(problems())
def test_hand_gradient_autodiff_and_finite_differences_agree(problem):
    params, *data = problem
    with jax.enable_x64(True):
        by_hand = ravel_pytree(rss_gradient(params, *data))[0]
        assert_close(by_hand, ravel_pytree(gradient_of_rss(params, *data))[0], 1e-12)
        assert_close(central_differences(lambda p: rss(p, *data), params)[:, 0], by_hand, 1e-10)


@settings(max_examples=15)
@given(problems())
def test_hand_hessian_autodiff_and_finite_differences_agree(problem):
    params, X, y, weights = problem
    A = np.c_[np.ones(len(X)), X]
    by_hand = np.kron(2 * A.T * (1 if weights is None else weights) @ A, np.eye(y[0].size))
    with jax.enable_x64(True):
        blocks, sizes = hessian_of_rss(params, X, y, weights), [np.size(p) for p in params]
        automatic = np.block(
            [[np.reshape(b, (m, n)) for b, n in zip(row, sizes)] for row, m in zip(blocks, sizes)]
        )
        assert_close(automatic, by_hand, 1e-12)
        numeric = central_differences(lambda p: rss_gradient(p, X, y, weights), params)
        assert_close(numeric, by_hand, 1e-10)


def test_rss_is_a_weighted_sum_with_no_half_and_no_mean():
    assert rss(Params(1.0, [2.0]), [0, 1, 2], [2, 1, 8], [1, 2, 3]) == 1 + 2 * 4 + 3 * 9


def test_y_never_broadcasts_against_the_predictions():
    with pytest.raises(JaxregError, match="y has shape"):
        rss(Params(0.0, jnp.ones(1)), jnp.ones(3), jnp.ones((3, 1)))


def test_numpy_input_is_float64_though_x64_is_off():
    assert predict(Params(-1.76e9, np.ones(1)), np.array([1_760_000_001])) == 1


def test_huber_needs_a_positive_delta():
    line = Params(0.0, [1.0])
    with pytest.raises(JaxregError, match="delta must be positive"):
        huber(line, [0], [1.5], delta=-1)
    assert np.isnan(jax.jit(lambda delta: huber(line, [0], [1.5], delta=delta))(-1.0))


def test_huber_is_rss_near_zero_and_linear_far_from_it():
    line = Params(0.0, [0.0])
    assert huber(line, [0], [1.5], delta=2.0) == 2.25
    assert huber(line, [0], [-11], delta=2.0) - huber(line, [0], [-10], delta=2.0) == 4


def test_large_integers_do_not_wrap_beside_jax_parameters():
    assert predict(Params(0.0, jnp.ones(1)), np.array([2**40])) == 2.0**40


LINE = Params(1.0, [2.0])


@pytest.mark.parametrize(
    "x",
    [
        np.ma.masked_equal([1, -9999, 3], -9999),
        [np.ma.masked_equal([value], -9999) for value in (1, -9999, 3)],
        pd.Series([1, None, 3], dtype="Int64"),
        pd.DataFrame({"x": pd.array([1, pd.NA, 3], object)}),
        [1, None, 3],
    ],
    ids=["mask", "masked-rows", "nullable", "objects", "none"],
)
def test_a_missing_value_is_never_computed_with(x):
    np.testing.assert_array_equal(predict(LINE, x), [3, np.nan, 7])
    for function in (rss, huber):
        assert np.isnan(function(LINE, x, [3, 5, 7]))
        assert np.isnan(function(Params(1.0, jnp.ones(1)), x, [3, 5, 7]))


def test_a_bare_number_is_one_value_of_one_feature():
    assert predict(LINE, 4.5) == 10


@pytest.mark.parametrize("function", [rss, huber, rss_gradient])
def test_series_are_paired_only_if_their_indexes_agree(function):
    x = pd.Series([0.0, 1, 2])
    with pytest.raises(JaxregError, match="X and y have different indexes"):
        function(LINE, x, x[::-1])
    with pytest.raises(JaxregError, match="y and weights have different indexes"):
        function(LINE, x.to_numpy(), x, x[::-1])


def test_named_coefficients_are_not_applied_to_columns_in_another_order():
    table, coef = pd.DataFrame({"a": [1], "b": [10]}), pd.Series({"b": 2.0, "a": 3.0})
    assert predict(Params(0.0, coef), table[coef.index]) == 23
    with pytest.raises(JaxregError, match="another order"):
        predict(Params(0.0, coef), table)


@pytest.mark.parametrize("x", [["1", "2"], [1j, 2], np.array(["2024-01-01"], "datetime64[D]")])
def test_what_is_not_a_real_number_is_refused(x):
    with pytest.raises(JaxregError, match="X must hold real numbers"):
        predict(LINE, x)


@pytest.mark.parametrize("function", [rss, huber])
def test_strict_promotion_takes_integers_and_many_targets(function, strict_promotion):
    params, X = Params(jnp.ones(2), jnp.ones((3, 2))), jnp.eye(3, dtype=int)
    y, weights = jnp.full((3, 2), 3), jnp.arange(3)
    assert function(params, X, y, weights) == 6
    np.testing.assert_array_equal(rss_gradient(params, X, y, weights).intercept, [-6, -6])


@pytest.mark.parametrize("library", ["scipy", "jax"])
def test_a_sparse_array_is_refused_at_once(library):
    X = scipy.sparse.eye(3).tocsr()
    with pytest.raises(JaxregError, match=r"X is sparse.*todense"):
        predict(Params(0.0, np.ones(3)), X if library == "scipy" else BCOO.from_scipy_sparse(X))


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_other_tables_are_read_as_those_of_pandas_are(library):
    convert = need("polars").from_pandas if library == "polars" else pa.table
    table = pd.DataFrame({"a": [1, 2, 4], "b": [10.0, None, 0]})
    params = Params(0.0, pd.Series({"a": 3.0, "b": 2.0}))
    np.testing.assert_array_equal(predict(params, convert(table)), [23, np.nan, 12])
    with pytest.raises(JaxregError, match="another order"):
        predict(params, convert(table[["b", "a"]]))
    with pytest.raises(JaxregError, match="X must"):
        predict(params, convert(table.assign(b=pd.date_range("2020", periods=3))))
