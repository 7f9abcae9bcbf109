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
# ## One parameter first
#
# Take the loss $5\theta^2$, whose gradient is $10\theta$, and start at $\theta = 1$.
#
# | Step size | One step | The iterates |
# | --- | --- | --- |
# | 0.05 | $1 - 0.05 \times 10 = 0.5$ | 1, 0.5, 0.25, 0.125 |
# | 0.17 | $1 - 0.17 \times 10 = -0.7$ | 1, −0.7, 0.49, −0.34 |
# | 0.22 | $1 - 0.22 \times 10 = -1.2$ | 1, −1.2, 1.44, −1.73 |
#
# The second step size *overshoots* the bottom, but lands nearer to it each time. The third lands
# farther away, where the gradient is steeper, and so overshoots by still more.


# %%
def parabola(theta):
    return 5 * theta**2


hops, grid = {}, np.linspace(-2.7, 2.7, 100)
_, axes = plt.subplots(1, 3, figsize=(10, 3), sharey=True, layout="constrained")
for ax, step_size in zip(axes, (0.05, 0.17, 0.22)):
    path = [1.0]
    for _ in range(5):
        path.append(path[-1] - step_size * jax.grad(parabola)(path[-1]))
    hops[step_size] = np.array(path)
    ax.plot(grid, parabola(grid), color="0.7")
    ax.plot(hops[step_size], parabola(hops[step_size]), "o-", markersize=4, linewidth=1)
    ax.annotate("start", (1, 5), (1.6, 1), arrowprops=dict(arrowstyle="-"))
    ax.set(title=f"step size {step_size}", xlabel=r"$\theta$")
_ = axes[0].set_ylabel("loss")

# %% [markdown]
# Each step multiplies $\theta$ by $1 - 10\eta$, where 10 is the loss's second derivative, or
# *curvature*. That factor passes $-1$ at $\eta = 2/10$. The rest of this lesson carries that one
# fact over to more parameters.
#
# ## Two parameters
#
# We will follow a well-known exercise in first courses. It fits a line to fifty startups, with each
# column divided by its length. It starts from zero, tries the step sizes 0.01 and 0.1, and stops
# when the gradient is shorter than $10^{-4}$. A sum over more rows has a longer gradient, so for
# other tables we write those two as $0.5/n$ and $5/n$.

# %%
raw_x, raw_y = jaxreg.course.two_columns(table, feature, target)
x, y = (column.to_numpy() / np.linalg.norm(column) for column in (raw_x, raw_y))
short, long = (float(f"{size / len(x):.2g}") for size in (0.5, 5))
tolerance, max_steps = 1e-4, 200_000
print("step sizes:", short, "and", long)

# %% [markdown]
# Write the loop yourself before you read on.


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
# Let $e = \theta - \theta^*$ be the error. By lesson 3, the residuals are $r = r^* - Ae$, and
# $A^\top r^* = 0$. So the gradient is $-2A^\top r = 2A^\top Ae = He$, where $H = 2A^\top A$ is the
# *Hessian*, the matrix of the loss's second derivatives. One step is therefore
#
# $$e \leftarrow e - \eta H e .$$
#
# A matrix usually turns a vector as well as stretching it, which makes this hard to follow. Try a
# small one:
#
# $$\begin{pmatrix} 3 & 1 \\ 1 & 3 \end{pmatrix} \begin{pmatrix} 1 \\ 0 \end{pmatrix}
#   = \begin{pmatrix} 3 \\ 1 \end{pmatrix}, \qquad
#   \begin{pmatrix} 3 & 1 \\ 1 & 3 \end{pmatrix} \begin{pmatrix} 1 \\ 1 \end{pmatrix}
#   = 4 \begin{pmatrix} 1 \\ 1 \end{pmatrix}, \qquad
#   \begin{pmatrix} 3 & 1 \\ 1 & 3 \end{pmatrix} \begin{pmatrix} 1 \\ -1 \end{pmatrix}
#   = 2 \begin{pmatrix} 1 \\ -1 \end{pmatrix}.$$
#
# It turns the first vector, but the other two it only stretches. A vector with $Hv = \lambda v$ is
# an *eigenvector*, and the stretch $\lambda$ is its *eigenvalue*. A symmetric matrix, as every
# Hessian is, has a full set of them at right angles. They are the axes of the elliptical contours,
# and $\lambda$ is the bowl's curvature along each. Here are those of the small matrix, and ours.

# %%
H = np.asarray(jax.hessian(loss)(jnp.zeros(2)))
eigenvalues, eigenvectors = np.linalg.eigh(H)  # the smallest first; the vectors are the columns

