# %% [markdown]
# # 7. Stochastic gradient descent
#
# **If each step looks at only one row, how do we know when to stop?**
#
# The RSS is a sum over rows, and so is its gradient. One row's term,
#
# $$g_i = -2\,r_i\,a_i, \qquad a_i = (1, x_i),$$
#
# costs $n$ times less than the whole. For a row drawn at random, its mean is the whole gradient
# over $n$, so it points the right way on average. Stepping against it is *stochastic gradient
# descent*, or SGD. Seeing $n$ rows is one *pass* over the data, also called an *epoch*.

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxreg
from jaxreg import plot, theory

jax.config.update("jax_enable_x64", True)
plt.style.use("seaborn-v0_8-colorblind")

# %% tags=["data"]
table = jaxreg.datasets.load_startups()
feature, target = "R&D Spend", "Profit"

# %% [markdown]
# ## The loop
#
# A step changes that row's residual by the factor $1 - 2\eta\lVert a_i\rVert^2$. So at
# $\eta = 1/(2\lVert a_i\rVert^2)$ it puts the line right through the row's point. That is the
# longest step worth trying, and on columns of length 1 it is about 0.5.

# %%
x, y = (table[name].to_numpy() / np.linalg.norm(table[name]) for name in (feature, target))
n, A = len(x), np.column_stack([np.ones(len(x)), x])
best, valley = jaxreg.least_squares(x, y), theory.analyse(x, y, scale=False)
longest = round(1 / (2 * (A**2).sum(1).mean()), 1)


def row_gradient(theta, a_i, y_i):
    return -2 * (y_i - a_i @ theta) * a_i


def descend(order, step_size, passes):
    path = [np.zeros(2)]
    for _ in range(passes):
        for i in order:
            path.append(path[-1] - step_size * row_gradient(path[-1], A[i], y[i]))
    return np.array(path)


# %% [markdown]
# On average a step is one of gradient descent with $\eta/n$. So the flat direction takes
# $\tau = n/(\eta\lambda_{\min})$ steps to shrink by a factor of 2.718, and we run for a few times
# that.
#
# The library shuffles the rows in its own way, from a random *key*. To compare it with our loop, we
# read its order off its first pass: which row explains each step?


# %%
def run(passes, x=x, y=y, **options):
    fixed = dict(key=jax.random.key(0), batch_size=1, scale=False, rtol=0, throw=False)
    return jaxreg.sgd(x, y, max_passes=int(np.ceil(passes)), **fixed, **options)


tau = n / (longest * valley.eigenvalues[0])
library = run(4 * tau / n, step_size=longest, sampling="once", average=False, history="steps")
path = np.column_stack(library.history.params)

order = []
for k in range(n):
    candidates = path[k] + longest * 2 * (y - A @ path[k])[:, None] * A
    order.append(np.linalg.norm(candidates - path[k + 1], axis=1).argmin())
mine = descend(order, longest, library.passes)

smooth = valley.iterate(np.arange(len(path)), longest / n)
ax = plot.contours(x, y, {"its mean, gradient descent": smooth, f"SGD, step {longest}": library})

# %% [markdown]
# Each step throws the line across the valley to meet one point. The drift along the valley is what
# they have in common.
#
# ## The classic recipe, and why its stop fails
#
# 1. Shuffle the rows once, and start from zero.
# 2. Go round them, one step for each.
# 3. Stop when a row's gradient is shorter than $10^{-4}$.
# 4. Average all but the first 200 iterates, and count the passes.
#
# We want to try this hundreds of times, so we compile it. `jax.lax.scan(step, state, items)` is a
# `for` loop in which `step` returns the new state and something to record. Its length is fixed, so
# a run that has stopped just stands still. `jax.vmap` then turns a function of one run into a
# function of many, which take their steps side by side. That is what keeps a processor, or a GPU,
# busy.

# %%
THRESHOLD, LEFT_OUT, MAX_STEPS = 1e-4, 200, 100_000


