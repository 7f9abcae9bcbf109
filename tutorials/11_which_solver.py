# %% [markdown]
# # 11. Which solver when
#
# **With a billion rows, must we use SGD?**
#
# A common argument says yes: at 1 ms a row, one step of gradient descent would take 11 days. Let us
# count, and then measure. With 1,000 rows and 10 columns, the predictions $X\theta$ take 10,000
# multiplications. For $n$ rows and $d$ columns, a gradient is two products of the data with a
# vector, $X\theta$ and $X^\top r$, of $nd$ multiplications each. The closed form needs $X^\top X$,
# which has $d^2/2$ different entries of $n$ multiplications each, and then $d^3/6$ more to solve
# with it.
#
# | Solver | Multiplications in a pass | Passes |
# | --- | --- | --- |
# | Closed form | $nd^2/2$, then $d^3/6$ once | 1 |
# | Gradient descent | $2nd$ | about $\kappa\ln(1/\epsilon)$, whatever $n$ is |
# | Conjugate gradients | $2nd$ | about $\tfrac12\sqrt\kappa\ln(1/\epsilon)$ |
# | SGD | $2nd$ | fewer as $n$ grows, down to 1 |
#
# The average of SGD's iterates is about as good as an exact fit to the rows that it has seen. By
# lesson 9, a fit of $d$ parameters to $m$ rows is worse than the best by a fraction $d/m$. So a
# fixed accuracy needs a fixed number of rows, however many there are.

# %%
import time

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxreg
from jaxreg.datasets import make_problem

jax.config.update("jax_enable_x64", True)
plt.style.use("seaborn-v0_8-colorblind")

# %% tags=["data"]
table = jaxreg.datasets.load_startups()
feature, target = "R&D Spend", "Profit"

# %% [markdown]
# ## Compile time and run time
#
# JAX compiles a function for each new shape of input, and returns before the work is done. So time
# the first call apart from the others, and wait for the result. The times below are from the
# machine that last ran this lesson.

# %%
key = jax.random.key(0)
solvers = {
    "closed form": jaxreg.least_squares,
    "gradient descent": jaxreg.gradient_descent,
    "SGD": lambda X, y: jaxreg.sgd(X, y, key=key),
}


