# %% [markdown]
# # 5. Stochastic gradient descent
#
# **If each step looks at only one row, how do we know when to stop?**
#
# The RSS is a sum over rows, and so is its gradient. One row's term,
# $g_i = -2\,r_i\,(1, x_i)$, costs $n$ times less than the whole and points the right way on
# average.
#
# ## The classic recipe
#
# 1. Shuffle the rows once, and start from zero.
# 2. Go round them, taking the step $\theta \leftarrow \theta - \eta\,g_i$ for each.
# 3. Stop when a row's gradient is shorter than $10^{-4}$.
# 4. Average all but the first 200 iterates, and count the passes.
#
# A Python loop would be slow for what follows. `jax.lax.scan(step, state, items)` is a `for` loop
# that compiles: `step` returns the new state and something to record. Its length is fixed, so we
# run 2,000 passes and then look up where the recipe would have stopped.

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxreg
from jaxreg import Params, plot, theory

jax.config.update("jax_enable_x64", True)

table = jaxreg.datasets.load_startups()
x, y = (table[name].to_numpy() / np.linalg.norm(table[name]) for name in ("R&D Spend", "Profit"))
best, n = jaxreg.least_squares(x, y), len(x)


def row_loss(theta, x_i, y_i):
    return jaxreg.rss(Params(theta[0], theta[1:]), x_i[None], y_i[None])


@jax.jit
def classic(key, step_size):
    def step(theta, row):
        gradient = jax.grad(row_loss)(theta, *row)
        theta = theta - step_size * gradient
        return theta, (theta, jnp.linalg.norm(gradient))

    rows = jax.random.permutation(key, jnp.column_stack([x, y]))  # randomness needs an explicit key
    _, (path, lengths) = jax.lax.scan(step, jnp.zeros(2), jnp.tile(rows, (2000, 1)))
    steps = jnp.where((lengths < 1e-4).any(), (lengths < 1e-4).argmax() + 1, len(path))
    kept = (jnp.arange(len(path)) >= 200) & (jnp.arange(len(path)) < steps)
    return kept @ path / kept.sum(), steps, lengths


