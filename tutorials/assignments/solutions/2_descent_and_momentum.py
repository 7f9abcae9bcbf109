import numpy as np


def gradient_descent(gradient, start, step_size, steps):
    theta, path = start, [start]
    for _ in range(steps):
        theta = theta - step_size * gradient(theta)
        path.append(theta)
    return np.array(path)


def momentum_descent(gradient, start, step_size, momentum, steps):
    theta, velocity, path = start, np.zeros_like(start), [start]
    for _ in range(steps):
        velocity = momentum * velocity + gradient(theta)
        theta = theta - step_size * velocity
        path.append(theta)
    return np.array(path)


def stable_limit(A, momentum):
    steepest = np.linalg.eigvalsh(2 * A.T @ A).max()
    return 2 * (1 + momentum) / steepest
