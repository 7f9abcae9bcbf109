# %% [markdown]
# # 1. One loss, three gradients
#
# **You have derived a gradient on paper. How do you know that it is right?**
#
# We have fifty invented startups, with R&D spend $x_i$ and profit $y_i$, and want to predict the
# second from the first by a line, $b + wx$. We call $x$ the *feature* and $y$ the *target*. The
# *intercept* $b$ and the *slope* $w$ are the *parameters*.

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxreg
from jaxreg import Params, plot

jax.config.update("jax_enable_x64", True)  # JAX computes in float32 unless asked
plt.style.use("seaborn-v0_8-colorblind")

# %% [markdown]
# Most lessons have a cell like the next. To use a table of your own, put three lines like these in
# its place, and the rest follows.
#
# ```python
# import pandas as pd
# table = pd.read_csv("houses.csv")
# feature, target = "area", "price"
# ```

# %% tags=["data"]
table = jaxreg.datasets.load_startups()
feature, target = "R&D Spend", "Profit"

# %% [markdown]
# ## The loss
#
# Start small, with the three points $(0, 1)$, $(1, 3)$ and $(2, 4)$, and try the line $1 + x$.
#
# | $x$ | $y$ | The line predicts | It misses by | Squared |
# | --- | --- | --- | --- | --- |
# | 0 | 1 | 1 | 0 | 0 |
# | 1 | 3 | 2 | 1 | 1 |
# | 2 | 4 | 3 | 1 | 1 |
#
# The squares add up to 2. For the line $1 + 1.5x$ they add up to 0.25, so that line is better.
#
# In general, what the line misses at row $i$ of the $n$ is the *residual* $r_i$. One number that
# says how bad a line is, such as our 2, is a *loss*. Ours is the residual sum of squares,
#
# $$\mathrm{RSS}(b, w) = \sum_i r_i^2, \qquad r_i = y_i - b - w x_i .$$
#
# Squaring makes a miss in either direction count; lesson 3 gives two better reasons for it. Here
# are the startups, with a first guess. Dollars make for long numbers, so we divide each column by
# its Euclidean length, $\sqrt{\sum_i x_i^2}$.

# %%
raw_x, raw_y = jaxreg.course.two_columns(table, feature, target)
x, y = (column.to_numpy() / np.linalg.norm(column) for column in (raw_x, raw_y))
guess = Params(intercept=0.7 * y.mean(), coef=np.array([0.1]))

ax = plot.lines(x, y, {"our guess": guess})
ax.vlines(x, y, jaxreg.predict(guess, x), color="0.75", linewidth=0.8, zorder=0)
_ = ax.set(xlabel=f"{feature}, scaled", ylabel=f"{target}, scaled", title="The residuals")

# %% [markdown]
# `jax.numpy` is NumPy that JAX can see into. `Params` is a named pair, whose `coef` has one slope
# for each feature. So the loss is two lines.


# %%
def rss(params, x, y):
    residual = y - params.intercept - params.coef * x
    return jnp.sum(residual**2)


three_points = np.array([0.0, 1.0, 2.0]), np.array([1.0, 3.0, 4.0])
first_line = Params(intercept=1.0, coef=np.array([1.0]))
print("three points:", rss(first_line, *three_points))
print("the startups:", rss(guess, x, y), " and by the library:", jaxreg.rss(guess, x, y))

# %% [markdown]
# To improve a line, we need to know how the loss changes with each parameter. On the three points,
# raise the slope from 1 to 1.01. The residuals become 0, 0.99 and 0.98, and the RSS falls from 2 to
# 1.9405: by about 6 for each unit of slope. So the partial derivative in the slope is about $-6$.
# The list of the partial derivatives is the *gradient*, $\nabla\,\mathrm{RSS}$. Here are three ways
# to get it.
#
# ## By hand
#
# Since $\partial r_i/\partial b = -1$ and $\partial r_i/\partial w = -x_i$, the chain rule gives
#
# $$\frac{\partial\,\mathrm{RSS}}{\partial b} = -2\sum_i r_i, \qquad
#   \frac{\partial\,\mathrm{RSS}}{\partial w} = -2\sum_i x_i r_i .$$
#
# On the three points those are $-2(0 + 1 + 1) = -4$ and $-2(0 + 1 + 2) = -6$, as we estimated.


# %%
def by_hand(params, x, y):
    residual = y - params.intercept - params.coef * x
    return Params(-2 * residual.sum(), np.array([-2 * x @ residual]))


# %% [markdown]
# ## By autodiff
#
# `jax.grad` takes a function and returns a new one: its gradient in the first argument, with that
# argument's structure. This is *automatic differentiation*. It applies the chain rule to each
# operation, so it makes no approximation. We build it ourselves in lesson 2.

# %%
by_autodiff = jax.grad(rss)
print(by_autodiff(first_line, *three_points))

# %% [markdown]
# ## By finite differences
#
# Take the definition of a derivative, with a small $h$ in place of the limit. That is the *forward
# difference*, $f'(w) \approx \bigl(f(w + h) - f(w)\bigr) / h$.


