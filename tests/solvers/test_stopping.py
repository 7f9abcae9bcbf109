"""CONVERGED must be true, and Huber must get there."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxreg import Status, datasets, gradient_descent, huber, predict, rss
from tests.marks import quick_only, slow
from tests.oracles import exact_fit, flat, lbfgs, sgd, tame

TRUTH = np.array([1, 2, -1, 0.5])
ARRAYS = {"float64": np.asarray, "float32": jnp.asarray}


def log_cosh(params, X, y):
    residual = y - predict(params, X)
    return jnp.logaddexp(residual, -residual).sum()


def quartic(params, X, y):
    return ((y - predict(params, X)) ** 4).sum()


# The first and second derivatives of each loss in a residual, up to a common factor.
DERIVATIVES = {
    rss: (lambda r: r, np.ones_like),
    huber: (lambda r: r.clip(-1, 1), lambda r: 1.0 * (abs(r) < 1)),
    log_cosh: (np.tanh, lambda r: 1 - np.tanh(r) ** 2),
    quartic: (lambda r: r**3, lambda r: 3 * r**2),
}


def best_fitted_values(loss, X, y, start=TRUTH):
    """By Newton's method with an exact line search, in an orthonormal basis of the columns."""
    (slope, curvature), A = DERIVATIVES[loss], np.c_[np.ones(len(y)), X]
    Q, fitted = np.linalg.qr(A).Q, A @ start
    for _ in range(300):
        r = y - fitted
        hessian = Q.T * curvature(r) @ Q
        damping = 1e-9 * (np.trace(hessian) + 1e-3) * np.eye(len(hessian))
        move = Q @ np.linalg.solve(hessian + damping, Q.T @ slope(r))

        def descent(length, r=r, move=move):
            return slope(r - length * move) @ move

        if descent(0) <= 0:
            break
        beyond = next(2.0**k for k in range(200) if descent(2.0**k) <= 0)
        move *= scipy.optimize.brentq(descent, 0, beyond, xtol=1e-300, maxiter=2000, disp=False)
        fitted = fitted + move
        if abs(move).max() <= 1e-12 * np.median(abs(r)):
            break
    return fitted


