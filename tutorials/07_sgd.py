# %% [markdown]
# # 7. Stochastic gradient descent
#
# **If each step looks at only one row, how do we know when to stop?**
#
# On lesson 1's three points, the line $1 + x$ had the residuals 0, 1 and 1. Each row has its own
# gradient, that of its own squared residual: $(0, 0)$, $(-2, -2)$ and $(-2, -4)$. They add up to
# the whole gradient, $(-4, -6)$. Any one of them is a rough guess at a third of it, for a third of
# the work.
#
# In general the RSS is a sum over rows, and so is its gradient. For a row drawn at random, the mean
# of its gradient $g_i$ is the whole gradient over $n$, so it points the right way on average.
# Stepping against it is *stochastic gradient descent*, or SGD. Seeing $n$ rows is one *pass* over
# the data, also called an *epoch*.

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
# Write a row as $a_i = (1, x_i)$, so that $g_i = -2r_i a_i$. Take the point $(1, 3)$, with
# $a_i = (1, 1)$ and the residual 1. A step of size 0.25 adds $(0.5, 0.5)$ to the parameters, which
# raises the line there by 1: right through the point.
#
# In general a step multiplies the row's residual by $1 - 2\eta\lVert a_i\rVert^2$, and so meets the
# point at $\eta = 1/(2\lVert a_i\rVert^2)$. That is the longest step worth trying. On columns of
# length 1 each $x_i$ is small, so it is about 0.5.

# %%
raw_x, raw_y = jaxreg.course.two_columns(table, feature, target)
x, y = (column.to_numpy() / np.linalg.norm(column) for column in (raw_x, raw_y))
n, longest, rng = len(x), 0.5, np.random.default_rng(0)
best, valley = jaxreg.least_squares(x, y), theory.analyse(x, y, scale=False)


def loss(theta, x, y):
    """The RSS of any rows: all of them, a few, or one."""
    return jnp.sum((y - theta[0] - theta[1] * x) ** 2)


gradient_of_loss = jax.jit(jax.grad(loss))


def descend(rows, step_size, start=(0.0, 0.0)):
    path = [np.array(start)]
    for i in rows:
        path.append(path[-1] - step_size * np.asarray(gradient_of_loss(path[-1], x[i], y[i])))
    return np.array(path)


# %% [markdown]
# On average a step is one of gradient descent with the step size $\eta/n$. By lesson 4, it
# multiplies the flat part of the error by $1 - \eta\lambda_{\min}/n$. We write that as
# $1 - 1/\tau$, since $\tau$ steps then shrink that part by a factor of about 2.7. For the startups
# $\tau = 50/(0.5 \times 0.543) = 184$, and we run for a few times that.
#
# We shuffle the rows once, and go round them. The library does the same if we hand it the shuffled
# rows and ask for them `"in_order"`. Its later runs draw their own rows, from a *key*, which is
# JAX's seed.


# %%
def run(passes, x=x, y=y, **options):
    fixed = dict(key=jax.random.key(0), batch_size=1, scale=False, rtol=0, throw=False)
    return jaxreg.sgd(x, y, max_passes=int(np.ceil(passes)), **fixed, **options)


tau = n / (longest * valley.eigenvalues[0])
order, passes = rng.permutation(n), int(np.ceil(4 * tau / n))
mine = descend(np.tile(order, passes), longest)
plain = dict(step_size=longest, average=False, history="steps")
library = run(passes, x[order], y[order], sampling="in_order", **plain)

smooth = valley.iterate(np.arange(len(mine)), longest / n)
ax = plot.contours(x, y, {"its mean, gradient descent": smooth, f"SGD, step {longest}": library})

# %% [markdown]
# Each step throws the line across the valley to meet one point. The drift along the valley is what
# they have in common.
#
# We are going to take millions of steps, so let us compile the loop.
# `jax.lax.scan(step, state, items)` is a `for` loop over the items, in which `step` returns the new
# state and something to record. We record each iterate, and the length of the gradient that led to
# it.


# %%
@jax.jit
def descend_quickly(rows, step_size, x=x, y=y):
    def step(theta, row):
        gradient = jax.grad(loss)(theta, *row)
        theta = theta - step_size * gradient
        return theta, (theta, jnp.linalg.norm(gradient))

    _, records = jax.lax.scan(step, jnp.zeros(2), (jnp.asarray(x)[rows], jnp.asarray(y)[rows]))
    return records


# %% [markdown]
# ## A tempting stop, and why it fails
#
# Gradient descent stopped when its gradient was short. The exercise that we followed in lesson 4
# goes on to do the same for SGD, by this recipe:
#
# 1. Shuffle the rows once, and start from zero.
# 2. Go round them, one step for each.
# 3. Stop when a row's gradient is shorter than $10^{-4}$.
# 4. Average all but the first 200 iterates, and count the passes.
#
# To try it, we run for a long time, and then look for where it would have stopped.

# %%
THRESHOLD, LEFT_OUT, MAX_STEPS = 1e-4, 200, 30_000