def classic(key, step_size):
    order = jax.random.permutation(key, n)
    rows, targets = jnp.asarray(A)[order], jnp.asarray(y)[order]

    def step(state, k):
        theta, total, steps, going = state
        gradient = row_gradient(theta, rows[k % n], targets[k % n])
        theta = theta - going * step_size * gradient
        total = total + (going & (k >= LEFT_OUT)) * theta
        length = jnp.linalg.norm(gradient)
        return (theta, total, steps + going, going & (length >= THRESHOLD)), length

    start = (jnp.zeros(2), jnp.zeros(2), 0, True)
    (_, total, steps, _), lengths = jax.lax.scan(step, start, jnp.arange(MAX_STEPS))
    return total / (steps - LEFT_OUT), steps, lengths


step_sizes = longest / np.array([1, 5, 10, 50, 500])
results = jax.jit(jax.vmap(classic, in_axes=(None, 0)))(jax.random.key(1), step_sizes)

_, axes = plt.subplots(1, 5, figsize=(12, 2.8), sharey=True, layout="constrained")
for ax, step_size, (intercept, slope), steps, lengths in zip(axes, step_sizes, *results):
    answer = f"intercept {intercept:.3f}  slope {slope:.3f}" if steps > LEFT_OUT else "no average"
    remark = "  (never stopped)" if steps == MAX_STEPS else ""
    print(f"step {step_size:<6g} passes {np.ceil(steps / n):4.0f}  {answer}{remark}")
    ax.semilogy(np.arange(steps) / n, lengths[:steps], ".", markersize=1.5)
    ax.axhline(THRESHOLD, color="C2", linewidth=1)
    ax.set(title=f"step {step_size:g}", xlabel="passes")
axes[0].set_ylabel("one row's gradient")
print(f"least squares            intercept {best.intercept:.3f}  slope {best.coef[0]:.3f}")

# %% [markdown]
# The gradients form a band that never sinks to the threshold. Even the best line has residuals, so
# single rows keep pulling. The run stops when one point *happens* to lie on the current line, which
# says nothing about the others. Here it is over 300 shuffles.


# %%
@jax.jit
def many_shuffles(step_size):
    keys = jax.random.split(jax.random.key(0), 300)
    averages, steps, _ = jax.vmap(classic, in_axes=(0, None))(keys, step_size)
    return averages[:, 1], steps


stops, slopes = {}, {}
_, axes = plt.subplots(1, 2, figsize=(10, 3.2), sharex=True, layout="constrained")
for ax, step_size in zip(axes, (longest, longest / 50)):
    found, steps = map(np.asarray, many_shuffles(step_size))
    stops[step_size], slopes[step_size] = steps, found[steps > LEFT_OUT]
    print(
        f"step {step_size:g}: {np.mean(steps <= LEFT_OUT):.0%} had nothing to average, "
        f"{np.mean(steps == MAX_STEPS):.0%} never stopped; 5th, 50th and 95th percentiles of the "
        f"slope: {np.percentile(slopes[step_size], [5, 50, 95]).round(2)}"
    )
    ax.hist(slopes[step_size], np.sort(best.coef[0] * np.linspace(0, 1.2, 50)))
    ax.axvline(best.coef[0], color="C2", label="least squares")
    ax.set(title=f"step {step_size:g}", xlabel="slope at the stop", ylabel="shuffles")
    ax.legend()

# %% [markdown]
# `jaxreg.sgd` asks the whole data set instead. After each pass it computes the full gradient
# $g = He$. The RSS is $\tfrac12 e^\top He = \tfrac12 g^\top H^{-1} g$ above its minimum, and the
# run stops when that is under 0.01% of it.
#
# ## The noise floor
#
# With a constant step, SGD never settles. Along an eigenvector, a random row's gradient is $he$,
# with $h = \lambda/n$, plus a noise $\xi$ of mean 0 and some variance $\sigma^2$. So a step is
#
# $$e \leftarrow (1 - \eta h)\,e - \eta\,\xi .$$
#
# Independent variances add. The variance $s$ of $e$ is steady when what a step takes away equals
# what it brings in, $s = (1 - \eta h)^2 s + \eta^2\sigma^2$. For a short step that is at
#
# $$s \approx \frac{\eta\,\sigma^2}{2h}.$$
#
# So the RSS hovers above its minimum, on a *noise floor* in proportion to the step. `noise_floor`
# solves this balance exactly, for rows drawn independently, *with replacement*. We test it on
# standardised columns, where no valley keeps us waiting, with 500 runs side by side.

