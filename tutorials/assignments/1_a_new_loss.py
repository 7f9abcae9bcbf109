# %% [markdown]
# # Assignment 1. A new loss and its gradient
#
# This follows lessons 1 and 2. Replace each `raise NotImplementedError` with your code, and run the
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
# ## The loss of one row
#
# One wild target can drag a least squares line anywhere. The *log-cosh* loss is like $r^2$ for a
# small residual, but grows only as $2|r|$ for a large one:
#
# $$\ell(r) = 2\log\cosh r = 2\bigl(|r| + \log(1 + e^{-2|r|}) - \log 2\bigr).$$
#
# Show on paper that the two forms are equal, from $\cosh r = (e^r + e^{-r})/2$. Only one of them
# survives $r = 1000$ on a computer. Use `jnp`, so that JAX can differentiate it.


# %%
def row_loss(residual):
    """The loss of each entry of an array of residuals."""
    raise NotImplementedError


mark(row_loss)

# %% [markdown]
# ## The loss of a fit
#
# Add up the losses of the residuals. `X` has a row for each observation and a column for each
# feature. `params.intercept` is a number, and `params.coef` has an entry for each column.


# %%
def log_cosh(params, X, y):
    """One number, as `jaxreg.rss` gives."""
    raise NotImplementedError


mark(log_cosh)

# %% [markdown]
# ## Its gradient, by hand
#
# Find $\ell'(r)$, and then use the chain rule as lesson 1 did. No lesson has this gradient. Use no
# autodiff here, since that is what we will compare you with. From the next assignment on,
# `jax.grad` does this work.


# %%
def log_cosh_gradient(params, X, y):
    """`Params(derivative in the intercept, derivatives in the coefficients)`."""
    raise NotImplementedError


mark(log_cosh_gradient)

# %% [markdown]
# ## Use it
#
# We spoil one target of 40. Before you run the cell, use $\ell'$ to predict how hard that row can
# pull on each of the two lines.

# %%
X, y, truth = jaxreg.datasets.make_problem(40, 1, noise=0.3)
y[X.argmax()] -= 30

fits = {
    "least squares": jaxreg.least_squares(X, y),
    "your loss": jaxreg.gradient_descent(X, y, loss=log_cosh),
}
plot.lines(X, y, fits)
verdict = jaxreg.check_gradient(log_cosh_gradient, Params(0.0, np.ones(1)), X, y, loss=log_cosh)
print(verdict)

misses = {name: abs(fit.coef[0] - truth.coef[0]) for name, fit in fits.items()}
assert verdict.ok, "your gradient is not that of your loss"
assert misses["your loss"] < misses["least squares"] / 5, "the outlier still drags your line"
