import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg import JaxregError, Params, Status, conjugate_gradient, huber, rss_gradient
from jaxreg.datasets import make_problem
from jaxreg.theory import analyse
from tests.marks import slow
from tests.oracles import distance, exact_fit, flat, startups, tame


def test_each_iterate_is_the_lowest_point_in_the_span_of_the_products_so_far():
    X, y, _ = tame(d=4)
    A = np.c_[np.ones(40), X]
    span = [A.T @ y]
    path = np.c_[*conjugate_gradient(X, y, scale=False, history=True).history.params]
    for iterate in path[1:5]:
        basis = np.linalg.qr(np.array(span).T).Q
        assert distance(iterate, basis @ np.linalg.lstsq(A @ basis, y)[0]) < 1e-8
        span.append(A.T @ A @ basis[:, -1])


def test_it_takes_a_step_for_each_column():
    X, y, _ = tame()
    assert conjugate_gradient(X, y).steps == 3


@pytest.mark.parametrize(("given", "rtol"), [(np.asarray, 1e-8), slow(jnp.asarray, 1e-3)])
def test_it_fits_the_startups_in_dollars(given, rtol):
    x, y = startups()
    fit = conjugate_gradient(given(x), given(y), scale=False)
    np.testing.assert_allclose(flat(fit), exact_fit(x[:, None], y), rtol=rtol)
    assert fit.steps < 20


@pytest.mark.parametrize("condition", [1, 10, 100, 1e4])
@pytest.mark.slow
def test_theory_bounds_its_steps(condition):
    X, y, _ = make_problem(400, 200, condition_number=condition)
    bound = analyse(X, y).conjugate_gradient_steps(rtol=1e-8)
    assert bound / 4 <= conjugate_gradient(X, y, rtol=1e-8).steps <= bound


@pytest.mark.parametrize("options", [{"rtol": 1e-12}, {"atol": 1e-12, "rtol": 0}])
@pytest.mark.slow
def test_only_the_true_gradient_can_meet_a_tolerance(options):
    X, y = map(jnp.asarray, tame()[:2])  # in float32 only the updated one falls so far
    fit = conjugate_gradient(X, y, scale=False, max_steps=100, throw=False, **options)
    assert np.linalg.norm(flat(rss_gradient(fit.params, X, y))) > 1e-9
    assert fit.status == Status.MAX_STEPS


def test_a_start_far_away_costs_no_digits():
    X, y, _ = tame()
    fit = conjugate_gradient(X, y, init=Params(1e12, np.full(3, -1e12)))
    np.testing.assert_allclose(flat(fit), exact_fit(X, y), rtol=1e-8)


def test_it_takes_only_the_rss_and_says_what_to_do_if_it_runs_out():
    X, y, _ = tame()
    with pytest.raises(JaxregError, match=r"only the loss rss.*gradient_descent"):
        conjugate_gradient(X, y, loss=huber)
    with pytest.raises(JaxregError, match="max_steps=1; raise max_steps"):
        conjugate_gradient(X, y, max_steps=1)
