# %% [markdown]
# # 10. Differentiating the fit itself
#
# **How much does the answer owe to each row?**
#
# So far we differentiated the loss to find the fit. But the fit is a function too, from data to
# coefficients, and JAX can differentiate that. The table is that of lesson 6, and we will watch the
# coefficient of one feature, the body mass index.

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxreg

jax.config.update("jax_enable_x64", True)
plt.style.use("seaborn-v0_8-colorblind")

# %% tags=["data"]
from sklearn.datasets import load_diabetes

table = load_diabetes(as_frame=True, scaled=False).frame
feature, target = "bmi", "target"

# %% [markdown]
# Give each row a *weight* $u_i$, and minimise $\sum_i u_i r_i^2$. A weight of 0 deletes the row,
# and a weight of 2 counts it twice. The fit is then a smooth function of the weights.

# %%
features, observed = jaxreg.course.all_numbers(table, feature, target)
X, y = features.to_numpy(), observed.to_numpy()
(n, d), watched = X.shape, 0  # our feature is the first column


def coef(weights):
    return jaxreg.least_squares(X, y, weights=weights).coef


# %% [markdown]
# ## Influence
#
# The plain way to learn what a row does is to delete it and fit again.

# %%
full = coef(np.ones(n))
effects = []
for i in range(n):
    effects.append(full - coef(np.arange(n) != i))
effects = np.array(effects)

# %% [markdown]
# A derivative should predict that without the refits. Try the simplest fit, the mean of 1, 2 and 6.
# With the weight $u$ on the last value it is $(3 + 6u)/(2 + u)$, whose derivative at $u = 1$ is 1.
# That is the value's residual, 3, over the number of rows. Deleting the value really moves the mean
# by 1.5, so a derivative is only a first guess, but with many rows it is a good one.
#
# In general we have no need of a formula for the fit, only of the equation that defines it: its
# gradient is zero, $\sum_j u_j a_j r_j = 0$, where $a_j$ is row $j$ with its leading 1. That holds
# for all weights, so its derivative in $u_i$ is zero too. Since $r_j = y_j - a_j^\top\theta$, at
# weights of 1 the product rule gives
#
# $$a_i r_i - A^\top A\,\frac{\partial\theta}{\partial u_i} = 0
#   \quad\Longrightarrow\quad \frac{\partial\theta}{\partial u_i} = (A^\top A)^{-1} a_i r_i .$$
#
# This is *implicit differentiation*, and it is how jaxreg's solvers answer `jax.grad`: by one more
# solve, and not by going back through their steps. `jax.jacobian` gives all the rows' derivatives
# at once.

# %%
influence = jax.jit(jax.jacobian(coef))(jnp.ones(n))

A = np.column_stack([np.ones(n), X])
residuals = y - jaxreg.predict(jaxreg.least_squares(X, y).params, X)
by_formula = (np.linalg.pinv(A) * residuals)[1:]  # pinv(A) is inv(A.T @ A) @ A.T

_, ax = plt.subplots(figsize=(5.4, 4.2), layout="constrained")
ax.axline((0, 0), slope=1, color="0.45", linewidth=1)
ax.scatter(influence[watched], effects[:, watched], s=12)
ax.set(xlabel="derivative in the row's weight", ylabel="effect of the row, by refitting")
_ = ax.set_title(f"Each row's effect on the coefficient of {feature}")

# %% [markdown]
# ## Standard errors
#
# Another sample would have given other coefficients. Their standard deviation over samples is the
# *standard error*. Each row nudges the estimate independently, and independent variances add, so we
# can estimate its square by the sum of the squared nudges. With $J$ the Jacobian,
#
# $$JJ^\top = (A^\top A)^{-1}\Bigl(\sum_i r_i^2\, a_i a_i^\top\Bigr)(A^\top A)^{-1},$$
#
# whose diagonal has those squares. Statisticians know it as the robust "sandwich" estimate, HC0.
#
# The *bootstrap* gets there by brute force. It imitates a new sample by drawing $n$ of our rows
# with replacement, refits, and repeats. Such a sample is just a vector of whole-number weights, so
# 1,000 of them are one `jax.vmap`.

# %%
from_jacobian = np.sqrt(np.diag(influence @ influence.T))
hc0 = jaxreg.fit(features.assign(**{observed.name: y}), observed.name, errors="HC0").stderr
counts = np.random.default_rng(0).multinomial(n, np.ones(n) / n, size=1000)
bootstrap = np.asarray(jax.jit(jax.vmap(coef))(counts))
print(hc0.to_frame("HC0").assign(Jacobian=from_jacobian, bootstrap=bootstrap.std(0)))

