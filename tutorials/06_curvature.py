# %% [markdown]
# # 6. Curvature by autodiff
#
# **Choosing a step took the Hessian. With a million parameters it has $10^{12}$ entries. Can we use
# it without ever writing it down?**
#
# This lesson, like 9 and 10, uses several features at once. The table has ten measurements of 442
# diabetes patients, and how far the disease had progressed a year later (Efron, Hastie, Johnstone
# and Tibshirani, 2004).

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
from sklearn.datasets import load_diabetes

table = load_diabetes(as_frame=True, scaled=False).frame
feature, target = "bmi", "target"

# %%
columns = jaxreg.course.all_numbers(table, feature, target)
X, y = (((part - part.mean()) / part.std(ddof=0)).to_numpy() for part in columns)
zero = np.zeros(1 + X.shape[1])


def loss_on(X, y):
    return lambda theta: jaxreg.rss(Params(theta[0], theta[1:]), X, y)


loss = loss_on(X, y)

# %% [markdown]
# ## Hessian-vector products
#
# The loss $3b^2 + bw + w^2$ has the gradient $(6b + w,\; b + 2w)$. Move $b$ at speed 1 and $w$ at
# speed 2, and the gradient moves at $(8, 5)$. That is the Hessian, whose rows are $(6, 1)$ and
# $(1, 2)$, times the velocity $(1, 2)$.
#
# In general, the Hessian $H$ is the Jacobian of the gradient. So $Hv$ is the rate at which the
# gradient changes as $\theta$ moves along $v$, and that is a Jacobian-vector product. We run lesson
# 2's forward mode over its reverse mode, for the price of about two gradients.


# %%
def hessian_times(loss, theta, v):
    _, rate = jax.jvp(jax.grad(loss), (theta,), (v,))
    return rate


def small_loss(theta):
    return 3 * theta[0] ** 2 + theta[0] * theta[1] + theta[1] ** 2


small_product = hessian_times(small_loss, jnp.zeros(2), jnp.array([1.0, 2.0]))
print(small_product)


# %% [markdown]
# Products alone can find the largest eigenvalue, and so the stable limit. Multiply $(1, 0)$ again
# and again by lesson 4's small matrix, whose rows are $(3, 1)$ and $(1, 3)$. It becomes $(3, 1)$,
# $(10, 6)$, $(36, 28)$, and so turns towards $(1, 1)$. Its part along that eigenvector grows by 4
# each time, and its other part by only 2.
#
# This is *power iteration*. For $v$ of length 1, $v^\top Hv$ is the curvature along it. We stop
# when $Hv$ is very nearly that multiple of $v$. Only afterwards do we form the whole matrix, to
# check.

# %%
times_hessian = jax.jit(lambda v: hessian_times(loss, zero, v))
stretched, products = np.random.default_rng(0).standard_normal(len(zero)), 0
while True:
    v = stretched / jnp.linalg.norm(stretched)
    stretched, products = times_hessian(v), products + 1
    steepest = v @ stretched
    if jnp.linalg.norm(stretched - steepest * v) < 1e-5 * steepest:
        break
print(f"after {products} products: {steepest:.4f}")

problem = theory.analyse(X, y, scale=False)
largest = problem.eigenvalues[-1]
print(f"from the whole matrix: {largest:.4f}, condition number {problem.condition_number:.0f}")

# %% [markdown]
# ## Newton's method
#
# Gradient descent knows only the slope. On lesson 4's parabola $5\theta^2$, the gradient at
# $\theta = 3$ is 30, and the curvature is 10. The gradient falls by 10 for each unit that we move,
# so it reaches zero after $30/10 = 3$ units: we can jump straight to the bottom.
#
# With more parameters, Taylor's series gives the loss after a move $m$:
#
# $$L(\theta + m) \approx L + g^\top m + \tfrac12\, m^\top H m .$$
#
# The gradient of this in $m$ is $g + Hm$, which is zero at *Newton's step*, $m = -H^{-1}g$. It
# gives each eigenvector its own ideal step size, $1/\lambda$.
#
# For the RSS the series is exact, so we predict that one step arrives, from any start. Put in
# $H = 2A^\top A$ and $g = -2A^\top(y - A\theta)$:
#
# $$\theta - H^{-1}g = \theta + (A^\top A)^{-1}A^\top y - \theta = (A^\top A)^{-1}A^\top y .$$
#
# Newton's step *is* the closed form.


# %%
def newton_step(loss, theta):
    return theta - jnp.linalg.solve(jax.hessian(loss)(theta), jax.grad(loss)(theta))


optimum = np.hstack(jaxreg.least_squares(X, y).params)
by_newton = newton_step(loss, 100 * jnp.cos(jnp.arange(len(zero))))
print("largest difference from the closed form:", abs(by_newton - optimum).max())

# %% [markdown]
# ## Conjugate gradients
#
# Newton's step needs the whole matrix. How near can products get us?
#
# **First, the best distance.** Along a direction $p$, the loss changes by
# $\alpha\,g^\top p + \tfrac12\alpha^2\,p^\top Hp$. That is least at
#
# $$\alpha = -\frac{g^\top p}{p^\top Hp},$$
#
# which takes one product. Call the gradient there $g'$. At that lowest point the slope along $p$ is
# zero: $g'^\top p = 0$. Doing this with $p = -g$ each time is *steepest descent*. It needs no step
# size, but it zigzags, since each step spoils the one before.
#
# **Then, a direction that spoils nothing.** Moving along a new direction $p'$ changes the gradient
# by a multiple of $Hp'$. The slope along $p$ stays zero if $p^\top Hp' = 0$, and such directions
# are called *conjugate*. With the small matrix, $p = (1, 0)$ has $Hp = (3, 1)$, so $p' = (-1, 3)$
# is conjugate to it.
#
# To find such a direction, try $p' = -g' + \beta p$, which is momentum. Put that in
# $p^\top Hp' = 0$, and solve:
#
# $$\beta = \frac{g'^\top Hp}{p^\top Hp} .$$
#
# With two parameters, two such steps leave no slope along either direction, so we are at the
# bottom. For more, we borrow a theorem (Hestenes and Stiefel, 1952): each new direction is
# conjugate not only to the last one, but to *all* the earlier ones. Exercise 1 checks it. So each
# step settles one direction for good, and we predict that $d$ parameters take at most $d$ steps.


