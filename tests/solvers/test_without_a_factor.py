"""Descents on over 256 columns, where the Hessian is known only by its products."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import least_squares as robust_least_squares

import jaxreg
from jaxreg import JaxregError, Status, conjugate_gradient, gradient_descent, huber, least_squares
from tests.marks import quick_only, slow
from tests.oracles import SOLVERS, by_svd, distance, flat, sgd

N, D = 640, 260
DESCENTS = [name for name in SOLVERS if name != "least_squares"]


def planted(eigenvalues, n=N, d=D):
    """Centred `X` whose covariance has these eigenvalues, and their eigenvectors as columns."""
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(n, len(eigenvalues)))
    U = np.linalg.qr(draws - draws.mean(0)).Q
    V = np.linalg.qr(rng.normal(size=(d, len(eigenvalues)))).Q
    return U * np.sqrt(n * eigenvalues) @ V.T, V


def plain(n=N, d=D):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n, d)) * rng.uniform(1, 2, d) + 3
    return X, X @ rng.normal(size=d) / d**0.5 + rng.normal(size=n), rng.uniform(0.5, 2, n)


def assert_near(fit, X, y, tolerance=2e-5):
    """What CONVERGED promises, with the deviation of `y` for its spread plus a residual."""
    best, X = by_svd(X, y, 0), np.float64(X) - np.float64(X).mean(0)
    assert np.std(X @ (fit.coef - best)) <= tolerance * y.std()
    assert (abs(fit.coef - best) <= tolerance * (y.std() / X.std(0) + abs(best))).all()


@pytest.mark.parametrize("name", quick_only(DESCENTS, "cg"))
def test_every_descent_arrives_and_knows_no_rank(name):
    X, y, w = plain()
    X[:, 3] = 0.1
    fit, best = SOLVERS[name](X, y, weights=w, ridge=50.0), by_svd(X, y, 50.0, w)
    assert fit.rank is None
    assert distance(fit.coef, best) < {"sgd": 3e-2, "optax": 1e-6}.get(name, 1e-8)


@pytest.mark.slow
def test_a_missing_value_in_a_jax_array_is_named():
    X, y, _ = plain()
    X[7, 9] = np.nan
    with pytest.raises(JaxregError, match="row 7, column 9"):
        conjugate_gradient(jnp.asarray(X), y)


@pytest.mark.slow
def test_up_to_256_columns_the_rank_is_known():
    X, y, _ = plain(d=256)
    assert conjugate_gradient(X, y).rank == 257


SPECTRA = {
    "spread": lambda condition: np.geomspace(1 / condition, 1, D),
    "one flat": lambda condition: np.r_[1 / condition, np.linspace(0.5, 1, D - 1)],
    "one steep": lambda condition: np.r_[np.linspace(1, 2, D - 1), condition],
}


@pytest.mark.parametrize(
    ("spectrum", "condition"),
    [("one flat", 1e8), slow("one steep", 1e8), slow("spread", 1e2), slow("spread", 1e8)],
)
@pytest.mark.parametrize("solution", [slow("anywhere"), slow("flattest"), "hidden in the flattest"])
@pytest.mark.as_users_compile
def test_converged_is_true_on_planted_spectra(spectrum, condition, solution):
    X, V = planted(SPECTRA[spectrum](condition))
    coef = {
        "anywhere": V.sum(1),
        "flattest": V[:, 0],
        # Its gradient is under 1e-10 of the first, so a stop that went by that would miss it.
        "hidden in the flattest": V[:, -1] + 3e-3 * V[:, 0],
    }[solution]
    y = X @ coef
    fit = conjugate_gradient(X, y)
    assert_near(fit, X, y)
    slow = gradient_descent(X, y, max_steps=5000, throw=False)
    assert slow.ok or (condition > 1e2 and slow.status == Status.MAX_STEPS)
    if slow.ok:
        assert_near(slow, X, y)


@pytest.mark.slow
def test_a_short_gradient_in_a_flat_valley_is_not_the_bottom():
    X, V = planted(SPECTRA["one flat"](1e8))
    y = X @ (V[:, -1] + 3e-3 * V[:, 0])
    by_gradient = gradient_descent(X, y, rtol=1e-10)
    assert abs(by_gradient.coef - by_svd(X, y, 0)).max() > 1e-4
    assert gradient_descent(X, y, max_steps=3000, throw=False).status == Status.MAX_STEPS


@pytest.mark.slow
@pytest.mark.as_users_compile
def test_minibatches_do_not_stop_above_a_flat_valley():
    X, V = planted(SPECTRA["one flat"](1e8))
    y = X @ (V[:, -1] + 1e3 * V[:, 0])  # a hundredth of the variance, with a gradient of 1e-5
    y += np.random.default_rng(0).normal(size=N) / 10
    assert sgd(X, y, max_passes=1500, rtol=1e-2, throw=False).status == Status.MAX_STEPS
    y -= X @ V[:, 0] * (V[:, 0] @ by_svd(X, y, 0))
    assert sgd(X, y, max_passes=1500, rtol=1e-2).rss < 1.01 * least_squares(X, y).rss


@pytest.mark.parametrize("noise", [0.1, 0.0])
@pytest.mark.slow
def test_with_a_ridge_ok_means_near_however_flat_the_valley_is(noise):
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(N, 20))
    X = np.float32(causes @ rng.normal(size=(20, D)) * rng.uniform(0.3, 3, D))
    y, arrived = np.float32(causes[:, 0] + noise * rng.normal(size=N)), []
    for ridge in (1e-6, 1e-4, 1e-2, 1.0, 100.0):
        fit = conjugate_gradient(jnp.asarray(X), y, ridge=ridge, max_steps=1000, throw=False)
        arrived.append(bool(fit.ok))
        if fit.ok:
            best = by_svd(X, y, ridge)
            assert (abs(fit.coef - best) <= 2e-3 * (y.std() / X.std(0) + abs(best))).all(), ridge
    assert arrived[-1]


def near_twins(gap, noise):
    """Float32 columns of which two differ by `gap`, with coefficients 1 and -1."""
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(N, D)), np.r_[1, -1, rng.normal(size=D - 2) / D**0.5]
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    return np.float32(X), np.float32(X @ coef + noise * gap * rng.normal(size=N))


@pytest.mark.slow
@pytest.mark.parametrize("gap", [1e-3, 1e-4])
def test_with_no_ridge_ok_means_near_until_the_columns_are_collinear(gap):
    for noise in (0, 10):
        X, y = near_twins(gap, noise)
        assert_near(conjugate_gradient(jnp.asarray(X), y), X, y, tolerance=2e-3)
        assert not gradient_descent(jnp.asarray(X), y, max_steps=1000, throw=False).ok


@pytest.mark.slow
def test_nor_do_derivatives_take_near_twins_for_twins():
    X, y = near_twins(1e-4, noise=10)
    found = jax.jit(jax.grad(lambda y: conjugate_gradient(X, y).coef[0]))(y)
    assert distance(found, np.linalg.pinv(np.float64(X) - np.float64(X).mean(0))[0]) < 1e-2


def collinear():
    X, y, _ = plain()
    X[:, 0], X[:, 1] = X[:, 2], 1.8 * X[:, 3] + 32
    X[:, 10:20] = np.eye(10)[np.arange(N) % 10]
    return X, y


@pytest.mark.parametrize("solve", [gradient_descent, conjugate_gradient])
@pytest.mark.parametrize(
    ("given", "error"), [(np.float64, 1e-8), (np.float32, 1e-5), (jnp.asarray, 1e-4)]
)
@pytest.mark.slow
def test_collinear_columns_get_the_shortest_solution_on_standardised_ones(solve, given, error):
    X, y = collinear()
    assert distance(solve(given(X), y).coef * X.std(0), by_svd(X / X.std(0), y, 0)) < error


@pytest.mark.parametrize("n", [N, 17_001])
@pytest.mark.parametrize("given", [np.float32, jnp.asarray])
@pytest.mark.slow
def test_float32_columns_of_low_rank_are_not_fitted_by_their_rounding(given, n):
    X, _ = planted(np.linspace(1, 3, 60), n)
    y = X[:, 0] + np.random.default_rng(1).normal(size=n)
    coef = conjugate_gradient(given(X), y).coef
    assert distance(coef * X.std(0), by_svd(X / X.std(0), y, 0)) < 1e-4


@pytest.mark.slow
def test_one_coarse_column_excuses_no_flat_valley_among_the_others():
    X, V = planted(SPECTRA["one flat"](1e3))
    y = X @ (V[:, -1] + V[:, 0])
    X = np.c_[X, 2**18 + np.arange(N) % 3].astype(np.float32)
    assert_near(conjugate_gradient(jnp.asarray(X), y), X, y, tolerance=2e-3)


@pytest.mark.parametrize("given", [np.float64, jnp.asarray])
@pytest.mark.slow
def test_conjugate_gradients_stay_put_once_they_have_arrived(given):
    X, y = collinear()
    fit = conjugate_gradient(given(X), y, rtol=0, max_steps=2000, throw=False)
    assert distance(fit.coef * X.std(0), by_svd(X / X.std(0), y, 0)) < 1e-4


@pytest.mark.parametrize("n", [40, 300])
@pytest.mark.parametrize("solve", [gradient_descent, conjugate_gradient])
@pytest.mark.slow
def test_wide_data_get_the_shortest_solution_in_their_own_units(solve, n):
    X, y, _ = plain(n, 700)
    X[1] = X[0]
    assert distance(solve(X, y).coef, by_svd(X, y, 0)) < 1e-8
    assert distance(solve(X, y, ridge=1e-3).coef, by_svd(X, y, 1e-3)) < 1e-8


@pytest.mark.slow
def test_a_column_that_drowns_the_others_on_a_common_scale_is_not_convergence():
    X, y, _ = plain(300, 700)
    X[:, 0] *= 1e18
    fit = gradient_descent(X, y, max_steps=500, throw=False)
    assert fit.status == Status.MAX_STEPS


@pytest.mark.slow
def test_huber_arrives_on_collinear_columns_with_outliers():
    X, y = collinear()
    y[::50] = 1e6
    fit = gradient_descent(X, y, loss=huber)
    A = np.c_[np.ones(N), X]
    best = robust_least_squares(
        lambda theta: A @ theta - y,
        flat(fit),
        lambda _: A.copy(),  # older versions of SciPy scale it in place
        loss="huber",
        ftol=None,
        xtol=1e-12,
    )
    assert np.std(A @ (flat(fit) - best.x)) < 2e-5
    assert abs(A.T @ (A @ flat(fit) - y).clip(-1, 1)).max() < 1e-5


@pytest.mark.parametrize("loss", [jaxreg.rss, huber])
@pytest.mark.slow
def test_a_target_that_no_column_explains_gets_a_flat_line(loss):
    X, y, _ = plain()
    y = (y - jaxreg.predict(least_squares(X, y).params, X)) / 10
    assert abs(flat(gradient_descent(X, y, loss=loss))).max() < 1e-8


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.slow
def test_the_step_limit_is_found_by_products_and_theory_knows_the_default_step(scale):
    X, y, _ = plain()
    problem = jaxreg.theory.analyse(X, y, scale=scale)
    with pytest.raises(JaxregError, match="limit of") as error:
        gradient_descent(X, y, step_size=1.05 * problem.max_step, scale=scale)
    limit = float(str(error.value).split("limit of ")[1].split(";")[0])
    assert limit == pytest.approx(problem.max_step, rel=0.02)
    run = gradient_descent(X, y, max_steps=5, scale=scale, throw=False)
    np.testing.assert_allclose(run.coef, problem.iterate(5).coef, rtol=1e-8)


@pytest.mark.slow
@pytest.mark.as_users_compile
def test_large_float32_data_keep_their_offsets_and_units_with_no_copy(takes_cpu_branches):
    X, y, w = plain(17_001)
    X[:, 0] += 2**16
    X[:, 1] *= 1e25
    X[:, 2] *= 1e-25
    X, y, w = (np.float32(a) for a in (X, y, w))
    w[-1], y[-1] = 0, 1e30
    spread = np.float64(X).std(0)
    best = by_svd((np.float64(X) / spread)[:-1], y[:-1], 0, w[:-1])
    program = jax.jit(lambda X, y, w: conjugate_gradient(X, y, weights=w)).lower(X, y, w).compile()
    # Rounding the first column to float32 moves the solution by about this much.
    assert distance(program(X, y, w).coef * spread, best) < 2**16 * 2**-23 / len(X) ** 0.5
    if takes_cpu_branches:  # an accelerator's blocks are larger than this `X`
        assert program.memory_analysis().temp_size_in_bytes < 0.75 * X.nbytes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("offset", "given", "transform"),
    [
        (3, jnp.asarray, jax.jit),
        (3, jnp.asarray, None),
        (2**12, jnp.asarray, None),
        (3, np.float32, None),
        (1e6, np.float32, None),
    ],
)
@pytest.mark.as_users_compile
def test_large_data_lose_no_digits_to_an_offset_of_any_size(offset, given, transform):
    X, y, _ = plain(17_001)
    X, y = np.float32(X - 3 + offset), np.float32(y)
    fit = (transform or (lambda solve: solve))(conjugate_gradient)(given(X), y, ridge=1.0)
    assert distance(fit.coef, by_svd(X, y, 1.0)) < (1e-8 if given is np.float32 else 1e-5)


HUGE = (jax.ShapeDtypeStruct((30_000, 30_000), np.float32), np.zeros(30_000, np.float32))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gd", "cg", "sgd"])
@pytest.mark.as_users_compile
def test_a_descent_on_30000_by_30000_is_planned_with_no_copy(name):
    lowered = jax.jit(lambda X, y, ridge: SOLVERS[name](X, y, ridge=ridge)).lower(*HUGE, 1.0)
    assert lowered.compile().memory_analysis().temp_size_in_bytes < 30_000**2 * 4 / 5


@pytest.mark.parametrize("solve", [least_squares, lambda X, y: jaxreg.ridge_path(X, y, [1])])
def test_the_closed_form_refuses_that_size_and_points_to_the_descents(solve):
    with pytest.raises(JaxregError, match=r"20,000 or fewer.*conjugate_gradient"):
        solve(np.broadcast_to(np.float32(1), (30_000, 30_000)), HUGE[1])


def gradients(solve, **options):
    def score(X, y, w, ridge):
        fit = solve(X, y, weights=w, ridge=ridge, **options)
        return jnp.sin(jnp.arange(len(fit.coef))) @ fit.coef + fit.intercept + fit.rss / len(y)

    return jax.jit(jax.grad(score, (0, 1, 2, 3)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("tall", {}),
        ("tall", {"scale": False, "intercept": False}),
        ("collinear", {}),
        ("wide", {}),
        ("few rows", {}),
    ],
)
def test_derivatives_are_those_of_the_closed_form(x64, case, options):
    X, y, w = {"wide": plain(300, 700), "few rows": plain(40, 700)}.get(case, plain())
    if case == "collinear":
        X, y = collinear()
    w[5] = 0
    by_descent = gradients(conjugate_gradient, **options)
    by_closed_form = gradients(least_squares, intercept=options.get("intercept", True))
    for ridge in (0.0, 1.0):
        ours, exact = by_descent(X, y, w, ridge), by_closed_form(X, y, w, ridge)
        if not ridge and case != "tall":  # the fit jumps as a ridge appears, or as a row joins
            ours, exact = ((dX, dy, np.delete(dw, 5)) for dX, dy, dw, _ in (ours, exact))
        for a, b in zip(ours, exact):
            assert np.linalg.norm(a - b) < 1e-6 * np.linalg.norm(b) + 1e-9, ridge


@pytest.mark.slow
def test_float32_derivatives_on_wide_data_survive_a_small_ridge():
    X, y, w = (np.float32(a) for a in plain(300, 700))
    ours = gradients(conjugate_gradient)(X, y, w, 1e-3)
    with jax.enable_x64(True):
        exact = np.asarray(gradients(least_squares)(*map(np.float64, (X, y, w)), 1e-3)[0])
    assert distance(ours[0], exact) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("loss", [jaxreg.rss, huber])
def test_batched_second_derivatives_match_differences(x64, loss):
    X, y, _ = plain()

    def size(ridge):
        return (gradient_descent(X, y, ridge=ridge, loss=loss).coef ** 2).sum()

    ridges, h = jnp.array([100.0, 400.0]), 1e-2
    each = jax.jit(jax.vmap(lambda r: jax.jvp(jax.value_and_grad(size), (r,), (1.0,))))
    (_, slope), (_, bend) = each(ridges)
    above, below = each(ridges + h)[0], each(ridges - h)[0]
    np.testing.assert_allclose(slope, (above[0] - below[0]) / (2 * h), rtol=1e-4)
    np.testing.assert_allclose(bend, (above[1] - below[1]) / (2 * h), rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("solve", [gradient_descent, conjugate_gradient])
def test_an_unfinished_run_has_the_derivatives_of_its_steps(x64, solve):
    X, y, _ = plain()
    change = np.random.default_rng(2).normal(size=X.shape)

    @jax.jit
    @jax.value_and_grad
    def after_three_steps(t):
        return solve(X + t * change, y, max_steps=3, rtol=0, throw=False).rss

    difference = (after_three_steps(1e-5)[0] - after_three_steps(-1e-5)[0]) / 2e-5
    assert after_three_steps(0.0)[1] == pytest.approx(float(difference), rel=1e-5)
