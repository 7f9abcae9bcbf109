import jax
import numpy as np


def gradient_descent(loss, start, step_size, steps):
    theta, path = start, [start]
    for _ in range(steps):
        theta = theta - step_size * jax.grad(loss)(theta)
        path.append(theta)
    return np.array(path)


def momentum_descent(loss, start, step_size, momentum, steps):
    theta, velocity, path = start, np.zeros_like(start), [start]
    for _ in range(steps):
        velocity = momentum * velocity + jax.grad(loss)(theta)
        theta = theta - step_size * velocity
        path.append(theta)
    return np.array(path)


def stable_limit(loss, theta, momentum):
    steepest = np.linalg.eigvalsh(jax.hessian(loss)(theta)).max()
    return 2 * (1 + momentum) / steepest


def backtracking_descent(loss, start, longest_step, steps):
    theta, path = start, [start]
    for _ in range(steps):
        value, g = jax.value_and_grad(loss)(theta)
        step_size = longest_step
        while loss(theta - step_size * g) > value - step_size * (g @ g) / 2:
            step_size = step_size / 2
        theta = theta - step_size * g
        path.append(theta)
    return np.array(path)
