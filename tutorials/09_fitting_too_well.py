# %% [markdown]
# # 9. Fitting too well
#
# **We have worked hard to reach the bottom of the RSS. Should we?**
#
# A line through two points has an RSS of zero, and so has a parabola through three. That says
# nothing about a fourth point. A fit is for predicting rows that we have not seen. So hide some:
# fit on the *training* rows, and measure the mean squared error on the *test* rows. The table has
# ten measurements of 442 diabetes patients, and how far the disease had progressed a year later
# (Efron, Hastie, Johnstone and Tibshirani, 2004).

# %%
import matplotlib.pyplot as plt
import numpy as np

import jaxreg
from jaxreg import Params, plot

plt.style.use("seaborn-v0_8-colorblind")

# %% tags=["data"]
from sklearn.datasets import load_diabetes

table = load_diabetes(as_frame=True, scaled=False).frame
feature, target = "bmi", "target"

# %% [markdown]
# To have as many columns as we like, we follow the real ones with *random features*: each is a
# random mixture of the real ones, with its negative values set to zero. The model is still linear
# in its parameters, so all of our solvers apply. (Lesson 12 fits the mixtures too, which makes it a
# neural network.)
#
# We standardise by the means and deviations of the training rows alone. Whatever is computed from
# the test rows, even a mean, would leak into the fit and flatter it.

