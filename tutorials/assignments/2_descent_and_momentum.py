# %% [markdown]
# # Assignment 2. Gradient descent and momentum
#
# This follows lessons 4 and 5. Replace each `raise NotImplementedError` with your code, and run the
# cell. `mark` compares your function with the reference, and tells you where they first differ.

# %%
import numpy as np
from marking import mark

import jaxreg
from jaxreg import Params, plot

# %% [markdown]
# ## Gradient descent
#
# $$\theta \leftarrow \theta - \eta\,\nabla L(\theta)$$
#
# `gradient(theta)` gives $\nabla L$, and `start` is a NumPy vector. Return the *path*: an array
# with the start in row 0, and the iterate after step $k$ in row $k$.


# %%
def gradient_descent(gradient, start, step_size, steps):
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
def momentum_descent(gradient, start, step_size, momentum, steps):
    """The path, which has `steps + 1` rows."""
    raise NotImplementedError


mark(momentum_descent)

# %% [markdown]
# ## The limit
#
# For the loss $\lVert y - A\theta\rVert^2$, above what step size does your `momentum_descent`
# diverge? Why is $y$ not needed? `np.linalg.eigvalsh` gives the eigenvalues of a symmetric matrix.


# %%
def stable_limit(A, momentum):
    """One number."""
    raise NotImplementedError


mark(stable_limit)

# %% [markdown]
# ## Use it
#
# Your limit says that, of these two runs, only the first survives. Your steps should also be the
# library's.

# %%
X, y, _ = jaxreg.datasets.make_problem(100, 3, condition_number=50)
A, start, momentum = np.column_stack([np.ones(len(y)), X]), np.zeros(4), 0.7


def gradient(theta):
    return np.hstack(jaxreg.rss_gradient(Params(theta[0], theta[1:]), X, y))


limit, safe = stable_limit(A, momentum), stable_limit(A, 0) / 2
under, over = (momentum_descent(gradient, start, s * limit, momentum, 100) for s in (0.98, 1.02))
plain = gradient_descent(gradient, start, safe, 100)
plot.convergence({"no momentum": plain, "2% under": under, "2% over": over}, X=X, y=y)

options = dict(scale=False, max_steps=100, rtol=0, throw=False, history=True)
library = jaxreg.gradient_descent(X, y, step_size=0.98 * limit, momentum=momentum, **options)
assert np.allclose(under, np.column_stack(library.history.params)), "not the library's steps"
lengths = [np.linalg.norm(gradient(theta)) for theta in (under[-1], plain[-1], start, over[-1])]
assert lengths == sorted(lengths), "momentum should win under the limit, and diverge over it"