# %%
def by_differences(params, x, y, h=1e-8):
    b, w = params
    rises = [rss(moved, x, y) - rss(params, x, y) for moved in (Params(b + h, w), Params(b, w + h))]
    return Params(rises[0] / h, np.array([rises[1] / h]))


methods = {"by hand": by_hand, "autodiff": by_autodiff, "forward differences": by_differences}
gradients = {name: np.hstack(method(guess, x, y)) for name, method in methods.items()}
for name, (d_intercept, d_slope) in gradients.items():
    print(f"{name:20} {d_intercept:.15f} {d_slope:.15f}")

# %% [markdown]
# Autodiff matches the hand to the last digit or two, and differences to about half of them. Would
# another $h$ do better? Taylor's series, $f(w + h) = f + hf' + \tfrac12 h^2 f'' + \dots$, says that
# the formula is off by $\tfrac12 h f''$. But a computer also rounds $f$, by a fraction of up to
# $\varepsilon = 2 \times 10^{-16}$, and we divide that rounding by $h$. So we predict
#
# $$\text{error} \approx \tfrac12 h f'' + \frac{\varepsilon f}{h},$$
#
# which is least near $h = \sqrt\varepsilon \approx 10^{-8}$. For the slope, $f'' = 2\sum_i x_i^2$.

# %%
lengths = np.geomspace(1e-14, 1e-1, 40)
truth = by_hand(guess, x, y).coef[0]
errors = np.array([abs(by_differences(guess, x, y, h).coef[0] - truth) for h in lengths])
predicted = lengths * (x @ x) + np.finfo(float).eps * float(rss(guess, x, y)) / lengths

slopes = np.linspace(-0.5, 1.5, 13)
_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for (name, method), marks in zip(methods.items(), ("-", "o", "+")):
    values = [method(guess._replace(coef=np.array([w])), x, y).coef[0] for w in slopes]
    left.plot(slopes, values, marks, markersize=10, fillstyle="none", label=name)
left.set(xlabel="slope $w$", ylabel=r"$\partial\,$RSS$\,/\,\partial w$")
left.legend()
right.loglog(lengths, errors, "o", color="C2", markersize=4, label="measured")
right.loglog(lengths, predicted, "k--", linewidth=1, label="predicted")
right.set(xlabel="$h$", ylabel="error of the forward difference")
_ = right.legend()

# %% [markdown]
# ## What JAX wrote
#
# JAX runs your function once on placeholders and records each operation. That is *tracing*, and the
# record is a program called a *jaxpr*. Here is the gradient's. Look for the residual (`sub`), its
# doubling (`mul 2.0`), the minus signs (`neg`), the product with `x`, and the sums (`reduce_sum`).
# It is our formula.

# %%
print(jax.make_jaxpr(by_autodiff)(guess, x, y).pretty_print(use_color=False))

# %% [markdown]
# ## Catching a slip
#
# `check_gradient` makes these comparisons for you. If your gradient is off, it tries the usual
# slips until one explains the difference.


# %%
def hasty(params, x, y):
    residual = y - params.intercept - params.coef * x
    return Params(residual.sum(), np.array([x @ residual]))


verdict = jaxreg.check_gradient(hasty, guess, x, y)
print(verdict)

# %% [markdown]
# Its finite differences are far better than ours, because it uses the *central difference*,
# $\bigl(f(w+h) - f(w-h)\bigr)/2h$. The terms in $f''$ of the two Taylor series cancel, and the RSS
# has no higher ones. So it can take a long $h$, which loses little to rounding.
#
# ## Exercises
#
# **1.** Derive the *Hessian*, the matrix of second derivatives. Check it with `jax.hessian`.
#
# <details><summary>Solution</summary>
#
# Differentiating again removes $b$, $w$ and $y$: the curvature is the same everywhere.
#
# ```python
# hessian = 2 * np.array([[len(x), x.sum()], [x.sum(), x @ x]])
# automatic = jax.hessian(lambda v: rss(Params(*v), x, y))(jnp.zeros(2))
# assert np.allclose(hessian, automatic)
# ```
#
# </details>
#
# **2.** How wrong are the forward and the central difference in the slope at $h = 1$?
#
# <details><summary>Solution</summary>
#
# The forward one is off by $\tfrac12 f'' = \sum_i x_i^2$, which we scaled to 1. The central one is
# exact.
#
# ```python
# up, down = (rss(guess._replace(coef=guess.coef + h), x, y) for h in (1, -1))
# assert np.isclose(up - rss(guess, x, y) - truth, 1)
# assert abs((up - down) / 2 - truth) < 1e-13
# ```
#
# </details>
#
# ## The claim
#
# Autodiff agrees with the hand, differences err as predicted, and the hasty gradient is caught.
# Each lesson ends like this: an `assert` stops the program unless what follows it is true.

# %%
assert np.allclose(gradients["autodiff"], gradients["by hand"], rtol=1e-12, atol=0)
assert np.allclose(np.hstack(by_autodiff(first_line, *three_points)), [-4, -6])
assert (errors < 5 * predicted).all()  # a sum makes several roundings
assert np.isclose(errors[-1], predicted[-1])
assert jaxreg.check_gradient(by_hand, guess, x, y).ok
assert "sign" in verdict.diagnosis
