# %% [markdown]
# # 2. How autodiff works
#
# **How can a program differentiate a program, and why is a million derivatives hardly dearer than
# one?**
#
# However long a computation is, it is made of additions, multiplications and a few other
# operations, and we know the derivative of each. The chain rule joins them up. It can be applied
# from the inputs forwards or from the output backwards, and we will build both.

# %%
import time

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxreg

jax.config.update("jax_enable_x64", True)
plt.style.use("seaborn-v0_8-colorblind")

# %% tags=["data"]
table = jaxreg.datasets.load_startups()
feature, target = "R&D Spend", "Profit"

# %% [markdown]
# ## One row, by hand
#
# Take one point, $x = 2$ and $y = 7$, and the line with $b = 1$ and $w = 2$. A computer finds the
# loss $L = (y - (b + wx))^2$ in four operations:
#
# $$m = wx = 4, \qquad p = b + m = 5, \qquad r = y - p = 2, \qquad L = r^2 = 4 .$$
#
# We can draw that as a *computation graph*, with an arrow from each number to the one that is made
# from it. On each arrow goes a *local derivative*: how fast the later number changes with the
# earlier one. For instance $L = r^2$ changes $2r = 4$ times as fast as $r$ does. The chain rule
# says to multiply the local derivatives along a path, and the two pictures do so from the two ends.
# A dot over a number means how fast it moves, and a bar how fast $L$ changes with it.

# %%
nodes = {  # each one's place in the drawing, its formula and its value
    "w": ((0, 1), "w", 2),
    "b": ((1, 0), "b", 1),
    "m": ((1, 1), "m = wx", 4),
    "p": ((2, 0.5), "p = b + m", 5),
    "r": ((3, 0.5), "r = y - p", 2),
    "L": ((4, 0.5), "L = r^2", 4),
}
arrows = [("w", "m", 2), ("m", "p", 1), ("b", "p", 1), ("p", "r", -1), ("r", "L", 4)]

tangents = dict.fromkeys(nodes, 0) | {"w": 1}
for earlier, later, derivative in arrows:
    tangents[later] += derivative * tangents[earlier]

adjoints = dict.fromkeys(nodes, 0) | {"L": 1}
for earlier, later, derivative in reversed(arrows):
    adjoints[earlier] += derivative * adjoints[later]

# %%
_, axes = plt.subplots(2, 1, figsize=(9, 5.6), layout="constrained")
for ax, carried, accent, colour in zip(axes, (tangents, adjoints), ("dot", "bar"), ("C0", "C2")):
    for name, ((left, top), formula, value) in nodes.items():
        box = dict(boxstyle="round", facecolor="0.94", edgecolor="0.5")
        ax.text(left, top, f"${formula} = {value}$", ha="center", va="center", bbox=box)
        result = rf"$\{accent} {name} = {carried[name]}$"
        ax.text(left, top - 0.3, result, ha="center", color=colour, size=13)
    for earlier, later, derivative in arrows:
        ends = np.array([nodes[earlier][0], nodes[later][0]])
        arrow = dict(arrowstyle="->" if carried is tangents else "<-", shrinkA=42, shrinkB=42)
        ax.annotate("", ends[1], ends[0], arrowprops=arrow)
        ax.text(*ends.mean(0) + np.array([0, 0.08]), rf"$\times\,{{{derivative}}}$", ha="center")
    ax.set(xlim=(-0.3, 4.4), ylim=(-0.4, 1.25))
    ax.set_axis_off()
axes[0].set_title("Forwards: move $w$ at speed 1. How fast does each number move?")
_ = axes[1].set_title("Backwards: how fast does $L$ change with each number?")

# %% [markdown]
# Both find that $\partial L/\partial w = -8$. But going forwards gave only that, and would have to
# start again for $b$. Going backwards gave $\partial L/\partial b = -4$ as well. Now we make the
# computer build the graph and carry those numbers, for any function.
#
# Write the parameters as one list, $\theta = (b, w)$, and each row as $a_i = (1, x_i)$, so that the
# prediction is $a_i \cdot \theta$. The two functions below use nothing but `+`, `-`, `*` and `**`.
# So they will run on any kind of number that has those, and that is the whole trick.

