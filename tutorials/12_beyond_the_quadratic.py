# %% [markdown]
# # 12. Beyond the quadratic
#
# **All our predictions came from one constant Hessian. Which of them survive when the loss is no
# longer a bowl?**
#
# The loop will survive untouched, since `jax.grad` does not care what it differentiates. We will
# run it on a classifier and on a neural network, and test three predictions: lesson 4's step limit,
# lesson 7's noise floor, and the rule that a step over the limit explodes. jaxreg itself fits only
# linear models, so here it gives us nothing but the data.

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxreg

jax.config.update("jax_enable_x64", True)
plt.style.use("seaborn-v0_8-colorblind")

# %% tags=["data"]
from sklearn.datasets import load_diabetes

table = load_diabetes(as_frame=True, scaled=False).frame
feature, target = "bmi", "target"

# %% [markdown]
# Here is lesson 4's loop, for any loss. The Hessian now changes from place to place, so we also ask
# autodiff for its largest eigenvalue at each iterate. That *largest curvature* is often called the
# *sharpness*. Our Hessians are small enough to form; for a large one, use lesson 6's power
# iteration.


# %%
def descend(loss, start, step_size, steps):
    gradient, path = jax.jit(jax.grad(loss)), [start]
    for _ in range(steps):
        path.append(path[-1] - step_size * np.asarray(gradient(path[-1])))
    return np.array(path)


def along(path, function):
    """`function` at each iterate."""
    return np.asarray(jax.jit(jax.vmap(function))(path))


def largest_curvatures(loss, path):
    return np.linalg.eigvalsh(along(path, jax.hessian(loss)))[:, -1]


# %% [markdown]
# ## What can still be promised
#
# Take the loss $-\cos\theta$. Its curvature is $\cos\theta$, which varies, but is never over 1. At
# $\theta = 1$ the loss is $-0.54$, and the gradient is 0.84. A parabola with that slope and the
# curvature 1 falls by $0.84^2/2 = 0.35$ over a step of size 1. Our loss curves up less than that
# parabola does, so it should fall by at least as much. It does: at $\theta = 0.16$ it is $-0.99$,
# which is 0.45 lower.
#
# **The descent lemma.** Suppose that the curvature of $L$ is at most $C$, everywhere and in every
# direction. Then a step of size $\eta$ against the gradient $g$ gives
#
# $$L(\theta - \eta g) \le L(\theta) - \eta\,\Bigl(1 - \frac{\eta C}{2}\Bigr)\lVert g\rVert^2 .$$
#
# *Proof.* Follow the loss along the step, as $f(t) = L(\theta - tg)$. By the chain rule,
# $f'(0) = -\lVert g\rVert^2$, and $f''(t) = g^\top Hg$ with the Hessian at that point. By our
# assumption, $f''(t) \le C\lVert g\rVert^2$. Integrate that from 0 to $t$:
#
# $$f'(t) \le -\lVert g\rVert^2 + tC\lVert g\rVert^2 .$$
#
# Integrate again, from 0 to $\eta$:
#
# $$f(\eta) - f(0) \le -\eta\lVert g\rVert^2 + \tfrac12\eta^2 C\lVert g\rVert^2 . \qquad\square$$
#
# So every step with $\eta < 2/C$ goes downhill. That is lesson 4's limit again, but only half of
# it: the lemma does not say that a longer step fails.
#
# ## Logistic regression
#
# The table has ten measurements of 442 diabetes patients, and how far the disease had progressed a
# year later (Efron, Hastie, Johnstone and Tibshirani, 2004). Let us predict a yes or a no: is a
# patient's disease worse than the average, given their body mass index? We turn the line's value
# $z = b + wx$ into a probability of yes,
#
# $$p = \frac{1}{1 + e^{-z}} ,$$
#
# so that $z = 0$ gives 0.5, and $z = 2$ gives 0.88. As in lesson 3, a row's loss is minus the
# logarithm of the probability that we gave to what happened. At $z = 2$, a yes costs
# $-\log 0.88 = 0.13$, and a no costs $-\log 0.119 = 2.13$. With $y = 1$ for yes and 0 for no, both
# cases are $\log(1 + e^z) - yz$.
#
# We take the mean over the rows. We also add a small ridge, since with none the best slope is
# infinite whenever a threshold on $x$ gets every row right. There is no closed form.

