"""What every solver returns."""

from enum import IntEnum
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.arrays import Array, readable
from jaxreg.fields import with_field_docs
from jaxreg.loss import Params


class Status(IntEnum):
    """How a fit ended. Under `vmap` each member has its own.

    Attributes:
        CONVERGED: It arrived. This is the only status that is `ok`.
        MAX_STEPS: It ran out of steps or passes.
        DIVERGED: The gradient grew a millionfold, or stopped being finite.
        NON_FINITE: The data hold a NaN or inf, even in a row of weight 0, or their units are beyond
            the precision.
        INVALID_INPUT: A traced weight, ridge or option is out of range. Untraced, that always
            raises.
    """

    CONVERGED = 0
    MAX_STEPS = 1
    DIVERGED = 2
    NON_FINITE = 3
    INVALID_INPUT = 4


@with_field_docs
class History(NamedTuple):
    """A run's path, along a first axis: the start, then each pass or, if asked, each step.

    Attributes:
        params: What the run would have returned there. For `sgd` that is the average, unless
            `average=False`.
        rss: The RSS of those parameters on all the rows, without the penalty.
        gradient_norm: The length of the gradient on all the rows. With `scale`, it is that of the
            standardised problem.
    """

    params: Params
    rss: Array
    gradient_norm: Array


@with_field_docs
class Solution(NamedTuple):
    """A fit, in the data's own units. It is a pytree, so it passes through `jit` and `vmap`.

    Attributes:
        params: The intercept and the coefficients.
        rss: The RSS of all targets together, without the penalty, whatever loss was minimised.
        steps: The updates that were made: 0 for the closed form.
        status: A `Status`, or JAX integers that equal one.
        rank: How many parameters the data determine, counting the intercept. If that is not all of
            them, the solution is not unique. It is `None` from a descent on over 256 columns.
        passes: The passes over the data: `None` for the closed form.
        history: The run's `History`, if one was asked for.
    """

    params: Params
    rss: Array
    steps: Array
    status: Any
    rank: Any
    passes: Array | None = None
    history: History | None = None

    @property
    def intercept(self) -> Array:
        """Short for `params.intercept`."""
        return self.params.intercept

    @property
    def coef(self) -> Array:
        """Short for `params.coef`."""
        return self.params.coef

    @property
    def ok(self) -> Any:
        """Whether the status is `CONVERGED`."""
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


@with_field_docs
class RidgePath(NamedTuple):
    """The fits at `r` ridges, as a pytree. The axis of `k` targets is left out if `y` has none.

    Attributes:
        ridges: As they were given, of shape `(r,)`.
        params: The fits, of shapes `(r, k)` and `(r, d, k)`.
        leave_one_out: The weighted mean square error of each row's prediction from the others, of
            shape `(r, k)`. A row leaves with all of its weight. If the solution is then not unique,
            its prediction is the limit of a shrinking ridge.
        best_ridge: For each target, the first ridge with the least error.
        best: A `Solution` with each target's fit at its own best ridge. It fails if any error is
            not finite.
    """

    ridges: Array
    params: Params
    leave_one_out: Array
    best_ridge: Array
    best: Solution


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
