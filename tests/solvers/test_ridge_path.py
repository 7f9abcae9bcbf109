import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from sklearn.linear_model import RidgeCV

from jaxreg import JaxregError, Status, least_squares, predict, ridge_path
from tests.marks import slow
from tests.oracles import by_svd, distance, tame

RIDGES = np.array([0, 1e-9, 1e-3, 1, 1e4])


def leaving_each_row_out(X, y, weights, **options):
    """`sum(w * (y - the prediction of the fit without that row)**2) / sum(w)`."""
    errors = []
    for i in range(len(y)):
        fit = least_squares(X, y, weights=weights * (np.arange(len(y)) != i), **options)
        errors.append((y[i] - predict(fit.params, X[i : i + 1])[0]) ** 2)
    return np.average(errors, 0, weights)


def awkward(name):
    X, y, weights = tame(*{"wide": (9, 14), "twins": (9, 14), "square": (7, 6)}.get(name, (20, 6)))
    if name == "twins":
        X[1] = X[0]
    if name == "masked":
        weights[::3], X[0] = 0, 1e9
    if name == "few":
        weights[4:] = 0
    if name == "collinear":
        X[:, 2], X[:, 4] = 100 * X[:, 0] - X[:, 1], 7
    if name == "alone":
        X[:, 3] = np.arange(20) == 5
    if name == "units":
        X = (X + 1e3) * 10.0 ** np.array([-7, 9, 0, 4, -3, 1])
    if name == "polynomial":
        X = np.linspace(1, 30, 20)[:, None] ** np.arange(1, 7)
    return X, np.c_[y, y[::-1] ** 2], weights


NAMES = ["tall", "wide", "twins", "square", "masked", "few", "collinear", "alone"]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("name", [*NAMES, "units", "polynomial"])
def test_it_is_least_squares_at_each_ridge_and_really_leaving_each_row_out(name, intercept):
    X, Y, weights = awkward(name)
    path = ridge_path(X, Y, RIDGES, weights=weights, intercept=intercept)
    # Rounding the data moves a fit to collinear columns by about 1e-16 over the ridge.
    for i, ridge in enumerate(RIDGES):
        rtol = 1e-3 if name in ("twins", "collinear") and ridge == 1e-9 else 1e-7
        options = dict(ridge=ridge, intercept=intercept)
        fit, spread = least_squares(X, Y, weights=weights, **options), X[1:].std(0)[:, None]
        assert distance(path.params.coef[i] * spread, fit.coef * spread) < rtol
        np.testing.assert_allclose(path.params.intercept[i], fit.intercept, rtol=10 * rtol)
        expected = leaving_each_row_out(X, Y, weights, **options)
        np.testing.assert_allclose(path.leave_one_out[i], expected, rtol=10 * rtol)


@pytest.mark.parametrize("shape", [(5000, 70), (60, 100)])
def test_each_target_gets_its_own_best_ridge_as_in_scikit_learn(shape):
    X, y, _ = tame(*shape)
    Y, ridges = np.c_[y, np.random.default_rng(1).normal(size=len(y))], np.geomspace(1e-2, 1e5, 15)
    path = ridge_path(X, Y, ridges)
    theirs = RidgeCV(ridges, alpha_per_target=True).fit(X, Y)
    assert path.best_ridge.tolist() == theirs.alpha_.tolist()
    assert path.best_ridge[0] < path.best_ridge[1]
    np.testing.assert_allclose(path.leave_one_out.min(0), -theirs.best_score_, rtol=1e-8)
    np.testing.assert_allclose(path.best.coef, theirs.coef_.T, atol=1e-9)
    assert path.best.rss == pytest.approx(((Y - theirs.predict(X)) ** 2).sum(), rel=1e-7)
    assert (path.best.status, path.best.rank) == (Status.CONVERGED, shape[1] + 1)


def test_one_target_has_no_axis_and_large_integers_keep_their_digits():
    t, y = 1_760_000_000_000_000_001 + 3 * np.arange(40), np.sin(np.arange(40)) + np.arange(40)
    path = ridge_path(t, y, [5, 0])
    assert [np.shape(a) for a in (*path.params, *path[2:4])] == [(2,), (2, 1), (2,), ()]
    fit = least_squares(t, y, ridge=5)
    np.testing.assert_allclose(
        [a[0].item() for a in path.params], np.hstack(fit.params), rtol=1e-12
    )


@pytest.mark.parametrize("name", ["wide", "few"])
@pytest.mark.slow
def test_a_batch_in_float32_agrees_and_flags_its_failures(strict_promotion, name):
    X, Y, weights = awkward(name)
    stacked = jnp.stack([jnp.float32(w) for w in (weights, weights + 1, -weights)])
    paths = jax.jit(jax.vmap(lambda w: ridge_path(X, Y, RIDGES, weights=w)))(stacked)
    assert paths.best.status.tolist() == [0, 0, Status.INVALID_INPUT]
    assert np.isnan(paths.leave_one_out[2]).all()
    for i in range(2):
        expected = ridge_path(X, Y, RIDGES, weights=weights + i)
        np.testing.assert_allclose(paths.leave_one_out[i], expected.leave_one_out, rtol=1e-3)
        assert distance(paths.params.coef[i], expected.params.coef) < 1e-4


