"""A ridge for each column, against `solve(A.T @ W @ A + diag(0, *ridge), A.T @ W @ y)`."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg import JaxregError, RunningFit, Status, gradient_descent, least_squares
from jaxreg.sklearn import JaxRegressor
from tests.marks import quick_only, slow
from tests.oracles import SOLVERS, distance, flat, tame


def by_hand(X, y, weights, ridge, xp=np):
    A = xp.column_stack([xp.ones(len(X)), X])
    return xp.linalg.solve(
        (A.T * weights) @ A + xp.diag(xp.pad(ridge, (1, 0))), (A.T * weights) @ y
    )


def ridges(d, zeros):
    ridge = np.geomspace(0.5, 50, d)
    ridge[:zeros] = 0
    return ridge


def running(X, y, weights, ridge):
    return RunningFit.empty(X.shape[1]).update(X, y, weights).solve(ridge)


def chunks(X, y, weights, ridge):
    return jaxreg.least_squares_from_chunks([(X, y, weights)], ridge=ridge)


ROUTES = SOLVERS | {"running": running, "chunks": chunks}


@pytest.mark.parametrize("name", quick_only(ROUTES, "least_squares", "running", "chunks", "cg"))
@pytest.mark.parametrize(("shape", "zeros"), [((40, 3), 1), ((8, 20), 0), ((8, 20), 2)])
def test_every_way_to_the_fit_takes_them(name, shape, zeros):
    (X, y, weights), ridge = tame(*shape), ridges(shape[1], zeros)
    fit = ROUTES[name](X, y, weights=weights, ridge=list(ridge))
    tolerance = {"sgd": 0.1, "optax": 1e-5, "gd": 1e-6, "cg": 1e-7}.get(name, 1e-11)
    assert distance(flat(fit), by_hand(X, y, weights, ridge)) < tolerance
    assert fit.rank == 1 + shape[1]


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "zeros"), [((640, 260), 5), ((300, 700), 0)])
def test_so_does_a_descent_without_a_factor_with_many_targets(shape, zeros):
    (X, y, weights), ridge = tame(*shape), ridges(shape[1], zeros)
    Y = np.c_[y, X[:, 0] ** 2]
    fit = jaxreg.conjugate_gradient(X, Y, weights=weights, ridge=ridge)
    assert distance(np.vstack(fit.params), by_hand(X, Y, weights, ridge)) < 1e-6


@pytest.mark.parametrize(
    ("name", "shape", "zeros"),
    [
        slow("least_squares", (12, 3), 1),
        slow("least_squares", (5, 8), 0),
        slow("least_squares", (5, 8), 2),
        slow("cg", (5, 8), 2),
        slow("running", (5, 8), 2),
    ],
)
def test_the_fit_has_derivatives_in_each_even_at_zero(x64, name, shape, zeros):
    (X, y, weights), ridge = tame(*shape), ridges(shape[1], zeros)

    def ours(X, ridge):
        return jnp.hstack(ROUTES[name](X, y, weights=weights, ridge=ridge).params)

    found = jax.jit(jax.jacrev(ours, (0, 1)))(X, ridge)
    expected = jax.jit(jax.jacrev(lambda X, r: by_hand(X, y, weights, r, jnp), (0, 1)))(X, ridge)
    for a, b in zip(found, expected):
        assert distance(a, b) < 1e-6


@pytest.mark.slow
def test_an_unfinished_run_on_wide_data_has_the_derivatives_of_its_steps(x64):
    (X, y, _), ridge = tame(5, 8), ridges(8, 0)

    @jax.jit
    @jax.value_and_grad
    def after_three_steps(t):
        moved = ridge + t * np.cos(np.arange(8))
        return gradient_descent(X, y, ridge=moved, max_steps=3, rtol=0, throw=False).rss

    difference = (after_three_steps(1e-6)[0] - after_three_steps(-1e-6)[0]) / 2e-6
    assert after_three_steps(0.0)[1] == pytest.approx(float(difference), rel=1e-5)


@pytest.mark.parametrize("name", ["least_squares", "running", "cg"])
@pytest.mark.parametrize("shape", [(40, 3), (8, 20)])
def test_collinear_columns_without_one_share_as_standardised_columns_do(name, shape):
    (X, y, weights), ridge = tame(*shape), ridges(shape[1], 2)
    X[:, 1] = 10 * X[:, 0]
    fit = ROUTES[name](X, y, weights=weights, ridge=ridge)
    alone = by_hand(np.delete(X, 1, 1), y, weights, ridge[1:])
    np.testing.assert_allclose(fit.coef[:2], [alone[1] / 2, alone[1] / 20], rtol=1e-6)
    assert fit.rank == shape[1]


def test_theory_tables_and_scikit_learn_take_them():
    (X, y, _), ridge = tame(), ridges(3, 1)
    expected = by_hand(X, y, np.ones(40), ridge)
    run = gradient_descent(X, y, ridge=ridge, max_steps=5, rtol=0, throw=False)
    np.testing.assert_allclose(jaxreg.theory.analyse(X, y, ridge=ridge).iterate(5).coef, run.coef)
    model = jaxreg.fit(pd.DataFrame(X, columns=[*"abc"]).assign(y=y), "y", ridge=ridge)
    np.testing.assert_allclose(flat(model), expected)
    assert "Ridge up to 50 biases" in model.summary()
    np.testing.assert_allclose(JaxRegressor(ridge=ridge).fit(X, y).coef_, expected[1:])


def test_wide_data_keep_the_digits_of_large_offsets():
    (X, y, _), ridge = tame(8, 20), ridges(20, 0)
    X += 1e9
    expected = by_hand(X - 1e9, y, np.ones(8), ridge)[1:]
    assert distance(least_squares(X, y, ridge=ridge).coef, expected) < 1e-12


def test_equal_ones_are_one_ridge():
    X, y, _ = tame(8, 20)
    np.testing.assert_array_equal(
        least_squares(X, y, ridge=[0] * 20).coef, least_squares(X, y).coef
    )


@pytest.mark.parametrize(
    ("ridge", "words"), [([1, 2], "each of the 3 columns"), ([1, -1, 1], "not negative")]
)
def test_bad_ones_are_named(ridge, words):
    with pytest.raises(JaxregError, match=words):
        least_squares(*tame()[:2], ridge=ridge)


@pytest.mark.slow
def test_very_wide_data_take_positive_ones_and_refuse_zeros():
    (X, y, _), ridge = tame(4, 5001), ridges(5001, 0)
    Z = X - X.mean(0)
    expected = Z.T @ np.linalg.solve(Z / ridge @ Z.T + np.eye(4), y - y.mean()) / ridge
    assert distance(least_squares(X, y, ridge=ridge).coef, expected) < 1e-10
    with pytest.raises(JaxregError, match="positive ridge on every column"):
        least_squares(X, y, ridge=ridges(5001, 1))
    status = jax.jit(lambda ridge: least_squares(X, y, ridge=ridge).status)
    assert (status(ridge), status(ridges(5001, 1))) == (Status.CONVERGED, Status.INVALID_INPUT)