# %%
def descend(loss, theta, steps, conjugate=True):
    path, gradient = [theta], jax.grad(loss)(theta)
    direction = -gradient
    for _ in range(steps):
        rate = hessian_times(loss, theta, direction)
        curvature = direction @ rate
        theta = theta - (gradient @ direction) / curvature * direction
        gradient = jax.grad(loss)(theta)
        momentum = (gradient @ rate) / curvature if conjugate else 0
        direction = momentum * direction - gradient
        path.append(theta)
    return np.array(path)


# %% [markdown]
# We can draw it for one feature. Shifting the feature off centre makes a valley, and we start where
# the zigzag is at its worst: with equal gradients along the two eigenvectors.

# %%
shifted = X[:, 0] + 1.2
values, vectors = np.linalg.eigh(theory.analyse(shifted, y, scale=False).hessian)
line_optimum = np.hstack(jaxreg.least_squares(shifted, y).params)
start = line_optimum + vectors @ (3 * values[0] / values)
paths = {
    "steepest descent": descend(loss_on(shifted, y), start, 30, conjugate=False),
    "conjugate gradients": descend(loss_on(shifted, y), start, 2),
}
ax = plot.contours(shifted, y, paths)
ax.set_aspect("equal")

# %% [markdown]
# And with all the features? The intercept of standardised data is right from the start, so there is
# one step for each of them.

# %%
mine = descend(loss, zero, steps=X.shape[1])
library = jaxreg.conjugate_gradient(X, y, scale=False, history=True)
print("distance from the optimum:", *(f"{e:.0e}" for e in np.linalg.norm(mine - optimum, axis=1)))

# %% [markdown]
# ## With many columns, it arrives early
#
# After $k$ steps, conjugate gradients have the lowest loss of any point that $k$ gradients can be
# combined to reach. Momentum reaches such a point too. So they are never behind lesson 5's best
# momentum, whose steps grow as $\sqrt\kappa$, and they need no tuning. Here are 300 columns with
# $\kappa = 100$.

# %%
many = jaxreg.datasets.make_problem(1000, 300, condition_number=100)[:2]
hard, rtol = theory.analyse(*many), 1e-6
tuned = dict(step_size=hard.best_step_with_momentum, momentum=hard.best_momentum)
options = dict(rtol=rtol, history=True)
race = {
    "best step": jaxreg.gradient_descent(*many, step_size=hard.best_step, **options),
    "best momentum": jaxreg.gradient_descent(*many, **tuned, **options),
    "conjugate gradients": jaxreg.conjugate_gradient(*many, **options),
}
print({name: int(run.steps) for name, run in race.items()})
ax = plot.convergence(race, minimum=jaxreg.least_squares(*many).rss)

# %% [markdown]
# ## Exercises
#
# **1.** Check that our directions are conjugate.
#
# <details><summary>Solution</summary>
#
# With the moves as the rows of $P$, the matrix $PHP^\top$ is diagonal.
#
# ```python
# moves = np.diff(mine, axis=0)[:4]
# crossed = moves @ problem.hessian @ moves.T
# lengths = np.sqrt(np.diag(crossed))
# assert np.allclose(crossed / np.outer(lengths, lengths), np.eye(len(moves)), atol=1e-6)
# ```
#
# </details>
#
# **2.** The loss $\sum_i \log\cosh r_i$ is not a quadratic. Repeat Newton's step on it, from the
# least squares fit. How fast does the gradient shrink?
#
# <details><summary>Solution</summary>
#
# The gradient's series, $g + Hm$, leaves out terms of the size of the error squared. So each step
# squares the error, and doubles the correct digits.
#
# ```python
# def log_cosh(theta):
#     return jnp.log(jnp.cosh(y - theta[0] - X @ theta[1:])).sum()
#
# theta = optimum
# for _ in range(5):
#     print(jnp.linalg.norm(jax.grad(log_cosh)(theta)))
#     theta = newton_step(log_cosh, theta)
# assert jnp.linalg.norm(jax.grad(log_cosh)(theta)) < 1e-10
# ```
#
# </details>
#
# ## The claim
#
# Rounding wears conjugacy away, and differently in two programs, so we compare the first few steps.

# %%
assert np.allclose(small_product, [8, 5])
assert np.allclose(hessian_times(loss, zero, v), problem.hessian @ v)
assert np.isclose(steepest, largest)
assert np.allclose(by_newton, optimum, atol=1e-8)
assert np.allclose(paths["conjugate gradients"][2], line_optimum)
assert np.allclose(mine[:4], np.column_stack(library.history.params)[: len(mine[:4])])
assert np.allclose(mine[-1], optimum, atol=1e-4)

conjugate, momentum = race["conjugate gradients"], race["best momentum"]
assert conjugate.steps <= hard.conjugate_gradient_steps(rtol=rtol) < 300
assert (conjugate.history.rss[1:] < momentum.history.rss[1 : conjugate.steps + 1]).all()
