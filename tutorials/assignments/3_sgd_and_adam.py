# %% [markdown]
# # Assignment 3. SGD and Adam
#
# This follows lessons 7 and 8. Replace each `raise NotImplementedError` with your code, and run the
# cell. `mark` compares your function with the reference, and tells you where they first differ.

# %%
import numpy as np
import optax
from marking import mark

import jaxreg
from jaxreg import Params, plot

# %% [markdown]
# ## Minibatch SGD
#
# `orders` has one shuffled array of row numbers for each pass. Cut each into consecutive batches of
# `batch_size`; the rows left over make a last, smaller batch. Take one step for each batch:
#
# $$\theta \leftarrow \theta - \eta \sum_{i \in \text{batch}} g_i(\theta).$$
#
# `gradient(theta, rows)` gives that sum. Return the *path*: an array with the start in row 0, and
# the iterate after step $k$ in row $k$.


# %%
def sgd(gradient, start, step_size, orders, batch_size):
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
# Start $m$ and $s$ at zero. At step $k = 1, 2, \dots$, with $g$ = `gradient(theta)`, and entry by
# entry:
#
# $$m \leftarrow \beta_1 m + (1 - \beta_1)\,g, \qquad
#   s \leftarrow \beta_2 s + (1 - \beta_2)\,g^2, \qquad
#   \theta \leftarrow \theta - \eta\,\frac{\hat m}{\sqrt{\hat s} + \epsilon} .$$
#
# $\hat m$ and $\hat s$ are $m$ and $s$, each divided by whatever makes it exact for a constant $g$.
# Work that out.


# %%
def adam(gradient, start, learning_rate, steps, beta1=0.9, beta2=0.999, epsilon=1e-8):
    """The path, which has `steps + 1` rows."""
    raise NotImplementedError


mark(adam)

# %% [markdown]
# ## Use it
#
# Your SGD should hover near the floor that theory predicts, and its average should go far under it.
# Your Adam should take the steps of optax's.

# %%
X, y, _ = jaxreg.datasets.make_problem(200, 3)
best, start, rng = jaxreg.least_squares(X, y), np.zeros(4), np.random.default_rng(0)


def gradient(theta, rows=slice(None)):
    return np.hstack(jaxreg.rss_gradient(Params(theta[0], theta[1:]), X[rows], y[rows]))


noisy = sgd(gradient, start, 0.01, [rng.permutation(len(y)) for _ in range(20)], batch_size=5)
paths = {"SGD": noisy, "its average": averaged(noisy, burn_in=80)}
floor = jaxreg.theory.analyse(X, y, scale=False).noise_floor(0.01, batch_size=5)
plot.convergence(paths, minimum=best.rss, predicted={"SGD": np.full(len(noisy), floor)}, X=X, y=y)

last = paths["its average"][-1]
excess = jaxreg.rss(Params(last[0], last[1:]), X, y) - best.rss
assert excess < floor / 20, "the average is not far under the floor"
options = dict(scale=False, max_steps=50, rtol=0, throw=False, history=True)
library = jaxreg.optax_descent(X, y, optax.adam(0.1), **options)
yours = adam(gradient, start, 0.1, 50)
assert np.allclose(yours, np.column_stack(library.history.params)), "not the steps of optax"
