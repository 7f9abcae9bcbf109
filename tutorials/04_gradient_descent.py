# %% [markdown]
# # 4. Gradient descent
#
# **Why does a step size of 0.01 arrive, when 0.1 explodes?**
#
# Most losses have no closed form, so we need a method that uses only the gradient $g$. A small move
# $m$ changes the loss by about $g \cdot m$, and of all moves of one length, that is most negative
# for the one straight against $g$. So repeat
#
# $$\theta \leftarrow \theta - \eta\,\nabla\,\mathrm{RSS}(\theta).$$
#
# This is *gradient descent*. The number $\eta$ is the *step size*. Machine learning calls it the
# *learning rate*, though usually of a loss that is a mean, where ours is a sum. Each $\theta$ on
# the way is an *iterate*.

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxreg
from jaxreg import Params, plot, theory

jax.config.update("jax_enable_x64", True)
plt.style.use("seaborn-v0_8-colorblind")

# %% tags=["data"]
table = jaxreg.datasets.load_startups()
feature, target = "R&D Spend", "Profit"

# %% [markdown]
# Many people first meet it in a classic exercise on a table like this, which we call *the
# exercise*. It starts from zero, tries the steps 0.01 and 0.1, and stops when the gradient is
# shorter than $10^{-4}$. We let `jaxreg.theory` pick the two steps, so that they behave alike on
# any table. By the end you will know how it does.

# %%
x, y = (table[name].to_numpy() / np.linalg.norm(table[name]) for name in (feature, target))
problem = theory.analyse(x, y, scale=False)

short, long = (float(f"{share * problem.max_step:.1g}") for share in (0.5, 5))
tolerance = 1e-4
max_steps = 2 * problem.steps_needed(short, atol=tolerance)
print("step sizes:", short, "and", long)

# %% [markdown]
# ## The loop
#
# Write it yourself before you read on.


# %%
def loss(theta):
    return jaxreg.rss(Params(theta[0], theta[1:]), x, y)


gradient_of_loss = jax.jit(jax.grad(loss))  # jit compiles a function on its first call


def descend(step_size):
    path = [np.zeros(2)]
    for _ in range(max_steps):
        gradient = np.asarray(gradient_of_loss(path[-1]))
        if np.linalg.norm(gradient) < tolerance:
            break
        path.append(path[-1] - step_size * gradient)
    return np.array(path)


mine = descend(short)
print(len(mine) - 1, "steps to", mine[-1])

# %% [markdown]
# The library takes the same steps, with the whole loop compiled. `scale=False` keeps it from
# rescaling the problem first, and `throw=False` lets us look at a run that fails.


# %%
def run(step_size):
    options = dict(atol=tolerance, max_steps=max_steps, scale=False, history=True, throw=False)
    return jaxreg.gradient_descent(x, y, step_size=step_size, **options)


calm, wild = run(short), run(long)
runs = {f"step {short}": calm, f"step {long}": wild}
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.contours(x, y, runs, ax=left)
ax = plot.convergence(runs, ax=right)

# %% [markdown]
# The two axes of that map have different scales, so the valley is even narrower than it looks. Now
# watch the line. One step gets its height right. The tilt takes all the others.

# %%
plot.animate(x, y, calm, frames=16)

# %% [markdown]
# ## What one step does to the error
#
# Let $e = \theta - \theta^*$ be the error. Lesson 3 found that the RSS is $\lVert Ae\rVert^2$ above
# its minimum, so its gradient is $He$, where $H = 2A^\top A$ is the *Hessian*, the matrix of its
# second derivatives. One step is therefore
#
# $$e \leftarrow e - \eta H e .$$
#
# A matrix usually turns a vector as well as stretching it, which makes this hard to follow. But
# there are special directions that it only stretches: $Hv = \lambda v$. Such a $v$ is an
# *eigenvector*, and $\lambda$ is its *eigenvalue*. A symmetric matrix like $H$ always has a full
# set of them, at right angles. They are the axes of the elliptical contours, and $\lambda$ is the
# bowl's curvature along each.

# %%
H = np.asarray(jax.hessian(loss)(jnp.zeros(2)))
eigenvalues, eigenvectors = np.linalg.eigh(H)  # the smallest first; the vectors are the columns
for value, vector in zip(eigenvalues, eigenvectors.T):
    print(f"eigenvalue {value:8.4f}   v = {vector.round(3)}   Hv = {(H @ vector).round(3)}")

