# %% [markdown]
# # 5. Scaling and momentum
#
# **The same line can cost one step or billions. Can we tell which before we run?**
#
# The steepest direction limits the step to about $1/\lambda_{\max}$. The flattest direction then
# shrinks by the factor $1 - 1/\kappa$ a step, where $\kappa = \lambda_{\max}/\lambda_{\min}$ is the
# Hessian's condition number: the square of that of $A$, which lesson 3 called $\kappa$. Since
# $(1 - 1/\kappa)^k \approx \exp(-k/\kappa)$, shrinking to a fraction $\epsilon$ takes
#
# $$k \approx \kappa \ln(1/\epsilon) \text{ steps.}$$
#
# And $\kappa$ depends on how we write the data down.

# %%
import matplotlib.pyplot as plt
import numpy as np

import jaxreg
from jaxreg import Params, plot, theory

plt.style.use("seaborn-v0_8-colorblind")

# %% tags=["data"]
table = jaxreg.datasets.load_startups()
feature, target = "R&D Spend", "Profit"

# %% [markdown]
# Here are three ways, each with its prediction. To *standardise* a column is to subtract its mean,
# which *centres* it, and then to divide by its standard deviation. We will stop when the gradient
# has shrunk to $10^{-9}$ of its first length.

# %%
data = table[[feature, target]].to_numpy(float)
versions = {
    "raw": data.T,
    "length-scaled": (data / np.linalg.norm(data, axis=0)).T,
    "standardised": ((data - data.mean(0)) / data.std(0)).T,
}

rtol = 1e-9
problems = {name: theory.analyse(*version, scale=False) for name, version in versions.items()}
predicted = {name: problem.steps_needed(rtol=rtol) for name, problem in problems.items()}
for name, problem in problems.items():
    print(f"{name:14} condition {problem.condition_number:<10.3g} steps {predicted[name]:,}")

# %% [markdown]
# Now run them, with the default step of $1/\lambda_{\max}$. We will not wait for billions. A
# contour is $\sqrt\kappa$ times as long as it is wide, which shows only if both axes have one
# scale, so we draw them that way.

# %%
max_steps = 2 * predicted["length-scaled"]
options = dict(scale=False, rtol=rtol, max_steps=max_steps, history=True, throw=False)
runs = {name: jaxreg.gradient_descent(*version, **options) for name, version in versions.items()}


def draw_true_to_shape(ax, name, path):
    optimum = np.hstack(jaxreg.least_squares(*versions[name]).params)
    side = np.linalg.norm(optimum) * np.linspace(-0.8, 0.8, 400)
    grid = optimum / 2 + np.stack(np.meshgrid(side, side), axis=-1)
    excess = ((grid - optimum) @ problems[name].hessian * (grid - optimum)).sum(-1) / 2
    levels = excess.max() / 3.0 ** np.arange(8, 0, -1)
    ax.contour(grid[..., 0], grid[..., 1], excess, levels, colors="0.75", linewidths=0.8)
    ax.plot(*path.T, ".-", linewidth=1, markevery=slice(30))
    ax.plot(*optimum, "k*", markersize=10)
    ax.set(xlabel="intercept", ylabel="slope", aspect="equal")
    ax.locator_params(nbins=4)


_, axes = plt.subplots(1, 3, figsize=(11, 3.9), layout="constrained")
for ax, (name, run) in zip(axes, runs.items()):
    draw_true_to_shape(ax, name, np.column_stack(run.history.params))
    ax.set_title(f"{name}, at step {run.steps:,}")

# %% [markdown]
# In raw dollars the bowl is a trench, 165,000 times as long as it is wide. The run drops to its
# floor at once, and then stays there: the whole path is one dot. Dividing by the length is often
# offered as the cure, but it leaves a narrow valley. The Hessian shows why:
#
# $$H = 2\begin{pmatrix} n & \sum x_i \\ \sum x_i & \sum x_i^2 \end{pmatrix}.$$
#
# No scaling removes the off-diagonal $\sum x_i$, which ties the intercept to the slope. Centring
# does. Unit variance then makes $H = 2nI$: a round bowl, solved in one step. This is what the
# solvers' default, `scale=True`, does for you.
#
# ## Momentum
#
# With several features, correlation between them makes valleys that no scaling can remove. Along a
# valley the gradient is small, but it points the same way at every step. *Momentum* adds those
# small gradients up in a *velocity* $v$, of which a share $\beta$ is kept each step:
#
# $$v \leftarrow \beta v + \nabla\,\mathrm{RSS}(\theta), \qquad
#   \theta \leftarrow \theta - \eta v .$$
#
# A steady gradient builds the velocity up to $1 + \beta + \beta^2 + \dots = 1/(1 - \beta)$ times
# itself.

# %%
x, y = versions["length-scaled"]
valley = problems["length-scaled"]


def descend(step_size, momentum, steps):
    path, velocity = [np.zeros(2)], np.zeros(2)
    for _ in range(steps):
        theta = path[-1]
        gradient = np.hstack(jaxreg.rss_gradient(Params(theta[0], theta[1:]), x, y))
        velocity = momentum * velocity + gradient
        path.append(theta - step_size * velocity)
    return np.array(path)