# %%
raw_x, raw_y = jaxreg.course.two_columns(table, feature, target)
x, y = (column.to_numpy() / np.linalg.norm(column) for column in (raw_x, raw_y))
A = np.column_stack([np.ones(len(x)), x])
guess = [0.1, 0.1]


def residuals(theta, A=A, y=y):
    predictions = [sum(t * a for t, a in zip(theta, row)) for row in A.tolist()]
    return [observed - predicted for observed, predicted in zip(y.tolist(), predictions)]


def rss(theta, A=A, y=y):
    return sum(r**2 for r in residuals(theta, A, y))


# %% [markdown]
# ## Forward mode
#
# In the upper picture, the inputs move at some velocity. Then every number computed from them moves
# too. Let each carry its velocity, or *tangent*, beside its value; the pair is a *dual number*.
# Writing a tangent with a dot, the rules of calculus are
#
# $$\dot{(u + v)} = \dot u + \dot v, \qquad \dot{(uv)} = \dot u\,v + u\,\dot v, \qquad
#   \dot{(u^k)} = k\,u^{k-1}\,\dot u .$$
#
# Python calls `u.__add__(v)` for `u + v`, and `v.__radd__(u)` if `u` is a plain number. So a class
# can put the rules behind the operators.


# %%
class Dual:
    operations = 0  # a count, for later

    def __init__(self, value, tangent):
        self.value, self.tangent = value, tangent
        Dual.operations += 1

    def __add__(self, other):
        if not isinstance(other, Dual):  # a constant does not move
            return Dual(self.value + other, self.tangent)
        return Dual(self.value + other.value, self.tangent + other.tangent)

    def __mul__(self, other):
        if not isinstance(other, Dual):
            return Dual(self.value * other, self.tangent * other)
        tangent = self.tangent * other.value + self.value * other.tangent
        return Dual(self.value * other.value, tangent)

    def __pow__(self, k):
        return Dual(self.value**k, k * self.value ** (k - 1) * self.tangent)

    def __sub__(self, other):
        return self + other * -1

    def __rsub__(self, other):
        return self * -1 + other

    __radd__, __rmul__ = __add__, __mul__


def jvp(function, point, velocity):
    """How fast each output moves when the inputs move at `velocity`."""
    outputs = function([Dual(value, tangent) for value, tangent in zip(point, velocity)])
    return [output.tangent for output in outputs]


def forward_gradient(function, point):
    """Move one input at a time, at speed 1."""
    velocities = np.eye(len(point)).tolist()
    return [jvp(lambda theta: [function(theta)], point, v)[0] for v in velocities]


print(forward_gradient(rss, guess))

# %% [markdown]
# A function may have many outputs, as `residuals` has. The residuals $1 - b$ and $3 - b - 2w$ have
# the derivatives $(-1, 0)$ and $(-1, -2)$. So if $b$ and $w$ both move at speed 1, the residuals
# move at $-1$ and $-3$.
#
# In general, the *Jacobian* $J$ of a function is the matrix of all its derivatives, with a row for
# each output and a column for each input. Inputs that move at velocity $v$ make the outputs move at
# $Jv$. So one run computes a *Jacobian-vector product*, which JAX calls `jax.jvp`. A gradient takes
# one run for each parameter.
#
# ## Reverse mode
#
# The lower picture asks the opposite question. Pick one output, the loss $L$. How much does it
# change for each unit of change in an intermediate number $u$? That is the *adjoint*
# $\bar u = \partial L/\partial u$. Since $u$ acts on $L$ only through the results $z$ that were
# computed directly from it,
#
# $$\bar u = \sum_{z \text{ that use } u} \bar z\,\frac{\partial z}{\partial u} .$$
#
# This needs the later adjoints first. So run the computation once, and write each operation on a
# *tape*, with its local derivatives $\partial z/\partial u$. Then set $\bar L = 1$ and read the
# tape backwards.


