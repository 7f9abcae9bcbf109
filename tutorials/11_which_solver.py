# %% [markdown]
# # 8. Which solver when
#
# **With a billion rows, must we use SGD?**
#
# The usual argument: at 1 ms a row, one step of gradient descent takes 11 days. Let us count, and
# then measure. For $n$ rows and $d$ columns:
#
# | Solver | Work in a pass | Passes |
# | --- | --- | --- |
# | Closed form | $nd^2$, then $d^3$ once | 1, and more to refine |
# | Gradient descent | $nd$ | about $\kappa\ln(1/\epsilon)$, whatever $n$ is |
# | SGD | $nd$ | fewer as $n$ grows, down to 1 |
#
# SGD's error falls as $d$ over the number of rows *seen*, so a fixed accuracy needs a fixed number
# of rows, however many there are.
#
# ## Compile time and run time
#
# JAX compiles a function for each new shape of input, and returns before the work is done. So time
# the first call apart from the others, and wait for the result. The times below are from the
# machine that last ran this lesson.

# %%
import time

import jax
import matplotlib.pyplot as plt
import numpy as np

import jaxreg
from jaxreg.datasets import make_problem

key = jax.random.key(0)
solvers = {
    "closed form": jaxreg.least_squares,
    "gradient descent": jaxreg.gradient_descent,
    "SGD": lambda X, y: jaxreg.sgd(X, y, key=key),
}


def measure(solver, X, y):
    """The fit, the seconds of the first call, and those of the best of two more."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        fit = jax.block_until_ready(solver(X, y))
        seconds.append(time.perf_counter() - start)
    return fit, seconds[0], min(seconds[1:])


X, y, _ = make_problem(50, 1)
for name, solver in solvers.items():
    _, first, later = measure(solver, X, y)
    print(f"{name:17} first call {first:5.2f} s, later {1000 * later:5.1f} ms")

# %% [markdown]
# On a small table, compiling is all of a descent's cost. It pays off when a shape is used again and
# again. The closed form needs no `jax.grad`, so on NumPy arrays it compiles nothing.
#
# ## Rows and columns

# %%
rows, columns = (1_000, 30_000, 1_000_000), (10, 50, 250)
sweeps = {
    "rows, with 10 columns": {n: (n, 10) for n in rows},
    "columns, with 30,000 rows": {d: (30_000, d) for d in columns},
}
results = {}
_, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
for ax, (label, shapes) in zip(axes, sweeps.items()):
    for shape in shapes.values():
        X, y, _ = make_problem(*shape, condition_number=4)
        results[shape] = {name: measure(solver, X, y) for name, solver in solvers.items()}
    for name, colour in zip(solvers, ("#0072B2", "#D55E00", "#009E73")):
        seconds = [results[shape][name][2] for shape in shapes.values()]
        ax.loglog(list(shapes), seconds, "o-", color=colour, label=name)
    ax.set_xlabel(label)
axes[0].set_ylabel("seconds, once compiled")
axes[0].legend()

passes = {name: [int(results[n, 10][name][0].passes) for n in rows] for name in list(solvers)[1:]}
print("passes at", rows, "rows:", passes)

# %% [markdown]
# The closed form does more arithmetic in its pass, but as one matrix product, which processors run
# near their peak. A gradient pass mostly waits for memory. (With up to 256 columns, jaxreg's
# descents also factor the Hessian once, to choose a step and to know when to stop. So they beat the
# closed form only [on more columns](../docs/speed.md#which-solver-wins).)
#
# ## A billion rows
#
# The RSS depends on the data only through a small triangular matrix, and the triangles of two
# chunks merge into one. So the closed form needs one pass, and no more memory than a chunk.


# %%
def chunks(count, size=500_000):
    rng = np.random.default_rng(0)
    for _ in range(count):
        x = rng.random(size)
        yield x, 3 + 2 * x + (rng.random(size) - 0.5)


start = time.perf_counter()
line = jaxreg.least_squares_from_chunks(chunks(40))
per_row = (time.perf_counter() - start) / 20_000_000
print(f"20 million rows: intercept {line.intercept:.4f}, slope {line.coef[0]:.4f}")
print(f"{per_row * 1e9:.0f} ns a row with making them, so a billion take {per_row * 1e9:.0f} s")

# %% [markdown]
# A row costs nanoseconds, not a millisecond. The *exact* answer for a billion rows takes about as
# long as reading them; [the benchmarks](../docs/speed.md) run it in full.
#
# ## CPU or GPU
#
# Computation follows the data, so these NumPy arrays were fitted on the CPU. To use a GPU, pass JAX
# arrays, or run the cells inside `with jax.default_device("gpu")`. Expect one to help where there
# is much independent arithmetic on data that are already there: many columns, or thousands of fits
# under `vmap`. Expect it to lose on small tables and single-row SGD, where each tiny step waits for
# the last. NumPy input has to be copied over first, and is computed in float64, at which most
# consumer cards are slow.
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
assert max(passes["gradient descent"]) < 1.2 * min(passes["gradient descent"])
assert passes["SGD"][0] > passes["SGD"][-1] == 1
assert np.allclose(np.hstack(line.params), [3, 2], atol=1e-3)