# %%
round_x, round_y = ((column - column.mean()) / column.std() for column in (x, y))
bowl, bottom = theory.analyse(round_x, round_y), jaxreg.least_squares(round_x, round_y)
round_A, RUNS, STEPS = jnp.column_stack([np.ones(n), round_x]), 500, 1500


def excess_of_runs(step_size, batch_size=1):
    """The RSS above its minimum, with a row for each step and a column for each run."""

    def step(thetas, key):
        rows = jax.random.randint(key, (RUNS, batch_size), 0, n)
        over_a_batch = jax.vmap(row_gradient, in_axes=(None, 0, 0))
        gradients = jax.vmap(over_a_batch)(thetas, round_A[rows], jnp.asarray(round_y)[rows])
        errors = thetas - np.hstack(bottom.params)
        return thetas - step_size * gradients.sum(1), n * (errors**2).sum(1)  # as H = 2nI

    keys = jax.random.split(jax.random.key(0), STEPS)
    return np.asarray(jax.lax.scan(step, jnp.zeros((RUNS, 2)), keys)[1])


floors = []
_, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
for ax, step_size in zip(axes, (0.05, 0.005)):
    excess, floor = excess_of_runs(step_size), bowl.noise_floor(step_size)
    floors.append((excess[STEPS // 2 :].mean(), floor))
    print("step {}: measured {:.3g}, predicted {:.3g}".format(step_size, *floors[-1]))
    ax.semilogy(excess[:, 0], color="C5", linewidth=0.6, label="one run")
    ax.semilogy(excess.mean(1), linewidth=2, label=f"mean of {RUNS} runs")
    ax.axhline(floor, color="black", linestyle="--", linewidth=1, label="predicted floor")
    ax.set(title=f"step {step_size}", xlabel="steps")
axes[0].set_ylabel("RSS above the minimum")
_ = axes[1].legend()

# %% [markdown]
# A tenth of the step has a tenth of the floor, and takes ten times as long to reach it.
#
# ## Batches
#
# A step can use a *minibatch* of $B$ rows. The mean of their gradients has the variance
# $\sigma^2/B$, so at one learning rate we predict a floor $B$ times lower.
#
# Mind the convention. Our loss is a sum, so jaxreg's `step_size` multiplies the batch's *summed*
# gradient, and a learning rate $\alpha$ on the mean is a `step_size` of $\eta = \alpha/B$. Holding
# `step_size` fixed would raise the learning rate with $B$, which undoes the gain and in the end
# diverges.

# %%
learning_rate, batch_sizes, tried = 0.05, np.arange(1, 17), (1, 4, 16)
for size in tried:
    excess = excess_of_runs(learning_rate / size, size)
    floors.append((excess[STEPS // 2 :].mean(), bowl.noise_floor(learning_rate / size, size)))

_, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
on_the_mean = [bowl.noise_floor(learning_rate / size, size) for size in batch_sizes]
on_the_sum = [bowl.noise_floor(learning_rate, size) for size in batch_sizes]
ax.loglog(batch_sizes, on_the_mean, label=f"{learning_rate} times the mean gradient")
ax.loglog(batch_sizes, on_the_sum, ":", color="C2", label=f"{learning_rate} times the sum")
ax.plot(tried, [measured for measured, _ in floors[-3:]], "o", color="C0", label="measured")
ax.set(xlabel="rows in a batch", ylabel="noise floor")
ax.set_xticks([1, 2, 4, 8, 16], labels=[1, 2, 4, 8, 16])
ax.tick_params(which="minor", labelbottom=False)
_ = ax.legend()

# %% [markdown]
# ## Getting under the floor
#
# Back in the valley, *averaging* the iterates cancels their noise. So does a step that shrinks by a
# *schedule*, if it shrinks slowly enough. The usual advice is to divide it by the step count,
# $\eta/k$. But after $K$ steps the flat direction has then shrunk by only
#
# $$\prod_{k=1}^K \Bigl(1 - \frac{1}{\tau k}\Bigr)
#   \approx \exp\Bigl(-\frac1\tau \sum_{k=1}^K \frac1k\Bigr) \approx K^{-1/\tau} .$$
#
# For the startups $\tau$ is 184, so after a million steps 93% of the error is left. A schedule
# should hold the step for about $\tau$ steps before it starts to decay.

# %%
options = dict(passes=100 * tau / n, sampling="replacement", history=True)
remedies = {
    "constant": run(step_size=longest, average=False, **options),
    "divided by k": run(step_size=lambda k: longest / (k + 1), average=False, **options),
    "divided by 1 + k / τ": run(
        step_size=lambda k: longest / (1 + k / tau), average=False, **options
    ),
    "constant, and averaged": run(step_size=longest, burn_in=5 * tau, **options),
}
ax = plot.convergence(remedies, minimum=best.rss)
plt.setp(ax.lines, linewidth=1)

flat = np.linalg.eigh(valley.hessian).eigenvectors[:, 0]
stalled, optimum = remedies["divided by k"], np.hstack(best.params)
left = flat @ (optimum - np.hstack(stalled.params)) / (flat @ optimum)
print(f"left by η / k: {left:.1%}, and predicted: {stalled.steps ** (-1 / tau):.1%}")

# %% [markdown]
# ## Try it
#
# Press "SGD" for the recipe's longest step, and "One step" to see a row pull the line to itself.
# Then draw the rows with replacement, and move the step size and the batch size. The dashed curve
# is the theory above, worked out for every step. While the iterates are averaged, it predicts their
# average.

# %%
jaxreg.explore(table[feature], table[target])

# %% [markdown]
# With no options, `sgd` standardises, reshuffles each pass, chooses its own steps and averages.

# %%
columns = table[feature], table[target]
fits = {
    "least squares": jaxreg.least_squares(*columns),
    "gradient descent": jaxreg.gradient_descent(*columns),
    "SGD": jaxreg.sgd(*columns, key=jax.random.key(0)),
}
ax = plot.lines(*columns, fits)
for name, fit in fits.items():
    print(f"{name:17} intercept {fit.intercept:9.2f}  slope {fit.coef[0]:.5f}  steps {fit.steps}")

# %% [markdown]
# ## Exercises
#
# **1.** On what data would the floor be zero? Would one row's gradient be a sound test there?
#
# <details><summary>Solution</summary>
#
# The floor is zero if all points lie on one line: at the optimum, no row pulls. The test is unsound
# even then, since a wrong line can still pass through one point.
#
# ```python
# assert theory.analyse(x, 1 + 2 * x, scale=False).noise_floor(longest) < 1e-20
# assert not row_gradient(np.array([y[0], 0.0]), A[0], y[0]).any()
# ```
#
# </details>
#
# **2.** Does reshuffling each pass give a lower floor than drawing with replacement?
#
# <details><summary>Solution</summary>
#
# It depends on the step. In a pass every row comes exactly once, so their pulls cancel, but only if
# the iterate still remembers the early ones. A short step does. A long one, such as 0.2 on the
# standardised columns, forgets within a few rows, and the two tie.
#
# ```python
# def gain_from_reshuffling(step_size):
#     options = dict(step_size=step_size, average=False, history="steps")
#     shuffled = run(400, round_x, round_y, sampling="reshuffle", **options)
#     return bowl.noise_floor(step_size) / (shuffled.history.rss[50 * n :].mean() - bottom.rss)
#
# assert gain_from_reshuffling(0.25 / n) > 3
# assert 0.7 < gain_from_reshuffling(0.2) < 1.4
# ```
#
# </details>
#
# ## The claim

# %%
assert np.allclose(mine, path)
assert np.median(stops[longest / 50]) < 50 * tau  # the classic stop comes far too early
assert np.median(slopes[longest / 50]) / best.coef[0] < 1 - 1 / np.e
for measured, predicted in floors:
    assert abs(measured / predicted - 1) < 0.05
assert abs(left - stalled.steps ** (-1 / tau)) < 0.05
assert remedies["constant, and averaged"].rss - best.rss < valley.noise_floor(longest) / 100
assert fits["SGD"].rss < 1.0001 * fits["least squares"].rss

if (feature, target) == ("R&D Spend", "Profit"):  # the exercise's own numbers
    assert np.allclose(step_sizes, [0.5, 0.1, 0.05, 0.01, 0.001])
    assert round(tau) == 184
