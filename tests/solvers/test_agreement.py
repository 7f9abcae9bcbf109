"""What all solvers must do alike, on tame and on awkward arrays."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg import JaxregError, Status, predict
from tests.marks import quick_only, slow
from tests.needs import need
from tests.oracles import (
    CASES,
    REAL_FILES,
    SOLVERS,
    case_arrays,
    distance,
    exact_fit,
    flat,
    real_entry,
    tame,
)

# The error allowed in the fitted values, as a fraction of the residuals' size. SGD stops when
# the RSS is within 1e-4 of its minimum, which is a fraction 1e-2. optax stops at a gradient 100
# times as long as GD's.
TOLERANCE = {"least_squares": 1e-12, "gd": 1e-7, "cg": 1e-7, "sgd": 1e-2, "optax": 1e-5}


# optax is one more rule in the descents' loop, and its L-BFGS takes long to compile for each shape.
@pytest.fixture(params=["least_squares", "gd", slow("cg"), slow("sgd")])
def solve(request):
    def call(*args, **options):
        return SOLVERS[request.param](*args, **options)

    call.tolerance = TOLERANCE[request.param]
    return call


def assert_fits(solve, fit, X, y, fitted, weights=None, penalty=0):
    w = np.ones(len(y)) if weights is None else weights
    gap, residual = predict(fit.params, X) - fitted, y - fitted
    rounding = 1e-15 * abs(fit.intercept) + 1e-3 * solve.tolerance * np.std(y)
    assert np.sqrt(w @ gap**2) <= solve.tolerance * np.sqrt(
        w @ residual**2 + penalty
    ) + rounding * len(y)


@pytest.mark.parametrize("name", sorted(set(CASES) - {"categories", "inf_cell"}))
def test_reported_faults_of_other_libraries(solve, name):
    X, y, options, expected = case_arrays(name)
    fit = solve(X, y, **options)
    objective, minimum = fit.rss, expected["rss"]
    if options["ridge"]:
        objective += options["ridge"] * fit.coef @ fit.coef
        minimum += options["ridge"] * sum(c**2 for c in expected["coef"].values())
    penalty = minimum - expected["rss"]
    assert_fits(solve, fit, X, y, np.array(expected["fitted"]), options["weights"], penalty)
    assert objective == pytest.approx(minimum, rel=max(solve.tolerance**2, 1e-11), abs=1e-9)
    assert fit.rank == expected.get("rank", X.shape[1] + 1)


@pytest.mark.parametrize("name", ["cg", "sgd", slow("optax")])
def test_the_other_descents_give_the_exact_optimum_too(name):
    X, y, w = tame()
    fit = SOLVERS[name](X, y, weights=w, ridge=30.0)
    np.testing.assert_allclose(flat(fit), exact_fit(X, y, w, 30.0), rtol=2 * TOLERANCE[name])


@pytest.mark.parametrize("intercept", [True, False])
def test_weights_ridge_and_intercept_give_the_exact_optimum(solve, intercept):
    X, y, w = tame()
    exact = exact_fit(X, y, w, 30.0, intercept)
    fit = solve(X, y, weights=w, ridge=30.0, intercept=intercept)
    np.testing.assert_allclose(flat(fit), exact, rtol=2 * solve.tolerance)
    assert fit.rss == pytest.approx(w @ (y - predict(fit.params, X)) ** 2, rel=1e-12)


def test_each_target_is_fitted_as_if_alone_whatever_its_units(solve):
    X, y, _ = tame()
    Y = np.c_[y, 1e-12 * y[::-1]]
    fit = solve(X, Y)
    assert (fit.intercept.shape, fit.coef.shape) == ((2,), (3, 2))
    for k in range(2):
        exact = exact_fit(X, Y[:, k])
        alone = fit._replace(params=jax.tree.map(lambda a, k=k: a[..., k], fit.params))
        assert_fits(solve, alone, X, Y[:, k], exact[0] + X @ exact[1:])


@pytest.mark.slow
def test_optax_copes_with_offsets_collinear_columns_and_an_infinite_cell():
    X, y, _ = tame()
    X[:, 0], X[:, 2] = X[:, 0] + 1e9, 1.8 * X[:, 1] + 32
    fit, exact = SOLVERS["optax"](X, y), exact_fit(X[:, :2], y)
    assert fit.rank == 3
    np.testing.assert_allclose(predict(fit.params, X), exact[0] + X[:, :2] @ exact[1:], atol=1e-4)
    X[0, 0] = np.inf
    assert SOLVERS["optax"](X, y, throw=False).status == Status.NON_FINITE


@pytest.mark.slow
def test_y_as_a_column_gives_the_same_fit(solve):
    X, y, _, _ = case_arrays("y_column")
    column, plain = solve(X, y[:, None]), solve(X, y)
    np.testing.assert_allclose(column.coef, plain.coef[:, None], rtol=1e-12)
    assert column.rss == pytest.approx(plain.rss)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e200, 1e100), (1e-200, 1e-150), (1e-13, 1e13)])
def test_extreme_units(solve, x_unit, y_unit):
    X, y, _ = tame()
    units = np.array([x_unit, 1, 1])
    fit = solve(X * units, y * y_unit)
    back = flat(fit) * np.r_[1, units] / y_unit
    np.testing.assert_allclose(back, exact_fit(X, y), rtol=2 * solve.tolerance)


@pytest.mark.parametrize(
    "t",
    [
        1_760_000_000_000_000_001 + 3 * np.arange(40),
        np.uint64(2**63 + 5) + 3 * np.arange(40, dtype=np.uint64),
        slow(jnp.asarray(1_760_000_001 + 3 * np.arange(40))),
    ],
    ids=["int64", "uint64", "jax-int32"],
)
def test_large_integers_keep_their_low_digits(solve, t):
    y = np.arange(40) + np.sin(np.arange(40))
    slope = exact_fit(3.0 * np.arange(40)[:, None], y)[1]
    assert solve(t, y).coef[0] == pytest.approx(slope, rel=max(solve.tolerance, 1e-6))


@pytest.mark.slow
def test_numpy_offsets_survive_a_float32_transform(solve):
    X, y, _, expected = case_arrays("epoch_seconds")
    slope = jax.jit(lambda ridge: solve(X + 0.5, y, ridge=ridge).coef[0])(0.0)
    assert slope == pytest.approx(expected["coef"]["t"], rel=max(solve.tolerance, 1e-5))


def test_a_float32_trend_on_years_keeps_its_intercept(solve):
    X, y, _, expected = case_arrays("year_float32")
    fit = solve(jnp.asarray(X, np.float32), jnp.asarray(y))
    truth = [expected["intercept"], expected["coef"]["year"]]
    np.testing.assert_allclose(flat(fit), truth, rtol=max(solve.tolerance / 10, 1e-4))


@pytest.mark.parametrize("value", [0.0, 0.1, -3e30])
def test_a_constant_column_gets_zero_and_a_constant_target_a_flat_line(solve, value):
    X, y, _ = tame()
    X[:, 1] = value
    fit = solve(X, y)
    assert (fit.coef[1], fit.rank) == (0, 3)
    level = solve(X, np.full(40, value))
    np.testing.assert_allclose(flat(level), [value, 0, 0, 0], atol=1e-14 * abs(value))


def test_one_row_is_fitted_by_the_intercept(solve):
    fit = solve([2.0], [5.0])
    assert (flat(fit).tolist(), fit.rank) == ([5, 0], 1)


@pytest.mark.parametrize("name", quick_only(SOLVERS, "least_squares", "gd"))
def test_with_no_more_rows_than_columns_the_answer_is_the_shortest(name):
    X, y, _, _ = case_arrays("wide")
    X *= np.geomspace(1e-3, 1e3, X.shape[1])
    # optax may mask or constrain, so its answer is left as it was found, on standardised columns.
    unit = X.std(0) if name == "optax" else 1
    shortest = np.linalg.pinv((X - X.mean(0)) / unit, rtol=1e-12) @ (y - y.mean()) / unit
    # Rows without weight do not count, though they make X tall.
    tall, mask = np.vstack([X, -X, X]), np.arange(3 * len(y)) < len(y)
    for fit in (SOLVERS[name](X, y), SOLVERS[name](tall, np.tile(y, 3), weights=mask)):
        assert distance(fit.coef, shortest) < max(TOLERANCE[name], 1e-10)
        np.testing.assert_allclose(predict(fit.params, X), y, rtol=TOLERANCE[name])


@pytest.mark.parametrize("narrow", ["array", "frame", "one column"])
def test_float32_shares_that_sum_to_one_are_collinear(solve, narrow):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(3), 40)
    y = shares @ [1, 2, 3] + rng.normal(size=40) / 10
    X = {
        "array": shares.astype(np.float32),
        "frame": pd.DataFrame(shares, dtype="Float32").assign(zero=0.0),
        "one column": pd.DataFrame(shares).astype({0: np.float32}),
    }[narrow]
    fit = solve(X, y)
    centred, spread = shares - shares.mean(0), shares.std(0)
    shortest = np.linalg.pinv(centred / spread, rtol=1e-9) @ (y - y.mean()) / spread
    assert fit.rank == 3
    np.testing.assert_allclose(fit.coef[:3], shortest, atol=max(solve.tolerance, 1e-6))


def test_tall_collinear_data_get_the_shortest_solution_on_standardised_columns(solve):
    X, y, _, _ = case_arrays("celsius_kelvin")
    shortest = np.linalg.pinv((X - X.mean(0)) / X.std(0), rtol=1e-9) @ (y - y.mean())
    np.testing.assert_allclose(solve(X, y).coef * X.std(0), shortest, atol=solve.tolerance)


def test_ridge_on_wide_data(solve):
    X, y, _, _ = case_arrays("wide")
    fit = solve(X, y, ridge=5.0)
    np.testing.assert_allclose(flat(fit), exact_fit(X, y, ridge=5.0), rtol=3 * solve.tolerance)


def test_integer_weights_repeat_rows_and_zero_deletes_them_whatever_they_hold(solve):
    X, y, _ = tame()
    counts = np.arange(40) % 4
    exact = exact_fit(np.repeat(X, counts, 0), np.repeat(y, counts), ridge=3.0)
    X[0], y[4] = 1e30, -1e30
    fit = solve(X, y, weights=counts, ridge=3.0)
    np.testing.assert_allclose(flat(fit), exact, rtol=2 * solve.tolerance)


def test_under_a_ridge_no_rows_at_all_give_zeros(solve):
    X, y, _ = tame()
    fit = solve(X, np.int64(y) + 2**60, weights=np.zeros(40), ridge=1.0)
    assert (flat(fit).tolist(), fit.rss, fit.rank) == ([0] * 4, 0, 3)


def test_an_infinite_cell_is_named_or_flagged(solve):
    X, y, _, _ = case_arrays("inf_cell")
    with pytest.raises(JaxregError, match="X holds NaN or inf at row 0, column 0"):
        solve(X, y)
    assert solve(X, y, throw=False).status == Status.NON_FINITE


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ([1, 2, 3], [1, 2], {}, "X has 3 rows but y has 2"),
        ([], [], {}, "X and y have no rows"),
        (np.ones((2, 2, 2)), [1, 2], {}, "X has shape"),
        (["a", "b"], [1, 2], {}, "X must hold real numbers"),
        ([1, 2], [1j, 2], {}, "y must hold real numbers"),
        ([1, 2, 3], [1, np.nan, 3], {}, "y holds NaN or inf at row 1"),
        (np.ma.masked_equal([1, 2, 9], 9), [1, 2, 3], {}, "X holds NaN or inf at row 2"),
        ([1, 2], [1, 2], {"weights": [1, -1]}, "weights must be finite and not negative"),
        ([1, 2], [1, 2], {"weights": [1, np.nan]}, "weights must be finite"),
        ([1, 2], [1, 2], {"weights": [0, 0]}, "weights are all zero"),
        ([1, 2], [1, 2], {"weights": [1]}, "weights has shape"),
        ([1, 2], [1, 2], {"ridge": -1}, "ridge must be"),
        (pd.Series([1, 2]), pd.Series([1, 2], [1, 0]), {}, "different indexes"),
    ],
)
def test_bad_input_is_named(solve, X, y, options, message):
    with pytest.raises(JaxregError, match=message):
        solve(X, y, **options)


def test_numpy_in_gives_float64_numpy_out_and_leaves_x64_off(solve):
    X, y, _ = tame()
    fit = solve(X.astype(np.float32).tolist(), pd.Series(y))
    assert (type(fit.coef), fit.coef.dtype, fit.status) == (
        np.ndarray,
        np.float64,
        Status.CONVERGED,
    )
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("name", REAL_FILES)
@pytest.mark.slow
def test_default_gd_and_sgd_converge_on_real_tables(reference, name):
    entry = real_entry(reference, name)
    path = reference / "real" / name
    if name.endswith("xlsx"):
        need("openpyxl")
        table = pd.read_excel(path)
    else:
        table = pd.read_csv(path, na_values="?", **entry["read"])
    table = table[[entry["target"], *entry["features"]]].dropna()
    y = table.pop(entry["target"])
    X, minimum = pd.get_dummies(table, drop_first=True, dtype=float), entry["ols"]["rss"]
    assert jaxreg.gradient_descent(X, y).rss == pytest.approx(minimum, rel=1e-8)
    for seed in range(10):
        assert jaxreg.sgd(X, y, key=jax.random.key(seed)).rss == pytest.approx(minimum, rel=1e-3)