@pytest.mark.slow
def test_small_ridges_on_random_features_in_float32():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1000, 2))
    X = np.float32(np.cos(2 * x @ rng.normal(size=(2, 256)) + rng.uniform(0, 6.28, 256)))
    y, ridges = np.float32(np.sin(6 * x[:, 0]) * np.cos(5 * x[:, 1])), [1e-5, 1e-3, 1.0]
    path = ridge_path(jnp.asarray(X), y, ridges)
    for coef, ridge in zip(path.params.coef, ridges):
        assert distance(coef, by_svd(X, y, ridge)) < 1e-2
    exact = ridge_path(np.float64(X), y, ridges)
    np.testing.assert_allclose(path.leave_one_out, exact.leave_one_out, rtol=2e-2)


@pytest.mark.slow
def test_small_ridges_do_not_magnify_rounding_along_collinear_columns_in_float32():
    X, y, ridges = np.eye(70)[np.arange(300) % 70], np.float32(tame(300)[1]), [1e-4, 1e-6, 1e-8]
    for coef, ridge in zip(ridge_path(jnp.asarray(X), y, ridges).params.coef, ridges):
        assert distance(coef, by_svd(X, y, ridge)) < 1e-4


@pytest.mark.slow
def test_the_error_can_be_descended_in_the_ridge(x64):
    X, y, _ = tame(12, 3)

    def error(ridge):
        return ridge_path(X, y, ridge * np.ones(1)).leave_one_out[0]

    slope = (error(2 + 1e-5) - error(2 - 1e-5)) / 2e-5
    assert jax.jit(jax.grad(error))(2.0) == pytest.approx(slope, rel=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "mode"),
    [("orthogonal", "rev"), ("wide", "rev"), ("wide", "fwd"), ("collinear", "fwd")],
)
def test_derivatives_in_everything_also_where_eigenvalues_repeat(x64, strict_promotion, name, mode):
    X, Y, weights = awkward(name)
    if name == "orthogonal":
        X, weights = np.linalg.qr(X - X.mean(0))[0], np.ones(20)

    @jax.jit
    def outputs(X, Y, weights, ridges):
        path = ridge_path(X, Y, ridges, weights=weights)
        return path.params, path.leave_one_out, path.best.params, path.best.rss

    arguments = tuple(map(jnp.asarray, (X, Y / 100, weights, np.array([0.3, 5.0]))))
    check_grads(outputs, arguments, order=1, modes=[mode], eps=1e-6, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_the_gradient_of_a_batch_and_second_derivatives(x64):
    X, y, _ = tame(5, 7)

    @jax.jit
    def total(X, ridges):
        return jax.vmap(lambda y: ridge_path(X, y, ridges).leave_one_out)(np.c_[y, y**2].T).sum()

    check_grads(total, (jnp.asarray(X), jnp.array([0.5, 3])), order=2, modes=["rev"], eps=1e-5)


@pytest.mark.parametrize("shape", [(8, 2), (3, 5)])
@pytest.mark.parametrize(
    ("ridges", "cell", "message"),
    [
        ([], 0, "ridges must be a list"),
        (1.0, 0, "ridges must be a list"),
        ([1, -1], 0, "ridges must be finite and not negative"),
        ([1], np.nan, "X holds NaN or inf at row 1, column 0"),
    ],
)
def test_bad_input_is_named(shape, ridges, cell, message):
    X, y, _ = tame(*shape)
    X[1, 0] = cell
    with pytest.raises(JaxregError, match=message):
        ridge_path(X, y, ridges)


@pytest.mark.slow
def test_the_best_ridge_with_a_unit_that_rarely_fires_in_float32():
    X, y, weights = tame(40, 4)
    X[:, 0] = np.r_[10, 0.01, np.zeros(38)]
    X, y, ridges = np.float32(X), np.float32(y), [1e-6, 1e-4, 1.0]
    expected = [leaving_each_row_out(np.float64(X), y, weights, ridge=ridge) for ridge in ridges]
    path = ridge_path(jnp.asarray(X), y, ridges, weights=weights)
    np.testing.assert_allclose(path.leave_one_out, expected, rtol=1e-3)
    assert path.best_ridge == 1


@pytest.mark.parametrize(
    ("array", "units"), [slow(jnp.asarray, [1e-20] * 4), (np.asarray, [1, 1, 1, 1e-160])]
)
def test_tiny_units_give_the_errors_of_the_mean_or_of_the_other_columns(array, units):
    X, y, _ = tame(40, 4)
    path = ridge_path(array(X * units), y, [0.1, 10])
    visible = X * (np.array(units) == 1)
    expected = [leaving_each_row_out(visible, y, np.ones(40), ridge=ridge) for ridge in (0.1, 10)]
    np.testing.assert_allclose(path.leave_one_out, expected, rtol=1e-5)


def test_a_path_whose_errors_overflow_is_not_ok():
    X, y, _ = tame()
    assert ridge_path(X, 1e200 * y, [1.0], throw=False).best.status == Status.NON_FINITE
