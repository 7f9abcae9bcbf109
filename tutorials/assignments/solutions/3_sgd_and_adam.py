import jax
import numpy as np


def sgd(loss, start, step_size, orders, batch_size):
    theta, path = start, [start]
    for order in orders:
        for first in range(0, len(order), batch_size):
            rows = order[first : first + batch_size]
            theta = theta - step_size * jax.grad(loss)(theta, rows)
            path.append(theta)
    return np.array(path)


def averaged(path, burn_in):
    averages = np.array(path)
    for k in range(burn_in + 2, len(path)):
        averages[k] = averages[k - 1] + (path[k] - averages[k - 1]) / (k - burn_in)
    return averages


def adam(loss, start, learning_rate, steps, beta1=0.9, beta2=0.999, epsilon=1e-8):
    theta, path = start, [start]
    m = s = np.zeros_like(start)
    for k in range(1, steps + 1):
        g = jax.grad(loss)(theta)
        m = beta1 * m + (1 - beta1) * g
        s = beta2 * s + (1 - beta2) * g**2
        m_hat = m / (1 - beta1**k)
        s_hat = s / (1 - beta2**k)
        theta = theta - learning_rate * m_hat / (np.sqrt(s_hat) + epsilon)
        path.append(theta)
    return np.array(path)


def clipped_gradient(loss, theta, rows, max_length):
    gradients = jax.vmap(jax.grad(loss), in_axes=(None, 0))(theta, rows[:, None])
    lengths = np.linalg.norm(gradients, axis=1, keepdims=True)
    return (gradients * np.minimum(max_length / lengths, 1)).sum(0)
