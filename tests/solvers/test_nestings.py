"""Orders of jit, vmap, forward and reverse mode, against the same of the normal equations."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

from jaxreg import gradient_descent, huber
from tests.marks import slow
from tests.oracles import SOLVERS, tame

pytestmark = pytest.mark.usefixtures("strict_promotion", "x64")
X, Y, _ = tame(8, 2)


def normal_equations(X, y):
    A = jnp.column_stack([jnp.ones_like(y), X])
    theta = jnp.linalg.solve(A.T @ A, A.T @ y)
    return jnp.append(theta, ((y - A @ theta) ** 2).sum())


def outputs_of(solver):
    def function(X, y):
        fit = solver(X, y)
        return jnp.hstack([fit.intercept, fit.coef, fit.rss])

    return function


def wave(like):
    return np.sin(1.0 + np.arange(like.size)).reshape(like.shape)


# Each takes a function from (X, y) to a vector, and returns another. Both modes differentiate in
# both arguments, so a derivative of a vmap meets one that is batched and one that is shared.


def jit(function, _):
    return jax.jit(function)


def vmap(function, batched):
    def mapped(*args):
        axes = [0 if i == batched else None for i in range(2)]
        pairs = [jnp.stack([a, a + wave(a)]) if i == batched else a for i, a in enumerate(args)]
        return jax.vmap(function, axes)(*pairs).ravel()

    return mapped


def forward(function, _):
    return lambda X, y: jax.jvp(function, (X, y), (wave(X), wave(y)))[1]


def reverse(function, _):
    def pulled_back(X, y):
        value, pull_back = jax.vjp(function, X, y)
        return jnp.concatenate([part.ravel() for part in pull_back(wave(value))])

    return pulled_back


def nested(order, function, batched):
    """`order` lists the outermost transform first. Nested vmaps batch each argument in turn."""
    for transform in reversed(order):
        function = transform(function, batched)
        batched = 1 - batched if transform is vmap else batched
    return function


def assert_same(order, solver, batched):
    ours, expected = (
        nested(order, function, batched)(jnp.asarray(X), jnp.asarray(Y))
        for function in (outputs_of(solver), jax.jit(normal_equations))
    )
    np.testing.assert_allclose(ours, expected, atol=1e-7 * abs(expected).max())


# Each has a transform between two others, where a rule for one of them could lose track of it.
DEEP_ORDERS = [
    (jit, reverse, vmap),
    (vmap, reverse, vmap),
    (reverse, vmap, vmap),
    (reverse, jit, vmap),
    (forward, reverse, vmap),
    (reverse, vmap, reverse),
    (vmap, forward, reverse),
]


def cases():
    """Every pair of transforms, which includes each one alone, and then the deep orders."""
    pairs = list(itertools.product((jit, vmap, forward, reverse), repeat=2))
    pairs.remove((jit, jit))
    for number, order in enumerate([*pairs, *DEEP_ORDERS]):
        for turn, name in enumerate(("least_squares", "gd")):
            # Both solvers meet a pair that has vmap in it, one batching X and the other y.
            batched = (number + turn) % 2
            if batched == (number // 2) % 2 and not (vmap in order and order in pairs):
                continue  # and they take turns at the other orders
            label = "-".join([name, *(t.__name__ for t in order), "Xy"[batched]])
            case = pytest.param if (order, name) == ((reverse, vmap), "least_squares") else slow
            yield case(order, SOLVERS[name], batched, id=label)


@pytest.mark.parametrize(("order", "solver", "batched"), list(cases()))
def test_each_order_of_transforms_gives_that_of_the_normal_equations(order, solver, batched):
    assert_same(order, solver, batched)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"loss": Partial(huber, delta=1e3)},
        {"throw": False, "max_steps": 300},
        {"history": True, "max_steps": 300},
    ],
    ids=["own-loss", "unrolled", "history"],
)
def test_the_other_paths_through_a_descent_nest_too(options):
    assert_same((forward, reverse, vmap), lambda X, y: gradient_descent(X, y, **options), batched=1)
