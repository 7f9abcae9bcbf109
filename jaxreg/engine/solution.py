"""What every solver returns."""

from enum import IntEnum
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.arrays import Array, readable
from jaxreg.loss import Params


class Status(IntEnum):
    """How a fit ended. Under `vmap` each member has its own."""

    CONVERGED = 0
    MAX_STEPS = 1
    DIVERGED = 2
    NON_FINITE = 3
    INVALID_INPUT = 4


class History(NamedTuple):
    """A run's path: the start, then an entry for each pass or, if asked, for each step."""

    params: Params
    rss: Array
    gradient_norm: Array  # of the problem descended, which is the standardised one if `scale`


class Solution(NamedTuple):
    """A fit, in the data's own units. It is a pytree, so it passes through `jit` and `vmap`."""

    params: Params
    rss: Array  # without the ridge penalty, whatever loss was minimised
    steps: Array
    status: Any  # a `Status`, or JAX integers that equal one
    rank: Any  # counts the intercept; None from a descent on over 256 columns, which has no factor
    passes: Array | None = None
    history: History | None = None

    @property
    def intercept(self) -> Array:
        return self.params.intercept

    @property
    def coef(self) -> Array:
        return self.params.coef

    @property
    def ok(self) -> Any:
        if isinstance(self.status, jax.Array):  # `== 0` would trip a user's `transfer_guard`
            return ~self.status.astype(bool)
        return self.status == Status.CONVERGED.value

    def __repr__(self) -> str:
        """A line for each field that is set. A history, which is long, is only named."""
        fields: dict[str, Any] = {"intercept": self.intercept, "coef": self.coef, "rss": self.rss}
        fields |= {"status": self.status, "steps": self.steps, "passes": self.passes}
        lines = ["Solution("]
        for name, value in (fields | {"rank": self.rank}).items():
            if value is not None:
                start, formatter = f"    {name}=", {"int": _status_name} if name == "status" else {}
                lines.append(f"{start}{readable(value, prefix=start, formatter=formatter)},")
        if self.history is not None:
            lines.append("    history=History(...),")
        return "\n".join([*lines, ")"])


def _status_name(code: int) -> str:
    return next((status.name for status in Status if status == code), str(code))


class RidgePath(NamedTuple):
    """It is a pytree. If `y` has one dimension, the axis for the targets is left out."""

    ridges: Array
    params: Params  # with a first axis for the ridges
    leave_one_out: Array  # the weighted mean square error, for each ridge and target
    best_ridge: Array  # for each target
    best: Solution  # each target's fit at its own best ridge


class Fit(NamedTuple):
    """What the closed form finds, with an axis for the targets."""

    params: Params
    rss: Any
    rank: Any


def as_solution(fit: Fit, y_ndim: int) -> Solution:
    """With the status that it calls for, and with no axis for the targets if `y` had none."""
    xp, (intercept, coef) = fit.params.coef.__array_namespace__(), fit.params
    finite = xp.isfinite(intercept).all() & xp.isfinite(coef).all() & ~xp.isnan(fit.rss)
    status = xp.where(finite, Status.CONVERGED.value, Status.NON_FINITE.value).astype(np.int32)
    params = Params(intercept[0], coef[:, 0]) if y_ndim == 1 else fit.params
    return Solution(params, fit.rss, xp.zeros((), np.int32), status, fit.rank)
