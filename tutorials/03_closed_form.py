# %% [markdown]
# # 3. The closed form
#
# **Where is the bottom of the RSS, and can a computer find it as easily as algebra does?**

# %%
from fractions import Fraction

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxreg
from jaxreg import plot

jax.config.update("jax_enable_x64", True)
plt.style.use("seaborn-v0_8-colorblind")

# %% tags=["data"]
table = jaxreg.datasets.load_startups()
feature, target = "R&D Spend", "Profit"

# %% [markdown]
# Over the plane of intercepts and slopes, the RSS is a bowl. On the right is its map, whose
# *contours* join the lines that have equal RSS.

# %%
raw_x, raw_y = jaxreg.course.two_columns(table, feature, target)
x, y = (column.to_numpy() / np.linalg.norm(column) for column in (raw_x, raw_y))

figure = plt.figure(figsize=(10, 4.2), layout="constrained")
plot.surface(x, y, ax=figure.add_subplot(121, projection="3d"))
ax = plot.contours(x, y, ax=figure.add_subplot(122))

# %% [markdown]
# ## Set the gradient to zero
#
# At the bottom of a bowl, the ground is level. Take lesson 1's three points, $(0, 1)$, $(1, 3)$ and
# $(2, 4)$. Their residuals are $1 - b$, $3 - b - w$ and $4 - b - 2w$. The gradient is zero when
# $\sum_i r_i = 0$ and $\sum_i x_i r_i = 0$, which here is
#
# $$3b + 3w = 8, \qquad 3b + 5w = 11 .$$
#
# So $w = 1.5$ and $b = 7/6$, with no search at all. An answer of that kind is a *closed form*.
#
# For any data, put a column of ones beside $x$ to make the *design matrix* $A$, and write
# $\theta = (b, w)$. The residuals are then $r = y - A\theta$, and the two sums are the products of
# $r$ with the two columns. With $\lVert r\rVert$ for the length of $r$,
#
# $$\mathrm{RSS} = \lVert r\rVert^2, \qquad \nabla\,\mathrm{RSS} = -2A^\top r .$$
#
# More features only add columns. The gradient is zero where the *normal equations* hold:
#
# $$A^\top A\,\theta = A^\top y .$$
#
# Call their solution $\theta^*$, with residuals $r^*$. Is it a minimum? Move by any $e$ and expand
# the square. The middle term has the factor $A^\top r^*$, which is zero:
#
# $$\lVert r^* - Ae\rVert^2 = \lVert r^*\rVert^2 - 2e^\top A^\top r^* + \lVert Ae\rVert^2
#   = \lVert r^*\rVert^2 + \lVert Ae\rVert^2 .$$
#
# So no line is better. Along any direction the RSS curves upwards, never downwards. Such a function
# is *convex*, and has no false bottom in which a search could stick.


# %%
@jax.jit  # this compiles the function, at its first call on each shape of array
def closed_form(x, y):
    A = jnp.column_stack([jnp.ones_like(x), x])
    return jnp.linalg.solve(A.T @ A, A.T @ y)


on_three_points = closed_form(np.array([0.0, 1.0, 2.0]), np.array([1.0, 3.0, 4.0]))
print("three points:    ", on_three_points)

A, theta = np.column_stack([np.ones(len(x)), x]), np.asarray(closed_form(x, y))
best = jaxreg.least_squares(x, y)
gradient = np.hstack(jax.grad(jaxreg.rss)(best.params, x, y))

print("normal equations:", theta)
print("least_squares:   ", np.hstack(best.params))
print("RSS at the bottom:", best.rss, " gradient:", gradient)

# %% [markdown]
# The bottom of the bowl is not at a height of zero: the points do not lie on a line, so some RSS
# remains. It is the *gradient* that is zero.
#
# ## Least squares as a projection
#
# Think of $y$ as one point, in a space with an axis for each *row*. The predictions $A\theta$ that
# we can make fill a plane in that space, spanned by the columns of $A$. The RSS is the squared
# distance from $y$ to our prediction, so the best one lies straight below $y$: it is the
# *projection* of $y$ on the plane. The residual then stands at right angles, or *normal*, to every
# column, which is just what $A^\top r = 0$ says.
#
# With two rows and one column we can draw it.

