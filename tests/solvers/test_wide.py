"""No more rows than columns, counting the rows that have weight."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from jaxreg import (
    RunningFit,
    gradient_descent,
    least_squares,
    least_squares_from_chunks,
    ridge_path,
    theory,
)
from tests.marks import slow
from tests.oracles import by_svd, digits, distance, exact_fit, flat, sgd, tame


def benign_overfitting():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2000)) * np.where(np.arange(2000) < 5, 1, 0.02)
    return X, X[:, :5].sum(1) + 0.1 * rng.normal(size=100)


@pytest.mark.parametrize(
    ("solver", "tolerance"),
    [
        (least_squares, 1e-13),
        (lambda X, y, **options: least_squares_from_chunks([(X, y)], **options), 1e-13),
        slow(gradient_descent, 1e-6),
        slow(sgd, 1e-4),
    ],
)
def test_the_answer_is_numpys(solver, tolerance):
    X, y = benign_overfitting()
    assert distance(solver(X, y, intercept=False).coef, np.linalg.pinv(X) @ y) < tolerance


@pytest.mark.slow
def test_a_descents_history_and_its_prediction_are_of_the_shortest_coefficients_too():
    X, y, _ = tame(5, 8)
    Y = np.c_[y, -y]
    run = gradient_descent(X, Y, history=True)
    predicted = theory.analyse(X, Y).iterate(np.arange(run.steps + 1))
    for ours, last, theirs in zip(run.history.params, run.params, predicted):
        np.testing.assert_allclose(ours[-1], last, rtol=1e-12)
        np.testing.assert_allclose(ours, theirs, atol=1e-9)


@pytest.mark.slow
def test_an_unfinished_descent_has_the_derivatives_of_its_shortened_steps(x64):
    X, y, _ = tame(4, 6)
    few_steps = jax.jit(lambda X: gradient_descent(X, y, max_steps=3, throw=False).params)
    check_grads(few_steps, (jnp.asarray(X),), order=1, eps=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n", [5, 8])
def test_it_is_the_limit_of_the_ridge_to_the_last_digits(n, intercept):
    X, y, weights = tame(n, 8)
    X = (X + 1e3) * 10.0 ** np.arange(-2, 6) if intercept else X * 10.0 ** np.arange(-2, 6)
    limit = exact_fit(X, y, weights, 1e-60, intercept)[not intercept :]
    fit = least_squares(X, y, weights=weights, intercept=intercept)
    assert fit.rank == n
    assert digits(flat(fit)[not intercept :], limit) >= 14


@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
def test_rows_that_conflict_are_fitted_by_least_squares(array):
    X, y, weights = tame(6, 9)
    X[5], X[:, 2] = X[4], 3e30
    fit = least_squares(array(X), array(y), weights=weights)
    X[:, 2] = 0
    assert (fit.rank, fit.coef[2]) == (5, 0)
    assert distance(fit.coef, by_svd(X, y, 0, weights)) < 1e-5
    pair = weights[4:].prod() / weights[4:].sum() * (y[4] - y[5]) ** 2
    assert fit.rss == pytest.approx(pair, rel=1e-4)


@pytest.mark.parametrize("array", [np.asarray, slow(jnp.asarray)])
def test_dependent_rows_are_seen_as_such_among_very_many_indicator_columns(array):
    rng = np.random.default_rng(0)
    kinds = np.r_[np.eye(4), [[1, 1, -1, 0], [1, 0, 0, 0]]]  # of column; two rows are dependent
    kind, y = np.sort(rng.integers(0, 4, 100_000)), rng.normal(size=6)
    # Equal columns share their coefficient, so m of them act as one that is sqrt(m) times as large.
    root = np.sqrt(np.bincount(kind))
    X, shortest = array(kinds[:, kind]), (by_svd(kinds * root, y, 0) / root)[kind]
    for fit in (least_squares(X, y), ridge_path(X, y, [0.0]).best):
        assert fit.rank == 4
        assert distance(fit.coef, shortest) < 1e-5


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units(unit):
    X, y, _ = tame(5, 8)
    np.testing.assert_allclose(least_squares(X * unit, y).coef * unit, by_svd(X, y, 0), rtol=1e-12)


@pytest.mark.parametrize(
    ("solver", "digits_kept"), [(least_squares, 13), (gradient_descent, 7)], ids=["closed", "gd"]
)
def test_a_column_in_huge_units_costs_the_others_no_digits(solver, digits_kept):
    X, y, _ = tame(5, 8)
    X[:, 0] *= 1e17
    assert digits(flat(solver(X, y)), exact_fit(X, y, ridge=1e-60)) >= digits_kept


@pytest.mark.parametrize("repeats", [[0, 0], [0, 0, 2, 2]])
@pytest.mark.parametrize("unit", [1e4, 1e10, 1e17, 1e30])
def test_huge_columns_that_repeat_give_the_fit_or_an_error(repeats, unit):
    X, y, _ = tame(5, 10)
    X[:, : len(repeats)] = X[:, repeats] * unit
    fit, exact = least_squares(X, y, throw=False), exact_fit(X, y, ridge=1e-60)[1:]
    assert fit.ok or unit > 1e4
    assert not fit.ok or distance(fit.coef * X.std(0), exact * X.std(0)) < 1e-5


@pytest.mark.parametrize("unit", [1e5, 1e7])
@pytest.mark.parametrize("rows", [16, slow(64)], ids=["wide", "masked"])
def test_nor_in_float32_at_any_ridge(unit, rows):
    X, y, _ = map(np.float32, tame(rows, 40))
    X[:, 0] *= unit
    mask = np.arange(rows) < 16
    for ridge in (0.0, 1.0):
        fit = least_squares(jnp.asarray(X), y, weights=mask, ridge=ridge)
        exact, std = least_squares(np.float64(X[:16]), y[:16], ridge=ridge), X[:16].std(0)
        assert distance(fit.coef * std, exact.coef * std) < 1e-4
        assert fit.rank == exact.rank == (41 if ridge else 16)


def by_normal_equations(X, y, weights, ridge):
    A, b = X - weights @ X / weights.sum(), y - weights @ y / weights.sum()
    return jnp.linalg.solve((A.T * weights) @ A + ridge * jnp.eye(X.shape[1]), (A.T * weights) @ b)


@pytest.mark.parametrize("n", [6, 14], ids=["wide", "few"])
@pytest.mark.slow
def test_second_derivatives_in_weights_of_zero_and_the_ridge(x64, n):
    X, y, weights = tame(n, 10)
    weights[4:] = 0

    def hessian(coef):
        def size(v):
            return (coef(jnp.asarray(weights).at[3:6].set(v[:3]), v[3]) ** 2).sum()

        return jax.jit(jax.hessian(size))(jnp.array([1.5, 0, 0, 0.7]))

    ours = hessian(lambda w, ridge: least_squares(X, y, weights=w, ridge=ridge).coef)
    np.testing.assert_allclose(ours, hessian(partial(by_normal_equations, X, y)), rtol=1e-7)


@pytest.mark.parametrize(
    ("solver", "n", "ridge"),
    [
        (least_squares, 40, 1e-6),
        (least_squares, 20, 1e-6),
        (least_squares, 40, 0.0),
        (gradient_descent, 40, 0.0),
    ],
)
@pytest.mark.slow
def test_masked_rows_give_the_derivatives_of_deleted_rows(solver, n, ridge):
    rng = np.random.default_rng(0)
    X, y, mask = rng.normal(size=(n, 32)), rng.normal(size=n), np.arange(n) % (n // 10) == 0

    def masked(X, y, ridge, mask):
        return solver(X, y, weights=mask, ridge=ridge).coef.sum()

    by_X, by_y, by_ridge = jax.jit(jax.grad(masked, (0, 1, 2)))(X, y, ridge, mask)
    # With K = Z Z' + ridge: coef = Z' a for a = inverse(K) y, and u = inverse(K) Z 1.
    Z, target = X[mask] - X[mask].mean(0), y[mask] - y[mask].mean()
    K = Z @ Z.T + ridge * np.eye(10) + 1
    a, u = np.linalg.solve(K, target), np.linalg.solve(K, Z.sum(1))
    assert not by_X[~mask].any()
    assert distance(by_X[mask], np.outer(a, 1 - u @ Z) - np.outer(u, a @ Z)) < 1e-4
    assert distance(by_y[mask], u) < 1e-4
    assert by_ridge == pytest.approx(-u @ a, rel=1e-4)


@pytest.mark.parametrize("n", [6, slow(12)])
def test_the_derivative_at_a_zero_weight_is_that_rows_influence(x64, n):
    X, y, weights = tame(n, 8)
    weights[4:], ridge = 0, 0.3
    A, exact = np.c_[np.ones(n), X], exact_fit(X, y, weights, ridge)
    residual = y - A @ exact
    moves = np.linalg.solve(A.T * weights @ A + np.diag([0] + [ridge] * 8), A.T * residual)
    expected = np.vstack([moves, residual**2 - 2 * ridge * exact[1:] @ moves[1:]])

    def outputs(weights):
        fit = least_squares(X, y, weights=weights, ridge=ridge)
        return jnp.hstack([*fit.params, fit.rss])

    np.testing.assert_allclose(jax.jit(jax.jacrev(outputs))(weights), expected, atol=1e-10)


def by_a_running_fit(X, y, weights):
    fit = RunningFit.empty(X.shape[1]).update(X, y, weights)
    return fit.solve(), fit.covariance()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("solve", "shape"),
    [(least_squares, (6, 8)), (least_squares, (9, 4)), (by_a_running_fit, (9, 4))],
)
def test_low_rank_data_have_two_derivatives_of_the_shortest_solution(x64, solve, shape):
    rng = np.random.default_rng(0)
    (n, d), y = shape, rng.normal(size=shape[0])

    @jax.jit
    def outputs(factors, mixing, weights):
        leaves = jax.tree.leaves(solve(factors @ mixing, y, weights=weights))
        return jnp.hstack([leaf.ravel() for leaf in leaves if leaf.dtype == float])

    arguments = rng.normal(size=(n, 2)), rng.normal(size=(2, d)), rng.uniform(1, 2, n)
    check_grads(outputs, arguments, order=2, modes=["rev"], eps=1e-6)


@pytest.mark.slow
def test_a_batch_may_mix_members_with_few_rows_and_with_many(x64):
    X, y, _ = tame(12, 5)
    masks = np.arange(12) < np.array([[3], [12], [5]])

    def total(X, y, weights=None):
        return least_squares(X, y, weights=weights, ridge=1e-9).coef.sum()

    batched = jax.grad(lambda X: jax.vmap(total, (None, None, 0))(X, y, masks).sum())(X)
    expected = np.zeros_like(X)
    for mask in masks:
        expected[mask] += jax.grad(total)(X[mask], y[mask])
    np.testing.assert_allclose(batched, expected, atol=1e-9)


def from_a_path(X, y, weights, ridge):
    path = ridge_path(X, y, ridge[None], weights=weights)
    return path.params.coef[0], path.leave_one_out[0]


def from_least_squares(X, y, weights, ridge):
    fit = least_squares(X, y, weights=weights, ridge=ridge)
    return fit.coef, fit.rss


def from_a_running_fit(X, y, weights, ridge):
    return RunningFit.empty(X.shape[1]).update(X, y, weights).solve(ridge).coef, 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("solve", "n"),
    [
        (from_least_squares, 10),
        (from_least_squares, 40),
        (from_a_path, 10),
        (from_a_running_fit, 10),
    ],
)
def test_a_huge_column_costs_float32_derivatives_no_digits(solve, n):
    """Against differences in float64, with each column moved in proportion to its size."""
    X, y, weights = tame(n, 30)
    weights[10:] = 0
    by_X, by_y, by_weights = tame(n, 30, seed=1)

    def score(t, sizes, ridge):
        moved = (X + t * by_X) * sizes, y + t * by_y, weights * (1 + t * by_weights)
        coef, error = solve(*moved, ridge)
        return np.sin(np.arange(30)) @ (coef * sizes) + error / 1000

    slope = jax.jit(jax.grad(score))
    for huge, ridge in itertools.product([1e3, 1e6, 1e10], np.array([0.0, 1.0])):
        sizes = np.r_[huge, huge**0.5, np.ones(28)]
        expected = (score(1e-5, sizes, ridge) - score(-1e-5, sizes, ridge)) / 2e-5
        assert slope(0.0, sizes, ridge) == pytest.approx(expected, rel=1e-4), (huge, ridge)


@pytest.mark.slow
def test_a_path_on_low_rank_rows_has_their_derivatives_at_a_ridge_of_zero(x64):
    rng = np.random.default_rng(0)
    mixing, y = rng.normal(size=(2, 8)), rng.normal(size=6)

    @jax.jit
    def coef(factors):
        return ridge_path(factors @ mixing, y, [0.0]).params.coef

    check_grads(coef, (rng.normal(size=(6, 2)),), order=1, modes=["rev"], eps=1e-6)
