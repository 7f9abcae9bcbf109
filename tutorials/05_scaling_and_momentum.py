# %% [markdown]
# # 5. Scaling and momentum
#
# **The same line can cost one step or billions. Can we tell which before we run?**
#
# Suppose that a bowl's two curvatures are 1 and 100. The steep one keeps the step size under
# $2/100$, so take $1/100$. Each step then multiplies the flat part of the error by
# $1 - 1/100 = 0.99$, and it takes 229 steps to shrink it to a tenth. With curvatures of 1 and
# 10,000 it would take 23,000.
#
# What matters is their ratio, $\kappa = \lambda_{\max}/\lambda_{\min}$, the Hessian's *condition
# number*. (It is the square of the condition number of $A$, which lesson 3 called $\kappa$.) With
# the step size $1/\lambda_{\max}$, the flat part shrinks by the factor $1 - 1/\kappa$. For a large
# $\kappa$ we have $(1 - 1/\kappa)^k \approx \exp(-k/\kappa)$, so shrinking to a fraction $\epsilon$
# takes
#
# $$k \approx \kappa \ln(1/\epsilon) \text{ steps.}$$
#
# And $\kappa$ depends on how we write the data down.

# %%
import jax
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
# Here are three ways. To *standardise* a column is to subtract its mean, which *centres* it, and
# then to divide by its standard deviation. We will stop when the gradient has shrunk to $10^{-9}$
# of its first length.
#
# That makes the rule above a rough one, for two reasons. The first step removes the steep part, so
# only the flat part's *share* $s$ of the first gradient is left to shrink, and $s$ can be tiny. And
# for a small $\kappa$ the exponential is a poor stand-in. Without those two shortcuts, we need
# $s\,(1 - 1/\kappa)^k \le \epsilon$, and at least one step. We print both counts beside that of
# `jaxreg.theory`.

# %%
raw_x, raw_y = jaxreg.course.two_columns(table, feature, target)
data = np.column_stack([raw_x, raw_y])
versions = {
    "raw": data.T,
    "length-scaled": (data / np.linalg.norm(data, axis=0)).T,
    "standardised": ((data - data.mean(0)) / data.std(0)).T,
}

rtol, zero = 1e-9, np.zeros(2)


def loss(theta, x, y):
    return jaxreg.rss(Params(theta[0], theta[1:]), x, y)


gradient_of_loss = jax.jit(jax.grad(loss))

problems, derived, predicted = {}, {}, {}
print(f"{'':14}{'condition':>10}{'share':>10}{'rough rule':>18}{'derived':>18}{'theory':>18}")
for name, (x, y) in versions.items():
    (flattest, steepest), vectors = np.linalg.eigh(np.asarray(jax.hessian(loss)(zero, x, y)))
    first_gradient, kappa = gradient_of_loss(zero, x, y), steepest / flattest
    share = abs(vectors[:, 0] @ first_gradient) / np.linalg.norm(first_gradient)
    rough = kappa * np.log(1 / rtol)
    one_is_enough = share * (1 - 1 / kappa) <= rtol
    derived[name] = 1 if one_is_enough else np.ceil(np.log(rtol / share) / np.log1p(-1 / kappa))

    problems[name] = theory.analyse(x, y, scale=False)
    predicted[name] = problems[name].steps_needed(rtol=rtol)
    counts = "".join(f"{count:18,.0f}" for count in (rough, derived[name], predicted[name]))
    print(f"{name:14}{kappa:10.3g}{share:10.1g}{counts}")

# %% [markdown]
# For $\kappa = 1$ the rough rule says 21 steps. But the factor $1 - 1/\kappa$ is then exactly 0, so
# one step does it all.
#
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
# With $\beta = 0.9$ and a steady gradient of 1, the velocity goes 1, 1.9, 2.71, and on up to 10. In
# general it builds up to $1 + \beta + \beta^2 + \dots = 1/(1 - \beta)$ times the gradient. Across
# the valley the gradient keeps changing sign, so there it does not build up.

# %%
x, y = versions["length-scaled"]
valley = problems["length-scaled"]


def descend(step_size, momentum, steps):
    path, velocity = [zero], zero
    for _ in range(steps):
        velocity = momentum * velocity + gradient_of_loss(path[-1], x, y)
        path.append(path[-1] - step_size * velocity)
    return np.array(path)