# %%
features, raw_y = jaxreg.course.all_numbers(table, feature, target)
raw_x = features.iloc[:, 0]
x = ((raw_x - raw_x.mean()) / raw_x.std(ddof=0)).to_numpy()
y = (raw_y > raw_y.mean()).to_numpy(float)
n, RIDGE = len(x), 0.01


def logistic_loss(theta, x=x, y=y):
    z = theta[0] + theta[1] * x
    return jnp.mean(jnp.logaddexp(0, z) - y * z) + RIDGE / 2 * theta @ theta


# %% [markdown]
# A row's loss has the derivative $p - y$ in $z$, and the second derivative $p(1 - p)$. That is at
# most $\tfrac14$, where a squared residual's was always 2. On a standardised column, the mean of
# squared residuals has the Hessian $2I$ (lesson 5). So here no curvature is over
# $C = \tfrac14 + 0.01$, and the lemma vouches for steps up to $2/C = 7.7$.
#
# At the start every $p$ is $\tfrac12$, so the curvature is just $C$. As the fit grows confident,
# $p(1 - p)$ shrinks. We predict that the loss gets flatter along the run.

# %%
C, safe = 1 / 4 + RIDGE, 1.0
path = descend(logistic_loss, np.zeros(2), safe, steps=1500)
best, curvatures = path[-1], largest_curvatures(logistic_loss, path)

falls = -np.diff(along(path, logistic_loss))
promised = safe * (1 - safe * C / 2) * (along(path[:-1], jax.grad(logistic_loss)) ** 2).sum(1)
local_limit = 2 / curvatures[-1]
print(f"the lemma's limit: {2 / C:.2f}; 2 over the curvature at the minimum: {local_limit:.2f}")

_, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
left.plot(raw_x, y, "|", color="0.45")
left.plot(np.sort(raw_x), jax.nn.sigmoid(best[0] + best[1] * np.sort(x)))
left.set(xlabel=raw_x.name, ylabel="probability of yes")
middle.semilogy(falls[:25], "o", markersize=4, label="measured")
middle.semilogy(promised[:25], "k--", linewidth=1, label="the least that is promised")
middle.set(xlabel="step", ylabel="fall of the loss")
middle.legend()
right.plot(curvatures[:50])
right.axhline(C, color="black", linestyle="--", linewidth=1, label="the bound $C$")
right.set(xlabel="step", ylabel="largest curvature", ylim=(0, 1.1 * C))
_ = right.legend()

# %% [markdown]
# ### The step limit survives, near the minimum
#
# Close to its minimum, Taylor's series makes any smooth loss a quadratic. So lesson 4 should hold
# there, with the curvature *at the minimum*: a run that starts nearby should converge under that
# local limit, even where the lemma makes no promise, and should fail over it.

# %%
shares, near_the_limit = (0.95, 1.05, 2), {}
_, ax = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
for share in shares:
    path = descend(logistic_loss, best + 0.01, share * local_limit, steps=300)
    near_the_limit[share] = np.linalg.norm(path - best, axis=1)
    ax.semilogy(near_the_limit[share][:150], label=f"{share} times the local limit")
ax.set(xlabel="step", ylabel="distance from the minimum")
_ = ax.legend()

# %% [markdown]
# The limit is as sharp as ever. But over it, these runs do not explode. Far from the minimum only
# the ridge still curves, so any step under its limit of $2/0.01 = 200$ just bounces from side to
# side for ever. A loss that stays finite is no sign that the step size is right.
#
# ### The noise floor survives too
#
# Lesson 7's argument used only the neighbourhood of the minimum. Our loss is now a mean where that
# was a sum, so SGD with short steps should hover at
#
# $$\text{floor} \approx \frac{\eta}{4} \times \text{the mean of } \lVert g_i\rVert^2
#   \text{ at the minimum.}$$

