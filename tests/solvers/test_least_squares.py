import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxreg import least_squares, predict
from tests.marks import slow
from tests.oracles import NIST, digits, exact_fit, flat, nist, tame


def nist_digits(X, y, certified):
    fit = least_squares(X, y, intercept=certified["intercept"])
    return digits(flat(fit)[not certified["intercept"] :], certified["coef"])


@pytest.mark.parametrize("name", NIST)
def test_nist_is_within_half_a_digit_of_the_exact_solution(reference, name):
    X, y, certified = nist(reference, name)
    assert nist_digits(X, y, certified) >= certified["digits_of_exact_float64_solution"] - 0.5


@pytest.mark.parametrize("name", NIST)
def test_nist_keeps_its_digits_at_200_000_rows(reference, name):
    X, y, certified = nist(reference, name)
    index = np.arange(-(-200_000 // len(y)) * len(y)) % len(y)
    assert nist_digits(X[index], y[index], certified) >= (7 if name == "Filip" else 12)


@pytest.mark.parametrize("repeats", [1, slow(3000)])
@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
@pytest.mark.as_users_compile
def test_a_noisy_polynomial_is_exact_however_tall(x64, array, repeats):
    x = np.arange(25.0)
    X = x[:, None] ** np.arange(1, 8)
    y = 1 + X.sum(1) + np.random.default_rng(0).integers(-(10**7), 10**7, 25)
    fit = least_squares(array(np.tile(X, (repeats, 1))), array(np.tile(y, repeats)))
    assert digits(flat(fit), exact_fit(X, y)) >= 14


@pytest.mark.parametrize("noise", [1, 1e-3, 1e-7])
def test_the_rss_of_tall_data_keeps_its_digits_as_the_fit_gets_close(on_the_host, noise):
    X, _, weights = tame(50)
    y = 3 + X.sum(1) + noise * np.random.default_rng(1).normal(size=50)
    exact = exact_fit(X, y, weights).astype(np.longdouble)
    expected = 2000 * float(weights @ (y - exact[0] - X @ exact[1:]) ** 2)
    fit = least_squares(np.tile(X, (2000, 1)), np.tile(y, 2000), weights=np.tile(weights, 2000))
    assert fit.rss == pytest.approx(expected, rel=1e-9, abs=0)


@st.composite
def awkward_problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = draw(st.integers(8, 30)), draw(st.sampled_from([1, 4]))
    collinearity = draw(st.integers(0, 9))
    Z = rng.normal(size=(n, 1)) + 10.0**-collinearity * rng.normal(size=(n, d))
    offsets = 10.0 ** rng.integers(0, 13 - collinearity, d) * rng.integers(-1, 2, d)
    X = (Z + offsets) * 10.0 ** rng.integers(-40, 40, d)
    y = Z @ rng.normal(size=d) + 10.0 ** draw(st.integers(-8, 2)) * rng.normal(size=n)
    y = (y + 10.0 ** draw(st.integers(0, 8))) * 10.0 ** draw(st.integers(-40, 40))
    return X, y, 10 ** rng.uniform(-1, 1, n) if draw(st.booleans()) else None


@settings(max_examples=200)
@given(awkward_problems(), st.sampled_from([0.0, 0.0, 1e-3, 1e20]))
def test_it_matches_rational_arithmetic_over_units_offsets_and_collinearity(problem, ridge):
    X, y, weights = problem
    fit = least_squares(X, y, weights=weights, ridge=ridge)
    # Doubled precision leaves an error of (eps * condition number)**2, which shows above 1e8.
    condition = np.linalg.cond((X - X.mean(0)) / X.std(0))
    allowed = 1e-14 + 100 * (np.finfo(float).eps * condition) ** 2
    # A ridge can shrink a coefficient until it moves no digit of any fitted value.
    invisible = 1e-20 * y.std() / np.r_[1, np.hypot(X.std(0), (ridge / len(y)) ** 0.5)]
    exact = exact_fit(X, y, weights, ridge)
    assert (abs(flat(fit) - exact) <= allowed * abs(exact) + invisible).all()


def test_a_large_intercept_does_not_leak_into_nearly_collinear_slopes():
    X, y, _ = tame(20, 4)
    X = X[:, :1] + 1e-7 * X
    y = 1e8 + X.sum(1) + 1e-8 * y
    assert digits(flat(least_squares(X, y)), exact_fit(X, y)) >= 13


@settings(max_examples=50)
@given(st.integers(0, 2**32), st.integers(-500, 500), st.integers(0, 40), st.booleans())
def test_units_and_origin_never_change_the_fitted_values(seed, unit, origin, collinear):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(-99, 99, (20, 4)).astype(float), rng.normal(size=20)
    if collinear:
        X[:, 3] = X[:, 0] - X[:, 1]
    units, origins = np.array([2.0**unit, 1, 1, 1]), np.array([2.0**origin, 0, 0, 0])
    plain, moved = least_squares(X, y), least_squares((X + origins) * units, y)
    assert moved.rank == plain.rank == 5 - collinear
    assert moved.rss == pytest.approx(plain.rss, rel=1e-12)
    centred = X - X.mean(0)  # at a large origin, `predict` itself would round
    fitted = y.mean() + centred * units @ moved.coef
    np.testing.assert_allclose(fitted, predict(plain.params, X), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, slow(jnp.float32)])
@pytest.mark.as_users_compile
def test_indicators_for_every_level_are_seen_as_collinear_among_many_rows(dtype):
    rng = np.random.default_rng(0)
    level = np.sort(rng.integers(0, 3, 300_000))
    y = level + rng.normal(size=len(level))
    X = np.eye(3)[level]
    fit = least_squares(X if dtype is np.float64 else jnp.asarray(X), y)
    assert fit.rank == 3
    means = [y[level == i].mean() for i in range(3)]
    np.testing.assert_allclose(predict(fit.params, np.eye(3)), means, atol=1e-6)


@pytest.mark.parametrize("ridge", [1e-6, 2.0])
def test_ridge_on_very_wide_data_matches_the_dual_formula(ridge):
    X, y, _ = tame(12, 30_000)
    Xc, yc = X - X.mean(0), y - y.mean()
    dual = Xc.T @ np.linalg.solve(Xc @ Xc.T + ridge * np.eye(12) + 1000, yc)
    np.testing.assert_allclose(least_squares(X, y, ridge=ridge).coef, dual, atol=1e-12)


def test_ridge_on_wide_data_in_mixed_units_is_exact():
    X, y, weights = tame(5, 8)
    X *= 10.0 ** np.arange(-3, 5)
    fit = least_squares(X, y, weights=weights, ridge=0.5)
    assert fit.rank == 9
    assert digits(flat(fit), exact_fit(X, y, weights, 0.5)) >= 12


def test_a_solution_prints_plain_numbers_and_the_name_of_its_status():
    fit = least_squares([0, 1, 2], [1.5, 3.75, 6])
    assert repr(fit.params) == "Params(intercept=1.5, coef=[2.25])"
    fields = ["intercept=1.5", "coef=[2.25]", "rss=0.", "status=CONVERGED", "steps=0", "rank=2"]
    assert repr(fit).replace(",", "").split() == ["Solution(", *fields, ")"]
    assert "status=[CONVERGED, DIVERGED]" in repr(fit._replace(status=jnp.array([0, 2])))
    assert "status=7" in repr(jax.tree.map(lambda leaf: 7, fit))
    jax.eval_shape(lambda traced: fields.append(repr(traced)), fit)
    assert "Tracer" in fields[-1]