def measure(solver, *arguments):
    """The fit, the seconds of the first call, and those of the best of two more."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        fit = jax.block_until_ready(solver(*arguments))
        seconds.append(time.perf_counter() - start)
    return fit, seconds[0], min(seconds[1:])


columns = jaxreg.course.two_columns(table, feature, target)
for name, solver in solvers.items():
    _, first, later = measure(solver, *columns)
    print(f"{name:17} first call {first:5.2f} s, later {1000 * later:5.1f} ms")

# %% [markdown]
# On a small table, compiling is all of a descent's cost. It pays off when a shape is used again and
# again. The closed form needs no `jax.grad`, so on NumPy arrays it compiles nothing.
#
# ## Many rows: a fair race
#
# The library's descents would not race fairly here. On up to 256 columns they first *factor* the
# data, as the closed form does, so that their stop can be sure of its distance from the minimum.
# They can therefore never beat it. Their default stops also ask for different accuracies: ten
# digits of gradient descent, and only 0.01% of the RSS from SGD.
#
# So we race three bare solvers of our own, and give them one finishing line: an RSS within 0.01% of
# the minimum. We find by trial how many steps each descent needs, and time just those. SGD draws 64
# rows a step, and averages the second half of its iterates.


# %%
def loss(theta, A, y):
    return jnp.mean((y - A @ theta) ** 2)  # a mean, so that one step size suits any rows


@jax.jit
def closed_form(A, y):
    return jnp.linalg.solve(A.T @ A, A.T @ y)


@jax.jit
def gradient_descent(A, y, steps):
    def step(_, theta):
        return theta - 0.3 * jax.grad(loss)(theta, A, y)

    return jax.lax.fori_loop(0, steps, step, jnp.zeros(A.shape[1]))  # a compiled `for` loop


@jax.jit
def sgd(A, y, steps):
    def step(k, state):
        theta, total = state
        new_key = jax.random.fold_in(key, k)  # other random numbers for each step
        rows = jax.random.randint(new_key, BATCH_SIZE, 0, len(y))
        theta = theta - 0.1 * jax.grad(loss)(theta, A[rows], y[rows])
        return theta, total + jnp.where(k >= steps // 2, theta, 0)

    _, total = jax.lax.fori_loop(0, steps, step, (jnp.zeros(A.shape[1]), jnp.zeros(A.shape[1])))
    return total / (steps - steps // 2)


def steps_to_finish(descend, A, y):
    steps, finishing_line = 8, 1.0001 * loss(closed_form(A, y), A, y)
    while loss(descend(A, y, steps), A, y) > finishing_line:
        steps = int(1.3 * steps)
    return steps


# %% [markdown]
# By the table, more rows should cost gradient descent no more passes. With 11 parameters, the
# intercept among them, SGD should need $11/0.0001 = 110{,}000$ rows in its average. That is the
# second half of its run, so it draws 220,000 in all, whether that is 200 passes or a fifth of one.

# %%
BATCH_SIZE, sizes = 64, (1_000, 30_000, 1_000_000)
passes, seconds = {name: [] for name in solvers}, {name: [] for name in solvers}
for n in sizes:
    X, y, _ = make_problem(n, 10, condition_number=4)
    A, y = jnp.column_stack([np.ones(n), X]), jnp.asarray(y)
    passes["closed form"].append(1)
    seconds["closed form"].append(measure(closed_form, A, y)[2])
    for name, descend, rows in (
        ("gradient descent", gradient_descent, n),
        ("SGD", sgd, BATCH_SIZE),
    ):
        steps = steps_to_finish(descend, A, y)
        passes[name].append(steps * rows / n)
        seconds[name].append(measure(descend, A, y, steps)[2])
rows_drawn = np.multiply(passes["SGD"], sizes)
print("passes of gradient descent:", *(f"{count:.0f} " for count in passes["gradient descent"]))
print("rows that SGD drew:", *(f"{count:,.0f} " for count in rows_drawn))

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for name in solvers:
    left.loglog(sizes, passes[name], "o-", label=name)
    right.loglog(sizes, seconds[name], "o-")
left.set(xlabel="rows, with 10 columns", ylabel="passes")
right.set(xlabel="rows, with 10 columns", ylabel="seconds, once compiled")
_ = left.legend()

# %% [markdown]
# SGD's time hardly grows with the rows, so with enough of them it wins this race. But it wins only
# because the finishing line is near. Each further digit of the RSS costs it ten times the rows, and
# costs the closed form nothing.

# %% [markdown]
# ## A billion rows
#
# The closed form needs only the sums $A^\top A$ and $A^\top y$, and a sum can be taken a chunk at a
# time. So it needs one pass, and no more memory than a chunk.


# %%
def chunks(count, size=500_000):
    rng = np.random.default_rng(0)
    for _ in range(count):
        x = rng.random(size)
        yield x, 3 + 2 * x + (rng.random(size) - 0.5)


gram, moments = np.zeros((2, 2)), np.zeros(2)
for x, y in chunks(40):
    A = np.column_stack([np.ones(len(x)), x])
    gram, moments = gram + A.T @ A, moments + A.T @ y
mine = np.linalg.solve(gram, moments)

# %% [markdown]
# The library merges lesson 3's triangles $R$ in place of the sums, which keeps more digits.

# %%
start = time.perf_counter()
line = jaxreg.least_squares_from_chunks(chunks(40))
per_row = (time.perf_counter() - start) / 20_000_000
print(f"20 million rows: intercept {line.intercept:.4f}, slope {line.coef[0]:.4f}")
print(f"{per_row * 1e9:.0f} ns a row with making them, so a billion take {per_row * 1e9:.0f} s")

# %% [markdown]
# A row costs nanoseconds, not a millisecond. The *exact* answer for a billion rows takes about as
# long as reading them.
#
# ## Many columns: a race that a descent wins
#
# The closed form's pass costs $d/4$ gradients. So conjugate gradients do less arithmetic once $d$
# is over four times their steps. On the clock they need more columns than that, because a matrix
# product runs near the processor's peak, while a gradient mostly waits for memory.
#
# Both widths are over 256 columns, so here the library's descent factors nothing. The true
# coefficients are all 1, and there is no noise, so we can see that the two finish at about the same
# accuracy.
#
# These arrays are made by JAX, in float32, on its default device. That is a GPU if you have one,
# and the race then has four times the rows and the columns. Computation follows the data, so the
# fits run there too.

# %%
device = jnp.zeros(()).device
size = 1 if device.platform == "cpu" else 4
n, columns = 12_000 * size, (300 * size, 3_000 * size)
racers = {"closed form": jaxreg.least_squares, "conjugate gradients": jaxreg.conjugate_gradient}
print("on", device.device_kind)

race = {}
_, axes = plt.subplots(1, 2, figsize=(10, 2.2), sharey=True, layout="constrained")
for ax, d in zip(axes, columns):
    X = jax.random.normal(key, (n, d), jnp.float32)
    fits, _, seconds = zip(*(measure(solver, X, X.sum(1)) for solver in racers.values()))
    race[d] = dict(zip(racers, fits))
    ax.bar_label(ax.barh(list(racers), seconds, color=["C0", "C3"]), fmt="%.3f", padding=3)
    ax.set(title=f"{n:,} rows of {d:,} columns", xlabel="seconds, once compiled")
    ax.margins(x=0.2)
    print(
        f"{d} columns: the closed form costs {d / 4:.0f} gradients, against {fits[1].steps} steps"
    )
    print("  largest errors:", *(f"{abs(fit.coef - 1).max():.0e}" for fit in fits))

# %% [markdown]
# These columns are independent, so $\kappa$ is small. Correlation would add steps, and cost the
# closed form nothing.
#
# ## CPU or GPU
#
# Expect a GPU to help where there is much independent arithmetic on data that are already there:
# many columns, or thousands of fits under `vmap`. Expect it to lose on small tables and single-row
# SGD, where each tiny step waits for the last. jaxreg fits NumPy arrays on the CPU, in float64.
#
# ## So, which?
#
# - For the RSS, the **closed form**: in memory, in chunks or over devices.
# - For the RSS on thousands of columns, **conjugate gradients**.
# - For another loss, **gradient descent** or L-BFGS.
# - For another loss on very many rows, when a few digits will do, **SGD**.
#
# ## Exercises
#
# **1.** Raise the condition number from 4 to 400. How many more steps will gradient descent take?
#
# <details><summary>Solution</summary>
#
# About 100 times as many. The closed form does not notice.
#
# ```python
# easy, hard = (make_problem(1000, 10, condition_number=k)[:2] for k in (4, 400))
# assert 50 < jaxreg.gradient_descent(*hard).steps / jaxreg.gradient_descent(*easy).steps < 200
# ```
#
# </details>
#
# **2.** Does the order of the chunks matter?
#
# <details><summary>Solution</summary>
#
# No, as the RSS is a sum.
#
# ```python
# parts = list(chunks(3))
# forward, backward = (jaxreg.least_squares_from_chunks(p) for p in (parts, parts[::-1]))
# assert np.allclose(forward.coef, backward.coef, rtol=1e-12)
# ```
#
# </details>
#
# ## The claim
#
# Times vary from one machine to the next, so we assert the counts behind them.

# %%
assert max(passes["gradient descent"]) < 2 * min(passes["gradient descent"])
assert (abs(np.log10(rows_drawn / 220_000)) < 0.6).all()
assert np.allclose(np.hstack(line.params), mine, rtol=1e-10)
assert np.allclose(mine, [3, 2], atol=1e-3)

exact, descent = race[columns[-1]].values()
assert descent.coef.devices() == {device}
assert all(jnp.allclose(fit.coef, 1, atol=1e-4) for fit in (exact, descent))
assert 10 * descent.steps < columns[-1] / 4  # under a tenth of the arithmetic