# %%
RUNS, STEPS = 300, 6000
gradient_of_each_row = jax.vmap(jax.grad(logistic_loss), in_axes=(None, 0, 0))
mean_squared_pull = (gradient_of_each_row(best, x, y) ** 2).sum(1).mean()


@jax.jit
def excess_after_sgd(rows, step_size):
    def step(theta, row):
        return theta - step_size * jax.grad(logistic_loss)(theta, *row), theta

    _, path = jax.lax.scan(step, best, (jnp.asarray(x)[rows], jnp.asarray(y)[rows]))
    return jax.vmap(logistic_loss)(path[STEPS // 2 :: 300]).mean() - logistic_loss(best)


draws = np.random.default_rng(0).integers(n, size=(RUNS, STEPS))
step_sizes = np.array([0.03, 0.1, 0.3, 1, 3])
over_runs = jax.vmap(excess_after_sgd, in_axes=(0, None))
floors = np.array([over_runs(draws, step_size).mean() for step_size in step_sizes])
predicted_floors = step_sizes / 4 * mean_squared_pull

_, ax = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
ax.loglog(step_sizes, floors, "o", label="measured")
ax.loglog(step_sizes, predicted_floors, "k--", linewidth=1, label="lesson 7's formula")
ax.set(xlabel="step size", ylabel="loss above its minimum")
_ = ax.legend()

# %% [markdown]
# The formula holds for short steps. For long ones it is too low, as it was in lesson 7, because of
# the terms that we dropped there.
#
# ## A network with one hidden layer
#
# The function $\tanh(ux + c)$ is a smooth step from $-1$ to 1: $c$ moves it sideways, and $u$ makes
# it steeper. One such step less a shifted copy is a bump, and enough bumps can follow any curve. A
# *neural network* with one *hidden layer* is such a sum,
#
# $$f(x) = \sum_{j} v_j \tanh(u_j x + c_j) .$$
#
# Lesson 9 drew the $u_j$ and $c_j$ at random and fitted only the $v_j$, which was linear. Now we
# descend on all three. The loss is the mean squared residual, but it is no longer a quadratic in
# the parameters, or even convex. We fit a wave, which no line can follow.

# %%
WIDTH = 12
inputs = np.linspace(-1, 1, 30)
wave = np.sin(4 * inputs)
start = np.random.default_rng(0).standard_normal(3 * WIDTH) * np.repeat([1, 0.5, 0.1], WIDTH)


def network(theta, x):
    u, c, v = theta.reshape(3, WIDTH)
    return jnp.tanh(jnp.outer(x, u) + c) @ v


def network_loss(theta):
    return jnp.mean((wave - network(theta, inputs)) ** 2)


first_curvature = largest_curvatures(network_loss, start[None])[0]
print(f"largest curvature at the start: {first_curvature:.2f}, limit {2 / first_curvature:.3f}")

# %% [markdown]
# This loss has no bound $C$. The curvature in $u_j$ grows with $v_j^2$, and the $v_j$ must grow to
# follow the wave. So a step size that is safe at the start may not stay safe. Lesson 4 predicts
# that the run explodes once the curvature passes $2/\eta$. We try two step sizes, both under the
# limit at the start.

# %%
runs = {}
_, axes = plt.subplots(1, 3, figsize=(11.5, 3.6), layout="constrained")
axes[0].plot(inputs, wave, "o", color="0.45", markersize=4)
for step_size, colour in ((0.15, "C0"), (0.2, "C2")):
    path = descend(network_loss, start, step_size, steps=6000)
    runs[step_size] = along(path, network_loss), largest_curvatures(network_loss, path[::10])
    axes[0].plot(inputs, network(path[-1], inputs), color=colour, label=f"step size {step_size}")
    axes[1].semilogy(runs[step_size][0], color=colour, linewidth=1)
    axes[2].plot(np.arange(len(path))[::10], runs[step_size][1], color=colour)
    axes[2].axhline(2 / step_size, color=colour, linestyle="--", linewidth=1)
axes[0].set(xlabel="$x$", ylabel="the wave, and the fits", ylim=(-1.2, 1.8))
axes[0].legend(loc="upper center")
axes[1].set(xlabel="step", ylabel="loss")
_ = axes[2].set(xlabel="step", ylabel=r"largest curvature; dashes are $2/\eta$", ylim=(0, None))

# %% [markdown]
# ### The edge of stability
#
# The curvature does climb, and while it is under $2/\eta$ the loss falls at every step. When it
# crosses that line, the error along the steepest direction starts to overshoot and grow, just as
# lesson 4 says. It starts from almost nothing, so it is some time before the loss jumps.
#
# But the run does not explode. The overshoots carry it to where the loss is flatter, the swings die
# down, and the curvature climbs again. It ends up hovering at $2/\eta$, while the loss goes on
# falling, by fits and starts. This is called the *edge of stability* (Cohen, Kaur, Li, Kolter and
# Talwalkar, 2021). On a quadratic, the curvature decided which step sizes we could use. Here the
# step size decides which curvature we end at.
#
# | Prediction | RSS | Logistic regression | The network |
# | --- | --- | --- | --- |
# | Under 2 over the largest curvature *along it*, a step goes downhill | Yes | Yes | Yes |
# | Over that limit, the run cannot settle | Yes | Yes | Yes, until it finds a flatter place |
# | Over that limit, it explodes | Yes | Only far over it | Not when it gets there slowly |
# | SGD's floor is in proportion to the step | For short steps | For short steps | Not tried |
#
# ## Exercises
#
# **1.** For which step size does the descent lemma promise the largest fall?
#
# <details><summary>Solution</summary>
#
# $\eta(1 - \eta C/2)$ is largest at $\eta = 1/C$, where the promise is $\lVert g\rVert^2/2C$.
#
# ```python
# g = jax.grad(logistic_loss)(np.zeros(2))
# assert logistic_loss(np.zeros(2)) - logistic_loss(-g / C) >= g @ g / (2 * C)
# ```
#
# </details>
#
# **2.** Show by autodiff that the network's loss is not convex.
#
# <details><summary>Solution</summary>
#
# A convex loss curves downwards nowhere, so one negative eigenvalue is enough.
#
# ```python
# assert np.linalg.eigvalsh(jax.hessian(network_loss)(start))[0] < 0
# ```
#
# </details>
#
# **3.** At $\theta = (4, 0)$ the logistic loss is nearly flat. Is a step of 1 over the curvature
# there safe?
#
# <details><summary>Solution</summary>
#
# No. The lemma needs a bound on the curvature all along the step, and this one crosses the steep
# middle.
#
# ```python
# far = np.array([4.0, 0.0])
# long_step = 1 / largest_curvatures(logistic_loss, far[None])[0]
# print(logistic_loss(far), logistic_loss(far - long_step * jax.grad(logistic_loss)(far)))
# assert long_step > 2 / C
# ```
#
# </details>
#
# ## The claim

# %%
assert (falls >= promised - 1e-14).all()
assert np.isclose(curvatures[0], C)
assert curvatures[-1] < C
assert near_the_limit[0.95][-1] < 1e-3 < near_the_limit[1.05][-50:].max()
assert near_the_limit[2].max() < 100
assert np.allclose(floors[:2], predicted_floors[:2], rtol=0.15)

for step_size, (losses, sharpness) in runs.items():
    crossing = 10 * np.argmax(sharpness > 2 / step_size)
    assert crossing > 0
    assert (np.diff(losses[:crossing]) < 0).all()
    assert (np.diff(losses[crossing:]) > 0).any()
    assert losses[-1000:].min() < losses[crossing] / 2
    assert np.isclose(np.median(sharpness[-200:]), 2 / step_size, rtol=0.05)