# %% [markdown]
# ## How much momentum?
#
# The last move was $e_k - e_{k-1} = -\eta v$. So along an eigenvector, where the gradient is
# $\lambda e_k$,
#
# $$e_{k+1} = e_k + \beta\,(e_k - e_{k-1}) - \eta\lambda\,e_k .$$
#
# In lesson 4 the error was a power, $e_k = z^k$. Try that here. Dividing by $z^{k-1}$ leaves
#
# $$z^2 - (1 + \beta - \eta\lambda)\,z + \beta = 0 .$$
#
# This has two roots, and the error is a mixture of their powers. So it fades as the larger root's
# powers do. Take $\beta = 0.64$, and three values of $\eta\lambda$.
#
# | $\eta\lambda$ | The equation | Its roots | The error |
# | --- | --- | --- | --- |
# | 0.01 | $z^2 - 1.63z + 0.64 = 0$ | 0.97 and 0.66 | creeps to zero |
# | 0.68 | $z^2 - 0.96z + 0.64 = 0$ | $0.48 \pm 0.64i$ | swings, and fades fast |
# | 3.29 | $z^2 + 1.65z + 0.64 = 0$ | $-1.03$ and $-0.62$ | overshoots ever more |
#
# In the middle row, the quadratic formula asks for the square root of a negative number. Writing
# $i$ for $\sqrt{-1}$ gives *complex* roots. Draw $a + bi$ as the point $(a, b)$. Its *size* is its
# distance from zero, here $\sqrt{0.48^2 + 0.64^2} = 0.8$. Multiplying complex numbers multiplies
# their sizes and adds their angles. So the powers of that root go round and round while they shrink
# by 0.8, and the error swings as it fades. Any root inside the circle of size 1 fades.


# %%
def roots(beta, rate):
    """`rate` is the step size times the eigenvalue."""
    return np.roots([1, -(1 + beta - rate), beta])


_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), width_ratios=(2, 3), layout="constrained")
left.add_patch(plt.Circle((0, 0), 1, fill=False, color="black"))
every_root = np.concatenate([roots(0.64, rate) for rate in np.linspace(0, 3.3, 3000)])
left.plot(every_root.real, every_root.imag, ".", markersize=1, color="0.7")
for rate, mark in zip((0.01, 0.68, 3.29), "os^"):
    left.plot(roots(0.64, rate).real, roots(0.64, rate).imag, mark)
    error = [1.0, 1.0]  # at rest
    for _ in range(25):
        error.append(error[-1] + 0.64 * (error[-1] - error[-2]) - rate * error[-1])
    label = rf"$\eta\lambda$ = {rate}"
    right.plot(error[1:], f"{mark}-", markersize=4, linewidth=1, label=label)
left.set(title=r"The roots, for $\beta$ = 0.64", xlabel="real part", ylabel="imaginary part")
left.set_aspect("equal")
right.set(title="The error", xlabel="steps", yscale="asinh")
right.set_yticks([-10, -3, -1, 0, 1, 3, 10], labels=[-10, -3, -1, 0, 1, 3, 10])
_ = right.legend(loc="upper left", ncols=3)

# %% [markdown]
# The grey track is where the roots go as $\eta\lambda$ grows: they meet on the right, go round a
# circle of size 0.8, and part again on the left. Two things follow.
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
# Plain descent, with a step near its limit of $2/\lambda_{\max}$, shrinks the flat part by
# $1 - 2/\kappa$. So we predict up to $\sqrt\kappa$ times fewer steps. To make the race fair, plain
# descent gets the best step that a search can find.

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
# The explorer opens on the best momentum. Pin that run, lower the momentum, and watch the limit's
# mark move. Then make the columns raw, and standardised, and press "Best momentum" for each.

# %%
jaxreg.explore(raw_x, raw_y, scaling="length", **rules["best momentum"])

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
# centred = theory.analyse(raw_x - raw_x.mean(), raw_y, scale=False)
# assert np.isclose(centred.condition_number, max(np.var(raw_x), 1 / np.var(raw_x)))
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
for name in versions:
    assert np.isclose(derived[name], predicted[name], atol=1, rtol=1e-3)
assert predicted["standardised"] == 1
assert np.allclose(np.sort(roots(0.64, 0.68)), [0.48 - 0.64j, 0.48 + 0.64j])
assert 1 < rules["best momentum"]["step_size"] / valley.max_step < 1 + beta
assert root / 2 < gain < root

if (feature, target) == ("R&D Spend", "Profit"):  # the figures in the text
    assert round(valley.condition_number) == 187
    assert round(problems["raw"].condition_number ** 0.5, -3) == 165_000
    assert predicted["raw"] > 10**9
