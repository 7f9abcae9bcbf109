# %% [markdown]
# # Assignment 4. SGD with no noise floor
#
# This follows lesson 7, and no lesson has its method.
#
# Replace each `raise NotImplementedError` with your code, and run the cell. `mark` tries your
# function on four cases, and tells you where it first goes wrong. Keep each function's name and
# arguments: for your grade, it is tried on other numbers.

# %%
import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from jaxreg import Params, plot
from jaxreg.course import mark

jax.config.update("jax_enable_x64", True)

# %% [markdown]
# ## A gradient whose noise fades
#
# SGD has a floor because single rows keep pulling, even at the optimum. *Stochastic
# variance-reduced gradient* descent, or SVRG (Johnson and Zhang, 2013), cancels that pull. Now and
# then it keeps a *snapshot* $\tilde\theta$, and pays for the gradient of all $n$ rows there, $G$.
# For a batch $b$ of $B$ rows, with the summed gradient $g_b$, it then uses
#
# $$g_b(\theta) - g_b(\tilde\theta) + c\,G .$$
#
# Choose the number $c$ so that, over random batches, this has the same mean as $g_b(\theta)$. Then
# show that its noise vanishes as $\theta$ nears $\tilde\theta$. `loss(theta, rows)` is the summed
# loss of a batch, so `jax.grad` of it gives $g_b(\theta)$. `full_gradient` is the vector $G$.


# %%
def corrected_gradient(loss, theta, rows, snapshot, full_gradient, n):
    """A vector like `theta`."""
    raise NotImplementedError


mark(corrected_gradient)

# %% [markdown]
# ## The loop
#
# `batches` has one array of row numbers for each step. Before batch 0, and before batches `period`,
# `2 * period` and so on, make the current iterate the snapshot and take its full gradient. All the
# rows are `np.arange(n)`. Return the *path*: an array with the start in row 0, and the iterate
# after step $k$ in row $k$.


# %%
def svrg(loss, start, step_size, batches, period, n):
    """The path, which has a row for the start and one for each batch."""
    raise NotImplementedError


mark(svrg)

# %% [markdown]
# ## Use it
#
# With a snapshot each pass, SVRG reads each row three times where SGD reads it once. Predict the
# shape of both curves, with the same constant step, before you run the cell.

# %%
X, y, _ = jaxreg.datasets.make_problem(200, 3)
n, start, step_size = len(y), np.zeros(4), 0.01
batches = np.random.default_rng(0).integers(n, size=(600, 5))
X, y, all_rows = jnp.asarray(X), jnp.asarray(y), np.arange(n)


@jax.jit
def loss(theta, rows=all_rows):
    rows = jnp.atleast_1d(jnp.asarray(rows))
    return jaxreg.rss(Params(theta[0], theta[1:]), X[rows], y[rows])


noisy = [start]
for rows in batches:
    noisy.append(noisy[-1] - step_size * jax.grad(loss)(noisy[-1], rows))
calm = svrg(loss, start, step_size, batches, period=n // 5, n=n)
plot.convergence({"SGD": noisy, "SVRG": calm}, X=X, y=y)

optimum = np.hstack(jaxreg.least_squares(X, y).params)
by_svrg, by_sgd = (np.linalg.norm(path[-1] - optimum) for path in (calm, noisy))
assert by_svrg < 1e-4 * by_sgd, "SVRG has a floor too"
