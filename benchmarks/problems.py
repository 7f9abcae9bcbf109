"""Data that several benchmarks fit, and answers that no contestant gave."""

import numpy as np


def activations(*shape, targets):
    """Rectified mixtures of 32 causes, like a network's layer, and noisy targets."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(*shape[:-1], 32)) @ rng.normal(size=(32, shape[-1])) / 32**0.5
    X = (causes + rng.normal(size=shape) / 2).clip(min=0)
    return np.float32(X), np.float32(
        0.3 * X[..., :targets] + rng.normal(size=(*shape[:-1], targets))
    )


def gaussian(n, d, correlation=0.0):
    """Float32 columns, each so correlated with the one before, that explain half of `y`."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d), np.float32)
    for j in range(1, d if correlation else 0):
        X[:, j] = correlation * X[:, j - 1] + (1 - correlation**2) ** 0.5 * X[:, j]
    signal = X @ rng.standard_normal(d, np.float32)
    return X, signal / signal.std() + rng.standard_normal(n, np.float32)


def refined_in_long_double(X, y, ridge):
    X, y = (a - a.mean(0) for a in (np.longdouble(X), np.longdouble(y)))
    gram, coef = np.float64(X).T @ np.float64(X) + ridge * np.eye(X.shape[1]), np.zeros(X.shape[1])
    for _ in range(3):
        coef = coef + np.linalg.solve(gram, np.float64((y - X @ coef) @ X - ridge * coef))
    return np.float64(coef)


def distance(values, truth):
    return np.linalg.norm(np.float64(values) - truth) / np.linalg.norm(truth)