# %%
column, observed = np.array([3.0, 1.0]), np.array([1.5, 2.5])
fitted = column * (column @ observed) / (column @ column)

_, ax = plt.subplots(figsize=(5.4, 4.2), layout="constrained")
ax.axline((0, 0), column, color="0.6", linewidth=1, label="every possible prediction")
arrows = {"$y$": (0, observed), "best prediction": (0, fitted), "residual": (fitted, observed)}
for number, (name, (start, end)) in enumerate(arrows.items()):
    start = start * np.ones(2)
    look = dict(width=0.02, head_width=0.1, length_includes_head=True, color=f"C{number}")
    ax.arrow(*start, *(end - start), label=name, zorder=3, **look)
ax.set(xlabel="row 1", ylabel="row 2", xlim=(-0.3, 4.2), ylim=(-0.3, 3), aspect="equal")
_ = ax.legend()

# %% [markdown]
# ## Least squares as a likelihood
#
# Suppose that each $y_i$ is the line plus some random noise. A *density* says which values of the
# noise are likely: the chance of a value in any range is the area under the density there. The
# usual choice is the bell-shaped *Gaussian* density with the standard deviation $\sigma$,
#
# $$p(r) = \frac{e^{-r^2 / 2\sigma^2}}{\sqrt{2\pi\sigma^2}} .$$
#
# With $\sigma = 1$ it is 0.40 at $r = 0$, 0.24 at $r = 1$, and 0.05 at $r = 2$.

# %%
noise, marked = np.linspace(-4, 4, 200), np.array([0.0, 1.0, 2.0])
_, ax = plt.subplots(figsize=(5.4, 2.8), layout="constrained")
ax.plot(noise, jax.scipy.stats.norm.pdf(noise))
ax.stem(marked, jax.scipy.stats.norm.pdf(marked), linefmt="C2-", basefmt=" ")
_ = ax.set(xlabel="residual $r$", ylabel=r"density, for $\sigma = 1$", ylim=(0, None))

# %% [markdown]
# If the rows' noises are independent, their densities multiply. A line with the residuals 0 and 2
# scores $0.40 \times 0.05 = 0.02$, and one with 1 and 1 scores $0.24 \times 0.24 = 0.06$. The
# second explains the data better, and it also has the smaller RSS: 2 against 4.
#
# That is no accident. The score is called the *likelihood* of $\theta$, and its logarithm is
#
# $$\log \prod_i \frac{e^{-r_i^2 / 2\sigma^2}}{\sqrt{2\pi\sigma^2}}
#   = -\frac{\mathrm{RSS}}{2\sigma^2} - \frac n2 \log(2\pi\sigma^2) .$$
#
# So whatever $\sigma$ is, the likeliest line has the least RSS. Setting the derivative in
# $\sigma^2$ to zero gives the likeliest noise too, $\sigma^2 = \mathrm{RSS}/n$. Both derivatives
# should vanish there.


# %%
def log_likelihood(theta, sigma):
    return jax.scipy.stats.norm.logpdf(y, loc=A @ theta, scale=sigma).sum()


sigma = np.sqrt(best.rss / len(y))
# `argnums` says in which arguments to differentiate: here in both.
likelihood_gradient = np.hstack(jax.grad(log_likelihood, argnums=(0, 1))(theta, sigma))
print(likelihood_gradient)

# %% [markdown]
# This also says when squares are the wrong choice: if the noise has wild values that a Gaussian
# would never give. Lesson 8 changes the loss for that.
#
# ## QR: projecting one column at a time
#
# The equations $3b + 3w = 8$ and $3b + 5w = 11$ were tied together because the columns $(1, 1, 1)$
# and $(0, 1, 2)$ overlap. Take the first from the second, and $(-1, 0, 1)$ is left, at right angles
# to the first. Then the *share* of each column $q$ in $y = (1, 3, 4)$ can be found alone, as
# $q \cdot y / q \cdot q$. For the new one it is $(-1 + 0 + 4)/2 = 1.5$, our slope.
#
# The method of *Gram and Schmidt* does this for any columns. Scale the first to length 1, subtract
# its share from all the later ones, and repeat. That writes $A = QR$, where $Q$ has the new columns
# and the triangle $R$ has the shares. The entries of $Q^\top Q$ are the dot products of those
# columns, so it is the identity, and the normal equations become
#
# $$R\,\theta = Q^\top y,$$
#
# which we solve from the last row upwards. Treating $y$ as one more column gives $Q^\top y$ for
# free.


