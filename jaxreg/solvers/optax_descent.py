"""Any optax optimizer as a rule, on the same loss and in the same loop."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.arrays import ArrayLike, Scalar
from jaxreg.engine.descent.history import HistoryOption
from jaxreg.engine.descent.problem import Objective
from jaxreg.engine.run import Failure
from jaxreg.engine.solution import Solution
from jaxreg.errors import JaxregError, import_extra
from jaxreg.loss import Loss, Params, rss
from jaxreg.solvers.minimise import minimise


class Optax(NamedTuple):
    """optax sees `Params`, so that a mask can tell the intercept from the coefficients."""

    optimizer: Any

    def init(self, loss: Objective, params: Array) -> Any:
        with _blaming_the_optimizer():
            return self.optimizer.init(_split(params))

    def step(self, loss: Objective, params: Array, state: Any) -> tuple[Array, Any]:
        optax = import_extra("optax", "optax")
        gradient = _split(jax.grad(loss)(params))
        # Line searches, as in L-BFGS, use these. Other optimizers ignore them.
        extra = dict(value=loss(params), grad=gradient, value_fn=lambda pair: loss(_join(pair)))
        with _blaming_the_optimizer():
            optimizer = optax.with_extra_args_support(self.optimizer)
            updates, state = optimizer.update(gradient, state, _split(params), **extra)
            return params + _join(updates), state

    @property
    def default_rtol(self) -> float:
        """Line searches compare values of the loss, which show only half the gradient's digits."""
        return 1e-8


def optax_descent(
    X: ArrayLike,
    y: ArrayLike,
    optimizer: Any,
    *,
    key: Array | None = None,
    batch_size: int | None = None,
    sampling: str = "reshuffle",
    scale: bool = True,
    atol: Scalar = 0.0,
    rtol: Scalar | None = None,
    max_steps: int = 100_000,
    init: Params | None = None,
    loss: Loss = rss,
    history: HistoryOption = False,
    weights: ArrayLike | None = None,
    ridge: ArrayLike = 0.0,
    intercept: bool = True,
    throw: bool = True,
) -> Solution:
    """Minimise `loss + ridge * |coef|**2` with an optax optimizer. It needs the `optax` extra.

    Masks, constraints and weight decay act on the standardised parameters, unless `scale=False`.
    They end away from the loss's own minimum, so run them with `rtol=0, throw=False`.

    Args:
        optimizer: Such as `optax.adam(0.1)`. It sees `Params`, and the extra arguments `value`,
            `grad` and `value_fn`; one that needs others is refused. Each new optimizer object is
            compiled afresh, so make it once.
        X, y, weights, ridge, intercept, throw: As for `least_squares`.
        batch_size, key, sampling: As for `minimise`.
        scale, atol, max_steps, init, loss, history: As for `gradient_descent`.
        rtol: Like that of `minimise`, but on the full batch an unset one goes on to 1e-8.

    >>> import optax
    >>> optax_descent([0, 1, 2], [1, 3, 5], optax.lbfgs()).coef.round(6)
    array([2.])
    """
    import_extra("optax", "optax")
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise JaxregError("the third argument must be an optax optimizer, such as optax.adam(0.1)")
    return minimise(
        Optax(optimizer),
        X,
        y,
        key=key,
        batch_size=batch_size,
        sampling=sampling,
        scale=scale,
        atol=atol,
        rtol=rtol,
        max_steps=max_steps,
        init=init,
        loss=loss,
        history=history,
        weights=weights,
        ridge=ridge,
        intercept=intercept,
        throw=throw,
        advice=_advice,
    )


def _advice(failure: Failure) -> str:
    if failure.diverged:
        return f"the optimizer diverged at step {failure.steps}; lower its learning rate"
    return (
        f"the optimizer had not converged after max_steps={failure.steps}; "
        "raise max_steps or rtol, or give it a learning rate that decays. One with weight "
        "decay, a mask or a constraint ends elsewhere: run it with rtol=0, throw=False"
    )


def _split(params: Array) -> Params:
    return Params(intercept=params[0], coef=params[1:])


def _join(pair: Params) -> Array:
    return jnp.concatenate([jnp.asarray(pair.intercept)[None], pair.coef])


@contextlib.contextmanager
def _blaming_the_optimizer() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise JaxregError(
            "optax_descent cannot drive this optimizer: it gives Params(intercept, coef) and the "
            "extra arguments value, grad and value_fn, and no others. Write a rule for "
            f"jaxreg.minimise instead. The optimizer said: {error}"
        ) from error
