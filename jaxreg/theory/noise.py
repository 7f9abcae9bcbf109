"""SGD's noise floor, along the Hessian's eigenvectors, for rows drawn with replacement.

The covariance S of the iterate is steady when the contraction of a step balances its noise:

    (h_i + h_j - step_size * (batch_size - 1) * h_i * h_j) * S_ij = step_size * (G + E[H S H])_ij

Here H is one row's Hessian, `h` its mean, and G the covariance of its gradient at the optimum.
"""

from typing import NamedTuple

import numpy as np

from jaxreg.engine import Descended

MAX_ITERATIONS = 100_000
SETTLED = 1e-10  # the growth of the floor in one iteration, as a share
BLOW_UP = 1e6  # times the first covariance


class RowNoise(NamedTuple):
    """A row `z` of weight `w` has the Hessian `2 w z z' + penalty`."""

    z: np.ndarray
    w: np.ndarray
    penalty: np.ndarray
    eigenvalues: np.ndarray  # of the sum of those Hessians
    gradient_covariance: np.ndarray


def row_noise(
    problem: Descended, vectors: np.ndarray, eigenvalues: np.ndarray, optimum: np.ndarray
) -> RowNoise:
    _, y, weights = problem.rows.with_y_in_columns()
    n, z = len(y), problem.design @ vectors
    w = np.ones((n, 1)) if weights is None else weights[:, None]
    penalty = 2 / n * (vectors[1:].T * problem.penalty) @ vectors[1:]
    covariance = np.zeros_like(penalty)
    for target, best, unit in zip(y.T, optimum.T, problem.y_scale):
        gradients = unit * (2 * w * z * (z @ best - target)[:, None] + penalty @ best)
        covariance += gradients.T @ gradients / n
    return RowNoise(z, w, penalty, eigenvalues, gradient_covariance=covariance)


def settled_excess(noise: RowNoise, step_size: float, batch_size: int) -> float:
    """Solve for S by putting each estimate into the right side. It is `inf` if they grow."""
    z, w, P, eigenvalues, G = noise
    h = eigenvalues / len(z)
    contraction = h[:, None] + h - step_size * (batch_size - 1) * np.outer(h, h)
    if (contraction <= 0).any():
        return np.inf
    S = first = step_size * G / contraction
    for _ in range(MAX_ITERATIONS):
        of_rows = z.T @ (z * 4 * w**2 * ((z @ S) * z).sum(1, keepdims=True)) / len(z)
        cross = (np.diag(h) - P) @ S @ P
        new = step_size * (G + of_rows + cross + cross.T + P @ S @ P) / contraction
        floor, before = eigenvalues @ np.diag(new), eigenvalues @ np.diag(S)
        if floor <= before * (1 + SETTLED):
            return float(floor / 2)
        if np.trace(new) > BLOW_UP * np.trace(first):
            break
        S = new
    return np.inf