grid = full[watched] + from_jacobian[watched] * np.linspace(-4, 4, 200)
_, ax = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
ax.hist(bootstrap[:, watched], 35, density=True, color="C5", label="1,000 bootstraps")
bell = jax.scipy.stats.norm.pdf(grid, full[watched], from_jacobian[watched])
ax.plot(grid, bell, color="black", label="from the Jacobian")
ax.set(xlabel=f"coefficient of {feature}", ylabel="density")
_ = ax.legend()

# %% [markdown]
# ## Learning the ridge penalty
#
# Lesson 9 chose $\lambda$ by trying many values. But the error on rows held back is a
# differentiable function of $\lambda$, so we can descend it. We work in $\log\lambda$ to keep it
# positive. As in lesson 4, a safe step is 1 over the largest curvature, which we read off a grid
# that we also use to check the answer.

# %%
training = min(4 * d, n // 2)  # rows: few enough for a ridge to matter
order = np.random.default_rng(0).permutation(n)  # a table may be sorted
Z, targets = X[order], y[order]
deviations = np.where(np.ptp(Z[:training], axis=0) > 0, Z[:training].std(0), 1)
Z = (Z - Z[:training].mean(0)) / deviations  # one penalty for all coefficients needs one unit


def held_out_error(log_ridge):
    fit = jaxreg.least_squares(Z[:training], targets[:training], ridge=jnp.exp(log_ridge))
    return jaxreg.rss(fit.params, Z[training:], targets[training:]) / (n - training)


log_ridges, gap = np.linspace(-7, 7, 1401, retstep=True)
errors = np.asarray(jax.vmap(held_out_error)(log_ridges))
step_size = gap**2 / abs(np.diff(errors, 2)).max()

error_and_slope = jax.jit(jax.value_and_grad(held_out_error))  # both, from one pass
log_ridge, path = jnp.log(10.0 * training), []
for _ in range(100):
    error, slope = error_and_slope(log_ridge)
    path.append((np.exp(log_ridge), error))
    log_ridge -= step_size * slope
path = np.array(path)
print(f"learned: {path[-1, 0]:.3f}   best on the grid: {np.exp(log_ridges[errors.argmin()]):.3f}")

_, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
ax.semilogx(np.exp(log_ridges), errors, color="0.45", label="grid")
ax.plot(*path.T, "o", color="C2", markersize=4, label="gradient descent")
ax.set(xlabel="ridge penalty", ylabel="mean squared error on held-out rows")
_ = ax.legend()

# %% [markdown]
# A grid is fine for one penalty. For one per feature it is hopeless, while by lesson 2 the gradient
# costs hardly more.
#
# ## Exercises
#
# **1.** Add up the influences of all rows. Why is the sum what it is?
#
# <details><summary>Solution</summary>
#
# It is zero: raising all weights alike changes nothing.
#
# ```python
# assert (abs(influence.sum(1)) < 1e-9 * from_jacobian).all()
# ```
#
# </details>
#
# **2.** Lesson 9's leverage is a derivative, $h_i = \partial\hat y_i/\partial y_i$. Compute it by
# autodiff, and show that dividing by $1 - h_i$ makes the prediction of a deletion exact.
#
# <details><summary>Solution</summary>
#
# Deleting the row is the same as moving its $y_i$ by its leave-one-out miss, $r_i/(1 - h_i)$.
#
# ```python
# def fitted(y):
#     return jaxreg.predict(jaxreg.least_squares(X, y).params, X)
#
# leverage = jnp.diag(jax.jit(jax.jacobian(fitted))(y))
# assert np.allclose(influence / (1 - leverage), effects.T)
# ```
#
# </details>
#
# ## The claim
#
# A derivative falls short of a whole deletion by the row's leverage, which is $(d + 1)/n$ on
# average. The bootstrap differs by about as much, and by its own chance error. It can differ by
# more for a column that rests on a few rows, so we check the one that we watched.

# %%
largest_leverage = np.diag(A @ np.linalg.pinv(A)).max()
assert np.allclose(influence, by_formula)
assert np.allclose(influence.T, effects, rtol=1.001 * largest_leverage)
assert np.allclose(from_jacobian, hc0, rtol=1e-8)
chance = 3 / np.sqrt(2 * len(bootstrap))
assert np.isclose(
    bootstrap[:, watched].std(), from_jacobian[watched], rtol=chance + 2 * (d + 1) / n
)
assert (np.diff(path[:, 1]) <= 1e-12 * path[0, 1]).all()
assert path[-1, 1] - errors.min() < 0.01 * (path[0, 1] - errors.min())
