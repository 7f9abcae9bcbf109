"""What an update rule is, and the checks that let any rule run in a compiled loop."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.engine.descent.problem import Objective
from jaxreg.errors import JaxregError


class Rule(Protocol):
    """A pytree, such as a named tuple, with two methods."""

    def init(self, loss: Objective, params: Array, /) -> Any:
        """The state to start from. `loss` is of all the data."""

    def step(self, loss: Objective, params: Array, state: Any, /) -> tuple[Array, Any]:
        """The new parameters and state. `loss` is of the current batch."""


class _Methods(NamedTuple):
    init: Callable[..., Any]
    step: Callable[..., Any]


class CheckedRule(NamedTuple):
    """A loop needs each step to return the shapes and dtypes that it was given."""

    rule: Any

    @property
    def tracks_gradient(self) -> bool:
        """Whether its state holds an estimate of the gradient on all the rows."""
        return hasattr(self.rule, "tracked_gradient")

    def init(self, loss: Objective, params: Array) -> Any:
        def settle(leaf: Any) -> Array:
            if type(leaf) is float:  # it takes the precision of `params`
                return jnp.asarray(leaf, params.dtype)
            array = jnp.asarray(leaf)
            return array.astype(array.dtype) if jax.typeof(array).weak_type else array

        return jax.tree.map(settle, self.rule.init(loss, params))

    def gradient(self, loss: Objective, params: Array, state: Any) -> Array:
        return self.rule.tracked_gradient(state) if self.tracks_gradient else jax.grad(loss)(params)

    def step(self, loss: Objective, params: Array, state: Any) -> tuple[Array, Any]:
        before, after = (params, state), self.rule.step(loss, params, state)
        structure: Any = jax.tree.structure(before)
        if structure != jax.tree.structure(after):
            raise JaxregError(
                "a rule's step must return (params, state), with a state like the one from init: "
                f"expected {_outline(before)}, not {_outline(after)}"
            )
        return jax.tree.map(_cast_like, before, after)


def checked(rule: Rule) -> CheckedRule:
    if isinstance(rule, type):
        raise JaxregError(f"rule must be an instance, such as {rule.__name__}(...), not the class")
    if not (hasattr(rule, "init") and hasattr(rule, "step")):
        raise JaxregError(
            "rule must have the methods init(loss, params) and step(loss, params, state); "
            "for an optax optimizer, use optax_descent"
        )
    if jax.tree_util.all_leaves([rule]):
        return CheckedRule(_as_pytree(rule))
    return CheckedRule(rule)


def _as_pytree(rule: Rule) -> _Methods:
    """JAX cannot see a plain object change, so it must not reuse what it compiled for one."""
    snapshot = copy.copy(rule)
    attributes = getattr(snapshot, "__dict__", {})

    def step(loss: Objective, params: Array, state: Any) -> tuple[Array, Any]:
        before = dict(attributes)
        result = snapshot.step(loss, params, state)
        for name, value in attributes.items():
            if name not in before or value is not before[name]:
                raise JaxregError(
                    f"the rule's step sets self.{name}, which a compiled loop would forget; "
                    "return it from init, and pass it on in the state"
                )
        return result

    return _Methods(snapshot.init, step)


def _cast_like(old: Array, new: Any) -> Array:
    new = jnp.asarray(new)
    is_float, was_float = (jnp.issubdtype(a.dtype, jnp.floating) for a in (new, old))
    would_round = is_float and not was_float
    if new.shape != old.shape or would_round:
        raise JaxregError(
            f"a rule's step turned {_outline(old)} into {_outline(new)}; "
            "init must return the shapes and dtypes that step does, as jnp.zeros_like(params) has"
        )
    return new if new.dtype == old.dtype else new.astype(old.dtype)


def _outline(tree: Any) -> str:
    return str(jax.tree.map(lambda a: jax.typeof(a).str_short(), tree)).replace("'", "")
