import jax.numpy as jnp

from jaxreg import Params


def row_loss(residual):
    size = jnp.abs(residual)
    return 2 * (size + jnp.log1p(jnp.exp(-2 * size)) - jnp.log(2))


def log_cosh(params, X, y):
    residual = y - params.intercept - X @ params.coef
    return jnp.sum(row_loss(residual))


def log_cosh_gradient(params, X, y):
    residual = y - params.intercept - X @ params.coef
    pull = 2 * jnp.tanh(residual)
    return Params(-pull.sum(), -X.T @ pull)
