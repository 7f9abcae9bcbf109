# %% [markdown]
# # 2. The closed form
#
# **Where is the bottom of the RSS, and can a computer find it as easily as algebra does?**
#
# Over the plane of intercepts and slopes, the RSS is a bowl.

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxreg
from jaxreg import plot

jax.config.update("jax_enable_x64", True)

table = jaxreg.datasets.load_startups()
x, y = (table[name].to_numpy() / np.linalg.norm(table[name]) for name in ("R&D Spend", "Profit"))

figure = plt.figure(figsize=(10, 4.2), layout="constrained")
plot.surface(x, y, ax=figure.add_subplot(121, projection="3d"))
ax = plot.contours(x, y, ax=figure.add_subplot(122))

# %% [markdown]
# ## Set the gradient to zero
#
# Put a column of ones beside $x$ to make a matrix $A$, and write $\theta = (b, w)$. Then
#
# $$\mathrm{RSS} = \lVert y - A\theta\rVert^2, \qquad
#   \nabla\,\mathrm{RSS} = -2A^\top(y - A\theta).$$
#
# The gradient is zero where the *normal equations* hold: $A^\top A\,\theta = A^\top y$.

# %%
A = np.column_stack([np.ones(len(x)), x])
theta = np.linalg.solve(A.T @ A, A.T @ y)
best = jaxreg.least_squares(x, y)
gradient = np.hstack(jax.grad(jaxreg.rss)(best.params, x, y))

print("normal equations:", theta)
print("least_squares:   ", np.hstack(best.params))
print("RSS at the bottom:", best.rss, " gradient:", gradient)

# %% [markdown]
# It is often said that the bottom of the bowl is zero. It is not: the points do not lie on a line,
# so some RSS remains. It is the *gradient* that is zero.
#
# ## Where digits go
#
# Rounding errors of size $\varepsilon$ ($10^{-16}$ in float64, $10^{-7}$ in float32) can grow by
# the *condition number* $\kappa$ of a matrix: its largest stretch over its smallest. And
# $\kappa(A^\top A) = \kappa(A)^2$, so the normal equations lose twice the digits that they must.
#
# To see it, fit polynomials whose coefficients are all 1. The columns $t, t^2, \dots$ grow more
# alike with the degree.


# %%
def digits(estimate, truth):
    return -np.log10(np.max(np.abs(estimate / truth - 1)) + 1e-16)


t, degrees = np.arange(21.0), (2, 4, 6, 8)
found = {"normal equations": [], "QR": [], "jaxreg": []}
for degree in degrees:
    P = t[:, None] ** np.arange(degree + 1)
    target, (Q, R) = P.sum(1), np.linalg.qr(P)
    found["normal equations"].append(digits(np.linalg.solve(P.T @ P, P.T @ target), 1))
    found["QR"].append(digits(np.linalg.solve(R, Q.T @ target), 1))
    found["jaxreg"].append(digits(np.hstack(jaxreg.least_squares(P[:, 1:], target).params), 1))

_, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
for (name, values), colour in zip(found.items(), ("#D55E00", "#009E73", "#0072B2")):
    ax.plot(degrees, values, "o-", color=colour, label=name)
ax.set(xlabel="degree of the polynomial", ylabel="correct digits")
_ = ax.legend()

# %% [markdown]
# Three remedies add up, and `least_squares` uses them all.
#
# 1. **Centre and scale** the columns, which removes the part of $\kappa$ that is due only to units.
# 2. **Factor** $A = QR$, where that is not enough, and never form $A^\top A$.
# 3. **Refine**: compute the gradient at the answer in doubled precision, and solve for a
# correction.
#
# In float32, JAX's default, even our table is too much without the first. Beside marketing spend in
# dollars, the column of ones is so short that `jnp.linalg.lstsq` takes it for noise. It drops the
# intercept without a warning.

# %%
spend, profit = table["Marketing Spend"], table["Profit"]
x32, y32 = jnp.asarray(spend, jnp.float32), jnp.asarray(profit, jnp.float32)
careless = jnp.linalg.lstsq(jnp.column_stack([jnp.ones_like(x32), x32]), y32)[0]
careful = jaxreg.least_squares(x32, y32)
fits = {"jaxreg": careful, "jnp.linalg.lstsq": jaxreg.Params(careless[0], careless[1:])}
ax = plot.lines(spend, profit, fits)
_ = ax.set_title("Both in float32, in dollars")

# %% [markdown]
# ## Fewer rows than columns
#
# It is also said that this case cannot be solved. $A^\top A$ has no inverse, true, but that means
# *many* solutions, not none. Take one row and two unknowns: $w_1 + 2w_2 = 5$. Every point of a line
# fits exactly. Each gradient is a multiple of the row $(1, 2)$, so gradient descent from zero moves
# only that way, and meets the line at its closest point to zero: the shortest solution.

# %%
row, value = np.array([[1.0, 2.0]]), np.array([5.0])
descent = jaxreg.gradient_descent(
    row, value, intercept=False, scale=False, step_size=0.03, history=True, max_steps=200
)

_, ax = plt.subplots(figsize=(5.4, 3.8), layout="constrained")
ax.axline((5, 0), (1, 2), color="0.45", label="all exact fits")
ax.plot(*descent.history.params.coef.T, "o-", color="#0072B2", label="gradient descent")
ax.set(xlabel="$w_1$", ylabel="$w_2$", xlim=(-1, 5), ylim=(-0.5, 3.5), aspect="equal")
ax.legend()
print(descent.coef, "with rank", descent.rank, "for 2 unknowns")

# %% [markdown]
# "Shortest" depends on the units. With no more rows than columns, jaxreg's closed form and its
# default descents choose the shortest in the units given, as here. `rank` tells you that there was
# a choice.
#
# ## Exercises
#
# **1.** Show that the best line passes through the point of means, $(\bar x, \bar y)$.
#
# <details><summary>Solution</summary>
#
# The first normal equation says $\sum_i r_i = 0$. Divide it by $n$.
#
# ```python
# assert np.isclose(best.intercept + best.coef[0] * x.mean(), y.mean())
# ```
#
# </details>
#
# **2.** Add the penalty $\lambda\lVert w\rVert^2$, which is *ridge* regression. What do the normal
# equations become?
#
# <details><summary>Solution</summary>
#
# The penalty's gradient is $2\lambda w$, which adds $\lambda$ to the diagonal, except for $b$.
#
# ```python
# ridged = np.linalg.solve(A.T @ A + np.diag([0, 0.5]), A.T @ y)
# assert np.allclose(ridged, np.hstack(jaxreg.least_squares(x, y, ridge=0.5).params))
# ```
#
# </details>
#
# ## The claim

# %%
assert theta.round(3).tolist() == np.hstack(best.params).round(3).tolist() == [0.058, 0.622]
assert np.abs(gradient).max() < 1e-12 < best.rss
assert found["normal equations"][-1] < found["QR"][-1] < 14 < found["jaxreg"][-1]
assert abs(careless[0]) < 1
assert np.allclose(np.hstack(careful.params), np.polyfit(spend, profit, 1)[::-1], rtol=1e-4)
assert np.allclose(descent.coef, np.linalg.pinv(row) @ value)
