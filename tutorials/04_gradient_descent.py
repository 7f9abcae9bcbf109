# %% [markdown]
# # 3. Gradient descent
#
# **Why does a step size of 0.01 arrive, when 0.1 explodes?**
#
# The gradient points uphill, so walk the other way:
#
# $$\theta \leftarrow \theta - \eta\,\nabla\,\mathrm{RSS}(\theta).$$
#
# Write it yourself before you read on. Start from zero, and stop when the gradient is short.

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


def loss(theta):
    return jaxreg.rss(Params(theta[0], theta[1:]), x, y)


# %%
def descend(step_size, tolerance=1e-4, max_steps=10_000):
    gradient_of_loss = jax.jit(jax.grad(loss))  # jit compiles a function on its first call
    path = [jnp.zeros(2)]
    for _ in range(max_steps):
        gradient = gradient_of_loss(path[-1])
        if jnp.linalg.norm(gradient) < tolerance:
            break
        path.append(path[-1] - step_size * gradient)
    return np.array(path)


mine = descend(0.01)
print(len(mine) - 1, "steps to", mine[-1])

# %% [markdown]
# The library takes the same steps, with the whole loop compiled. `scale=False` keeps it from
# rescaling the problem first, and `throw=False` lets us look at a run that fails.


# %%
def run(step_size):
    options = dict(atol=1e-4, scale=False, history=True, throw=False, max_steps=10_000)
    return jaxreg.gradient_descent(x, y, step_size=step_size, **options)


runs = {"step 0.01": run(0.01), "step 0.1": run(0.1)}
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.contours(x, y, runs, ax=left)
ax = plot.convergence(runs, ax=right)

# %% [markdown]
# Watch the line. One step gets its height right. The tilt takes all the others.

# %%
plot.animate(x, y, runs["step 0.01"], frames=24)

# %% [markdown]
# ## The limit
#
# The RSS is a quadratic, so its gradient is $H(\theta - \theta^*)$, where $H$ is the Hessian and
# $\theta^*$ the optimum. One step turns the error $e = \theta - \theta^*$ into $(I - \eta H)\,e$.
# Along an eigenvector of $H$ with eigenvalue $\lambda$, after $k$ steps,
#
# $$e_k = (1 - \eta\lambda)^k\, e_0 .$$
#
# That shrinks only if $|1 - \eta\lambda| < 1$. It must hold for every eigenvalue, so
#
# $$\eta < 2 / \lambda_{\max} .$$

# %%
eigenvalues = np.linalg.eigvalsh(jax.hessian(loss)(jnp.zeros(2)))
problem = theory.analyse(x, y, scale=False)
print("eigenvalues:", eigenvalues)
print("limit:", 2 / eigenvalues[-1], "and from jaxreg.theory:", problem.max_step)

# %% [markdown]
# At 0.1 the steep direction is multiplied by $1 - 10.1$ each step. If the theory is right, the edge
# is sharp: 1% under the limit should converge, and 1% over should not. It predicts each curve too.

# %%
sizes = {f"{share} of the limit": share * problem.max_step for share in (0.99, 1.01)}
edge = {name: run(size) for name, size in sizes.items()}
predicted = {name: problem.gradient_norm(np.arange(1000), size) for name, size in sizes.items()}

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.convergence(edge, predicted=predicted, ax=left)
ax = plot.step_size_sweep(x, y, scale=False, steps=300, ax=right)

# %% [markdown]
# ## Exercises
#
# **1.** What happens at exactly the limit?
#
# <details><summary>Solution</summary>
#
# The steep direction is multiplied by $-1$: the path hops across the valley for ever.
#
# ```python
# hopping = run(problem.max_step)
# assert hopping.status == jaxreg.Status.MAX_STEPS
# assert np.isclose(*hopping.history.gradient_norm[-2:])
# ```
#
# </details>
#
# **2.** Which step size is fastest in the long run?
#
# <details><summary>Solution</summary>
#
# A longer step helps the flat direction and hurts the steep one. They balance where
# $1 - \eta\lambda_{\min} = \eta\lambda_{\max} - 1$.
#
# ```python
# assert np.isclose(2 / eigenvalues.sum(), problem.best_step)
# ```
#
# </details>
#
# ## The claim

# %%
assert np.allclose(mine, np.column_stack(runs["step 0.01"].history.params), rtol=1e-10)
assert mine[-1].round(3).tolist() == [0.058, 0.622]
assert runs["step 0.1"].status == jaxreg.Status.DIVERGED
assert edge["0.99 of the limit"].ok
assert edge["1.01 of the limit"].status == jaxreg.Status.DIVERGED