def recipe(step_size):
    """The slope that it finds, and the gradients' lengths up to its stop."""
    rows = np.resize(rng.permutation(n), MAX_STEPS)  # one order, again and again
    path, lengths = map(np.asarray, descend_quickly(rows, step_size))
    is_short = lengths < THRESHOLD
    steps = is_short.argmax() + 1 if is_short.any() else MAX_STEPS
    return (path[LEFT_OUT:steps, 1].mean() if steps > LEFT_OUT else np.nan), lengths[:steps]


_, axes = plt.subplots(1, 5, figsize=(12, 2.8), sharey=True, layout="constrained")
for ax, step_size in zip(axes, (0.5, 0.1, 0.05, 0.01, 0.001)):
    slope, lengths = recipe(step_size)
    answer = "nothing to average" if np.isnan(slope) else f"slope {slope:.3f}"
    remark = "  (never stopped)" if len(lengths) == MAX_STEPS else ""
    print(f"step {step_size:<6g} passes {np.ceil(len(lengths) / n):4.0f}  {answer}{remark}")
    ax.semilogy(np.arange(len(lengths)) / n, lengths, ".", markersize=1.5)
    ax.axhline(THRESHOLD, color="C2", linewidth=1)
    ax.set(title=f"step {step_size:g}", xlabel="passes")
axes[0].set_ylabel("one row's gradient")
print(f"least squares            slope {best.coef[0]:.3f}")

# %% [markdown]
# The gradients form a band that never sinks to the threshold. Even the best line has residuals, so
# single rows keep pulling. The run stops when one point *happens* to lie on the current line, which
# says nothing about the others. Even a run that never stops is off, since one fixed order pulls the
# average the same way in every pass. Here it is over 300 shuffles.

# %%
slopes = {}
_, axes = plt.subplots(1, 2, figsize=(10, 3.2), sharex=True, layout="constrained")
for ax, step_size in zip(axes, (0.5, 0.01)):
    trials = (recipe(step_size) for _ in range(300))
    found, steps = np.transpose([(slope, len(lengths)) for slope, lengths in trials])
    slopes[step_size] = found[steps > LEFT_OUT]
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
# ## The stops that people use
#
# A sound stop must listen to many rows. Three are common, and none needs more than the loss.
#
# - **A budget.** Fix the number of passes beforehand. This is how most large networks are trained.
# - **A plateau of the training loss.** Watch the loss after each pass. It is noisy, so one bad pass
#   means little: stop when it has not set a new record for some number of passes, the *patience*.
# - **Early stopping.** The same, but watch the loss on rows that are *held out* of the steps. This
#   also ends a run that has begun to fit noise, which is the subject of lesson 9.
#
# With either of the last two, keep the iterate that set the record.


# %%
def until_no_progress(stepped_on, watched, step_size, patience):
    """The best iterate on the `watched` rows, and their loss after each pass."""
    thetas, losses = [np.zeros(2)], [loss(np.zeros(2), x[watched], y[watched])]
    while len(losses) - 1 - np.argmin(losses) < patience:
        thetas.append(descend(rng.permutation(stepped_on), step_size, start=thetas[-1])[-1])
        losses.append(float(loss(thetas[-1], x[watched], y[watched])))
    return thetas[np.argmin(losses)], np.array(losses)


