"""The update rules, against loops written out in NumPy."""

import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxreg
from jaxreg import JaxregError, Params, Status, gradient_descent, minimise, optax_descent
from tests.marks import slow
from tests.oracles import by_length, case_arrays, exact_fit, flat, sgd, startups, tame

X, Y, W = tame()
A = np.c_[np.ones(40), X]
FIXED = dict(rtol=0, throw=False, history=True, scale=False)


def numpy_path(A, y, step_sizes, momentum=0.0, start=0.0):
    path, velocity = [np.zeros(A.shape[1]) + start], 0
    for step_size in step_sizes:
        velocity = momentum * velocity + 2 * A.T @ (A @ path[-1] - y)
        path.append(path[-1] - step_size * velocity)
    return np.array(path)


def path_of(run):
    return np.column_stack(run.history.params)


@pytest.mark.parametrize("momentum", [0.0, 0.7])
def test_gd_and_its_history_follow_the_update_rule(momentum):
    init = Params(1.0, np.ones(3))
    run = gradient_descent(
        X, Y, step_size=1e-3, momentum=momentum, init=init, max_steps=25, **FIXED
    )
    path = numpy_path(A, Y, [1e-3] * 25, momentum, start=1.0)
    residuals = path @ A.T - Y
    np.testing.assert_allclose(path_of(run), path, rtol=1e-12)
    np.testing.assert_allclose(run.history.rss, (residuals**2).sum(1), rtol=1e-12)
    np.testing.assert_allclose(run.history.gradient_norm, np.linalg.norm(2 * residuals @ A, axis=1))
    assert (run.steps, run.status, run.ok) == (25, Status.MAX_STEPS, False)


def test_with_scale_the_step_applies_to_standardised_data():
    run = gradient_descent(X, Y, step_size=1e-3, max_steps=25, **{**FIXED, "scale": True})
    path = numpy_path((X - X.mean(0)) / X.std(0), Y - Y.mean(), [1e-3] * 25)
    np.testing.assert_allclose(run.history.params.coef, path / X.std(0), rtol=1e-12)


def test_starting_at_the_answer_takes_no_step():
    exact = exact_fit(X, Y)
    assert gradient_descent(X, Y, init=Params(exact[0], exact[1:])).steps == 0


def test_running_out_of_steps_raises():
    with pytest.raises(JaxregError, match="max_steps=3"):
        gradient_descent(X, Y, max_steps=3)
    with pytest.raises(JaxregError, match="max_passes=2"):
        sgd(X, Y, max_passes=2, rtol=1e-12)


def test_a_flat_valley_is_not_taken_for_the_bottom():
    t, y, _, _ = case_arrays("epoch_seconds")
    with pytest.raises(JaxregError, match="scale=True"):
        gradient_descent(t, y, scale=False)


def test_a_diverging_step_is_named():
    X, y, _, _ = case_arrays("gd_unscaled")
    for solver in (gradient_descent, sgd):
        with pytest.raises(JaxregError, match=r"diverge.*step_size"):
            solver(X, y, step_size=0.01, scale=False)


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        (gradient_descent, {"step_size": 0}),
        (gradient_descent, {"step_size": "fast"}),
        (gradient_descent, {"step_size": np.array([0.1, 0.2])}),
        (gradient_descent, {"momentum": 1}),
        (gradient_descent, {"atol": -1}),
        (gradient_descent, {"max_steps": 2.5}),
        (gradient_descent, {"init": Params(0.0, np.ones(2))}),
        (gradient_descent, {"history": "passes"}),
        (sgd, {"step_size": -0.1}),
        (sgd, {"batch_size": 0}),
        (sgd, {"sampling": "sorted"}),
        (sgd, {"key": 0}),
        (sgd, {"burn_in": 5, "average": False}),
    ],
)
def test_a_bad_option_is_named(solver, options):
    with pytest.raises(JaxregError, match=next(iter(options))):
        solver(X, Y, **options)


@pytest.mark.slow
def test_sgd_on_the_full_batch_is_gd_with_its_schedule_and_average():
    schedule = optax.linear_schedule(1e-3, 1e-4, 20)
    with jax.enable_x64(True):
        path = numpy_path(A, Y, [float(schedule(jnp.asarray(i))) for i in range(20)])
    options = dict(step_size=schedule, batch_size=40, max_passes=20, **FIXED)
    np.testing.assert_allclose(path_of(sgd(X, Y, average=False, **options)), path, rtol=1e-6)
    np.testing.assert_allclose(flat(sgd(X, Y, burn_in=5, **options)), path[6:].mean(0), rtol=1e-6)


@pytest.mark.slow
def test_sgd_counts_steps_and_passes():
    run = sgd(X, Y, batch_size=7, max_passes=3, **FIXED)
    assert (run.steps, run.passes, len(run.history.rss)) == (18, 3, 4)


class NoteTheRow(NamedTuple):
    """The gradient of one row's `(y - intercept)**2` at zero is `-2 * y`, so this moves to `y`."""

    def init(self, loss, params):
        return None

    def step(self, loss, params, state):
        return jax.grad(loss)(jnp.zeros_like(params)) / -2, state


def visits(n, sampling, passes):
    """For each pass, the rows in the order in which it took them."""
    options = FIXED | dict(batch_size=1, sampling=sampling, max_steps=n * passes, history="steps")
    run = minimise(NoteTheRow(), np.zeros(n), np.arange(n), key=jax.random.key(n), **options)
    return run.history.params.intercept[1:].reshape(passes, n).tolist()


