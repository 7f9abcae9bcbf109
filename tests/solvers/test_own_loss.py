from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from jax.tree_util import Partial

from jaxreg import JaxregError, Params, gradient_descent, huber, predict, rss
from tests.marks import slow
from tests.oracles import exact_fit, flat, lbfgs, sgd, startups, tame

ITERATIVE = [(gradient_descent, 1e-6), slow(lbfgs, 1e-6), slow(sgd, 1e-2)]


@pytest.mark.parametrize(("solver", "rtol"), ITERATIVE)
def test_huber_in_dollars_matches_scipy(solver, rtol):
    x, y = startups()
    y = y + 3e5 * (np.arange(50) % 10 == 0)
    independent = scipy.optimize.least_squares(
        lambda p: 1e4 * p[0] + p[1] * x - y,
        [5, 1],
        loss="huber",
        f_scale=1e4,
        xtol=1e-15,
        ftol=1e-15,
    )
    fit = solver(x, y, loss=Partial(huber, delta=1e4))
    np.testing.assert_allclose(flat(fit), independent.x * [1e4, 1], rtol=rtol)
    assert fit.rss == pytest.approx(((y - predict(fit.params, x)) ** 2).sum())


def mean_loss(params, X, y, weights=None):
    return jnp.mean((y - predict(params, X)) ** 2)


def relative_loss(params, X, y, weights=None):
    return rss(params, X, y, 1e6 / (y * X[:, 0]))


@pytest.mark.parametrize(
    ("solver", "rtol", "loss"),
    [(gradient_descent, 1e-6, mean_loss), (lbfgs, 1e-6, relative_loss), (sgd, 1e-2, relative_loss)],
)
@pytest.mark.slow
def test_a_loss_of_any_size_sees_the_users_own_x_and_y(solver, rtol, loss):
    X, y, _ = tame()
    X, y = X + 10, y + 100
    weights = 1 / (y * X[:, 0]) if loss is relative_loss else None
    np.testing.assert_allclose(flat(solver(X, y, loss=loss)), exact_fit(X, y, weights), rtol=rtol)


@pytest.mark.slow
def test_gd_copes_with_a_loss_whose_curvature_changes():
    X, y, _ = tame()
    A = np.c_[np.ones(40), X]
    expected = scipy.optimize.minimize(
        lambda p: ((A @ p - y) ** 4).sum(),
        exact_fit(X, y),
        jac=lambda p: 4 * A.T @ (A @ p - y) ** 3,
    )
    fit = gradient_descent(X, y, loss=lambda p, X, y, w: ((y - predict(p, X)) ** 4).sum())
    np.testing.assert_allclose(flat(fit), expected.x, rtol=1e-5)


@pytest.mark.slow
def test_a_fit_is_differentiable_in_what_its_loss_closes_over(x64):
    X, y, _ = tame()

    def slope(delta):
        return gradient_descent(X, y, loss=lambda *a: huber(*a, delta=delta)).coef[0]

    value_and_slope = jax.jit(jax.value_and_grad(slope))
    expected = (value_and_slope(0.701)[0] - value_and_slope(0.699)[0]) / 0.002
    np.testing.assert_allclose(value_and_slope(0.7)[1], expected, rtol=1e-3)


@pytest.mark.parametrize("shape", [(200, 30), (4, 7)])
@pytest.mark.slow
def test_a_loss_equal_to_rss_has_its_derivatives_on_collinear_and_wide_data(shape):
    X, y, _ = tame(*shape)
    X[:, 1] = X[:, 0] + 0.03 * X[:, 1]
    # With an init, a run on `rss` is also left at the shortest solution on standardised columns.
    options = dict(init=Params(y.mean(), np.zeros(shape[1])), momentum=0.9)
    ours, expected = (
        jax.grad(lambda X, loss=loss: gradient_descent(X, y, loss=loss, **options).coef[0])(X)
        for loss in (Partial(huber, delta=1e4), rss)
    )
    np.testing.assert_allclose(ours, expected, atol=0.01 * abs(expected).max())


def lesson_one(params, x, y):
    return jnp.sum((y - params.intercept - params.coef * x) ** 2)


def as_a_dot_product(params, x, y):
    residual = y - params.intercept - params.coef * x
    return residual @ residual


