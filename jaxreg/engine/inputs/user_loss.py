"""Call a loss that a user wrote, and catch the slips that would fit the wrong thing."""

import copy
import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.extend
import numpy as np
from jax import Array

from jaxreg.engine.numerics.tracing import compiled
from jaxreg.errors import JaxregError
from jaxreg.loss import Loss, Params

_ELEMENTWISE = ("add", "sub", "mul", "div")
_BROADCAST = (
    "the loss broadcasts shapes {} and {}, which pairs each row of y with every other row; "
    "write the residuals as y - jaxreg.predict(params, X), and give any weights their shape"
)


def as_it_is_now(loss: Loss) -> Loss:
    """JAX cannot see a plain object change, so it must not reuse what it compiled for one."""
    is_function = inspect.isfunction(loss) or isinstance(loss, partial | jax.stages.Wrapped)
    is_plain_object = callable(loss) and not is_function and jax.tree_util.all_leaves([loss])
    return partial(copy.copy(loss)) if is_plain_object else loss


@compiled
def call_loss(loss: Loss, params: Params, X: Array, y: Any, weights: Array | None) -> Array:
    """`loss(params, X, y, weights)`, where `X` is in columns.

    A loss written for one feature, as `y - intercept - coef * x`, gets `x` as a vector.
    """
    if not callable(loss):
        raise JaxregError(f"loss must be a function such as jaxreg.huber, not {loss!r}")
    positional, keywords = _how_to_pass(loss, weights)

    def call(X: Array, y: Array) -> Array:
        try:
            return loss(params, X, y, *positional, **keywords)
        except TypeError as error:
            if weights is None and "NoneType" in str(error):
                error.add_note("A loss gets weights=None when the fit is given no weights.")
            raise

    def crossed_shapes(X: Array) -> list[tuple[int, ...]]:
        return _crossed_shapes(jax.make_jaxpr(call)(X, y).jaxpr, [False, True], len(y))

    def is_for_a_vector() -> bool:
        try:
            return X.shape[1] == 1 and not crossed_shapes(X[:, 0])
        except (TypeError, ValueError, IndexError):  # it needs columns after all
            return False

    shapes = crossed_shapes(X)
    if shapes and not is_for_a_vector():
        raise JaxregError(_BROADCAST.format(*shapes))
    value = call(X[:, 0] if shapes else X, y)
    if np.shape(value) != ():
        raise JaxregError(f"the loss must return one number, not shape {np.shape(value)}")
    return value


def _how_to_pass(loss: Loss, weights: Array | None) -> tuple[list[Any], dict[str, Any]]:
    """Give the loss `weights` only if it has a place for them, which is not another option's."""
    parameters = inspect.signature(loss).parameters
    fourth = next(iter(list(parameters.values())[3:]), None)
    if fourth is not None and fourth.name != "weights" and "weights" in parameters:
        fourth = None  # it is another option
    if fourth is not None and fourth.kind not in (fourth.KEYWORD_ONLY, fourth.VAR_KEYWORD):
        has_own_default = fourth.default is not None and fourth.default is not fourth.empty
        if not has_own_default or (fourth.name == "weights" and weights is not None):
            return [weights], {}
    if weights is None and not ("weights" in parameters and _is_required(parameters["weights"])):
        return [], {}
    if "weights" in parameters:
        return [], {"weights": weights}
    if any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters.values()):
        return [weights], {}
    raise JaxregError("weights were given, but the loss has no argument for them; add `weights`")


def _is_required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty


def _crossed_shapes(jaxpr: Any, from_y: Sequence[bool], n: int) -> list[tuple[int, ...]]:
    """The shapes in the first operation that broadcasts the `n` rows of `y` across other rows.

    `from_y` marks the inputs that depend on `y`. Differences between all pairs of residuals, as in
    rank regression, have `y` on both sides, and pass.
    """
    marked = {id(variable) for variable, mark in zip(jaxpr.invars, from_y) if mark}
    for equation in jaxpr.eqns:
        marks = [id(variable) in marked for variable in equation.invars]
        if not any(marks):
            continue
        marked.update(map(id, equation.outvars))
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            if len(inner.invars) == len(marks) and (found := _crossed_shapes(inner, marks, n)):
                return found
        shapes = [variable.aval.shape for variable in equation.invars]
        if len(marks) == 2 and not all(marks) and equation.primitive.name in _ELEMENTWISE:
            sizes = list(zip(*shapes))
            if n > 1 and (1, n) in sizes and (n, 1) in sizes:
                return shapes
    return []