# %%
class Node:
    operations = 0

    def __init__(self, value, tape, inputs=()):
        self.value, self.tape, self.adjoint = value, tape, 0.0
        self.inputs = inputs  # pairs: a node that this was computed from, and the local derivative
        tape.append(self)
        Node.operations += 1

    def __add__(self, other):
        if not isinstance(other, Node):
            return Node(self.value + other, self.tape, [(self, 1)])
        return Node(self.value + other.value, self.tape, [(self, 1), (other, 1)])

    def __mul__(self, other):
        if not isinstance(other, Node):
            return Node(self.value * other, self.tape, [(self, other)])
        return Node(self.value * other.value, self.tape, [(self, other.value), (other, self.value)])

    def __pow__(self, k):
        return Node(self.value**k, self.tape, [(self, k * self.value ** (k - 1))])

    __sub__, __rsub__ = Dual.__sub__, Dual.__rsub__  # they are written with + and *
    __radd__, __rmul__ = __add__, __mul__


def vjp(function, point, weights):
    """The gradient of the sum of the outputs, each times its weight."""
    tape = []
    inputs = [Node(value, tape) for value in point]
    for output, weight in zip(function(inputs), weights):
        output.adjoint += weight
    for node in reversed(tape):
        Node.operations += 1
        for earlier, derivative in node.inputs:
            earlier.adjoint += node.adjoint * derivative  # a node may have been used many times
    return [node.adjoint for node in inputs]


def reverse_gradient(function, point):
    return vjp(lambda theta: [function(theta)], point, [1.0])


print(reverse_gradient(rss, guess))

# %% [markdown]
# Starting the outputs' adjoints at weights $c$ leaves the inputs' at $c^\top J$: a *vector-Jacobian
# product*, or `jax.vjp`. One run gives the derivative in *every* parameter. In neural networks this
# is called *backpropagation*.
#
# ## The same as JAX
#
# JAX works on whole arrays where we work on single numbers, but its rules are the same. The
# residuals are $y - A\theta$, so their Jacobian is $-A$, and we can predict both products: $-Av$
# and $-A^\top c$.


# %%
def residuals_in_jax(theta):
    return y - A @ theta


rng = np.random.default_rng(0)
v, c = rng.standard_normal(2), rng.standard_normal(len(y))

_, jvp_by_jax = jax.jvp(residuals_in_jax, (jnp.array(guess),), (v,))
_, backwards = jax.vjp(residuals_in_jax, jnp.array(guess))  # `backwards` holds the tape
(vjp_by_jax,) = backwards(c)
our_jvp, our_vjp = jvp(residuals, guess, v), vjp(residuals, guess, c)

print("jvp, first rows:", np.array(our_jvp[:3]), jvp_by_jax[:3], (-A @ v)[:3], sep="\n  ")
print("vjp:", np.array(our_vjp), vjp_by_jax, -A.T @ c, sep="\n  ")

# %% [markdown]
# ## Why reverse mode wins
#
# With $d$ parameters, forward mode runs the function $d$ times. Reverse mode goes through it twice,
# whatever $d$ is. So we predict that a gradient costs $d$ evaluations one way, and 2 the other.
# Count our operations on random data, and time JAX's: `jax.jacfwd` is forward mode, and `jax.grad`
# is reverse mode.

# %%
counts = {"forward": [], "reverse": []}
few = 2 ** np.arange(7)
for d in few:
    data = rng.standard_normal((20, d)), rng.standard_normal(20)

    def loss(theta, data=data):
        return rss(theta, *data)

    Dual.operations = 0
    loss([Dual(0.0, 0.0) for _ in range(d)])
    one_evaluation, Dual.operations, Node.operations = Dual.operations, 0, 0
    forward_gradient(loss, [0.0] * d)
    reverse_gradient(loss, [0.0] * d)
    counts["forward"].append(Dual.operations / one_evaluation)
    counts["reverse"].append(Node.operations / one_evaluation)