# %% [markdown]
# The *steep* direction is mostly the intercept. The *flat* one runs along the valley: it tilts the
# line about the middle of the data, which hardly changes the residuals.
#
# Measure the error along these two directions, and the step falls apart into two that do not affect
# each other. Each part is multiplied by $1 - \eta\lambda$, so after $k$ steps it is
#
# $$e_k = (1 - \eta\lambda)^k\, e_0 .$$
#
# | $\eta\lambda$ | What that part of the error does |
# | --- | --- |
# | near 0 | It shrinks slowly. |
# | 1 | It vanishes in one step. |
# | between 1 and 2 | It overshoots, changing sign at each step, and still shrinks. |
# | over 2 | It overshoots by more each time, and *diverges*. |
#
# One step size must serve every direction, so the steepest sets a limit:
#
# $$\eta < 2 / \lambda_{\max} .$$

# %%
limit = 2 / eigenvalues[-1]
print(f"limit: {limit:.6g}, and from jaxreg.theory: {problem.max_step:.6g}")
for step_size in (short, long):
    print(
        f"step {step_size:<6} multiplies the flat and the steep part by",
        1 - step_size * eigenvalues,
    )

optimum = np.hstack(jaxreg.least_squares(x, y).params)
errors = (mine - optimum) @ eigenvectors
predicted_errors = errors[0] * (1 - short * eigenvalues) ** np.arange(len(mine))[:, None]

# %% [markdown]
# That answers our question, and explains the animation too. If the theory is right, the edge is
# sharp: 1% under the limit should converge, and 1% over should not. It predicts each whole curve as
# well.

# %%
sizes = {f"{share} of the limit": share * limit for share in (0.99, 1.01)}
edge = {name: run(size) for name, size in sizes.items()}
curves = {name: problem.gradient_norm(np.arange(max_steps), size) for name, size in sizes.items()}

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.convergence(edge, predicted=curves, ax=left)
ax = plot.step_size_sweep(x, y, scale=False, steps=300, ax=right)

# %% [markdown]
# ## Try it
#
# Press "One step" a few times, and check its numbers against the update rule. Slide the step size
# up to the mark, and past it. Then drag the start. From where does even a step a little over the
# limit seem to work at first?

# %%
jaxreg.explore(table[feature], table[target])

# %% [markdown]
# ## Exercises
#
# **1.** What happens at exactly the limit?
#
# <details><summary>Solution</summary>
#
# The steep part is multiplied by $-1$: the path hops across the valley for ever.
#
# ```python
# hopping = run(limit)
# assert hopping.status == jaxreg.Status.MAX_STEPS
# assert np.isclose(*hopping.history.gradient_norm[-2:])
# ```
#
# </details>
#
# **2.** Which step size has the best rate in the long run? Is it also the first to reach our
# tolerance?
#
# <details><summary>Solution</summary>
#
# A longer step helps the flat direction and hurts the steep one. The slower of the two is fastest
# where they balance, $1 - \eta\lambda_{\min} = \eta\lambda_{\max} - 1$, which is at
# $\eta = 2/(\lambda_{\min} + \lambda_{\max})$.
#
# But that step is not the first to arrive. It lets the steep part fade as slowly as the flat one,
# and the steep part starts with a far larger gradient. On the startups it takes 1,104 steps, where
# one that is slightly shorter takes about 760.
#
# ```python
# balanced = 2 / eigenvalues.sum()
# assert np.isclose(balanced, problem.best_step)
# shorter = balanced * (1 - np.geomspace(1e-6, 0.1, 50))
# first = min(shorter, key=lambda size: problem.steps_needed(size, atol=tolerance))
# print(run(balanced).steps, run(first).steps)
# assert run(first).steps < run(balanced).steps
# ```
#
# </details>
#
# ## The claim

# %%
assert np.allclose(mine, np.column_stack(calm.history.params), rtol=1e-10)
assert np.allclose(errors, predicted_errors, atol=1e-10)
assert np.isclose(limit, problem.max_step)
assert wild.status == jaxreg.Status.DIVERGED
assert edge["0.99 of the limit"].ok
assert edge["1.01 of the limit"].status == jaxreg.Status.DIVERGED

if (feature, target) == ("R&D Spend", "Profit"):  # the exercise's own numbers
    assert (short, long) == (0.01, 0.1)
    assert abs(calm.steps - 1491) <= 1
    assert mine[-1].round(3).tolist() == [0.058, 0.622]