# %% [markdown]
# ## How much momentum?
#
# The last move was $e_k - e_{k-1} = -\eta v$. So along an eigenvector, where the gradient is
# $\lambda e_k$,
#
# $$e_{k+1} = e_k + \beta\,(e_k - e_{k-1}) - \eta\lambda\,e_k .$$
#
# Try $e_k = z^k$, as in lesson 4. It works if $z$ is either root of
#
# $$z^2 - (1 + \beta - \eta\lambda)\,z + \beta = 0,$$
#
# and the error fades as the larger $|z|$ does. Two things follow.
#
# **The limit moves.** A root passes $-1$ when $\eta\lambda = 2(1 + \beta)$. So with momentum, a
# step may be up to $1 + \beta$ times lesson 4's limit.
#
# **All directions can fade alike.** The roots multiply to $\beta$. When they are complex they are
# mirror images, so both have the size $\sqrt\beta$, *whatever* $\lambda$ is. They are complex when
# $|1 + \beta - \eta\lambda| < 2\sqrt\beta$, that is, when
#
# $$(1 - \sqrt\beta)^2 < \eta\lambda < (1 + \sqrt\beta)^2 .$$
#
# The least $\beta$ that fits every eigenvalue into this range puts $\lambda_{\min}$ at one end and
# $\lambda_{\max}$ at the other. Dividing one end by the other gives
#
# $$\sqrt\beta = \frac{\sqrt\kappa - 1}{\sqrt\kappa + 1} \approx 1 - \frac{2}{\sqrt\kappa}, \qquad
#   \eta = \frac{(1 + \sqrt\beta)^2}{\lambda_{\max}} .$$
#
# Plain descent at its best shrinks by $1 - 2/\kappa$. So we predict up to $\sqrt\kappa$ times fewer
# steps. To make the race fair, plain descent gets the best step that a search can find.

# %%
root = np.sqrt(valley.condition_number)
beta = ((root - 1) / (root + 1)) ** 2
candidates = valley.max_step * (1 - np.geomspace(1e-6, 0.5, 100))
rules = {
    "no momentum": dict(
        step_size=min(candidates, key=lambda size: valley.steps_needed(size, rtol=rtol)),
        momentum=0.0,
    ),
    "best momentum": dict(step_size=(1 + beta**0.5) ** 2 / valley.eigenvalues[-1], momentum=beta),
}
for name, rule in rules.items():
    predicted[name] = valley.steps_needed(**rule, rtol=rtol)
    runs[name] = jaxreg.gradient_descent(x, y, **rule, **options)
    print(f"{name}: the step is {rule['step_size'] / valley.max_step:.3f} of lesson 4's limit")
    print(f"  predicted {predicted[name]} steps, took {runs[name].steps}")
gain = runs["no momentum"].steps / runs["best momentum"].steps
print(f"{gain:.1f} times fewer; the root of the condition number is {root:.1f}")

curves = {name: valley.gradient_norm(np.arange(max_steps), **rule) for name, rule in rules.items()}
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.contours(x, y, {name: runs[name] for name in rules}, ax=left)
ax = plot.convergence({name: runs[name] for name in rules}, predicted=curves, ax=right)

# %% [markdown]
# Both runs hop across the valley, and momentum hops the wider. It buys speed along the flat
# direction, and pays with swings along the steep one, which grow for a while before they fade. That
# growth is why it gains somewhat less than $\sqrt\kappa$.
#
# ## Try it
#
# Raise the momentum, and watch the limit's mark move. Press "Best momentum". Then make the columns
# raw, and standardised, and press it again for each.

# %%
jaxreg.explore(table[feature], table[target])

# %% [markdown]
# ## Exercises
#
# **1.** Centre the raw feature, but do not scale it. What is $\kappa$?
#
# <details><summary>Solution</summary>
#
# $H$ is diagonal, with entries $2n$ and $2n\,\mathrm{var}(x)$. So $\kappa$ is the variance, or its
# reciprocal if that is larger. Centring and scaling are both needed.
#
# ```python
# raw_x, raw_y = data.T
# centred = theory.analyse(raw_x - raw_x.mean(), raw_y, scale=False)
# assert np.isclose(centred.condition_number, max(raw_x.var(), 1 / raw_x.var()))
# ```
#
# </details>
#
# **2.** Two standardised features have the correlation $\rho > 0$. What is $\kappa$?
#
# <details><summary>Solution</summary>
#
# Their block of $H$ has $2n$ on the diagonal and $2n\rho$ off it. Its eigenvectors are $(1, 1)$ and
# $(1, -1)$, with eigenvalues in proportion to $1 + \rho$ and $1 - \rho$. So
# $\kappa = (1 + \rho)/(1 - \rho)$.
#
# ```python
# pair = np.column_stack([x, x + x.std() * np.cos(np.arange(len(x)))])
# rho = np.corrcoef(pair.T)[0, 1]
# assert np.isclose(theory.analyse(pair, y).condition_number, (1 + rho) / (1 - rho))
# ```
#
# </details>
#
# ## The claim
#
# Our loop takes the library's steps, every count was predicted, and the raw run is where theory
# says.

# %%
library = np.column_stack(runs["best momentum"].history.params)
assert np.allclose(descend(**rules["best momentum"], steps=len(library) - 1), library)
for name, run in runs.items():
    assert np.isclose(run.steps, min(predicted[name], max_steps), atol=1, rtol=1e-3)
assert np.allclose(
    np.hstack(runs["raw"].params), np.hstack(problems["raw"].iterate(runs["raw"].steps))
)
assert predicted["standardised"] == 1
assert 1 < rules["best momentum"]["step_size"] / valley.max_step < 1 + beta
assert root / 2 < gain < root

if (feature, target) == ("R&D Spend", "Profit"):  # the exercise's own numbers
    assert round(valley.condition_number) == 187
    assert round(problems["raw"].condition_number ** 0.5, -3) == 165_000
    assert predicted["raw"] > 10**9