# %%
def by_qr(A, y):
    columns, d = np.column_stack([A, y]), A.shape[1]
    R = np.zeros((d, d + 1))
    for j in range(d):
        q = columns[:, j] / np.linalg.norm(columns[:, j])
        R[j, j:] = q @ columns[:, j:]
        columns[:, j:] -= np.outer(q, R[j, j:])

    theta = np.zeros(d)
    for j in reversed(range(d)):
        theta[j] = (R[j, d] - R[j, :d] @ theta) / R[j, j]
    return theta


print(by_qr(A, y))

# %% [markdown]
# ## Where digits go
#
# Why take that trouble? The equations $b + w = 2$ and $b + 1.001w = 2.001$ have the solution
# $(1, 1)$. Change the 2.001 to 2.002, and it jumps to $(0, 2)$. The equations are so alike that a
# small error in them becomes a large one in the answer.
#
# In general, a matrix stretches some vectors more than others, and its largest stretch over its
# smallest is its *condition number*, $\kappa$. Solving with it can magnify rounding errors
# ($10^{-16}$ in float64, $10^{-7}$ in float32) by $\kappa$. And $A^\top A$ stretches twice, so its
# condition number is $\kappa^2$: the normal equations lose up to twice the digits that QR does.
#
# To see it, fit polynomials whose coefficients are all 1. The columns $t, t^2, \dots$ grow more
# alike with the degree, so $\kappa$ soars. We try whole numbers for $t$, and then add 0.1 to them.
# As a referee we also solve the normal equations in exact fractions.


# %%
def by_normal_equations(A, y):
    return np.linalg.solve(A.T @ A, A.T @ y)


def by_jaxreg(A, y):
    return np.hstack(jaxreg.least_squares(A[:, 1:], y).params)


def by_fractions(A, y):
    exact = np.vectorize(Fraction)(np.column_stack([A, y]))
    equations = exact[:, :-1].T @ exact
    for j in range(len(equations)):  # eliminate unknown j from all the other equations
        pivot = equations[j] / equations[j, j]
        equations -= np.outer(equations[:, j], pivot)
        equations[j] = pivot
    return equations[:, -1].astype(float)


def digits(estimate, truth):
    return -np.log10(np.max(np.abs(estimate / truth - 1)) + 1e-16)


methods = {"normal equations": by_normal_equations, "QR": by_qr, "jaxreg": by_jaxreg}
methods["exact fractions"] = by_fractions
degrees, answers = (2, 4, 6, 8), {}
_, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
for ax, shift in zip(axes, (0, 0.1)):
    designs = [(np.arange(21.0)[:, None] + shift) ** np.arange(k + 1) for k in degrees]
    for (name, method), marks in zip(methods.items(), ("s-", "^-", ".-", "ko")):
        answers[shift, name] = [method(P, P.sum(1)) for P in designs]
        found = [digits(answer, 1) for answer in answers[shift, name]]
        ax.plot(degrees, found, marks, fillstyle="none", markersize=9, label=name)
    ax.set(title=f"t = {shift}, {1 + shift}, ..., {20 + shift}", xlabel="degree", xticks=degrees)
axes[0].set_ylabel("digits of the coefficients that are right")
_ = axes[0].legend()

# %% [markdown]
# On the left jaxreg keeps all 16 digits, but only because these whole numbers are stored exactly.
# On the right the *data* were rounded before any solver saw them, and their exact solution is no
# longer all ones. No method can get those digits back. The most that one can do is to add no error
# of its own, and `least_squares` does that in three ways.
#
# 1. It **centres and scales** the columns, which removes the part of $\kappa$ that is due only to
#    units.
# 2. It uses **QR** where that is not enough.
# 3. It **refines**: it computes the gradient at its answer in doubled precision, and solves for a
#    correction.
#
# In float32, JAX's default, even one feature can be too much without the first. `jnp.linalg.lstsq`
# takes any stretch under $n\varepsilon$ times the largest for noise, where $\varepsilon$ is now
# float32's $10^{-7}$. So with the feature in small enough units, such as cents, we predict that it
# drops the intercept.

