# %% [markdown]
# # Assignment 3. SGD and Adam
#
# This follows lessons 7 and 8. Replace each `raise NotImplementedError` with your code, and run the
# cell. `mark` tries your function on four cases, and tells you where it first goes wrong. Keep each
# function's name and arguments: for your grade, it is tried on other numbers.

# %%
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxreg
from jaxreg import Params, plot
from jaxreg.course import mark

jax.config.update("jax_enable_x64", True)

# %% [markdown]
# ## Minibatch SGD
#
# `orders` has one shuffled array of row numbers for each pass. Cut each into consecutive batches of
# `batch_size`; any rows that are left over make a last, smaller batch. Take one step for each:
#
# $$\theta \leftarrow \theta - \eta \sum_{i \in \text{batch}} g_i(\theta).$$
#
# `loss(theta, rows)` is the summed loss of the rows whose numbers are in the array `rows`, so
# `jax.grad` of it gives that sum. Return the *path*: an array with the start in row 0, and the
# iterate after step $k$ in row $k$.


# %%
def sgd(loss, start, step_size, orders, batch_size):
    """The path, which has a row for the start and one for each batch."""
    raise NotImplementedError


mark(sgd)

# %% [markdown]
# ## Averaging
#
# Up to step `burn_in`, the answer is the iterate itself. After it, the answer at step $k$ is the
# mean of the iterates from `burn_in + 1` to $k$. Can you get each mean from the one before?


# %%
def averaged(path, burn_in):
    """An array of the shape of `path`."""
    raise NotImplementedError


mark(averaged)

# %% [markdown]
# ## Adam
#
# Start $m$ and $s$ at zero. At step $k = 1, 2, \dots$, with $g$ the gradient of `loss(theta)`, and
# entry by entry:
#
# $$m \leftarrow \beta_1 m + (1 - \beta_1)\,g, \qquad
#   s \leftarrow \beta_2 s + (1 - \beta_2)\,g^2, \qquad
#   \theta \leftarrow \theta - \eta\,\frac{\hat m}{\sqrt{\hat s} + \epsilon} .$$
#
# $\hat m$ and $\hat s$ are $m$ and $s$, each divided by whatever makes it exact for a constant $g$.
# Work that out.


# %%
def adam(loss, start, learning_rate, steps, beta1=0.9, beta2=0.999, epsilon=1e-8):
    """The path, which has `steps + 1` rows."""
    raise NotImplementedError


mark(adam)

# %% [markdown]
# ## Clipping each row
#
# No lesson has this one. One wild row can throw SGD far off. *Clipping* caps what any row can do:
# if a row's gradient $g_i$ is longer than `max_length`, it is shortened to that length, and keeps
# its direction. Shorter ones stay as they are. Return the sum of the clipped gradients of `rows`.
#
# `jax.grad` of the batch's loss has already added the rows up, so it is too late to clip. A loop
# over the rows will do. Can you replace the loop by `jax.vmap`?


# %%
def clipped_gradient(loss, theta, rows, max_length):
    """A vector like `theta`."""
    raise NotImplementedError


mark(clipped_gradient)

# %% [markdown]
# ## Use it
#
# Your SGD should hover near the floor that theory predicts, and its average should go far under it.
# Your Adam should take the steps of optax's. And however far off the line is, five clipped rows
# should pull no harder than five times the cap.

# %%
X, y, _ = jaxreg.datasets.make_problem(200, 3)
best, start, rng = jaxreg.least_squares(X, y), np.zeros(4), np.random.default_rng(0)
X, y, all_rows = jnp.asarray(X), jnp.asarray(y), np.arange(len(y))


@jax.jit
def loss(theta, rows=all_rows):
    rows = jnp.atleast_1d(jnp.asarray(rows))
    return jaxreg.rss(Params(theta[0], theta[1:]), X[rows], y[rows])


noisy = sgd(loss, start, 0.01, [rng.permutation(len(y)) for _ in range(20)], batch_size=5)
paths = {"SGD": noisy, "its average": averaged(np.array(noisy), burn_in=80)}
floor = jaxreg.theory.analyse(X, y, scale=False).noise_floor(0.01, batch_size=5)
plot.convergence(paths, minimum=best.rss, predicted={"SGD": np.full(len(noisy), floor)}, X=X, y=y)

assert loss(paths["its average"][-1]) - best.rss < floor / 20, "the average is near the floor"
options = dict(scale=False, max_steps=50, rtol=0, throw=False, history=True)
library = jaxreg.optax_descent(X, y, optax.adam(0.1), **options)
yours = adam(loss, start, 0.1, 50, 0.9, 0.999, 1e-8)
assert np.allclose(yours, np.column_stack(library.history.params)), "not the steps of optax"
assert np.linalg.norm(clipped_gradient(loss, start + 1000, all_rows[:5], 1.0)) <= 5, "not capped"
