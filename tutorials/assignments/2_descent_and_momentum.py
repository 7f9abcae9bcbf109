# %% [markdown]
# # Assignment 2. Gradient descent and momentum
#
# This follows lessons 4 and 5. Replace each `raise NotImplementedError` with your code, and run the
# cell. `mark` tries your function on four cases, and tells you where it first goes wrong. Keep each
# function's name and arguments: for your grade, it is tried on other numbers.

# %%
import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from jaxreg import Params, plot
from jaxreg.course import mark

jax.config.update("jax_enable_x64", True)

# %% [markdown]
# ## Gradient descent
#
# $$\theta \leftarrow \theta - \eta\,\nabla L(\theta)$$
#
# `loss(theta)` gives $L$, and you are not told its formula: get the gradient from `jax.grad`.
# `start` is a vector. Return the *path*: an array with the start in row 0, and the iterate after
# step $k$ in row $k$.


# %%
def gradient_descent(loss, start, step_size, steps):
    """The path, which has `steps + 1` rows."""
    raise NotImplementedError


mark(gradient_descent)

# %% [markdown]
# ## Momentum
#
# The velocity starts at zero.
#
# $$v \leftarrow \beta v + \nabla L(\theta), \qquad \theta \leftarrow \theta - \eta v$$


# %%
def momentum_descent(loss, start, step_size, momentum, steps):
    """The path, which has `steps + 1` rows."""
    raise NotImplementedError


mark(momentum_descent)

# %% [markdown]
# ## The limit
#
# Suppose that the loss had everywhere the Hessian that it has at `theta`. Above what step size
# would your `momentum_descent` diverge? `jax.hessian` works as `jax.grad` does, and
# `np.linalg.eigvalsh` gives the eigenvalues of a symmetric matrix.


# %%
def stable_limit(loss, theta, momentum):
    """One number."""
    raise NotImplementedError


mark(stable_limit)

# %% [markdown]
# ## A step size that finds itself
#
# No lesson has this one. A step of size $\eta$ against the gradient $g$ promises to lower the loss
# by about $\eta\lVert g\rVert^2$. If it is too long, the curvature breaks that promise. So at each
# iterate, *backtracking* tries `longest_step`, and halves it until half of the promise is kept:
#
# $$L(\theta - \eta g) \le L(\theta) - \tfrac12\,\eta\,\lVert g\rVert^2 .$$
#
# Then it takes that step. Work out on paper which $\eta$ pass the test for
# $L = \tfrac12\lambda\theta^2$, and compare them with the limit.


# %%
def backtracking_descent(loss, start, longest_step, steps):
    """The path, which has `steps + 1` rows."""
    raise NotImplementedError


mark(backtracking_descent)

# %% [markdown]
# ## Use it
#
# Your limit says that, of the two runs with momentum, only the first survives. Backtracking should
# never go uphill, though it starts each search far over the limit. Your steps should also be the
# library's.

# %%
X, y, _ = jaxreg.datasets.make_problem(100, 3, condition_number=50)
start, momentum = np.zeros(4), 0.7


def loss(theta):
    return jaxreg.rss(Params(theta[0], theta[1:]), X, y)


limit, safe = stable_limit(loss, start, momentum), stable_limit(loss, start, 0.0) / 2
paths = {
    "no momentum": gradient_descent(loss, start, safe, 100),
    "2% under": momentum_descent(loss, start, 0.98 * limit, momentum, 100),
    "2% over": momentum_descent(loss, start, 1.02 * limit, momentum, 100),
    "backtracking": backtracking_descent(loss, start, 100 * safe, 100),
}
plot.convergence(paths, X=X, y=y)

plain, under, over, searched = (np.array([loss(t) for t in path]) for path in paths.values())
assert under[-1] < plain[-1] < loss(start) < over[-1], "momentum wins only under the limit"
assert (np.diff(searched) <= 0).all(), "backtracking went uphill"
options = dict(scale=False, max_steps=100, rtol=0, throw=False, history=True)
library = jaxreg.gradient_descent(X, y, step_size=0.98 * limit, momentum=momentum, **options)
assert np.allclose(paths["2% under"], np.column_stack(library.history.params)), "other steps"