# %%
feature_in_small_units, observed = raw_x.to_numpy(), raw_y.to_numpy()
too_large = 10 / (len(x) * np.finfo(np.float32).eps)
while np.linalg.cond(np.column_stack([np.ones(len(x)), feature_in_small_units])) < too_large:
    feature_in_small_units = 10 * feature_in_small_units

x32, y32 = jnp.asarray(feature_in_small_units, jnp.float32), jnp.asarray(observed, jnp.float32)
careless = jnp.linalg.lstsq(jnp.column_stack([jnp.ones_like(x32), x32]), y32)[0]
careful = jaxreg.least_squares(x32, y32)
fits = {"jaxreg": careful, "jnp.linalg.lstsq": jaxreg.Params(careless[0], careless[1:])}
ax = plot.lines(feature_in_small_units, observed, fits)
_ = ax.set(title="Both in float32", xlabel=f"{feature}, in small units", ylabel=target)

# %% [markdown]
# ## Fewer rows than columns
#
# With fewer rows than columns, $A^\top A$ has no inverse. But that means *many* solutions, not
# none. Take one row and two unknowns: $w_1 + 2w_2 = 5$. Every point of a line fits exactly. Each
# gradient is a multiple of the row $(1, 2)$. So steps against the gradient from zero, the subject
# of the next lesson, move only that way, and meet the line at its closest point to zero: the
# shortest solution.

# %%
row, value = np.array([[1.0, 2.0]]), np.array([5.0])
descent = jaxreg.gradient_descent(
    row, value, intercept=False, scale=False, step_size=0.03, history=True
)

_, ax = plt.subplots(figsize=(5.4, 3.8), layout="constrained")
ax.axline((5, 0), (1, 2), color="0.45", label="all exact fits")
ax.plot(*descent.history.params.coef.T, "o-", label="gradient descent")
ax.set(xlabel="$w_1$", ylabel="$w_2$", xlim=(-1, 5), ylim=(-0.5, 3.5), aspect="equal")
ax.legend()
print(descent.coef, "with rank", descent.rank, "for 2 unknowns")

# %% [markdown]
# The *rank* is the number of independent columns. When it is under the number of unknowns, there
# was a choice. With no more rows than columns, jaxreg's closed form and its default descents choose
# the shortest solution in the units given, as here.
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
# **2.** Use the right angle to split the squared length of $y - \bar y$ into two parts. The share
# that the line explains is called $R^2$.
#
# <details><summary>Solution</summary>
#
# The predictions less $\bar y$ lie in the plane, so Pythagoras applies.
#
# ```python
# explained, total = ((v - y.mean()) @ (v - y.mean()) for v in (A @ theta, y))
# assert np.isclose(explained + best.rss, total)
# assert np.isclose(explained / total, np.corrcoef(x, y)[0, 1] ** 2)
# ```
#
# </details>
#
# ## The claim

# %%
assert np.allclose(on_three_points, [7 / 6, 1.5])
for answer in (theta, by_qr(A, y)):
    assert np.allclose(answer, np.hstack(best.params), rtol=1e-9)
assert np.abs(A.T @ (y - A @ theta)).max() < 1e-12 < best.rss
assert np.abs(likelihood_gradient).max() < 1e-9 * len(y) / sigma

for shift in (0, 0.1):  # at the highest degree, against the exact solution of the data as stored
    kept = {
        m: digits(answers[shift, m][-1], answers[shift, "exact fractions"][-1]) for m in methods
    }
    assert kept["normal equations"] < kept["QR"] < 13 < kept["jaxreg"]
assert digits(answers[0.1, "exact fractions"][-1], 1) < 8

in_float64 = np.polyfit(feature_in_small_units, observed, 1)[::-1]
assert abs(careless[0]) < 1e-3 * abs(in_float64[0])
assert np.allclose(np.hstack(careful.params), in_float64, rtol=1e-4, atol=0)
assert np.allclose(descent.coef, [1, 2])

if (feature, target) == ("R&D Spend", "Profit"):  # the figures in the text
    assert theta.round(3).tolist() == [0.058, 0.622]