def noisy_plane(n=200, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, TRUTH[0] + X @ TRUTH[1:] + noise * rng.normal(size=n)


def typical(values):
    """The most that the docs' "typical" can be: two thirds of the values are under it."""
    return np.quantile(values, 2 / 3, method="higher")


def documented_distance(loss, y, best, intercept, *, stochastic, eps):
    """What each fitted value may be off by, in root mean square: see docs/solvers.md."""
    thirds = np.quantile(y, [1 / 3, 2 / 3], method="nearest")
    spread = max(typical(abs(y - centre)[y != centre]) for centre in thirds)
    residual = np.sqrt(np.mean((y - best) ** 2)) if loss is rss else typical(abs(y - best))
    if stochastic:
        allowed = max(1e-2 * residual, max(1e-12, eps) ** 0.5 * spread)
    else:
        allowed = (2e-5 if eps < 1e-10 else 2e-3) * (spread + residual)
    rounding = 2 * eps * (abs(y) + abs(intercept))
    return (1 if loss is rss else 4) * allowed + 2 * rounding  # the returned fit is rounded too


@st.composite
def hostile_data(draw, largest_outlier):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    X = rng.normal(size=(60, 3)) + rng.choice([0, 5])
    X[:, 1] += rng.choice([0, 3]) * X[:, 2]
    X[0, 0] *= 10.0 ** rng.choice([0, 0, 0, 3, 6, 9, 12])  # leverage, on the plane
    y = TRUTH[0] + X @ TRUTH[1:] + rng.choice([0, 0.01, 0.5, 10]) * rng.normal(size=60)
    count = rng.integers(0, 4)
    y[1 : 1 + count] = rng.choice([-1, 1], count) * 10 ** rng.uniform(2, largest_outlier, count)
    return X, y, rng.choice([0, 0, 0.5, 0.9, 0.99]), rng.integers(1000)


QUICK = ("rss-float32-gd", "rss-float64-sgd", "huber-float64-gd")


def combinations():
    for loss in DERIVATIVES:
        for dtype in ARRAYS:
            for stochastic in (False, True):
                if loss in (log_cosh, quartic) and stochastic == (dtype == "float64"):
                    continue  # each still meets both precisions, and both kinds of descent
                label = f"{loss.__name__}-{dtype}-{'sgd' if stochastic else 'gd'}"
                yield (pytest.param if label in QUICK else slow)(loss, dtype, stochastic, id=label)


@pytest.mark.parametrize(("loss", "dtype", "stochastic"), list(combinations()))
@pytest.mark.as_users_compile
def test_ok_implies_the_documented_distance_from_the_optimum(loss, dtype, stochastic):
    outcomes = []

    @settings(max_examples=40)
    @given(hostile_data(largest_outlier=6 if loss is quartic else 30))
    def check(case):
        X, y, momentum, seed = case
        X, y = (ARRAYS[dtype](a) for a in (X, y))
        if stochastic:
            fit = sgd(X, y, key=jax.random.key(seed), loss=loss, max_passes=2000, throw=False)
        else:
            options = dict(momentum=momentum, max_steps=10_000, throw=False)
            fit = gradient_descent(X, y, loss=loss, **options)
        outcomes.append(bool(fit.ok))
        if fit.ok:
            X, y, theta = (np.asarray(a, float) for a in (X, y, flat(fit)))
            best, eps = best_fitted_values(loss, X, y), float(np.finfo(dtype).eps)
            allowed = documented_distance(loss, y, best, theta[0], stochastic=stochastic, eps=eps)
            assert np.mean(((theta[0] + X @ theta[1:] - best) / allowed) ** 2) <= 1

    check()
    assert sum(outcomes) >= 5  # a stop that never passes would be true too


@pytest.mark.parametrize("dtype", quick_only(ARRAYS, "float64"))
@pytest.mark.parametrize(
    ("solver", "atol"),
    [(gradient_descent, 1e-4), slow(sgd, 0.02), slow(lbfgs, 1e-3)],
)
def test_huber_shrugs_off_a_few_outliers_of_any_size(solver, atol, dtype):
    for outliers in ([999_999], [999_999_999, 3e8, 1e8, 5e7], [-1e30, 1e15, 1e30]):
        for noise in (0.01, 0.5, 5):
            X, y = noisy_plane(60, noise)
            y[7 : 7 + len(outliers)] = outliers
            fit = solver(ARRAYS[dtype](X), ARRAYS[dtype](y), loss=huber)
            best = best_fitted_values(huber, X, y)
            assert np.std(predict(fit.params, X) - best) < atol * max(noise, 0.5)


@pytest.mark.parametrize("dtype", quick_only(ARRAYS, "float64"))
@pytest.mark.parametrize("solver", [gradient_descent, slow(sgd)])
def test_an_outlier_among_zeros_does_not_set_the_scale(solver, dtype):
    X, _ = noisy_plane(60)
    y = np.r_[1e20, np.zeros(59)]
    fit = solver(ARRAYS[dtype](X), ARRAYS[dtype](y), loss=huber)
    np.testing.assert_allclose(predict(fit.params, X), best_fitted_values(huber, X, y), atol=2e-3)


@pytest.mark.slow
def test_masked_outliers_and_padding_do_not_set_the_scale():
    X, y = noisy_plane(60)
    y[:3], y[20:] = 1e9, -1e20
    fit = gradient_descent(jnp.asarray(X), y, weights=np.arange(60) < 20, loss=huber)
    best = best_fitted_values(huber, X[:20], y[:20])
    np.testing.assert_allclose(predict(fit.params, X[:20]), best, atol=1e-4)


@pytest.mark.parametrize("momentum", [0, 0.5, 0.9, 0.99])
@pytest.mark.slow
def test_huber_in_the_wrong_units_arrives_with_any_momentum(momentum):
    table = datasets.load_startups()
    X, y = table[["R&D Spend", "Administration", "Marketing Spend"]], table["Profit"]
    fit = gradient_descent(X, y, loss=huber, momentum=momentum)
    X, y = X.to_numpy(), y.to_numpy()
    best = best_fitted_values(huber, X, y, start=exact_fit(X, y))
    np.testing.assert_allclose(predict(fit.params, X), best, rtol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "huge"), [slow("float32", 1e6), ("float64", 1e9), ("float64", 1e12)]
)
def test_one_huge_row_on_the_line_stops_no_descent_early(dtype, huge):
    X, y = noisy_plane(60, noise=3)
    y[0] += TRUTH[1] * (huge / 5 - X[0, 0])
    X[0, 0] = huge / 5
    X, y = (np.asarray(ARRAYS[dtype](a), float) for a in (X, y))
    A = np.c_[np.ones(60), X]
    least = ((y - A @ exact_fit(X, y)) ** 2).sum()
    for solver in (gradient_descent, sgd):
        fit = solver(ARRAYS[dtype](X), ARRAYS[dtype](y), throw=solver is gradient_descent)
        assert not fit.ok or ((y - A @ flat(fit)) ** 2).sum() < 1.001 * least


def test_a_row_too_huge_to_centre_in_float32_is_not_converged():
    X, y = noisy_plane(60)
    X[0, 0], y[0] = 1e12, 2e12
    assert gradient_descent(jnp.asarray(X), y, throw=False).status == Status.MAX_STEPS


def test_a_small_step_in_float32_stops_where_rounding_stalls_it():
    X, y = noisy_plane(60)
    fit = gradient_descent(jnp.asarray(X), y, step_size=2e-5)
    np.testing.assert_allclose(flat(fit), exact_fit(X, y), rtol=1e-3)


def test_swings_of_momentum_are_not_taken_for_a_stall():
    X, y, _ = tame(60)
    for momentum in np.linspace(0.5, 0.99, 15):
        fit = gradient_descent(jnp.asarray(X), y, momentum=momentum)
        np.testing.assert_allclose(flat(fit), exact_fit(X, y), rtol=2e-5)


@pytest.mark.slow
def test_a_flat_bottom_is_a_minimum():
    # The two rows of the second level lie far off on either side, so any value between fits.
    x, y = np.r_[np.zeros(18), 1, 1], np.r_[np.sin(np.arange(18)) / 2, -50, 90]
    fit = gradient_descent(x, y, loss=huber)
    assert fit.intercept == pytest.approx(y[:18].mean(), abs=1e-7)
    assert -49 <= fit.intercept + fit.coef[0] <= 89


@pytest.mark.slow
def test_the_plateau_of_a_bounded_loss_is_no_minimum():
    def tukey(params, X, y):
        inside = (1 - ((y - predict(params, X)) / 5) ** 2).clip(min=0)
        return (1 - inside**3).sum()

    X, y = noisy_plane(60)
    assert gradient_descent(X, y, loss=tukey, scale=False).ok
    assert not gradient_descent(X, y + 100, loss=tukey, scale=False, max_steps=50, throw=False).ok
