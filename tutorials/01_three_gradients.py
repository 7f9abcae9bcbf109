# %% [markdown]
# # 1. One loss, three gradients
#
# **You have derived a gradient on paper. How do you know that it is right?**
#
# We have fifty startups, with R&D spend $x_i$ and profit $y_i$, and want the line $b + wx$ that
# fits them best. "Best" means the smallest residual sum of squares,
#
# $$\mathrm{RSS}(b, w) = \sum_i r_i^2, \qquad r_i = y_i - b - w x_i .$$
#
# Dollars make for long numbers, so divide each column by its Euclidean length.

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxreg
from jaxreg import Params, plot

jax.config.update("jax_enable_x64", True)  # JAX computes in float32 unless asked

table = jaxreg.datasets.load_startups()
x, y = (table[name].to_numpy() / np.linalg.norm(table[name]) for name in ("R&D Spend", "Profit"))
guess = Params(intercept=0.1, coef=np.array([0.1]))

ax = plot.lines(x, y, {"our guess": guess})
ax.vlines(x, y, jaxreg.predict(guess, x), color="0.75", linewidth=0.8, zorder=0)
_ = ax.set(xlabel="R&D spend, scaled", ylabel="profit, scaled", title="The residuals")

# %% [markdown]
# `jax.numpy` is NumPy that JAX can see into. `Params` is a named pair, and JAX treats any nest of
# tuples and dictionaries as one argument. So the loss is two lines.


# %%
def rss(params, x, y):
    residual = y - params.intercept - params.coef * x
    return jnp.sum(residual**2)


print(rss(guess, x, y), jaxreg.rss(guess, x, y))

# %% [markdown]
# ## By hand
#
# Since $\partial r_i/\partial b = -1$ and $\partial r_i/\partial w = -x_i$, the chain rule gives
#
# $$\frac{\partial\,\mathrm{RSS}}{\partial b} = -2\sum_i r_i, \qquad
#   \frac{\partial\,\mathrm{RSS}}{\partial w} = -2\sum_i x_i r_i .$$


# %%
def by_hand(params, x, y):
    residual = y - params.intercept - params.coef * x
    return Params(-2 * residual.sum(), np.array([-2 * x @ residual]))


# %% [markdown]
# ## By autodiff
#
# `jax.grad` takes a function and returns a new one: its gradient in the first argument, with that
# argument's structure. It applies the chain rule to each operation, so it makes no approximation.
#
# ## By finite differences
#
# The definition of a derivative, with a small $h$ in place of the limit:
# $f'(w) \approx \bigl(f(w + h) - f(w)\bigr) / h$.

# %%
by_autodiff = jax.grad(rss)


def by_differences(params, x, y, h=1e-8):
    b, w = params
    rises = [rss(moved, x, y) - rss(params, x, y) for moved in (Params(b + h, w), Params(b, w + h))]
    return Params(rises[0] / h, np.array([rises[1] / h]))


gradients = {f.__name__: np.hstack(f(guess, x, y)) for f in (by_hand, by_differences)}
gradients["by_autodiff"] = np.hstack(by_autodiff(guess, x, y))
for name, (d_intercept, d_slope) in gradients.items():
    print(f"{name:15} {d_intercept:.15f} {d_slope:.15f}")

# %% [markdown]
# Autodiff matches the hand to the last digit or two, and finite differences to about half of them.
# No $h$ does better: a long one feels the curve, and a short one subtracts two nearly equal
# numbers.

# %%
slopes = np.linspace(-0.5, 1.5, 13)
lengths = np.geomspace(1e-14, 1e-1, 40)
truth = by_hand(guess, x, y).coef[0]

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for gradient, look, name in (
    (by_hand, dict(color="0.45"), "by hand"),
    (by_autodiff, dict(marker="o", ls="", mfc="none", ms=10, color="#0072B2"), "autodiff"),
    (by_differences, dict(marker="+", ls="", color="#D55E00"), "finite differences"),
):
    values = [gradient(Params(0.1, np.array([w])), x, y).coef[0] for w in slopes]
    left.plot(slopes, values, label=name, **look)
left.set(xlabel="slope $w$", ylabel=r"$\partial\,$RSS$\,/\,\partial w$")
left.legend()
errors = [abs(by_differences(guess, x, y, h).coef[0] / truth - 1) for h in lengths]
right.loglog(lengths, errors, ".-", color="#D55E00")
_ = right.set(xlabel="$h$", ylabel="relative error of finite differences")

# %% [markdown]
# ## What JAX wrote
#
# JAX runs your function once on placeholders and records each operation, in a program called a
# *jaxpr*. Here is the gradient's. Look for the residual (`sub`), its doubling (`mul 2.0`), the
# minus signs (`neg`), the product with `x`, and the sums (`reduce_sum`). It is our formula.

# %%
print(jax.make_jaxpr(by_autodiff)(guess, x, y).pretty_print(use_color=False))

# %% [markdown]
# ## Catching a slip
#
# `check_gradient` makes these comparisons for you. If yours is off, it tries the usual slips until
# one explains the difference.


# %%
def hasty(params, x, y):
    residual = y - params.intercept - params.coef * x
    return Params(residual.sum(), np.array([x @ residual]))


verdict = jaxreg.check_gradient(hasty, guess, x, y)
print(verdict)

# %% [markdown]
# ## Exercises
#
# **1.** Derive the Hessian, the matrix of second derivatives. Check it with `jax.hessian`.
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
# **2.** The central difference is $\bigl(f(w+h) - f(w-h)\bigr)/2h$. How wrong is it here at $h=1$?
#
# <details><summary>Solution</summary>
#
# Not at all. Its error comes from the third derivative, and a quadratic has none.
#
# ```python
# up, down = (rss(Params(0.1, guess.coef + h), x, y) for h in (1, -1))
# assert abs((up - down) / 2 - truth) < 1e-14
# ```
#
# </details>
#
# ## The claim
#
# The three gradients agree, and the hasty one is caught.

# %%
assert np.allclose(gradients["by_autodiff"], gradients["by_hand"], rtol=1e-12, atol=0)
assert np.allclose(gradients["by_differences"], gradients["by_hand"], rtol=1e-5, atol=0)
assert jaxreg.check_gradient(by_hand, guess, x, y).ok
assert "sign" in verdict.diagnosis
