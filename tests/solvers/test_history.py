import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg import JaxregError, gradient_descent, huber, rss
from jaxreg.engine.descent import history as history_module
from tests.marks import slow
from tests.oracles import flat, sgd, tame

X, Y, W = tame()
FIXED = dict(rtol=0, throw=False, scale=False)


def path_of(run):
    return np.column_stack(run.history.params)


@pytest.mark.slow
def test_steps_records_every_update_and_polyaks_average_of_them():
    options = dict(step_size=2e-3, batch_size=7, max_passes=700, **FIXED)  # several stretches
    jitter = path_of(sgd(X, Y, history="steps", average=False, **options))
    by_pass = path_of(sgd(X, Y, history=True, average=False, **options))
    assert len(jitter) == 1 + 700 * 6
    np.testing.assert_allclose(jitter[::6], by_pass, rtol=1e-12)

    averaged = sgd(X, Y, history="steps", burn_in=100, **options)
    means = jitter[101:].cumsum(0) / np.arange(1, len(jitter) - 100)[:, None]
    np.testing.assert_allclose(path_of(averaged), np.r_[jitter[:101], means], rtol=1e-10)
    np.testing.assert_array_equal(path_of(averaged)[-1], flat(averaged))


@pytest.mark.parametrize(("n", "loss"), [(40, rss), (6000, rss), (6000, huber)])
@pytest.mark.slow
def test_each_step_has_the_rss_and_gradient_of_all_the_data(n, loss):
    X, y, w = tame(n)
    options = dict(step_size=1e-3, batch_size=1, max_passes=1, ridge=3.0, **FIXED)
    run = sgd(X, y, weights=w, loss=loss, history="steps", **options)
    A, path = np.c_[np.ones(n), X], path_of(run)[::13]
    residuals = y - path @ A.T
    slopes = residuals if loss is rss else residuals.clip(-1, 1)
    gradients = -2 * (w * slopes) @ A + 2 * 3.0 * path * [0, 1, 1, 1]
    np.testing.assert_allclose(run.history.rss[::13], residuals**2 @ w, rtol=1e-10)
    norms = np.linalg.norm(gradients, axis=1)
    np.testing.assert_allclose(run.history.gradient_norm[::13], norms, rtol=1e-9)


@pytest.mark.parametrize("array", [np.asarray, slow(jnp.asarray)])
def test_a_history_holds_only_the_steps_taken(array):
    run = gradient_descent(array(X), array(Y), history=True, max_steps=10**9)
    coef = run.history.params.coef
    assert (type(coef), len(coef)) == (type(run.coef), run.steps + 1)
    owner = getattr(coef, "base", None)
    assert owner is None or owner.nbytes == coef.nbytes


@pytest.mark.slow
def test_a_history_past_the_limit_is_refused(monkeypatch):
    with pytest.raises(JaxregError, match="lower max_steps"):
        jax.jit(lambda y: gradient_descent(X, y, history=True, max_steps=10**9))(Y)
    monkeypatch.setattr(history_module, "MAX_NUMBERS", 1000)
    with pytest.raises(JaxregError, match="lower max_steps"):
        gradient_descent(X, Y, history=True, max_steps=10**9, rtol=0)


@pytest.mark.slow
def test_a_traced_history_repeats_each_members_own_end(x64):
    def fit(rtol):
        return sgd(X, Y, batch_size=10, rtol=rtol, max_passes=40, history="steps", throw=False)

    runs = jax.vmap(fit)(jnp.array([0.1, 1e-3]))
    assert runs.history.rss.shape == (2, 161)
    assert runs.steps[0] < runs.steps[1] < 160
    for traced, rtol in zip(runs.history.rss, (0.1, 1e-3)):
        eager = fit(rtol).history.rss
        np.testing.assert_allclose(traced, np.pad(eager, (0, 161 - len(eager)), "edge"), rtol=1e-9)


@pytest.mark.slow
def test_a_history_is_differentiable(x64):
    def area(step_size):
        options = dict(max_steps=6, history=True, **FIXED)
        return gradient_descent(X, Y, step_size=step_size, **options).history.rss.sum()

    expected = (area(1e-3 + 1e-9) - area(1e-3 - 1e-9)) / 2e-9
    assert jax.grad(area)(1e-3) == pytest.approx(expected, rel=1e-5)
