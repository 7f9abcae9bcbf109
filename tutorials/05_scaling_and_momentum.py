# %% [markdown]
# # 4. Scaling and momentum
#
# **The same line can cost one step or billions. Can we tell which before we run?**
#
# The steepest direction limits the step to about $1/\lambda_{\max}$. The flattest direction then
# shrinks by $1 - 1/\kappa$ a step, where $\kappa = \lambda_{\max}/\lambda_{\min}$ is the Hessian's
# condition number. To shrink by a factor $\epsilon$ it needs
#
# $$k \approx \kappa \ln(1/\epsilon) \text{ steps.}$$
#
# And $\kappa$ depends on how we write the data down. Here are three ways, with predictions.

# %%
import matplotlib.pyplot as plt
import numpy as np

import jaxreg
from jaxreg import plot, theory

table = jaxreg.datasets.load_startups()
data = table[["R&D Spend", "Profit"]].to_numpy()
versions = {
    "dollars": data.T,
    "length-scaled": (data / np.linalg.norm(data, axis=0)).T,
    "standardised": ((data - data.mean(0)) / data.std(0)).T,
}

problems = {name: theory.analyse(*version, scale=False) for name, version in versions.items()}
predicted = {name: problem.steps_needed(rtol=1e-9) for name, problem in problems.items()}
for name, problem in problems.items():
    print(f"{name:14} condition {problem.condition_number:<10.3g} steps {predicted[name]:,}")

# %% [markdown]
# Now run them, with the default step of $1/\lambda_{\max}$. We will not wait for the dollars.

# %%
options = dict(scale=False, rtol=1e-9, max_steps=20_000, history=True, throw=False)
runs = {name: jaxreg.gradient_descent(*version, **options) for name, version in versions.items()}

_, axes = plt.subplots(1, 3, figsize=(11, 3.7), layout="constrained")
for ax, (name, run) in zip(axes, runs.items()):
    plot.contours(*versions[name], {"path": run}, ax=ax)
    ax.set_title(f"{name}, at step {run.steps:,}", fontsize=11)
    ax.locator_params(axis="x", nbins=4)
    ax.get_legend().remove()
_ = axes[2].set_box_aspect(np.ptp(axes[2].get_ylim()) / np.ptp(axes[2].get_xlim()))  # true to shape

# %% [markdown]
# In dollars the slope moves at once, and the intercept hardly at all. Dividing by the length is
# often offered as the cure, but it leaves a narrow valley. The Hessian shows why:
#
# $$H = 2\begin{pmatrix} n & \sum x_i \\ \sum x_i & \sum x_i^2 \end{pmatrix}.$$
#
# No scaling removes the off-diagonal $\sum x_i$, which ties the intercept to the slope. *Centring*
# does. Unit variance then makes $H = 2nI$: a round bowl, solved in one step. This is what the
# solvers' default, `scale=True`, does for you.
#
# ## Momentum
#
# With several features, correlation between them makes valleys that no scaling can remove. Momentum
# keeps a running sum of gradients, in which hops across the valley cancel and steps along it add
# up:
#
# $$v \leftarrow \beta v + \nabla\,\mathrm{RSS}(\theta), \qquad
#   \theta \leftarrow \theta - \eta v .$$
#
# Along an eigenvector, $e_{k+1} = (1 + \beta - \eta\lambda)\,e_k - \beta e_{k-1}$. Try $e_k = z^k$:
# the two roots multiply to $\beta$, so when they are complex both have size $\sqrt\beta$,
# *whatever* $\lambda$ is. The least $\beta$ that achieves this for all eigenvalues at once is
#
# $$\beta = \left(\frac{\sqrt\kappa - 1}{\sqrt\kappa + 1}\right)^2,$$
#
# and the count of steps then grows as $\sqrt\kappa$, not $\kappa$.

# %%
x, y = versions["length-scaled"]
valley = problems["length-scaled"]
rules = {
    "no momentum": dict(step_size=valley.max_step / 2, momentum=0.0),
    "best momentum": dict(step_size=valley.best_step_with_momentum, momentum=valley.best_momentum),
}
for name, rule in rules.items():
    predicted[name] = valley.steps_needed(**rule, rtol=1e-9)
    runs[name] = jaxreg.gradient_descent(x, y, **rule, **options)
    print(f"{name:14} predicted {predicted[name]:5}  took {runs[name].steps:5}")

curves = {name: valley.gradient_norm(np.arange(4000), **rule) for name, rule in rules.items()}
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.contours(x, y, {name: runs[name] for name in rules}, ax=left)
ax = plot.convergence({name: runs[name] for name in rules}, predicted=curves, ax=right)

# %% [markdown]
# The best momentum is not tidy. It swings far up the valley's walls, and still arrives first.
#
# ## Exercises
#
# **1.** Centre the dollars, but do not scale them. What is $\kappa$?
#
# <details><summary>Solution</summary>
#
# $H$ is diagonal, with entries $2n$ and $2n\,\mathrm{var}(x)$. Both steps are needed.
#
# ```python
# spend, profit = data.T
# centred = theory.analyse(spend - spend.mean(), profit, scale=False)
# assert np.isclose(centred.condition_number, spend.var())
# ```
#
# </details>
#
# **2.** Two standardised features have correlation $\rho$. What is $\kappa$?
#
# <details><summary>Solution</summary>
#
# The eigenvalues are proportional to $1 + \rho$, $1$ (the intercept's) and $1 - \rho$.
#
# ```python
# pair = table[["R&D Spend", "Marketing Spend"]]
# rho = pair.corr().iloc[0, 1]
# assert np.isclose(theory.analyse(pair, table["Profit"]).condition_number, (1 + rho) / (1 - rho))
# ```
#
# </details>
#
# ## The claim
#
# Every count was predicted to within one step, and the dollars are where theory says they stall.

# %%
for name in ("length-scaled", "standardised", *rules):
    assert abs(runs[name].steps - predicted[name]) <= 1
assert predicted["dollars"] > 10**9
assert np.allclose(
    np.hstack(runs["dollars"].params), np.hstack(problems["dollars"].iterate(20_000))
)
assert runs["best momentum"].steps < runs["no momentum"].steps / 10
