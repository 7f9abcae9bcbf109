# %% [markdown]
# # 6. optax, and another loss
#
# **What do the optimizers of deep learning add to our ten lines?**
#
# [optax](https://optax.readthedocs.io) is JAX's library of optimizers. Each is a pair of functions:
# `init` makes its memory, and `update` turns a gradient into a move. The loss is still ours.

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
from jax.tree_util import Partial

import jaxreg
from jaxreg import Params, plot, theory

jax.config.update("jax_enable_x64", True)

table = jaxreg.datasets.load_startups()
x, y = (table[name].to_numpy() / np.linalg.norm(table[name]) for name in ("R&D Spend", "Profit"))

optimizer, params = optax.sgd(0.01), Params(jnp.zeros(()), jnp.zeros(1))
memory = optimizer.init(params)
for _ in range(100):
    moves, memory = optimizer.update(jax.grad(jaxreg.rss)(params, x, y), memory)
    params = optax.apply_updates(params, moves)

# %% [markdown]
# Despite its name, `optax.sgd` has nothing random in it: it steps against whatever gradient it is
# given. With the full gradient it should retrace lesson 3. `optax_descent` wraps the loop above.

# %%
options = dict(atol=1e-4, scale=False, history=True, max_steps=5000)
ours = jaxreg.gradient_descent(x, y, step_size=0.01, **options)
theirs = jaxreg.optax_descent(x, y, optimizer, **options)
print("after 100 steps:", np.hstack(params), np.column_stack(ours.history.params)[100])
print("steps:", ours.steps, theirs.steps)

# %% [markdown]
# ## Three ways down a valley
#
# - **Momentum** sums past gradients, as in lesson 4.
# - **Adam** divides each coordinate's mean gradient by its root mean square:
#   $\theta \leftarrow \theta - \eta\, m / \sqrt{v}$. That undoes bad *units*, but not a valley that
#   runs diagonally.
# - **L-BFGS** learns the Hessian from how the gradient changes, $H\,\Delta\theta = \Delta g$, and
#   approaches Newton's step $-H^{-1}g$, which solves a quadratic at once.
#
# So we expect L-BFGS to need a handful of steps, and momentum just what theory says.

# %%
problem = theory.analyse(x, y, scale=False)
step_size, momentum = 0.005, 0.9
optimizers = {
    "momentum": optax.sgd(step_size, momentum),
    "Adam": optax.adam(0.05),
    "L-BFGS": optax.lbfgs(),
}
runs = {name: jaxreg.optax_descent(x, y, each, **options) for name, each in optimizers.items()}
print({name: int(run.steps) for name, run in runs.items()})

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.contours(x, y, runs, ax=left)
ax = plot.convergence({**runs, "plain": theirs}, ax=right)

# %% [markdown]
# ## Swap the loss
#
# For the RSS the closed form beats them all. Descent earns its place when the loss changes, since
# `jax.grad` needs no new algebra. A squared residual pulls in proportion to its size, so one typing
# error can drag the line anywhere. Huber's loss caps the pull at $2\delta$:
#
# $$\ell(r) = \begin{cases} r^2 & |r| \le \delta, \\
#   2\delta|r| - \delta^2 & |r| > \delta. \end{cases}$$
#
# Any function with the signature of `rss` will do. It sees residuals in the data's own units, so
# $\delta$ is in dollars. We spoil three profits by dropping a digit.


# %%
def huber(params, X, y, weights=None, delta=10_000):
    size = jnp.abs(y - jaxreg.predict(params, X))
    return jnp.sum(jnp.where(size <= delta, size**2, 2 * delta * size - delta**2))


spend, profit = table["R&D Spend"], table["Profit"].copy()
clean = jaxreg.least_squares(spend, profit)
profit[[0, 1, 3]] /= 10

fits = {
    "least squares, before the errors": clean,
    "least squares": jaxreg.least_squares(spend, profit),
    "Huber, by L-BFGS": jaxreg.optax_descent(spend, profit, optimizers["L-BFGS"], loss=huber),
    "Huber, by our GD": jaxreg.gradient_descent(spend, profit, loss=huber),
}
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), width_ratios=(2, 3), layout="constrained")
residuals = np.linspace(-30_000, 30_000, 200)
for loss, name, colour in ((jaxreg.rss, "RSS", "#D55E00"), (huber, "Huber", "#009E73")):
    pull = jax.grad(loss, argnums=2)(Params(0.0, jnp.zeros(1)), 0 * residuals, residuals)
    left.plot(residuals, pull, color=colour, label=name)
left.set(xlabel="residual ($)", ylabel="pull on the line ($)", xticks=[-20_000, 0, 20_000])
left.legend()
ax = plot.lines(spend, profit, fits, ax=right)

# %% [markdown]
# ## Exercises
#
# **1.** What does Huber's fit become as $\delta$ grows? The library has this loss as
# `jaxreg.huber`.
#
# <details><summary>Solution</summary>
#
# Once $\delta$ exceeds every residual, it is least squares.
#
# ```python
# wide = jaxreg.gradient_descent(spend, profit, loss=Partial(jaxreg.huber, delta=1e6))
# assert np.allclose(wide.coef, fits["least squares"].coef)
# ```
#
# </details>
#
# **2.** Make the three errors far worse. How far does Huber's line move?
#
# <details><summary>Solution</summary>
#
# Not at all: their pull was already at its cap.
#
# ```python
# worse = profit.copy()
# worse[[0, 1, 3]] = -1e6
# assert np.allclose(jaxreg.gradient_descent(spend, worse, loss=huber).coef, robust.coef)
# ```
#
# </details>
#
# ## The claim
#
# `Partial` sets an argument of a loss in a way that JAX can trace.

# %%
robust = jaxreg.gradient_descent(spend, profit, loss=Partial(jaxreg.huber, delta=10_000.0))
moved = {name: abs(fit.coef[0] - clean.coef[0]) for name, fit in fits.items()}

assert np.allclose(np.column_stack(ours.history.params), np.column_stack(theirs.history.params))
assert abs(runs["momentum"].steps - problem.steps_needed(step_size, momentum, atol=1e-4)) <= 1
assert runs["L-BFGS"].steps < 20
assert np.allclose(fits["Huber, by L-BFGS"].coef, robust.coef)
assert moved["Huber, by our GD"] < moved["least squares"] / 4
