"""Each prediction, against a real run."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg import JaxregError, Status, gradient_descent, least_squares, sgd
from jaxreg.theory import analyse
from tests.oracles import by_length, case_arrays, startups, tame

X, Y, W = tame()
A = np.c_[np.ones(40), X]


def test_the_figures_of_the_exercise():
    theory = analyse(*by_length(*startups()), scale=False)
    np.testing.assert_allclose(theory.eigenvalues, [0.54274, 101.457], rtol=1e-5)
    assert theory.max_step == pytest.approx(0.019713, rel=1e-4)
    assert round(theory.condition_number) == 187
    assert analyse(*startups(), scale=False).condition_number == pytest.approx(2.7e10, rel=0.02)
    assert analyse(*startups()).condition_number == pytest.approx(1)


@pytest.mark.parametrize("momentum", [0.0, 0.6])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((X, Y), {"scale": False}),
        ((X, np.c_[Y, -7 * Y + X[:, 0] ** 2]), {"weights": W, "ridge": 9.0, "intercept": False}),
        (case_arrays("wide")[:2], {}),
    ],
)
def test_every_iterate_and_the_step_count_are_predicted(data, options, momentum):
    theory = analyse(*data, **options)
    rule = {"step_size": 0.4 * theory.max_step, "momentum": momentum}
    run = gradient_descent(*data, **options, **rule, rtol=1e-7, history=True, max_steps=5000)
    assert abs(theory.steps_needed(**rule, rtol=1e-7) - run.steps) <= 1
    steps = np.arange(run.steps + 1)
    for predicted, actual in zip(theory.iterate(steps, **rule), run.history.params):
        np.testing.assert_allclose(predicted, actual, atol=1e-9)
    np.testing.assert_allclose(
        theory.gradient_norm(steps, **rule), run.history.gradient_norm, rtol=1e-5
    )
    if "ridge" not in options:
        excess = run.history.rss - least_squares(*data).rss
        np.testing.assert_allclose(theory.excess(steps, **rule), excess, atol=1e-8)


def test_the_limit_is_sharp_and_the_best_settings_beat_their_neighbours():
    theory = analyse(X, Y, scale=False)

    def run(step_size, momentum=0.0):
        return gradient_descent(
            X, Y, step_size=step_size, momentum=momentum, scale=False, throw=False
        )

    assert run(0.99 * theory.max_step).ok
    assert run(1.01 * theory.max_step).status == Status.DIVERGED
    assert theory.steps_needed(1.01 * theory.max_step) == np.inf
    best = run(theory.best_step).steps
    assert best < min(run(0.7 * theory.best_step).steps, run(1.01 * theory.best_step).steps)
    # At the best step, the steepest and the flattest directions shrink at the same rate.
    rates = abs(1 - theory.best_step * np.linalg.eigvalsh(2 * A.T @ A))
    assert rates[0] == pytest.approx(rates[-1])
    step, momentum = theory.best_step_with_momentum, theory.best_momentum
    assert run(step, momentum).steps < min(best / 2, run(step, momentum + 0.2).steps)


@pytest.mark.parametrize(
    ("step_size", "batch_size", "options"),
    [(0.01, 1, {"scale": False}), (0.02, 8, {"weights": W, "ridge": 20.0})],
)
@pytest.mark.slow
@pytest.mark.as_users_compile
def test_the_noise_floor_is_within_five_percent(step_size, batch_size, options):
    recipe = dict(sampling="replacement", average=False, rtol=0, history=True, throw=False)
    run = sgd(
        X,
        Y,
        key=jax.random.key(0),
        step_size=step_size,
        batch_size=batch_size,
        max_passes=60_000,
        **recipe,
        **options,
    )
    ridge = options.get("ridge", 0)
    best = least_squares(X, Y, weights=options.get("weights"), ridge=ridge)
    objective = run.history.rss + ridge * (run.history.params.coef**2).sum(1)
    measured = objective[100:].mean() - best.rss - ridge * best.coef @ best.coef
    theory = analyse(X, Y, **options)
    assert theory.noise_floor(step_size, batch_size) == pytest.approx(measured, rel=0.05)
    assert theory.noise_floor(100 * step_size, batch_size) == np.inf


def test_a_hessian_past_measuring_is_refused():
    with pytest.raises(JaxregError, match="set scale=True"):
        analyse(X + 1e4, Y, scale=False)


def test_a_diverging_prediction_overflows_without_a_warning():
    problem = analyse([1, 2, 4], [1e6, 3e6, 2e6], scale=False)
    steps, step_size = np.arange(2000), 1.5 * problem.max_step
    for predict in (problem.gradient_norm, problem.excess, lambda *a: problem.iterate(*a).coef):
        assert np.isfinite(predict(steps, step_size)).ravel()[[0, -1]].tolist() == [True, False]


@pytest.mark.slow
def test_the_noise_floor_of_large_data_does_not_depend_on_their_offset(x64):
    X, y, _ = tame(430_000, 10)
    floors = [analyse(jnp.asarray(X + offset), y).noise_floor(1e-3, 8) for offset in (1, 100)]
    assert floors[0] == pytest.approx(floors[1], rel=1e-6)