# %%
def seconds(function, *arguments):
    """The best of several calls. `jax.jit` compiles the function during the first."""
    compiled, times = jax.jit(function), []
    for _ in range(5):
        start = time.perf_counter()
        jax.block_until_ready(compiled(*arguments))
        times.append(time.perf_counter() - start)
    return min(times)


def rss_in_jax(theta, A, y):
    return jnp.sum((y - A @ theta) ** 2)


modes = {"forward": jax.jacfwd(rss_in_jax), "reverse": jax.grad(rss_in_jax)}
times = {name: [] for name in modes}
many = (3, 30, 300, 1500)
for d in many:
    arguments = jnp.zeros(d), jnp.asarray(rng.standard_normal((2000, d))), jnp.ones(2000)
    for name, gradient in modes.items():
        times[name].append(seconds(gradient, *arguments) / seconds(rss_in_jax, *arguments))

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for name in modes:
    left.loglog(few, counts[name], "o-", label=f"{name} mode")
    right.loglog(many, times[name], "o-", label=f"{name} mode")
left.set(title="Ours, counted", xlabel="parameters", ylabel="cost of a gradient, in evaluations")
right.set(title="JAX's, timed", xlabel="parameters")
_ = left.legend()

# %% [markdown]
# JAX's forward mode does better than $d$, since it makes all its runs as one matrix product, at
# which processors excel. It still falls ever further behind. The price of reverse mode is memory:
# the tape keeps every intermediate result until the way back, where a dual number can be forgotten
# at once.
#
# ## Exercises
#
# **1.** Teach both modes the function $\tanh$, whose derivative is $1 - \tanh^2$. Differentiate
# $\sum_i \tanh(r_i)^2$.
#
# <details><summary>Solution</summary>
#
# One local derivative is all that a new operation needs.
#
# ```python
# def tanh(u):
#     value = np.tanh(u.value).item()
#     if isinstance(u, Dual):
#         return Dual(value, (1 - value**2) * u.tangent)
#     return Node(value, u.tape, [(u, 1 - value**2)])
#
# def squashed(theta):
#     return sum(tanh(r) ** 2 for r in residuals(theta))
#
# by_jax = jax.grad(lambda t: jnp.sum(jnp.tanh(y - A @ t) ** 2))(jnp.array(guess))
# assert np.allclose(forward_gradient(squashed, guess), by_jax)
# assert np.allclose(reverse_gradient(squashed, guess), by_jax)
# ```
#
# </details>
#
# **2.** Which mode is cheaper for the whole Jacobian of the residuals?
#
# <details><summary>Solution</summary>
#
# Forward mode. It gives a column in each run, and there are 2. Reverse mode gives a row in each,
# and there are $n$.
#
# ```python
# columns = [jvp(residuals, guess, velocity) for velocity in np.eye(2)]
# assert np.allclose(np.column_stack(columns), -A)
# ```
#
# </details>
#
# ## The claim
#
# Both of our modes give JAX's answers, and cost what we predicted.

# %%
by_jax = jax.grad(jaxreg.rss)(jaxreg.Params(guess[0], jnp.array(guess[1:])), x, y)
for gradient in (forward_gradient, reverse_gradient):
    assert np.allclose(gradient(rss, guess), np.hstack(by_jax), rtol=1e-12)
    one_row = gradient(lambda t: (7 - (t[0] + t[1] * 2)) ** 2, [1.0, 2.0])
    assert one_row == [adjoints["b"], adjoints["w"]] == [-4, tangents["L"]] == [-4, -8]
    assert np.allclose(gradient(lambda t: t[0] * t[1] - t[0], [3.0, 5.0]), [5 - 1, 3])
assert np.allclose(our_jvp, jvp_by_jax, rtol=1e-12)
assert np.allclose(our_vjp, vjp_by_jax, rtol=1e-12)
assert counts["forward"] == few.tolist()
assert set(counts["reverse"]) == {2}
