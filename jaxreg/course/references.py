"""The reference answers. Each can also make, on request, the slips that people usually make."""

import jax.numpy as jnp
import numpy as np

from jaxreg import Params


def row_loss(residual, slip=None):
    size = abs(residual) if slip != "no absolute value" else residual
    log_cosh = size + jnp.log1p(jnp.exp(-2 * size)) - (0 if slip == "no constant" else np.log(2))
    if slip == "overflow":
        log_cosh = jnp.log(jnp.cosh(residual))
    return log_cosh if slip == "no 2" else 2 * log_cosh


def log_cosh(params, X, y, slip=None):
    residual = y - X @ params.coef - (0 if slip == "no intercept" else params.intercept)
    if slip == "sum first":
        return row_loss(residual.sum())
    return row_loss(residual).mean() if slip == "mean" else row_loss(residual).sum()


def log_cosh_gradient(params, X, y, slip=None):
    residual = y - params.intercept - X @ params.coef
    pulls = {"rss": residual, "overflow": np.sinh(residual) / np.cosh(residual)}
    pull = 2 * pulls.get(slip, np.tanh(residual))
    factor = {"sign": 1, "no 2": -0.5, "mean": -1 / len(y)}.get(slip, -1)
    return Params(factor * pull.sum(), factor * X.T @ pull)


def gradient_descent(gradient, start, step_size, steps, slip=None):
    path, signed = [start], -step_size if slip == "uphill" else step_size
    for _ in range(steps):
        path.append(path[-1] - signed * gradient(start if slip == "stale" else path[-1]))
    return path


def momentum_descent(gradient, start, step_size, momentum, steps, slip=None):
    path, velocity = [start], 0
    for _ in range(steps):
        ahead = step_size * momentum * velocity if slip == "nesterov" else 0
        new = gradient(path[-1] - ahead) * (1 - momentum if slip == "damped" else 1)
        old = 0 if slip == "forgets" else velocity
        velocity = momentum * old + new
        path.append(path[-1] - step_size * (old if slip == "late" else velocity))
    return path


def stable_limit(A, momentum, slip=None):
    hessian = A.T @ A * (1 if slip == "no 2" else 2)
    curvature = np.linalg.eigvalsh(hessian)[0 if slip == "smallest" else -1]
    return 2 * (1 if slip == "no momentum" else 1 + momentum) / curvature


def sgd(gradient, start, step_size, orders, batch_size, slip=None):
    path = [start]
    for order in orders:
        order = {"one order": orders[0], "no shuffle": np.sort(order)}.get(slip, order)
        batches = np.split(order, range(batch_size, len(order), batch_size))
        if slip == "even":
            batches = np.array_split(order, len(batches))
        for rows in batches[:-1] if slip == "drops the rest" else batches:
            size = step_size / len(rows) if slip == "mean" else step_size
            path.append(path[-1] - size * gradient(path[-1], rows))
    return path


def averaged(path, burn_in, slip=None):
    first = {"no burn-in": 1, "early": burn_in}.get(slip, burn_in + 1)
    averages = list(path[:first])
    for k in range(first, len(path)):
        averages.append(path[first : k + 1].sum(0) / (k if slip == "count" else k + 1 - first))
    return averages


def adam(gradient, start, learning_rate, steps, beta1, beta2, epsilon, slip=None):
    path, m, s = [start], 0, 0
    if slip == "swapped":
        beta1, beta2 = beta2, beta1
    for k in range(steps) if slip == "from 0" else range(1, steps + 1):
        g, power = gradient(path[-1]), 1 if slip == "no power" else k
        m = beta1 * m + (1 - beta1) * g
        s = beta2 * s + (1 - beta2) * (g @ g if slip == "one size" else g**2)
        m_hat = m if slip in ("no correction", "m uncorrected") else m / (1 - beta1**power)
        s_hat = s if slip in ("no correction", "s uncorrected") else s / (1 - beta2**power)
        if slip == "overwrites":
            m, s = m_hat, s_hat
        divisors = {
            "no root": s_hat + epsilon,
            "epsilon inside": np.sqrt(s_hat + epsilon),
            "no epsilon": np.sqrt(s_hat),
        }
        divisor = divisors.get(slip, np.sqrt(s_hat) + epsilon)
        path.append(path[-1] - learning_rate * m_hat / divisor)
    return path


def corrected_gradient(gradient, theta, rows, snapshot, full_gradient, n, slip=None):
    share = {"no share": 1, "one row": 1 / n}.get(slip, len(rows) / n)
    correction = share * full_gradient - gradient(snapshot, rows)
    return gradient(theta, rows) + (-correction if slip == "sign" else correction)


def svrg(gradient, start, step_size, batches, period, n, slip=None):
    path, snapshot, full_gradient = [start], start, gradient(start, np.arange(n))
    for k, rows in enumerate(batches):
        is_due = {"never": False, "always": True, "early": (k + 1) % period == 0}
        if is_due.get(slip, k % period == 0):
            snapshot = path[-1]
            full_gradient = full_gradient if slip == "stale" else gradient(snapshot, np.arange(n))
        if slip == "aliased":
            snapshot = path[-1]
        direction = corrected_gradient(gradient, path[-1], rows, snapshot, full_gradient, n)
        path.append(path[-1] - step_size * direction)
    return path
