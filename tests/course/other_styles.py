"""Right answers to the homework that are written quite unlike the solutions."""

import jax
import jax.numpy as jnp
import numpy as np


def row_loss(residual):
    return 2 * (jnp.logaddexp(residual, -residual) - np.log(2))


def log_cosh(params, X, y):
    intercept, coef = params
    return jax.vmap(lambda x_i, y_i: row_loss(y_i - intercept - x_i @ coef))(X, y).sum()


def log_cosh_gradient(params, X, y):
    pull = np.tanh(np.asarray(params.intercept + X @ params.coef - y))
    return 2 * sum(pull), 2 * pull @ X


def gradient_descent(loss, start, step_size, steps):
    def step(theta, _):
        return theta - step_size * jax.grad(loss)(theta), theta

    return jax.lax.scan(step, start, length=steps + 1)[1]


def momentum_descent(loss, start, step_size, momentum, steps):
    gradient, path, move = jax.jit(jax.grad(loss)), [jnp.array(start)], jnp.zeros(len(start))
    for _ in range(steps):
        move = momentum * move - step_size * gradient(path[-1])
        path.append(path[-1] + move)
    return jnp.stack(path)


def stable_limit(loss, theta, momentum):
    return 2 * (1 + momentum) / jnp.linalg.eigvalsh(jax.jacfwd(jax.grad(loss))(theta))[-1]


def backtracking_descent(loss, start, longest_step, steps):
    path = [start]
    while len(path) <= steps:
        theta, g = path[-1], jax.grad(loss)(path[-1])
        for size in longest_step / 2.0 ** np.arange(60):
            if loss(theta) - loss(theta - size * g) >= 0.5 * size * jnp.sum(g**2):
                break
        path.append(theta - size * g)
    return path


def sgd(loss, start, step_size, orders, batch_size):
    gradient, path = jax.jit(jax.grad(loss)), [start]
    for order in map(list, orders):
        while order:
            rows, order = order[:batch_size], order[batch_size:]
            path.append(path[-1] - step_size * gradient(path[-1], rows))
    return path


def averaged(path, burn_in):
    late = jnp.cumsum(path[burn_in + 1 :], axis=0)
    return jnp.vstack([path[: burn_in + 1], late / jnp.arange(1, len(late) + 1)[:, None]])


def adam(loss, start, learning_rate, steps, beta1=0.9, beta2=0.999, epsilon=1e-8):
    def step(state, k):
        theta, m, s = state
        g = jax.grad(loss)(theta)
        m, s = m + (1 - beta1) * (g - m), s + (1 - beta2) * (g * g - s)
        move = m / (1 - beta1**k) / (jnp.sqrt(s / (1 - beta2**k)) + epsilon)
        return (theta - learning_rate * move, m, s), theta

    return jax.lax.scan(step, (start, 0 * start, 0 * start), jnp.arange(1, steps + 2))[1]


def clipped_gradient(loss, theta, rows, max_length):
    gradients = [jax.grad(loss)(theta, row) for row in rows]
    return sum(g / max(1, jnp.linalg.norm(g) / max_length) for g in gradients)


def corrected_gradient(loss, theta, rows, snapshot, full_gradient, n):
    g = jax.vmap(jax.grad(loss), (None, 0))
    return (g(theta, rows) - g(snapshot, rows) + full_gradient / n).sum(0)


def svrg(loss, start, step_size, batches, period, n):
    path, corrected = [start], jax.jit(corrected_gradient, static_argnums=0)
    for first in range(0, len(batches), period):
        snapshot = path[-1]
        full = jax.grad(loss)(snapshot, jnp.arange(n))
        for rows in batches[first : first + period]:
            path.append(path[-1] - step_size * corrected(loss, path[-1], rows, snapshot, full, n))
    return np.array(path)
