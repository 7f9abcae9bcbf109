"""The homework's answers. Each can also make, on request, the slips that people usually make.

`tasks.py` has the words for each slip. For answers that are written to be read, see the solutions.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.loss import Params

Loss = Callable[..., Any]  # of `theta`, and perhaps of some `rows`
Vector = np.ndarray
Path = list[Vector]


def _gradient(loss: Loss, theta: Vector, *rows: Any) -> Vector:
    return np.asarray(jax.grad(loss)(theta, *rows))


def row_loss(residual: Any, slip: str = "") -> Any:
    size = residual if slip == "no absolute value" else abs(residual)
    log_cosh = size + jnp.log1p(jnp.exp(-2 * size)) - (0 if slip == "no constant" else np.log(2))
    if slip == "overflow":
        log_cosh = jnp.log(jnp.cosh(residual))
    return log_cosh if slip == "no 2" else 2 * log_cosh


def log_cosh(params: Params, X: np.ndarray, y: Vector, slip: str = "") -> Any:
    residual = y - X @ params.coef - (0 if slip == "no intercept" else params.intercept)
    if slip == "sum first":
        return row_loss(residual.sum())
    return row_loss(residual).mean() if slip == "mean" else row_loss(residual).sum()


def log_cosh_gradient(params: Params, X: np.ndarray, y: Vector, slip: str = "") -> Params:
    residual = y - params.intercept - X @ params.coef
    pulls = {"rss": residual, "overflow": np.sinh(residual) / np.cosh(residual)}
    pull = 2 * pulls.get(slip, np.tanh(residual))
    factor = {"sign": 1, "no 2": -0.5, "mean": -1 / len(y)}.get(slip, -1)
    return Params(factor * pull.sum(), factor * X.T @ pull)


def gradient_descent(
    loss: Loss, start: Vector, step_size: float, steps: int, slip: str = ""
) -> Path:
    return momentum_descent(loss, start, step_size, 0.0, steps, slip)


def momentum_descent(
    loss: Loss, start: Vector, step_size: float, momentum: float, steps: int, slip: str = ""
) -> Path:
    path, velocity = [start], 0 * start
    step_size = -step_size if slip == "uphill" else step_size
    kept = {"forgets": 0, "flipped velocity": -momentum}.get(slip, momentum)
    for _ in range(steps):
        ahead = path[-1] - step_size * momentum * velocity
        new = _gradient(loss, {"nesterov": ahead, "stale": start}.get(slip, path[-1]))
        old, velocity = velocity, kept * velocity + (1 - momentum if slip == "damped" else 1) * new
        path.append(path[-1] - step_size * (old if slip == "late" else velocity))
    return path


def stable_limit(loss: Loss, theta: Vector, momentum: float, slip: str = "") -> float:
    hessian = np.asarray(jax.hessian(loss)(0 * theta if slip == "at zero" else theta))
    smallest, *_, largest = np.linalg.eigvalsh(hessian)
    curvature = {"smallest": smallest, "entry": hessian.max()}.get(slip, largest)
    return (1 if slip == "no 2" else 2) * (1 if slip == "no momentum" else 1 + momentum) / curvature


def backtracking_descent(
    loss: Loss, start: Vector, longest_step: float, steps: int, slip: str = ""
) -> Path:
    path, step_size = [start], longest_step
    for _ in range(steps):
        theta, gradient = path[-1], _gradient(loss, path[-1])
        square = gradient @ gradient
        promise = {"any fall": 0, "no square": square**0.5}.get(slip, square)
        step_size = step_size if slip == "no reset" else longest_step
        while loss(theta - step_size * gradient) > loss(theta) - step_size * promise / 2:
            step_size /= 2
            if slip == "once":
                break
        path.append(theta - step_size * gradient)
    return path


def sgd(
    loss: Loss,
    start: Vector,
    step_size: float,
    orders: Sequence[Vector],
    batch_size: int,
    slip: str = "",
) -> Path:
    path, step_size = [start], -step_size if slip == "uphill" else step_size
    for order in orders:
        order = {"one order": orders[0], "no shuffle": np.sort(order)}.get(slip, order)
        end = len(order) + (slip == "empty batch")
        batches = np.split(order, range(batch_size, end, batch_size))
        if slip == "even":
            batches = np.array_split(order, len(batches))
        for rows in batches:
            if slip != "drops the rest" or len(rows) == batch_size:
                size = step_size / len(rows) if slip == "mean" else step_size
                path.append(path[-1] - size * _gradient(loss, path[-1], rows))
    return path


def averaged(path: np.ndarray, burn_in: int, slip: str = "") -> Path:
    first = {"no burn-in": 1, "early": burn_in}.get(slip, burn_in + 1)
    averages = list(path[:first])
    for k in range(first, len(path)):
        averages.append(path[first : k + 1].sum(0) / (k if slip == "count" else k + 1 - first))
    return averages


def adam(
    loss: Loss,
    start: Vector,
    learning_rate: float,
    steps: int,
    beta1: float,
    beta2: float,
    epsilon: float,
    slip: str = "",
) -> Path:
    path, m, s = [start], 0 * start, 0 * start
    learning_rate = -learning_rate if slip == "uphill" else learning_rate
    if slip == "swapped":
        beta1, beta2 = beta2, beta1
    for k in range(steps) if slip == "from 0" else range(1, steps + 1):
        g, power = _gradient(loss, path[-1]), 1 if slip == "no power" else k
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


def clipped_gradient(
    loss: Loss, theta: Vector, rows: Vector, max_length: float, slip: str = ""
) -> Vector:
    batches = [rows] if slip == "clips the sum" else rows[:, None]
    gradients = np.array([_gradient(loss, theta, batch) for batch in batches])
    factors = max_length / np.linalg.norm(gradients, axis=1, keepdims=True)
    clipped = gradients * (factors if slip == "stretches" else np.minimum(factors, 1))
    if slip == "entries":
        clipped = gradients.clip(-max_length, max_length)
    return clipped.mean(0) if slip == "mean" else clipped.sum(0)


def corrected_gradient(
    loss: Loss,
    theta: Vector,
    rows: Vector,
    snapshot: Vector,
    full_gradient: Vector,
    n: int,
    slip: str = "",
) -> Vector:
    share = {"no share": 1, "one row": 1 / n}.get(slip, len(rows) / n)
    correction = share * full_gradient - _gradient(loss, snapshot, rows)
    return _gradient(loss, theta, rows) + (-correction if slip == "sign" else correction)


def svrg(
    loss: Loss,
    start: Vector,
    step_size: float,
    batches: np.ndarray,
    period: int,
    n: int,
    slip: str = "",
) -> Path:
    path, snapshot, full = [start], start, _gradient(loss, start, np.arange(n))
    step_size = -step_size if slip == "uphill" else step_size
    for k, rows in enumerate(batches):
        is_due = {"never": False, "always": True, "early": (k + 1) % period == 0}
        if is_due.get(slip, k % period == 0):
            snapshot = path[-1]
            full = full if slip == "stale" else _gradient(loss, snapshot, np.arange(n))
        if slip == "aliased":
            snapshot = path[-1]
        direction = corrected_gradient(loss, path[-1], rows, snapshot, full, n)
        path.append(path[-1] - step_size * direction)
    return path
