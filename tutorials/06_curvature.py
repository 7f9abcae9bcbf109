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
numbers = table.select_dtypes("number")
standard = (numbers - numbers.mean()) / numbers.std(ddof=0)
X, y = standard.drop(columns=target).to_numpy(), standard[target].to_numpy()
problem, zero = theory.analyse(X, y, scale=False), np.zeros(1 + X.shape[1])
print(f"standardised, and still with a condition number of {problem.condition_number:.0f}")


def loss_on(X, y):
    return lambda theta: jaxreg.rss(Params(theta[0], theta[1:]), X, y)


loss = loss_on(X, y)

# %% [markdown]
# ## Hessian-vector products
#
# The Hessian $H$ is the Jacobian of the gradient. So $Hv$ is the rate at which the gradient changes
# as $\theta$ moves along $v$, and that is a Jacobian-vector product. We run lesson 2's forward mode
# over its reverse mode, for the price of about two gradients.


# %%
def hessian_times(loss, theta, v):
    _, rate = jax.jvp(jax.grad(loss), (theta,), (v,))
    return rate


# %% [markdown]
# Products alone can find the largest eigenvalue, and so the stable limit. Multiplying by $H$
# stretches the part of a vector along each eigenvector by its eigenvalue. Do it again and again,
# and the part with the largest outgrows the rest. This is *power iteration*. For a unit vector,
# $v^\top Hv$ is the curvature along it.

# %%
v = np.random.default_rng(0).standard_normal(len(zero))
second, largest = problem.eigenvalues[-2:]
products = int(np.log(1e-6) / np.log(second / largest))  # until the runner-up's part is a millionth
for _ in range(products):
    v = hessian_times(loss, zero, v)
    v = v / jnp.linalg.norm(v)
steepest = v @ hessian_times(loss, zero, v)
print(f"after {products} products: {steepest:.6f}, and from the whole matrix: {largest:.6f}")

# %% [markdown]
# ## Newton's method
#
# Gradient descent knows only the slope. With the curvature too, Taylor's series gives the loss
# after a move $m$:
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
# and the gradient there is $g' = g + \alpha Hp$. One product gives both. At that lowest point the
# slope along $p$ is zero: $g'^\top p = 0$. Doing this with $p = -g$ each time is *steepest
# descent*. It needs no step size, but it zigzags, since each step spoils the one before.
#
# **Then, a direction that spoils nothing.** Moving along a new direction $p'$ changes the gradient
# by a multiple of $Hp'$. The slope along $p$ stays zero if $p^\top Hp' = 0$, and such directions
# are called *conjugate*. Try $p' = -g' + \beta p$, which is momentum, and solve for $\beta$:
#
# $$\beta = \frac{g'^\top Hp}{p^\top Hp} = \frac{g'^\top(g' - g)}{p^\top(g' - g)}
#   = \frac{\lVert g'\rVert^2}{\lVert g\rVert^2} .$$
#
# The middle form uses $\alpha Hp = g' - g$. The last uses that each gradient is at right angles to
# all the earlier directions, and so to the earlier gradients, of which those are made. The same
# fact makes $p'$ conjugate to *every* earlier direction, since $H$ times one of those is a
# difference of two earlier gradients. And being conjugate to them all keeps the next gradient at
# right angles to them all: each fact carries the other one step on. So each step settles one more
# dimension for good, and we predict that $d$ parameters take at most $d$ steps.


# %%
def descend(loss, theta, steps, conjugate=True):
    path, gradient = [theta], jax.grad(loss)(theta)
    direction = -gradient
    for _ in range(steps):
        rate = hessian_times(loss, theta, direction)
        distance = -(gradient @ direction) / (direction @ rate)
        theta, new_gradient = theta + distance * direction, gradient + distance * rate
        momentum = (new_gradient @ new_gradient) / (gradient @ gradient) if conjugate else 0
        gradient, direction = new_gradient, momentum * direction - new_gradient
        path.append(theta)
    return np.array(path)


# %% [markdown]
# We can draw it for one feature. Shifting the feature off centre makes a valley, and we start where
# the zigzag is at its worst: with equal gradients along the two eigenvectors.

# %%
shifted = standard[feature].to_numpy() + 1.2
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
assert np.allclose(hessian_times(loss, zero, v), problem.hessian @ v)
assert np.isclose(steepest, largest)
assert np.allclose(by_newton, optimum, atol=1e-8)
assert np.allclose(paths["conjugate gradients"][2], line_optimum)
assert np.allclose(mine[:4], np.column_stack(library.history.params)[: len(mine[:4])])
assert np.allclose(mine[-1], optimum, atol=1e-4)

conjugate, momentum = race["conjugate gradients"], race["best momentum"]
assert conjugate.steps <= hard.conjugate_gradient_steps(rtol=rtol) < 300
assert (conjugate.history.rss[1:] < momentum.history.rss[1 : conjugate.steps + 1]).all()
