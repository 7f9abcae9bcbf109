# %% [markdown]
# # 8. Adam, optax, and another loss
#
# **What do the optimizers of deep learning add to our ten lines?**
#
# [optax](https://optax.readthedocs.io) is JAX's library of optimizers. Each is a pair of functions:
# `init` makes its memory, and `update` turns a gradient into a move. The loss is still ours.

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
from jax.tree_util import Partial

import jaxreg
from jaxreg import Params, plot, theory

jax.config.update("jax_enable_x64", True)
plt.style.use("seaborn-v0_8-colorblind")

# %% tags=["data"]
table = jaxreg.datasets.load_startups()
feature, target = "R&D Spend", "Profit"

# %%
raw_x, raw_y = jaxreg.course.two_columns(table, feature, target)
x, y = (column.to_numpy() / np.linalg.norm(column) for column in (raw_x, raw_y))
problem = theory.analyse(x, y, scale=False)
step_size = 0.5 / len(x)  # as in lesson 4

optimizer, params = optax.sgd(step_size), Params(jnp.zeros(()), jnp.zeros(1))
memory = optimizer.init(params)
for _ in range(100):
    moves, memory = optimizer.update(jax.grad(jaxreg.rss)(params, x, y), memory)
    params = optax.apply_updates(params, moves)
predicted = np.hstack(problem.iterate(100, step_size))
print("after 100 steps:", np.hstack(params), "predicted:", predicted)

# %% [markdown]
# Despite its name, `optax.sgd` has nothing random in it: it steps against whatever gradient it is
# given. With the full gradient it is lesson 4.
#
# ## Adam
#
# Suppose that two parameters have the gradients 1,000 and 0.001. A step size that is safe for the
# first leaves the second standing still. Divide each by its own size, and both are 1. *Adam*
# (Kingma and Ba, 2015) divides each parameter's gradient by its own typical size. It keeps two
# running means for each, one of the gradient $g$ and one of its square:
#
# $$m \leftarrow \beta_1 m + (1 - \beta_1)\,g, \qquad
#   s \leftarrow \beta_2 s + (1 - \beta_2)\,g^2 .$$
#
# The first is momentum. With the usual $\beta_1 = 0.9$ and $\beta_2 = 0.999$, they remember about
# 10 and 1,000 steps.
#
# Both start at zero, which makes them too small at first: after one step with $g = 5$, $m$ is only
# 0.5. If $g$ were constant, $k$ steps would give
# $m = (1 - \beta_1)(1 + \beta_1 + \dots + \beta_1^{k-1})\,g = (1 - \beta_1^k)\,g$. Dividing that
# factor out is the *bias correction*:
#
# $$\hat m = \frac{m}{1 - \beta_1^k}, \qquad \hat s = \frac{s}{1 - \beta_2^k}, \qquad
#   \theta \leftarrow \theta - \eta\,\frac{\hat m}{\sqrt{\hat s} + \epsilon} .$$
#
# The tiny $\epsilon$ only prevents a division by zero.


# %%
def scaled_loss(theta, x, y, loss_factor):
    return loss_factor * jaxreg.rss(Params(theta[0], theta[1:]), x, y)


gradient_of_loss = jax.jit(jax.grad(scaled_loss))


def adam(x, y, learning_rate, steps, loss_factor=1.0, beta1=0.9, beta2=0.999, epsilon=1e-8):
    path, m, s = [np.zeros(2)], np.zeros(2), np.zeros(2)
    for k in range(1, steps + 1):
        theta = path[-1]
        g = np.asarray(gradient_of_loss(theta, x, y, loss_factor))
        m = beta1 * m + (1 - beta1) * g
        s = beta2 * s + (1 - beta2) * g**2
        m_hat, s_hat = m / (1 - beta1**k), s / (1 - beta2**k)
        path.append(theta - learning_rate * m_hat / (np.sqrt(s_hat) + epsilon))
    return np.array(path)


best = jaxreg.least_squares(x, y)
learning_rate = abs(best.coef[0]) / 10
mine = adam(x, y, learning_rate, steps=50)
print("learning rate:", learning_rate, " first step:", mine[1])

# %% [markdown]
# ## What Adam undoes, and what it does not
#
# The ratio $\hat m/\sqrt{\hat s}$ has no units. It is $\pm 1$ for a steady gradient, and less for
# one that wavers. So multiplying the *loss* by 1,000 changes nothing, where it would make gradient
# descent explode.
#
# But it also means that every parameter moves by about $\eta$ a step at most, unless its gradient
# suddenly grows, however far it has to go. In raw dollars the slope has to reach 0.85 and the
# intercept 49,000. We predict that at a learning rate which suits the slope, the intercept needs
# hundreds of thousands of steps. Adam does not replace scaling the data.

# %%
louder = adam(x, y, learning_rate, steps=50, loss_factor=1000)
print("change from a loss 1,000 times as large:", abs(louder - mine).max())

raw_x, raw_y = raw_x.to_numpy(), raw_y.to_numpy()
clean = jaxreg.least_squares(raw_x, raw_y)
raw_rate = abs(clean.coef[0]) / 10
raw = adam(raw_x, raw_y, raw_rate, steps=2000)
print(f"raw, after 2,000 steps: intercept {raw[-1, 0]:,.1f} of {clean.intercept:,.1f}")
print(f"at full speed it would take {abs(clean.intercept) / raw_rate:,.0f} steps")

# %% [markdown]
# ## Three ways down a valley
#
# Our valley is the other test. **Momentum** we can predict exactly. **Adam** rescales only along
# the axes, so it helps as far as the valley lies along one. **L-BFGS** learns the curvature as it
# goes: a move $\Delta\theta$ changes the gradient by $\Delta g = H\,\Delta\theta$, so each step
# reveals, for free, what the Hessian does to one vector. From the last few it estimates $-H^{-1}g$,
# the move that would reach the bottom at once (lesson 6), and searches along that. With two
# parameters it should need only a handful.
#
# `optax_descent` runs any of them in the library's loop.

