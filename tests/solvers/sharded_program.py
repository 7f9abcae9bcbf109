"""Run by test_sharding.py, since the count of devices is fixed when JAX starts."""

import math
import re
from functools import partial

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding

import jaxreg

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)
X = rng.normal(size=(4 * 40_001, 3))
y = X.sum(1) + rng.normal(size=len(X))
w = rng.uniform(size=len(X))
expected = np.linalg.lstsq(np.c_[np.ones(len(X)), X] * w[:, None] ** 0.5, y * w**0.5)[0][1:]


def largest_message(program):
    """The most numbers in any array that devices exchange."""
    pattern = r"= (.*?) (?:all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)\S*\("
    shapes = re.findall(r"\[([\d,]+)\]", " ".join(re.findall(pattern, program)))
    return max(math.prod(map(int, shape.split(","))) for shape in shapes)


for axis_type in (AxisType.Explicit, AxisType.Auto):
    rows = NamedSharding(jax.make_mesh((4,), ("rows",), (axis_type,)), jax.P("rows"))
    Xs, ys, ws = jax.device_put((X, y, w), rows)
    descent = jaxreg.gradient_descent if axis_type == AxisType.Auto else jaxreg.conjugate_gradient
    for solver in (jaxreg.least_squares, descent):
        program = jax.jit(solver).lower(Xs, ys, weights=ws).compile()
        assert largest_message(program.as_text()) < 100, solver
        np.testing.assert_allclose(program(Xs, ys, weights=ws).coef, expected, rtol=1e-9)
    np.testing.assert_allclose(jaxreg.least_squares(Xs, ys, weights=ws).coef, expected, rtol=1e-12)
    if axis_type == AxisType.Auto:  # what follows is harder over explicit axes
        continue
    path = jaxreg.ridge_path(Xs, ys, [0.0, 1.0], weights=ws)
    np.testing.assert_allclose(path.params.coef[0], expected, rtol=1e-9)
    with jax.set_mesh(rows.mesh):  # the intercept rises as all of y does
        by_y = jax.grad(lambda X, y, w: jaxreg.least_squares(X, y, weights=w).intercept, 1)
        np.testing.assert_allclose(np.asarray(jax.jit(by_y)(Xs, ys, ws)).sum(), 1)
    fit = jaxreg.sgd(Xs, ys, weights=ws, key=jax.random.key(0))
    np.testing.assert_allclose(fit.coef, expected, rtol=1e-2)

# Too many columns to factor, and enough rows to go in blocks.
many = rng.normal(size=(20_000, 260))
sharded = jax.device_put((many, many.sum(1)), rows)
program = jax.jit(jaxreg.conjugate_gradient).lower(*sharded).compile()
assert largest_message(program.as_text()) < 10 * 260
np.testing.assert_allclose(program(*sharded).coef, 1, rtol=1e-8)


@jax.jit
@partial(jax.shard_map, mesh=rows.mesh, in_specs=jax.P("rows"), out_specs=jax.P())
def on_each_device(X, y, w):
    return jaxreg.RunningFit.empty(3).update(X, y, w).merge_across("rows")


program = on_each_device.lower(Xs, ys, ws).compile()
assert largest_message(program.as_text()) <= 4 * 5 * 5  # a triangle from each
np.testing.assert_allclose(program(Xs, ys, ws).solve().coef, expected, rtol=1e-9)

# The careful path, under a mesh set for the whole program.
with jax.set_mesh(jax.make_mesh((4,), ("rows",))):
    twins = jax.device_put(X[:, [0, 0, 1]], jax.P("rows"))
    fit = jaxreg.least_squares(twins, jax.device_put(4 * X[:, 0] + X[:, 1], jax.P("rows")))
    np.testing.assert_allclose(fit.coef, [2, 2, 1], rtol=1e-12)
    assert fit.rank == 3
print("agreed")