# %%
_, axes = plt.subplots(1, 5, figsize=(12, 2.8), sharey=True, layout="constrained")
for ax, step_size in zip(axes, (0.5, 0.1, 0.05, 0.01, 0.001)):
    (intercept, slope), steps, lengths = classic(jax.random.key(1), step_size)
    passes = -(-steps // n)
    print(f"step {step_size:<6} passes {passes:4}  intercept {intercept:.3f}  slope {slope:.3f}")
    ax.semilogy(np.arange(steps) / n, lengths[:steps], ".", markersize=1.5, color="#0072B2")
    ax.axhline(1e-4, color="#D55E00", linewidth=1)
    ax.set(title=f"step {step_size}", xlabel="passes")
axes[0].set_ylabel("one row's gradient")
print(f"least squares            intercept {best.intercept:.3f}  slope {best.coef[0]:.3f}")

# %% [markdown]
# ## The stopping rule fails
#
# The gradients form a band that never sinks to the threshold. Even the best line has residuals, so
# single rows keep pulling. The run stops when one point *happens* to lie on the current line, which
# says nothing about the other 49. Repeat it over 300 shuffles: `jax.lax.map` runs a function on
# each key. Some runs stop before there is anything to average, and some use up all 2,000 passes.

# %%
keys = jax.random.split(jax.random.key(0), 300)
slopes = {}
_, axes = plt.subplots(1, 2, figsize=(10, 3.2), sharex=True, layout="constrained")
for ax, step_size in zip(axes, (0.5, 0.01)):
    thetas, steps = jax.lax.map(lambda key, s=step_size: classic(key, s)[:2], keys)
    slopes[step_size] = np.array(thetas[:, 1])[steps > 200]
    print(
        f"step {step_size}: {np.mean(steps <= 200):.0%} had nothing to average, "
        f"{np.mean(steps == 2000 * n):.0%} never stopped; 5th, 50th and 95th percentiles of the "
        f"slope: {np.percentile(slopes[step_size], [5, 50, 95]).round(2)}"
    )
    ax.hist(slopes[step_size], np.linspace(0, 0.75, 50), color="#0072B2")
    ax.axvline(best.coef[0], color="#D55E00", label="least squares")
    ax.set(title=f"step {step_size}", xlabel="slope at the stop", ylabel="shuffles")
    ax.legend()

# %% [markdown]
# `jaxreg.sgd` asks the whole data set instead. After each pass it computes the full gradient $g$.
# On a quadratic, the RSS is exactly $\tfrac12 g^\top H^{-1} g$ above its minimum, and the run stops
# when that is under 0.01% of it.
#
# ## The noise floor
#
# With a constant step, SGD never settles. Along an eigenvector, with $h = \lambda/n$ and noise
# $\xi$ of variance $\sigma^2$, a step is roughly $e \leftarrow (1 - \eta h)\,e + \eta\xi$. The
# variance of $e$ is steady when $v = (1 - \eta h)^2 v + \eta^2\sigma^2$, that is, at
#
# $$v \approx \frac{\eta\,\sigma^2}{2h}.$$
#
# So the RSS hovers above its minimum, in proportion to the step. `noise_floor` solves that balance
# exactly, for rows drawn with replacement.

# %%
problem = theory.analyse(x, y, scale=False)


def run(passes, **options):
    options = dict(batch_size=1, sampling="replacement", average=False, rtol=0) | options
    fixed = dict(key=jax.random.key(0), scale=False, history=True, throw=False)
    return jaxreg.sgd(x, y, max_passes=passes, **fixed, **options)


floors = {}
_, ax = plt.subplots(figsize=(6.4, 4), layout="constrained")
for step_size, colour in ((0.5, "#0072B2"), (0.05, "#D55E00")):
    excess = run(50_000, step_size=step_size).history.rss - best.rss
    floors[step_size] = excess[500:].mean(), problem.noise_floor(step_size)
    print("step {}: measured {:.3g}, predicted {:.3g}".format(step_size, *floors[step_size]))
    ax.semilogy(excess[:400], color=colour, linewidth=0.7, label=f"step {step_size}")
    ax.axhline(floors[step_size][1], color="black", linestyle="--", linewidth=1)
ax.set(xlabel="passes over the data", ylabel="RSS above the minimum")
_ = ax.legend(title="dashes: predicted floor")

# %% [markdown]
# ## Getting under the floor
#
# *Averaging* the iterates cancels the noise. So does a step that shrinks, if it shrinks slowly
# enough. The usual advice is to divide it by the iteration count, $\eta/k$. But the flat direction
# then shrinks by only
#
# $$\prod_k \Bigl(1 - \frac{\eta h}{k}\Bigr) \approx k^{-\eta h},$$
#
# and here $\eta h \approx 0.005$. After a million steps, 93% of the error is left. A schedule
# should hold the step for about $1/(\eta h)$ steps before it starts to decay.

# %%
remedies = {
    "constant 0.5": run(400, step_size=0.5),
    "0.5 / k": run(400, step_size=lambda k: 0.5 / (k + 1)),
    "0.5 / (1 + k / 200)": run(400, step_size=lambda k: 0.5 / (1 + k / 200)),
    "constant 0.5, averaged": run(400, step_size=0.5, average=True, burn_in=1000),
}
ax = plot.convergence(remedies, minimum=best.rss)

# %% [markdown]
# ## Batches
#
# A step can sum the gradients of $B$ rows. A pass then makes the same progress in $B$ times fewer
# steps, which vector hardware does far faster. The floor rises slowly, and then without bound as
# $\eta B/n$ nears the limit of lesson 3.

# %%
batch_sizes = np.arange(1, 21)
_, ax = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
ax.semilogy(
    batch_sizes, [problem.noise_floor(0.05, b) for b in batch_sizes], "k--", label="predicted"
)
for size in (1, 5, 10, 17):
    excess = run(10_000, step_size=0.05, batch_size=size).history.rss[500:] - best.rss
    ax.plot(size, excess.mean(), "o", color="#0072B2", label="measured" if size == 1 else None)
ax.set(xlabel="rows in a batch, at step 0.05", ylabel="noise floor", xticks=[1, 5, 10, 15, 20])
_ = ax.legend()

# %% [markdown]
# ## Side by side
#
# With no options, `sgd` standardises, reshuffles each pass, chooses its own steps and averages.

# %%
spend, profit = table["R&D Spend"], table["Profit"]
fits = {
    "least squares": jaxreg.least_squares(spend, profit),
    "gradient descent": jaxreg.gradient_descent(spend, profit),
    "SGD": jaxreg.sgd(spend, profit, key=jax.random.key(0)),
}
ax = plot.lines(spend, profit, fits)
for name, fit in fits.items():
    print(f"{name:17} intercept {fit.intercept:9.2f}  slope {fit.coef[0]:.5f}  steps {fit.steps}")

# %% [markdown]
# ## Exercises
#
# **1.** On what data would one row's gradient be a sound test, and the floor be zero?
#
# <details><summary>Solution</summary>
#
# The floor is zero if all points lie on one line: at the optimum, no row pulls. The test is unsound
# even then, since a wrong line can still pass through one point.
#
# ```python
# assert theory.analyse(x, 1 + 2 * x, scale=False).noise_floor(0.5) < 1e-20
# assert not jax.grad(row_loss)(jnp.array([y[0], 0.0]), x[0], y[0]).any()
# ```
#
# </details>
#
# **2.** Does reshuffling each pass do better or worse than drawing with replacement?
#
# <details><summary>Solution</summary>
#
# Better. Every row comes exactly once, so over a pass their pulls nearly cancel.
#
# ```python
# shuffled = run(5000, step_size=0.05, sampling="reshuffle").history.rss[500:] - best.rss
# assert shuffled.mean() < floors[0.05][0]
# ```
#
# </details>
#
# ## The claim

# %%
assert np.median(slopes[0.01]) < 0.5 * best.coef[0]  # the classic stop is far too early
for measured, predicted in floors.values():
    assert abs(measured / predicted - 1) < 0.05
assert remedies["0.5 / k"].coef[0] < 0.5 * best.coef[0]
assert remedies["constant 0.5, averaged"].rss - best.rss < floors[0.5][1] / 100
assert abs(fits["SGD"].coef[0] / fits["least squares"].coef[0] - 1) < 0.005
