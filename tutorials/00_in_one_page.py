# %% [markdown]
# # 0. In one page
#
# **Write the loss once. How many ways are there to reach its bottom?**
#
# This page is the whole course in about 60 lines. Run it, and get the shape of the idea; the later
# lessons explain each step slowly. We have fifty invented startups, and want the line $b + wx$ that
# best predicts their profit $y$ from their R&D spend $x$.

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd

import jaxreg  # for the data, and for the check at the end

jax.config.update("jax_enable_x64", True)  # JAX computes in float32 unless asked

# %% tags=["data"]
table = jaxreg.datasets.load_startups()
feature, target = "R&D Spend", "Profit"

# %% [markdown]
# We shuffle the rows, and give each column a mean of 0 and a standard deviation of 1.

# %%
columns = np.column_stack(jaxreg.course.two_columns(table, feature, target))
columns = np.random.default_rng(0).permutation(columns)
x, y = ((columns - columns.mean(0)) / columns.std(0)).T
n, start = len(x), jnp.array([0.5, -0.5])  # a poor first guess at (b, w)

# %% [markdown]
# ## The loss, and its gradient
#
# What a line $\theta = (b, w)$ misses at row $i$ is the *residual*, $r_i = y_i - b - wx_i$. The
# *loss* says how bad the line is: ours is the residual sum of squares,
# $\mathrm{RSS} = \sum_i r_i^2$. Its *gradient* is the pair of its derivatives in $b$ and $w$. By
# the chain rule they are $-2\sum_i r_i$ and $-2\sum_i x_i r_i$. `jax.grad` gets the same numbers
# from the code of the loss alone.


# %%
def rss(theta, x, y):
    return jnp.sum((y - theta[0] - theta[1] * x) ** 2)


gradient = jax.jit(jax.grad(rss))  # `jit` compiles a function, to make it fast

residual = y - start[0] - start[1] * x
by_hand = np.array([-2 * residual.sum(), -2 * x @ residual])
print("by hand:", by_hand, " by jax.grad:", gradient(start, x, y))

# %% [markdown]
# ## Gradient descent
#
# The gradient points uphill. So take a small step the other way, and repeat.

# %%
step_size, descent = 0.1 / n, [start]
for _ in range(40):
    descent.append(descent[-1] - step_size * gradient(descent[-1], x, y))

# %% [markdown]
# ## Stochastic gradient descent
#
# SGD takes each step on the loss of just one row. That is rough, but $n$ times as cheap. One row's
# gradient is smaller, so the step size can be larger.

# %%
stochastic = [start]
for _ in range(40):
    for i in range(n):
        stochastic.append(stochastic[-1] - 5 * step_size * gradient(stochastic[-1], x[i], y[i]))

# %% [markdown]
# ## The closed form
#
# At the bottom the gradient is zero. For this loss that makes two linear equations, which we can
# solve outright. With the rows $(1, x_i)$ in a matrix $A$, they are $A^\top A\,\theta = A^\top y$.


# %%
@jax.jit
def closed_form(x, y):
    A = jnp.column_stack([jnp.ones_like(x), x])
    return jnp.linalg.solve(A.T @ A, A.T @ y)


best = closed_form(x, y)

# %% [markdown]
# ## optax
#
# The library optax has the update rules of deep learning, such as Adam. The loop and the gradient
# are still ours. `b1` is the share of its momentum that Adam keeps at each step.

# %%
optimizer, adam = optax.adam(learning_rate=0.1, b1=0.7), [start]
memory = optimizer.init(start)
for _ in range(40):
    move, memory = optimizer.update(gradient(adam[-1], x, y), memory)
    adam.append(adam[-1] + move)

# %% [markdown]
# ## Four ways, one line

# %%
paths = {"gradient descent": descent, "SGD": stochastic[::n], "Adam": adam}
ends = {"closed form": best} | {name: path[-1] for name, path in paths.items()}
results = {name: np.append(theta, rss(theta, x, y)) for name, theta in ends.items()}
pd.DataFrame(results, index=["intercept", "slope", "RSS"]).T.round(4)

# %%
_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
left.scatter(x, y, s=14, color="0.5")
left.axline((0, best[0]), slope=best[1], color="black", linewidth=4, alpha=0.3, label="closed form")
for (name, path), look in zip(paths.items(), ("-", "--", ":")):
    (curve,) = right.semilogy([rss(theta, x, y) - rss(best, x, y) for theta in path], look)
    left.axline((0, path[-1][0]), slope=path[-1][1], ls=look, color=curve.get_color(), label=name)
left.set(xlabel=f"{feature}, standardised", ylabel=f"{target}, standardised")
right.set(xlabel="passes over the rows", ylabel="RSS above the closed form's")
_ = left.legend()

# %% [markdown]
# The eye can hardly tell the lines apart, but the curves differ. Gradient descent gains digits at a
# steady rate (lesson 4). SGD is the fastest at first, and then stalls (lesson 7). Adam overshoots,
# and swings back (lessons 5 and 8).
#
# ## The claim
#
# jaxreg's solvers are these same loops, with a stop and some safety added. An `assert` halts the
# program unless what follows it is true, so this cell checks that they take the very same steps.

# %%
as_ours = dict(scale=False, rtol=0, history="steps", throw=False)  # no rescaling, and no stop
as_ours["init"] = jaxreg.Params(start[0], start[1:])
one_by_one = dict(batch_size=1, sampling="in_order", average=False, max_passes=40)
library = [
    jaxreg.gradient_descent(x, y, step_size=step_size, max_steps=40, **as_ours),
    jaxreg.sgd(x, y, step_size=5 * step_size, **one_by_one, **as_ours),
    jaxreg.optax_descent(x, y, optimizer, max_steps=40, **as_ours),
]
for run, ours in zip(library, (descent, stochastic, adam)):
    assert np.allclose(np.column_stack(run.history.params), ours)
assert np.allclose(np.hstack(jaxreg.least_squares(x, y).params), best)
assert np.allclose(by_hand, gradient(start, x, y))
assert np.allclose(descent[-1], best, atol=1e-3)