errors_in_view = np.stack(np.meshgrid(*2 * [np.linspace(-1.4, 1.4, 300)]), axis=-1)
matrices = {"The small matrix": np.array([[3.0, 1.0], [1.0, 3.0]]), "Our Hessian": H}
_, axes = plt.subplots(1, 2, figsize=(9, 4.4), layout="constrained")
for ax, (title, matrix) in zip(axes, matrices.items()):
    height = (errors_in_view @ matrix * errors_in_view).sum(-1) / 2
    levels = height.max() / 2.5 ** np.arange(8, 0, -1)
    ax.contour(*errors_in_view.transpose(2, 0, 1), height, levels, colors="0.75", linewidths=0.8)
    values, vectors = np.linalg.eigh(matrix)
    for name, value, vector, colour in zip(("flat", "steep"), values, vectors.T, ("C0", "C2")):
        look = dict(width=0.02, length_includes_head=True, color=colour, zorder=3)
        ax.arrow(0, 0, *vector, label=rf"{name}: $\lambda$ = {value:.3g}", **look)
    ax.set(title=title, xlabel="error of the intercept", ylabel="error of the slope", aspect=1)
    ax.legend(loc="lower right")

# %% [markdown]
# The *steep* direction is mostly the intercept. The *flat* one runs along the valley: it tilts the
# line about the middle of the data, which hardly changes the residuals.
#
# Split the error into a part along each of these two directions. $H$ only stretches each part, so
# the step falls apart into two problems of one parameter, like our parabola. Each part is
# multiplied by its own $1 - \eta\lambda$, and after $k$ steps it is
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
print(f"limit: {limit:.6g}")
for step_size in (short, long):
    print(
        f"step {step_size:<6} multiplies the flat and the steep part by",
        1 - step_size * eigenvalues,
    )

optimum = np.hstack(jaxreg.least_squares(x, y).params)
errors = (mine - optimum) @ eigenvectors
predicted_errors = errors[0] * (1 - short * eigenvalues) ** np.arange(len(mine))[:, None]

# %% [markdown]
# That answers our question. On the startups, a step of 0.1 multiplies the steep part by $-9.1$. A
# step of 0.01 multiplies it by $-0.015$, so it is gone at once, as in the animation; but the flat
# part is multiplied by 0.9946, and takes its time.
#
# We can even predict the count of steps. Once the steep part has gone, the gradient's length is
# $\lambda\,|e_0|\,(1 - \eta\lambda)^k$, all for the flat direction. Set that equal to the
# tolerance, and take logarithms.

# %%
first_flat_gradient = eigenvalues[0] * abs(errors[0, 0])
predicted_steps = np.log(tolerance / first_flat_gradient) / np.log(1 - short * eigenvalues[0])
print(f"predicted {predicted_steps:.1f} steps, and took {len(mine) - 1}")

# %% [markdown]
# `jaxreg.theory` has these formulas ready-made, and we will use it from here on. If they are right,
# the edge is sharp: 1% under the limit should converge, and 1% over should not.

# %%
problem = theory.analyse(x, y, scale=False)
sizes = {f"{share} of the limit": share * limit for share in (0.99, 1.01)}
edge = {name: run(size) for name, size in sizes.items()}
steps = np.arange(max(each.steps for each in edge.values()) + 1)
curves = {name: problem.gradient_norm(steps, size) for name, size in sizes.items()}

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.convergence(edge, predicted=curves, ax=left)
ax = plot.step_size_sweep(x, y, scale=False, steps=300, ax=right)

# %% [markdown]
# ## Try it
#
# The explorer opens on our run. Press "One step" a few times, and check its numbers against the
# update rule. Slide the step size up to the mark and past it, and watch the error along each
# eigenvector. Then drag the start. From where does even a step a little over the limit seem to work
# at first?

# %%
jaxreg.explore(raw_x, raw_y, scaling="length", step_size=short)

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
assert np.allclose(hops[0.22], (-1.2) ** np.arange(6))
assert len(mine) - 1 == np.ceil(predicted_steps)
assert np.allclose(mine, np.column_stack(calm.history.params), rtol=1e-10)
assert np.allclose(errors, predicted_errors, atol=1e-10)
assert np.isclose(limit, problem.max_step)
assert wild.status == jaxreg.Status.DIVERGED
assert edge["0.99 of the limit"].ok
assert edge["1.01 of the limit"].status == jaxreg.Status.DIVERGED

if (feature, target) == ("R&D Spend", "Profit"):  # the figures in the text
    assert (short, long) == (0.01, 0.1)
    assert (1 - short * eigenvalues).round(4).tolist() == [0.9946, -0.0146]
    assert abs(calm.steps - 1491) <= 1
    assert mine[-1].round(3).tolist() == [0.058, 0.622]