# %%
tolerance, momentum = 1e-4, 0.9
optimizers = {
    "plain": optimizer,
    "momentum": optax.sgd(step_size, momentum),
    "Adam": optax.adam(learning_rate),
    "L-BFGS": optax.lbfgs(),
}
max_steps = 2 * problem.steps_needed(step_size, atol=tolerance)
options = dict(atol=tolerance, max_steps=max_steps, scale=False, history=True)
runs = {name: jaxreg.optax_descent(x, y, each, **options) for name, each in optimizers.items()}
print({name: int(run.steps) for name, run in runs.items()})

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.contours(x, y, runs, ax=left)
ax = plot.convergence(runs, ax=right)

# %% [markdown]
# On the startups Adam only ties with momentum, which it contains: its rescaling adds little here.
#
# ## Swap the loss
#
# For the RSS the closed form beats them all. Descent earns its place when the loss changes, since
# `jax.grad` needs no new algebra.
#
# A row pulls on the line with the derivative of its loss. For $r^2$ that is $2r$, without limit:
# one row that is off by 100 pulls as hard as a hundred that are off by 1. So one typing error can
# drag the line anywhere. *Huber's loss* is a square near zero and a straight line beyond $\delta$,
# which caps the pull at $2\delta$:
#
# $$\ell(r) = \begin{cases} r^2 & |r| \le \delta, \\
#   2\delta|r| - \delta^2 & |r| > \delta. \end{cases}$$
#
# Any function with the signature of `rss` will do. `jnp.where(test, a, b)` is an `if` for each
# entry, which JAX can trace. It sees residuals in the data's own units, and we set $\delta$ to
# their typical size. Then we spoil the rightmost few targets by $15\delta$. They will pull on
# Huber's line as if they were only $\delta$ off.

# %%
delta = np.sqrt(clean.rss / len(x))


def huber(params, X, y):
    size = jnp.abs(y - jaxreg.predict(params, X))
    return jnp.sum(jnp.where(size <= delta, size**2, 2 * delta * size - delta**2))


is_spoilt = raw_x >= np.quantile(raw_x, 0.95)
spoilt = raw_y - 15 * delta * is_spoilt
fits = {
    "least squares, before the errors": clean,
    "least squares": jaxreg.least_squares(raw_x, spoilt),
    "Huber, by L-BFGS": jaxreg.optax_descent(raw_x, spoilt, optimizers["L-BFGS"], loss=huber),
    "Huber, by gradient descent": jaxreg.gradient_descent(raw_x, spoilt, loss=huber),
}
moved = {name: abs(fit.coef[0] - clean.coef[0]) for name, fit in fits.items()}

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), width_ratios=(2, 3), layout="constrained")
residuals = delta * np.linspace(-3, 3, 200)
for loss, name, colour in ((jaxreg.rss, "RSS", "C2"), (huber, "Huber", "C1")):

    def of_one_row(residual, loss=loss):
        return loss(Params(0.0, jnp.zeros(1)), jnp.zeros(1), jnp.array([residual]))

    pull = jax.vmap(jax.grad(of_one_row))(residuals)
    left.plot(residuals / delta, pull / delta, color=colour, label=name)
left.set(xlabel=r"residual / $\delta$", ylabel=r"pull on the line / $\delta$")
left.legend()
ax = plot.lines(raw_x, spoilt, fits, ax=right)
_ = ax.set(xlabel=feature, ylabel=target)

# %% [markdown]
# ## Exercises
#
# **1.** What does Huber's fit become as $\delta$ grows? The library has this loss as
# `jaxreg.huber`, and `Partial` sets its $\delta$ in a way that JAX can trace.
#
# <details><summary>Solution</summary>
#
# Once $\delta$ exceeds every residual, it is least squares.
#
# ```python
# wide = jaxreg.gradient_descent(raw_x, spoilt, loss=Partial(jaxreg.huber, delta=100 * delta))
# assert np.allclose(wide.coef, fits["least squares"].coef)
# ```
#
# </details>
#
# **2.** Make the errors far worse. How far does Huber's line move?
#
# <details><summary>Solution</summary>
#
# Not at all: their pull was already at its cap.
#
# ```python
# worse = jaxreg.gradient_descent(raw_x, spoilt - 100 * delta * is_spoilt, loss=huber)
# assert np.allclose(worse.coef, fits["Huber, by gradient descent"].coef)
# ```
#
# </details>
#
# ## The claim

# %%
robust = jaxreg.gradient_descent(raw_x, spoilt, loss=Partial(jaxreg.huber, delta=delta))

assert np.allclose(np.hstack(params), np.column_stack(runs["plain"].history.params)[100])
assert np.allclose(np.hstack(params), predicted)
assert np.allclose(mine, np.column_stack(runs["Adam"].history.params)[: len(mine)])
assert np.allclose(abs(mine[1]), learning_rate)
assert np.allclose(louder, mine, atol=1e-6)
assert abs(raw[-1, 0]) < 2000 * raw_rate
assert abs(runs["momentum"].steps - problem.steps_needed(step_size, momentum, atol=tolerance)) <= 1
assert runs["L-BFGS"].steps < 20
assert np.allclose(fits["Huber, by L-BFGS"].coef, robust.coef)
assert moved["Huber, by gradient descent"] < moved["least squares"] / 3

if (feature, target) == ("R&D Spend", "Profit"):  # the figures in the text
    assert raw[-1, 0] < clean.intercept / 100
