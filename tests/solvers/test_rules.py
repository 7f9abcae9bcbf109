"""Rules that a student could write with public names, against loops written out in NumPy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg import JaxregError, Status, gradient_descent, huber, minimise
from tests.oracles import exact_fit, flat, sgd, tame

X, Y, W = tame()
A = np.c_[np.ones(40), X]
KEY = jax.random.key(0)
FIXED = dict(rtol=0, throw=False, history="steps", scale=False)


class Nesterov(NamedTuple):
    step_size: float

    def init(self, loss, params):
        return jnp.zeros_like(params)

    def step(self, loss, params, velocity):
        ahead = params + 0.9 * velocity
        velocity = 0.9 * velocity - self.step_size * jax.grad(loss)(ahead)
        return params + velocity, velocity


class Adam(NamedTuple):
    step_size: float

    def init(self, loss, params):
        return 0, jnp.zeros_like(params), jnp.zeros_like(params)

    def step(self, loss, params, state):
        count, mean, square = state
        gradient, count = jax.grad(loss)(params), count + 1
        mean = 0.9 * mean + 0.1 * gradient
        square = 0.999 * square + 0.001 * gradient**2
        direction = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
        return params - self.step_size * direction, (count, mean, square)


class SVRG(NamedTuple):
    step_size: float
    period: int

    def init(self, loss, params):
        return loss, 0, params, jnp.zeros_like(params)

    def step(self, loss, params, state):
        full_loss, count, snapshot, full_gradient = state
        snapshot, full_gradient = jax.lax.cond(
            count % self.period == 0,
            lambda: (params, jax.grad(full_loss)(params)),
            lambda: (snapshot, full_gradient),
        )
        gradient = jax.grad(loss)(params) - jax.grad(loss)(snapshot) + loss.share * full_gradient
        return params - self.step_size * gradient, (full_loss, count + 1, snapshot, full_gradient)


class SteepestDescent:
    """A plain class, whose exact line search is 0 / 0 at the optimum."""

    def __init__(self, fraction):
        self.fraction = fraction

    def init(self, loss, params):
        return None

    def step(self, loss, params, state):
        gradient, hessian_times = jax.linearize(jax.grad(loss), params)
        best = gradient @ gradient / (gradient @ hessian_times(gradient))
        return params - self.fraction * best * gradient, state


def gradient(theta, rows=slice(None)):
    return 2 * A[rows].T @ (A[rows] @ theta - Y[rows])


def path_of(run):
    return np.column_stack(run.history.params)


def test_a_step_and_the_stop_share_one_gradient():
    calls = []

    @jax.custom_jvp
    def counted(value):
        return value

    @counted.defjvp
    def _(values, tangents):
        jax.debug.callback(lambda: calls.append(1))
        return values[0], tangents[0]

    def loss(params, X, y):
        return counted(((y - params.intercept - X @ params.coef) ** 2).sum())

    def gradients(steps):
        calls.clear()
        gradient_descent(X, Y, loss=loss, step_size=1e-4, max_steps=steps, rtol=0, throw=False)
        jax.effects_barrier()
        return len(calls)

    assert gradients(15) - gradients(5) == 10


def test_nesterov():
    path, velocity = [np.zeros(4)], 0
    for _ in range(30):
        velocity = 0.9 * velocity - 1e-3 * gradient(path[-1] + 0.9 * velocity)
        path.append(path[-1] + velocity)
    run = minimise(Nesterov(1e-3), X, Y, max_steps=30, **FIXED)
    np.testing.assert_allclose(path_of(run), path, rtol=1e-11)


@pytest.mark.slow
def test_adam():
    path, mean, square = [np.zeros(4)], 0, 0
    for t in range(1, 31):
        g = gradient(path[-1])
        mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g**2
        corrected = mean / (1 - 0.9**t), square / (1 - 0.999**t)
        path.append(path[-1] - 0.1 * corrected[0] / (np.sqrt(corrected[1]) + 1e-8))
    run = minimise(Adam(0.1), X, Y, max_steps=30, **FIXED)
    np.testing.assert_allclose(path_of(run), path, rtol=1e-11)


@pytest.mark.slow
def test_svrg():
    # With "once", a few rows are visited in the order of JAX's own permutation.
    with jax.enable_x64(True):
        batches = np.split(np.asarray(jax.random.permutation(KEY, 40)), range(7, 40, 7))
    path = [np.zeros(4)]
    for _ in range(5):
        snapshot = path[-1]
        for rows in batches:
            correction = len(rows) / 40 * gradient(snapshot) - gradient(snapshot, rows)
            path.append(path[-1] - 2e-3 * (gradient(path[-1], rows) + correction))
    options = dict(key=KEY, batch_size=7, sampling="once", max_steps=30)
    run = minimise(SVRG(2e-3, period=6), X, Y, **options, **FIXED)
    np.testing.assert_allclose(path_of(run), path, rtol=1e-11)


@pytest.mark.parametrize(
    ("rule", "options"),
    [
        (Adam(0.05), {}),
        (SVRG(2e-4, period=8), {"key": KEY, "batch_size": 5, "rtol": 1e-16}),  # many stretches
    ],
)
@pytest.mark.slow
def test_any_rule_gets_scaling_weights_a_ridge_and_many_targets(rule, options):
    wild, targets = X * [1e-2, 1, 1e9], np.c_[Y, 1e6 * Y[::-1]]
    fit = minimise(rule, wild, targets, weights=W, ridge=1e-3, **options)
    expected = np.transpose([exact_fit(wild, y, W, 1e-3) for y in targets.T])
    np.testing.assert_allclose(np.vstack(fit.params), expected, rtol=1e-4)


@pytest.mark.slow
def test_minibatches_refuse_a_traced_atol_too():
    options = dict(batch_size=10, key=KEY, max_steps=4, throw=False)
    run = jax.jit(lambda atol: minimise(Nesterov(1e-3), X, Y, atol=atol, **options).status)
    assert (run(0.0), run(1e-3)) == (Status.MAX_STEPS, Status.INVALID_INPUT)


@pytest.mark.slow
def test_any_rule_gets_another_loss():
    y = np.r_[1e9, Y[1:]]
    fit = minimise(Nesterov(5e-3), X, y, loss=huber)
    residual = y - A @ flat(fit)
    np.testing.assert_allclose(A.T @ residual.clip(-1, 1), 0, atol=1e-6)


@pytest.mark.slow
def test_any_rule_gets_vmap_and_a_status_for_each_member():
    runs = jax.vmap(lambda rule: minimise(rule, X, Y))(Nesterov(jnp.array([1e-4, 5e-3, 1.0])))
    assert runs.status.tolist() == [Status.CONVERGED, Status.CONVERGED, Status.DIVERGED]
    np.testing.assert_allclose(runs.coef[:2], [exact_fit(X, Y)[1:]] * 2, rtol=1e-4)


@pytest.mark.slow
def test_any_rule_gets_the_derivatives_of_its_own_steps(x64):
    def final_rss(step_size):
        return minimise(Nesterov(step_size), X, Y, max_steps=5, rtol=0, throw=False).rss

    expected = (final_rss(1e-3 + 1e-9) - final_rss(1e-3 - 1e-9)) / 2e-9
    assert jax.grad(final_rss)(1e-3) == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_nan_in_a_step_past_the_optimum_reaches_neither_the_fit_nor_its_derivatives(x64):
    x, ys = jnp.array([-1.0, 1.0]), jnp.array([[-1.0, 3.0], [2.0, 2.0]])  # one step, and none

    def slope(y):
        return minimise(SteepestDescent(1.0), x, y, max_steps=5, throw=False).coef[0]

    with jax.debug_nans(True):
        assert slope(ys[0]) == 2
    np.testing.assert_allclose(jax.grad(lambda ys: jax.vmap(slope)(ys).sum())(ys), [x / 2] * 2)


@pytest.mark.slow
def test_a_plain_object_is_a_rule_and_may_change_between_fits():
    rule = SteepestDescent(1.0)
    whole = minimise(rule, X, Y, max_steps=1, **FIXED)
    rule.fraction = 0.5
    np.testing.assert_allclose(flat(minimise(rule, X, Y, max_steps=1, **FIXED)), flat(whole) / 2)


class Plain(NamedTuple):
    step_size: float

    def init(self, loss, params):
        return 0.0

    def step(self, loss, params, state):
        return params - self.step_size * jax.grad(loss)(params), state


@pytest.mark.slow
def test_the_librarys_descents_are_the_rule_that_a_student_would_write():
    np.testing.assert_array_equal(
        flat(minimise(Plain(1e-3), X, Y)), flat(gradient_descent(X, Y, step_size=1e-3))
    )
    options = dict(key=KEY, batch_size=7, rtol=0, throw=False)
    np.testing.assert_array_equal(
        flat(minimise(Plain(1e-2), X, Y, max_steps=60, **options)),
        flat(sgd(X, Y, step_size=1e-2, average=False, max_passes=10, **options)),
    )


class Backtracking(NamedTuple):
    def init(self, loss, params):
        return None

    def step(self, loss, params, state):
        value, gradient = jax.value_and_grad(loss)(params)

        def too_long(size):
            return loss(params - size * gradient) > value - size * gradient @ gradient / 2

        return params - jax.lax.while_loop(too_long, lambda size: size / 2, 1.0) * gradient, state


@pytest.mark.slow
def test_a_line_search_converges_though_the_loss_shows_only_half_the_digits():
    for seed in range(6):
        X, y, _ = tame(seed=seed)
        np.testing.assert_allclose(flat(minimise(Backtracking(), X, y)), exact_fit(X, y), rtol=1e-6)


class RandomCoordinate(NamedTuple):
    key: jax.Array

    def init(self, loss, params):
        return self.key

    def step(self, loss, params, key):
        key, now = jax.random.split(key)
        j = jax.random.randint(now, (), 0, len(params))
        return params.at[j].add(-jax.grad(loss)(params)[j] / loss.largest_curvature()), key


@pytest.mark.slow
def test_the_state_may_hold_a_random_key():
    np.testing.assert_allclose(flat(minimise(RandomCoordinate(KEY), X, Y)), exact_fit(X, Y))


class KeepsStateOnItself(SteepestDescent):
    def step(self, loss, params, state):
        self.fraction /= 2
        return super().step(loss, params, state)


class ForgetsItsState(Plain):
    def step(self, loss, params, state):
        return params


class GrowsItsState(Plain):
    def step(self, loss, params, state):
        return params, state + params


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (Plain, "an instance"),
        (X, "methods init"),
        (ForgetsItsState(0.1), r"must return \(params, state\)"),
        (GrowsItsState(0.1), r"turned float64\[\] into float64\[4\]"),
        (KeepsStateOnItself(1.0), "sets self.fraction"),
        (Plain(1.0), "diverged at step"),
        (Plain(1e-9), "max_steps=100000"),
    ],
)
def test_what_is_wrong_with_a_rule_is_named(rule, message):
    with pytest.raises(JaxregError, match=message):
        minimise(rule, X, Y)
