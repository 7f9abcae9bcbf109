# %% [markdown]
# # 7. Differentiating the fit itself
#
# **How much does the answer owe to each row?**
#
# So far we differentiated the loss to find the fit. But the fit is a function too, from data to
# coefficients, and JAX can differentiate that. We use real data: ten measurements of 442 diabetes
# patients, and how far the disease had progressed a year later (Efron, Hastie, Johnstone and
# Tibshirani, 2004).

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

import jaxreg

jax.config.update("jax_enable_x64", True)

diabetes = load_diabetes(as_frame=True, scaled=False)
X, y, names = diabetes.data.to_numpy(), diabetes.target.to_numpy(), diabetes.feature_names
n, bmi = len(y), names.index("bmi")


def coef(weights):
    return jaxreg.least_squares(X, y, weights=weights).coef


# %% [markdown]
# ## Influence
#
# Give row $i$, written $a_i$ with its leading 1, a weight $u_i$. The fit is defined by a zero
# gradient, $\sum_i u_i a_i r_i = 0$. Differentiate that equation in $u_i$, at weights of 1:
#
# $$a_i r_i - A^\top A\,\frac{\partial\theta}{\partial u_i} = 0
#   \quad\Longrightarrow\quad \frac{\partial\theta}{\partial u_i} = (A^\top A)^{-1} a_i r_i .$$
#
# `jax.jacobian` gets this with no algebra from us. Deleting a row takes its weight from 1 to 0, so
# the derivative should predict what deleting it does. `jax.vmap` turns a function of one input into
# a function of many, which lets us check all 442 deletions in one call.

# %%
full = coef(np.ones(n))
influence = jax.jit(jax.jacobian(coef))(jnp.ones(n))
many_fits = jax.jit(jax.vmap(coef))
deleted = full - many_fits(1 - jnp.eye(n))

_, ax = plt.subplots(figsize=(5.4, 4.2), layout="constrained")
ax.axline((0, 0), slope=1, color="0.45", linewidth=1)
ax.scatter(influence[bmi], deleted[:, bmi], s=12, color="#0072B2")
_ = ax.set(xlabel="derivative in the row's weight", ylabel="effect of the row, by refitting")
_ = ax.set_title("Each patient's effect on the coefficient of BMI")

# %% [markdown]
# ## Standard errors
#
# Each row nudges the estimate independently, so the estimate's covariance is the sum of the squared
# nudges. With $J$ the Jacobian,
#
# $$JJ^\top = (A^\top A)^{-1}\Bigl(\sum_i r_i^2\, a_i a_i^\top\Bigr)(A^\top A)^{-1},$$
#
# which statisticians know as the robust "sandwich" covariance, HC0.
#
# The *bootstrap* gets there by brute force: draw $n$ rows with replacement, refit, and repeat. A
# resample is just a vector of whole-number weights, so 1,000 of them are one `vmap`.

# %%
from_jacobian = np.sqrt(np.diag(influence @ influence.T))
hc0 = jaxreg.fit(diabetes.frame, "target", errors="HC0").stderr
counts = np.random.default_rng(0).multinomial(n, np.ones(n) / n, size=1000)
bootstrap = np.asarray(many_fits(counts))
print(hc0.to_frame("HC0").assign(Jacobian=from_jacobian, bootstrap=bootstrap.std(0)))

grid = full[bmi] + from_jacobian[bmi] * np.linspace(-4, 4, 200)
_, ax = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
ax.hist(bootstrap[:, bmi], 35, density=True, color="#56B4E9", label="1,000 bootstraps")
bell = jax.scipy.stats.norm.pdf(grid, full[bmi], from_jacobian[bmi])
ax.plot(grid, bell, color="black", label="from the Jacobian")
ax.set(xlabel="coefficient of BMI", ylabel="density")
_ = ax.legend()

# %% [markdown]
# ## Learning the ridge penalty
#
# With few rows, the penalty $\lambda\lVert w\rVert^2$ improves predictions. The usual way to choose
# $\lambda$ is to try many, and score each on rows held back. But that score is a differentiable
# function of $\lambda$, so we can descend it. We work in $\log\lambda$ to keep it positive.

# %%
Z = (X - X.mean(0)) / X.std(0)  # the penalty treats all coefficients alike, so their units must be


def held_out_error(log_ridge):
    fit = jaxreg.least_squares(Z[:40], y[:40], ridge=jnp.exp(log_ridge))
    return jaxreg.rss(fit.params, Z[40:], y[40:]) / (n - 40)


error_and_slope = jax.jit(jax.value_and_grad(held_out_error))
log_ridge, path = jnp.zeros(()), []
for _ in range(60):
    error, slope = error_and_slope(log_ridge)
    path.append((np.exp(log_ridge), error))
    log_ridge -= 0.001 * slope

ridges = np.geomspace(0.1, 1000, 4000)
errors = jax.vmap(held_out_error)(jnp.log(ridges))
learned, searched = np.exp(log_ridge), ridges[errors.argmin()]
print(f"learned in 60 steps: {learned:.3f}   best of 4,000: {searched:.3f}")

_, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
ax.semilogx(ridges, errors, color="0.45", label="grid")
ax.plot(*np.transpose(path), "o", color="#D55E00", markersize=4, label="gradient descent")
ax.set(xlabel="ridge penalty", ylabel="mean squared error on held-out rows")
_ = ax.legend()

# %% [markdown]
# A grid is fine for one penalty. For one per feature it is hopeless, while the gradient costs
# hardly more.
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
# assert np.abs(influence.sum(1)).max() < 1e-9
# ```
#
# </details>
#
# **2.** A row's *leverage* is $h_i = \partial\hat y_i/\partial y_i$. Compute it by autodiff, and
# show that dividing by $1 - h_i$ makes the prediction of a deletion exact.
#
# <details><summary>Solution</summary>
#
# ```python
# def fitted(y):
#     return jaxreg.predict(jaxreg.least_squares(X, y).params, X)
#
# leverage = jnp.diag(jax.jit(jax.jacobian(fitted))(y))
# assert np.allclose(influence / (1 - leverage), deleted.T)
# ```
#
# </details>
#
# ## The claim

# %%
assert np.corrcoef(influence[bmi], deleted[:, bmi])[0, 1] > 0.999
assert np.allclose(from_jacobian, hc0, rtol=1e-8)
assert np.allclose(bootstrap.std(0), from_jacobian, rtol=0.1)
assert abs(learned / searched - 1) < 0.01