held_out, others = order[: n // 4], order[n // 4 :]
stopped = {
    "the training loss": until_no_progress(order, order, step_size=0.2, patience=10),
    "held-out rows": until_no_progress(others, held_out, step_size=0.2, patience=10),
}
_, axes = plt.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
for ax, (name, (theta, losses)) in zip(axes, stopped.items()):
    print(f"watching {name}: stopped after {len(losses) - 1} passes, slope {theta[1]:.3f}")
    ax.semilogy(np.arange(1, len(losses)), losses[1:], ".-", linewidth=1)
    ax.plot(losses.argmin(), losses.min(), "o", color="C2", label="the record")
    ax.set(title=f"Watching {name}", xlabel="passes", ylabel="RSS of the watched rows")
    ax.legend()

# %% [markdown]
# These stops notice that progress has ended, and cannot tell how far off the minimum still is. For
# the RSS we can. The full gradient is $g = He$, so the RSS is
# $\tfrac12 e^\top He = \tfrac12 g^\top H^{-1} g$ above its minimum. `jaxreg.sgd` computes that
# after each pass, and stops when it is under 0.01% of the RSS. That needs the Hessian's inverse,
# which is a luxury of small linear problems.
#
# ## The noise floor
#
# Why does progress end? Fit just a constant $\theta$ to the two values $-1$ and $+1$. The best
# $\theta$ is 0, but even there a row's gradient is $+2$ or $-2$, so a step of size 0.05 kicks
# $\theta$ by 0.1. Each later step takes back a tenth of the error, and adds a new kick. With a
# constant step size, SGD never settles.
#
# In general, along an eigenvector, a random row's gradient is $he$, with $h = \lambda/n$, plus a
# noise $\xi$ of mean 0 and some variance $\sigma^2$. So a step is
#
# $$e \leftarrow (1 - \eta h)\,e - \eta\,\xi .$$
#
# If the rows are drawn independently, *with replacement*, the variances of those two terms add. The
# variance $s$ of $e$ is steady when a step takes away what it brings in,
# $s = (1 - \eta h)^2 s + \eta^2\sigma^2$. For a short step $(\eta h)^2$ is negligible, which leaves
#
# $$s \approx \frac{\eta\,\sigma^2}{2h}.$$
#
# The RSS is $\tfrac12\lambda e^2$ above its minimum, which on average is
# $\tfrac12 nhs = n\eta\sigma^2/4$. Adding up the directions, the RSS hovers on a *noise floor* in
# proportion to the step size:
#
# $$\text{floor} \approx \frac{\eta}{4} \sum_i \lVert g_i\rVert^2, \quad
#   \text{with each } g_i \text{ taken at the optimum.}$$
#
# We test it on standardised columns, where no valley keeps us waiting. `jax.vmap` turns a function
# of one thing into a function of many: here it gives every row's gradient, and then 500 runs side
# by side. Its `in_axes` says, for each argument, along which axis the many lie, or `None` if all
# share it.

# %%
round_x, round_y = ((column - column.mean()) / column.std() for column in (x, y))
bowl, bottom = theory.analyse(round_x, round_y), jaxreg.least_squares(round_x, round_y)
RUNS, STEPS = 500, 1500

gradient_of_each_row = jax.vmap(jax.grad(loss), in_axes=(None, 0, 0))
pulls = gradient_of_each_row(np.hstack(bottom.params), round_x, round_y)


def excess_of_runs(step_size, batch_size=1):
    """The RSS above its minimum, with a row for each step and a column for each run."""
    draws = rng.integers(n, size=(RUNS, STEPS, batch_size))
    paths, _ = jax.vmap(lambda rows: descend_quickly(rows, step_size, round_x, round_y))(draws)
    errors = np.asarray(paths) - np.hstack(bottom.params)
    return n * (errors**2).sum(-1).T  # as H = 2nI


floors, derived = [], []
_, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
for ax, step_size in zip(axes, (0.05, 0.005)):
    excess = excess_of_runs(step_size)
    measured, exact = excess[STEPS // 2 :].mean(), bowl.noise_floor(step_size)
    floors.append((measured, exact))
    derived.append(step_size / 4 * (pulls**2).sum())
    print(f"step {step_size}: measured {measured:.3g}, ours {derived[-1]:.3g}, exact {exact:.3g}")
    ax.semilogy(excess[:, 0], color="C5", linewidth=0.6, label="one run")
    ax.semilogy(excess.mean(1), linewidth=2, label=f"mean of {RUNS} runs")
    ax.axhline(derived[-1], color="black", linestyle="--", linewidth=1, label="our formula")
    ax.set(title=f"step {step_size}", xlabel="steps")
axes[0].set_ylabel("RSS above the minimum")
_ = axes[1].legend()

# %% [markdown]
# A tenth of the step has a tenth of the floor, and takes ten times as long to reach it. Our formula
# is a little low for the longer step. We dropped $(\eta h)^2$, and we took the noise at the
# optimum, though it grows as the line strays from there. The "exact" figure is from `noise_floor`,
# in `jaxreg.theory`, which keeps both.
#
# ## Batches
#
# The mean of four rows' gradients has a quarter of the variance of one. So a step can use a
# *minibatch* of $B$ rows, whose mean gradient has the variance $\sigma^2/B$, so at one learning
# rate we predict a floor $B$ times lower.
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
# The explorer opens on SGD with the longest step, and its average. Press "One step" to see a row
# pull the line to itself. Then draw the rows with replacement, and move the step size and the batch
# size. The dashed curve is the theory above, worked out for every step. While the iterates are
# averaged, it predicts their average.

# %%
jaxreg.explore(
    raw_x, raw_y, scaling="length", step_size=longest, batch_size=1, sampling="once", average=True
)

# %% [markdown]
# With no options, `sgd` standardises, reshuffles each pass, chooses its own steps and averages.

# %%
columns = raw_x, raw_y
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
# assert not gradient_of_loss(np.array([y[0], 0.0]), x[0], y[0]).any()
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
assert np.allclose(mine, np.column_stack(library.history.params))
assert np.allclose(mine[1:], descend_quickly(np.tile(order, passes), longest)[0])
assert np.median(slopes[0.01]) / best.coef[0] < 2 / 3  # the tempting stop comes far too early
assert stopped["the training loss"][1].min() - best.rss < valley.noise_floor(0.2)
assert derived[0] < floors[0][1]
assert np.isclose(derived[1], floors[1][1], rtol=0.1)
for measured, predicted in floors:
    assert abs(measured / predicted - 1) < 0.05
assert abs(left - stalled.steps ** (-1 / tau)) < 0.05
assert remedies["constant, and averaged"].rss - best.rss < valley.noise_floor(longest) / 100
assert fits["SGD"].rss < 1.0001 * fits["least squares"].rss

if (feature, target) == ("R&D Spend", "Profit"):  # the figures in the text
    assert round(tau) == 184