@pytest.mark.parametrize(
    ("solver", "rtol", "loss"),
    [
        (sgd, 1e-2, lesson_one),
        (gradient_descent, 1e-6, lesson_one),
        (gradient_descent, 1e-6, jax.jit(as_a_dot_product)),
    ],
)
@pytest.mark.slow
def test_a_loss_written_for_a_vector_x_gets_one(solver, rtol, loss):
    x, y = startups()
    np.testing.assert_allclose(flat(solver(x, y, loss=loss)), exact_fit(x[:, None], y), rtol=rtol)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda p, X, y, w: jnp.sum((y - X @ p.coef[:, None]) ** 2), "broadcasts shapes"),
        (lambda p, X, y, w: jnp.sum((y[:, None] - predict(p, X)) ** 2), "broadcasts shapes"),
        (lambda p, X, y, w: jnp.sum(w[:, None] * (y - predict(p, X)) ** 2), "broadcasts shapes"),
        (lambda p, X, y, w: (y - predict(p, X)) ** 2, r"one number, not shape \(40,\)"),
        (lambda p, X, y: rss(p, X, y), "no argument for them"),
        (lambda p, X, y, delta=2.0: huber(p, X, y, delta=delta), "no argument for them"),
        ("huber", "must be a function"),
    ],
)
def test_a_loss_that_would_fit_the_wrong_thing_is_refused(loss, message):
    X, y, w = tame()
    with pytest.raises(JaxregError, match=message):
        gradient_descent(X, y, weights=w, loss=loss)


@pytest.mark.parametrize(
    ("loss", "weighted"),
    [
        (lambda p, X, y, power=2: jnp.sum((y - predict(p, X)) ** power), False),
        (lambda p, X, y, scale=3.0, *, weights: scale * rss(p, X, y, weights), True),
        (lambda p, X, y, other=None, weights=None: rss(p, X, y, weights), True),
    ],
)
@pytest.mark.slow
def test_weights_never_land_in_another_option(loss, weighted):
    X, y, w = tame()
    weights = w if weighted else None
    fit = gradient_descent(X, y, weights=weights, loss=loss)
    np.testing.assert_allclose(flat(fit), exact_fit(X, y, weights), rtol=1e-6)


@pytest.mark.slow
def test_a_loss_over_all_pairs_of_residuals_is_no_slip():
    def pairwise(params, X, y):  # twice n times the RSS about the mean residual
        residual = y - predict(params, X)
        return jnp.sum((residual[:, None] - residual) ** 2)

    X, y, _ = tame()
    fit = gradient_descent(X, y, loss=pairwise)
    np.testing.assert_allclose(fit.coef, exact_fit(X, y)[1:], rtol=1e-6)


@pytest.mark.slow
def test_sgd_fits_a_loss_with_kinks_and_no_curvature():
    X, y, _ = tame(3000)
    A = np.c_[np.ones(len(y)), X]
    # The dual of least absolute deviations: maximise y @ s, where A.T @ s = 0 and |s| <= 1.
    least = -scipy.optimize.linprog(-y, A_eq=A.T, b_eq=np.zeros(4), bounds=(-1, 1)).fun
    fit = sgd(X, y, loss=lambda p, X, y: abs(y - predict(p, X)).sum())
    assert abs(y - A @ flat(fit)).sum() < 1.001 * least


@jax.custom_vjp
def square(residual):
    return residual**2


square.defvjp(lambda r: (square(r), r), lambda r, cotangent: (2 * r * cotangent,))


@pytest.mark.parametrize("solver", [gradient_descent, sgd])
@pytest.mark.parametrize(
    ("of_residual", "power"), [(square, 2), (lambda r: abs(r) ** 1.5, 1.5)], ids=["vjp", "cusp"]
)
@pytest.mark.slow
def test_a_loss_need_not_have_a_tame_second_derivative(solver, of_residual, power):
    x, y = np.arange(7.0), np.array([0.0, 2, 1, 3, 5, 4, 6])  # the start passes through a point
    fit = solver(x, y, loss=lambda p, X, y: of_residual(y - predict(p, X)).sum())
    best = scipy.optimize.minimize_scalar(lambda b: (abs(y - 3 - b * (x - 3)) ** power).sum()).x
    np.testing.assert_allclose(flat(fit), [3 - 3 * best, best], atol=0.03)


@dataclass
class Shifted:
    shift: float

    def __call__(self, params, X, y):
        return rss(params, X, y + self.shift)


@pytest.mark.slow
def test_a_loss_that_is_an_object_may_change_between_fits():
    X, y, _ = tame()
    loss = Shifted(0.0)
    before = gradient_descent(X, y, loss=loss).intercept
    loss.shift = 5.0
    assert gradient_descent(X, y, loss=loss).intercept == pytest.approx(before + 5)
