import jax
import numpy as np


def corrected_gradient(loss, theta, rows, snapshot, full_gradient, n):
    return (
        jax.grad(loss)(theta, rows) - jax.grad(loss)(snapshot, rows) + len(rows) / n * full_gradient
    )


def svrg(loss, start, step_size, batches, period, n):
    theta, path = start, [start]
    for k, rows in enumerate(batches):
        if k % period == 0:
            snapshot = theta
            full = jax.grad(loss)(snapshot, np.arange(n))
        theta = theta - step_size * corrected_gradient(loss, theta, rows, snapshot, full, n)
        path.append(theta)
    return np.array(path)