# %%
columns = np.column_stack(jaxreg.course.all_numbers(table, feature, target))  # the target last
n = min(60, len(columns) // 2)  # training rows
rng = np.random.default_rng(0)


def draw_split():
    """The rows in a new order, of which the first n are for training, and new random features."""
    rows = rng.permutation(columns)
    deviations = np.where(np.ptp(rows[:n], axis=0) > 0, rows[:n].std(0), 1)
    rows = (rows - rows[:n].mean(0)) / deviations
    real, y = rows[:, :-1], rows[:, -1]
    mixtures = rng.standard_normal((real.shape[1], 20 * n)) / np.sqrt(real.shape[1])
    hidden = np.maximum(real @ mixtures + rng.uniform(-0.5, 1, 20 * n), 0)
    return np.column_stack([real, hidden]), y


def errors(params, X, y):
    """The mean squared error on the training rows, and on the test rows."""
    squares = (y - jaxreg.predict(params, X)) ** 2
    return squares[:n].mean(), squares[n:].mean()


# %% [markdown]
# ## Training error and test error
#
# Fit just a mean to $n$ values of pure noise. With $n = 1$ the fit is that value, so the training
# error is 0. A new value then misses by its own noise and by the old one's, and so has twice the
# noise's variance as its mean squared error.
#
# In general, suppose that $y$ is a true linear function plus noise of variance $\sigma^2$. The
# noise has $n$ dimensions, and adds $\sigma^2$ to its squared length for each. By lesson 3, the fit
# projects it on a space of $p$ dimensions, one for each parameter. So $p\sigma^2$ ends up in the
# fit, and the RSS is the other $(n - p)\sigma^2$. New values at the same rows miss by their own
# noise, $n\sigma^2$, and by the $p\sigma^2$ in the fit. Dividing by $n$, on average
#
# $$\text{training error} = \sigma^2\Bigl(1 - \frac pn\Bigr), \qquad
#   \text{test error} = \sigma^2\Bigl(1 + \frac pn\Bigr).$$
#
# Each parameter makes the fit look better and be worse, unless it captures something real. This is
# *overfitting*. At new values of the features it is worse still, since the fit must then
# extrapolate. We check the formulas on pure noise, and then try the table, taking the median over
# 20 splits.

# %%
splits = [draw_split() for _ in range(20)]
noise, new_noise = rng.standard_normal((2, n, 2000))  # 2,000 targets at once
few = np.unique(np.linspace(1, 0.75 * n, 15).astype(int))

on_noise = []
for d in few:
    X = rng.standard_normal((n, d))
    fitted = jaxreg.predict(jaxreg.least_squares(X, noise).params, X)
    on_noise.append([np.mean((noise - fitted) ** 2), np.mean((new_noise - fitted) ** 2)])
predicted = 1 + np.outer((few + 1) / n, [-1, 1])


def median_errors(fit, counts):
    """For each count of columns, the median training and test error of `fit`."""

    def on_split(X, y):
        return [errors(fit(X[:n, :d], y[:n]).params, X[:, :d], y) for d in counts]

    return np.median([on_split(*split) for split in splits], axis=0)


on_table = median_errors(jaxreg.least_squares, few)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
left.plot(few, on_noise, "o", label=["training", "test"])
left.plot(few, predicted, "k--", linewidth=1, label=["predicted", None])
left.set(title="Pure noise", xlabel="columns", ylabel="mean squared error")
left.legend()
right.plot(few, on_table, "o-")
_ = right.set(title=f"The table, with {n} training rows", xlabel="columns", ylim=(0, None))

# %% [markdown]
# ## Ridge
#
# Why does a fit with many columns go so wrong? Centre the data, so that the intercept drops out and
# the design matrix $A$ is just the features, $X$. Along an eigenvector of $X^\top X$ with the
# eigenvalue $s$, the normal equations read $s\,w = c$, where $c$ is that part of $X^\top y$. In a
# flat direction $s$ is tiny, so a little noise in $c$ makes a huge coefficient: with $s = 0.01$, a
# noise of 0.1 moves $w$ by 10. If we divided by $s + 1$ instead, it would move $w$ by 0.1, while a
# direction with $s = 100$ would change by only 1%.
#
# *Ridge regression* charges for large coefficients, by minimising
# $\mathrm{RSS} + \lambda\lVert w\rVert^2$. This $\lambda$ is the customary name for the price, and
# is no eigenvalue. The penalty adds $2\lambda w$ to the gradient, so the equations become
# $(X^\top X + \lambda I)\,w = X^\top y$, and
#
# $$w = \frac{c}{s + \lambda} = \frac{s}{s + \lambda} \times \text{the least squares value}.$$
#
# Directions with $s \gg \lambda$ are kept, and the flat ones are shrunk away. The fit is a little
# wrong on purpose, which is *bias*, in order to depend less on the noise, which is *variance*. Any
# such device is called *regularisation*.
#
# ### Choosing it by leaving one row out
#
# Choosing $\lambda$ on the test rows would spoil them as a test. Instead leave out one *training*
# row, fit the others, predict it, and do so for each. This is *leave-one-out cross-validation*.

# %%
X_all, y_all = splits[0][0][:, : 3 * n // 4], splits[0][1]
X_all = X_all - X_all[:n].mean(0)
X, y_train = X_all[:n], y_all[:n]


def leave_one_out(ridge):
    misses = []
    for i in range(n):
        others = np.arange(n) != i
        fit = jaxreg.least_squares(X[others], y_train[others], ridge=ridge)
        misses.append(y_train[i] - fit.intercept - X[i] @ fit.coef)
    return np.mean(np.square(misses))


# %% [markdown]
# The $n$ fits can be had from one. The values 1, 2 and 6 have the mean 3, so the last has the
# residual 3. The other two predict 1.5 for it, and miss by 4.5. That is $3/(1 - \tfrac13)$, where
# $\tfrac13$ is the last value's share in the mean.
#
# In any fit of ours, moving $y_i$ moves its own fitted value by a fixed share $h_i$ of that, the
# row's *leverage*. Now move $y_i$ to what the other rows predict for it, by the miss $m_i$. The row
# then pulls on nothing, so the fit *is* theirs. Its residual was $r_i$ and is now zero, so
# $r_i - m_i + h_i m_i = 0$, or
#
# $$m_i = \frac{r_i}{1 - h_i} .$$
#
# `ridge_path` does this for many values of $\lambda$ at once.

# %%
ridges = np.geomspace(1e-3, 1e4, 57)
path = jaxreg.ridge_path(X, y_train, ridges)
by_loop = [leave_one_out(ridge) for ridge in ridges[::8]]
by_ridge = np.array([errors(Params(*params), X_all, y_all) for params in zip(*path.params)])
chosen = errors(path.best.params, X_all, y_all)[1]
unridged = errors(jaxreg.least_squares(X, y_train).params, X_all, y_all)[1]
print(f"test error: {unridged:.3f} with no ridge, {chosen:.3f} with ridge {path.best_ridge:.3g}")

left, right = plot.ridge_path(path)
right.lines[0].set_label("leave-one-out")
right.plot(ridges[::8], by_loop, "ko", fillstyle="none", label="by our loop")
right.plot(ridges, by_ridge[:, 1], color="C1", label="test rows")
right.set_ylabel("mean squared error")
_ = right.legend()

# %% [markdown]
# ## Stopping early is a ridge
#
# Gradient descent also leaves the flat directions for last. Here the Hessian's eigenvalues are
# $2s$, so by lesson 4, after $k$ steps from zero,
#
# $$w = \bigl(1 - (1 - 2\eta s)^k\bigr) \times \text{the least squares value}.$$
#
# That factor is about $2\eta k s$ for small $s$, and 1 for large. The ridge's is about $s/\lambda$
# for small $s$, and 1 for large. So we predict that $k$ steps act like a ridge of
# $\lambda = 1/(2\eta k)$, and that the test error falls and then rises again as the descent goes
# on.

# %%
s, directions = np.linalg.eigh(X.T @ X)
step_size = 1 / (4 * max(s[-1], n))  # a quarter of the limit; the intercept's own s is n
descent = jaxreg.gradient_descent(
    X,
    y_train,
    step_size=step_size,
    scale=False,
    rtol=0,
    max_steps=100_000,
    history=True,
    throw=False,
)
steps = np.unique(np.geomspace(1, descent.steps, 60).astype(int))
iterates = np.column_stack(descent.history.params)[steps]
by_steps = np.array([errors(Params(theta[0], theta[1:]), X_all, y_all) for theta in iterates])

k = steps[len(steps) // 2]
kept = directions.T @ descent.history.params.coef[k] * s / (directions.T @ X.T @ y_train)
kept_by_ridge = s / (s + 1 / (2 * step_size * k))
is_real = s > 1e-8 * s[-1]  # a column that repeats others gives an eigenvalue of 0

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
left.semilogx(s[is_real], kept[is_real], "o", label=f"{k} steps")
left.semilogx(s[is_real], kept_by_ridge[is_real], "k--", label=r"ridge $1/(2\eta k)$")
left.set(xlabel="eigenvalue $s$", ylabel="share of the least squares value")
left.legend()
right.semilogx(steps, by_steps, label=["training", "test"])
right.semilogx(1 / (2 * step_size * ridges), by_ridge, "k--", linewidth=1, label=["ridge", None])
right.set(xlabel="steps $k$", ylabel="mean squared error", xlim=(1, descent.steps))
right.set_ylim(0, 1.1 * by_steps.max())
_ = right.legend()

# %% [markdown]
# ## Double descent
#
# What if we go on adding columns? At $n$ parameters there is exactly one fit through every training
# point. Its matrix is square, and a random square matrix nearly always has a very flat direction.
# So we predict the worst test error there.
#
# With still more, many fits pass through every point, and least squares takes the shortest, as in
# lesson 3. Each new column gives it more choice, so the coefficients can only get shorter. That is
# a ridge's work, done without one, and the test error should come down a second time.

# %%
counts = np.unique(np.r_[np.geomspace(1, 20 * n, 20).astype(int), n - 5, n - 1, n + 5])
plain = median_errors(jaxreg.least_squares, counts)
ridged = median_errors(lambda X, y: jaxreg.ridge_path(X, y, ridges[::2] * 10).best, counts)
by_the_mean = np.median([np.mean(y[n:] ** 2) for _, y in splits])  # the training mean is 0
print(f"test error of the mean alone: {by_the_mean:.2f}")
print(f"least squares, at best: {plain[:, 1].min():.2f}; with most columns: {plain[-1, 1]:.2f}")

_, ax = plt.subplots(figsize=(7, 4), layout="constrained")
ax.axvline(n - 1, color="0.7", linewidth=1)
ax.axhline(by_the_mean, color="black", linestyle="--", linewidth=1, label="the mean alone")
ax.loglog(counts, plain[:, 1], "o-", color="C1", label="least squares")
ax.loglog(counts, ridged[:, 1], "s-", color="C2", label="ridge, chosen by leave-one-out")
ax.set(xlabel="columns", ylabel="mean squared error on the test rows")
_ = ax.legend()

# %% [markdown]
# The peak is the price of fitting noise with no room to spare, and a well-chosen ridge removes it.
# Very large neural networks live on the right of this picture. But a second descent need not end
# anywhere good. On the diabetes table it ends above the dashed line: the fit with 1,200 columns is
# *worse than predicting the mean* for everyone. The ridge beats the mean at every width.
#
# ## Exercises
#
# **1.** The leverages are the diagonal of the matrix that takes $y$ to its fitted values. Compute
# them, and from them the leave-one-out error.
#
# <details><summary>Solution</summary>
#
# The intercept adds the mean of $y$, and so $1/n$, to each.
#
# ```python
# hat = 1 / n + X @ np.linalg.solve(X.T @ X + ridges[24] * np.eye(X.shape[1]), X.T)
# misses = (y_train - hat @ y_train) / (1 - np.diag(hat))
# assert np.isclose(np.mean(misses**2), path.leave_one_out[24])
# ```
#
# </details>
#
# **2.** Check that past the peak, each new column makes the shortest fit shorter.
#
# <details><summary>Solution</summary>
#
# The old fit, with a zero for the new column, is still one of the choices.
#
# ```python
# columns, targets = (part[:n] for part in splits[0])
# fits = [jaxreg.least_squares(columns[:, :d], targets) for d in range(2 * n, 3 * n)]
# assert (np.diff([np.linalg.norm(fit.coef) for fit in fits]) <= 1e-9).all()
# ```
#
# </details>
#
# ## The claim

# %%
assert np.allclose(on_noise, predicted, rtol=0.05)
assert (np.diff(on_table[:, 0]) <= 1e-12).all()
assert on_table[-1, 1] > on_table[:, 1].min()

assert np.allclose(by_loop, path.leave_one_out[::8])
assert chosen < unridged
assert np.allclose(kept[is_real], 1 - (1 - 2 * step_size * s[is_real]) ** k)
assert abs(kept - kept_by_ridge)[is_real].max() < 0.21  # the largest of 1 - exp(-u) - u / (1 + u)
assert by_steps[:, 1].min() < min(by_steps[-1, 1], 1.2 * by_ridge[:, 1].min())

assert abs(counts[plain[:, 1].argmax()] - (n - 1)) <= 6
assert plain[-1, 0] < 1e-20
assert max(plain[-1, 1], ridged[counts == n - 1, 1].item()) < plain[:, 1].max() / 5

if (feature, target) == ("bmi", "target"):  # the figures in the text
    assert ridged[:, 1].max() < by_the_mean < plain[-1, 1]