@pytest.mark.parametrize("given", [np.asarray, slow(jnp.asarray)])
def test_in_order_takes_the_rows_as_given_and_needs_no_key(given):
    X, y, _ = tame(23)
    A, theta = np.c_[np.ones(23), X], np.zeros(4)
    for start in [*range(0, 23, 5)] * 2:
        rows = np.s_[start : start + 5]
        theta -= 1e-3 * 2 * (A[rows] @ theta - y[rows]) @ A[rows]
    options = dict(step_size=1e-3, batch_size=5, max_passes=2, average=False, scale=False)
    run = jaxreg.sgd(given(X), y, sampling="in_order", rtol=0, throw=False, **options)
    np.testing.assert_allclose(flat(run), theta, rtol=1e-5)
    with pytest.raises(JaxregError, match="need key"):
        jaxreg.sgd(X, y)


@pytest.mark.parametrize(
    ("sampling", "whole", "repeats"),
    [("reshuffle", True, False), slow("once", True, True), slow("replacement", False, False)],
)
def test_each_way_of_sampling(sampling, whole, repeats):
    first, second = visits(23, sampling, passes=2)
    assert (sorted(first) == sorted(second) == list(range(23))) == whole
    assert (first == second) == repeats
    assert first != sorted(first)


@pytest.mark.parametrize("n", [1025, 50_001])
@pytest.mark.slow
def test_a_large_shuffle_has_every_row_once_and_mixes_them(n):
    (order,) = visits(n, "reshuffle", passes=1)
    assert sorted(order) == list(range(n))
    for other in (np.arange(n), np.roll(order, 1)):
        assert abs(np.corrcoef(order, other)[0, 1]) < 4 / n**0.5


@pytest.mark.parametrize("noise", [1e-1, 1e-3, 1e-5])
def test_sgd_converges_on_a_few_rows_with_little_noise(noise):
    y = X[:8].sum(1) + noise * np.sin(np.arange(8))
    fit = sgd(X[:8], y, max_passes=20_000)
    assert fit.rss < 1.0001 * np.linalg.lstsq(A[:8], y)[1][0] + 1e-12 * 8 * y.var()


@pytest.mark.slow
def test_sgd_converges_on_rows_sorted_by_their_error():
    X, y, _ = tame(100_000)
    order = np.argsort(y - X @ [1, 1.5, 2])
    minimum = np.linalg.lstsq(np.c_[np.ones(len(y)), X], y)[1][0]
    run = sgd(X[order], y[order])
    assert run.rss < 1.0001 * minimum
    assert run.passes <= 3


@pytest.mark.slow
def test_optax_sgd_retraces_gd_step_for_step():
    x, y = by_length(*startups())
    options = dict(atol=1e-4, scale=False, history=True, max_steps=2000)
    ours = gradient_descent(x, y, step_size=0.01, momentum=0.5, **options)
    theirs = optax_descent(x, y, optax.sgd(0.01, momentum=0.5), **options)
    assert ours.steps == theirs.steps > 500
    np.testing.assert_allclose(path_of(theirs), path_of(ours), rtol=1e-10)


@pytest.mark.parametrize("optimizer", [slow(optax.lbfgs()), optax.adam(0.1)], ids=["lbfgs", "adam"])
def test_optax_optimizers_reach_the_optimum(optimizer):
    fit = optax_descent(X, np.c_[Y, Y], optimizer, weights=W, ridge=3.0)
    np.testing.assert_allclose(np.vstack(fit.params).T, [exact_fit(X, Y, W, 3.0)] * 2, rtol=1e-6)


@pytest.mark.slow
def test_optax_on_minibatches():
    adam = optax.adam(optax.cosine_decay_schedule(0.05, 3000))
    fit = optax_descent(X, Y, adam, batch_size=7, key=jax.random.key(0))
    assert fit.steps == 6 * fit.passes
    assert fit.rss < 1.0001 * np.linalg.lstsq(A, Y)[1][0]


def test_without_optax_the_call_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "optax", None)
    with pytest.raises(JaxregError, match=r'pip install "\.\[optax\]"'):
        optax_descent(X, Y, None)


@pytest.mark.parametrize(("y", "shapes"), [(Y, ((), (3,))), (np.c_[Y, Y], ((2,), (3, 2)))])
@pytest.mark.slow
def test_optax_sees_the_documented_shapes_and_can_freeze_the_intercept(y, shapes):
    seen = []
    spy = optax.GradientTransformation(
        lambda params: seen.append(jax.tree.map(jnp.shape, params)), lambda u, s, _=None: (u, s)
    )
    parts = {"still": optax.set_to_zero(), "moving": optax.sgd(1e-3)}
    optimizer = optax.chain(spy, optax.multi_transform(parts, Params("still", "moving")))
    fit = optax_descent(X, y, optimizer, max_steps=2000, rtol=0, throw=False, scale=False)
    assert set(seen) == {shapes}
    assert not np.any(fit.intercept)
    np.testing.assert_allclose(fit.coef, np.linalg.lstsq(X, y)[0], rtol=1e-8)


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        (optax.adam, "must be an optax optimizer"),
        (optax.lookahead(optax.sgd(1e-3), 5, 0.5), "cannot drive"),
        (optax.contrib.sophia(0.1), "cannot drive.*obj_fn"),
    ],
)
def test_an_optimizer_that_cannot_be_driven_is_named(optimizer, message):
    with pytest.raises(JaxregError, match=message):
        optax_descent(X, Y, optimizer)
