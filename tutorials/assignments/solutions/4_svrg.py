import numpy as np


def corrected_gradient(gradient, theta, rows, snapshot, full_gradient, n):
    return gradient(theta, rows) - gradient(snapshot, rows) + len(rows) / n * full_gradient


def svrg(gradient, start, step_size, batches, period, n):
    theta, path = start, [start]
    for k, rows in enumerate(batches):
        if k % period == 0:
            snapshot = theta
            full = gradient(snapshot, np.arange(n))
        theta = theta - step_size * corrected_gradient(gradient, theta, rows, snapshot, full, n)
        path.append(theta)
    return np.array(path)
