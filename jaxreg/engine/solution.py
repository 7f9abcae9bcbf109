"""What every solver returns."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from jaxreg.arrays import Array
from jaxreg.engine.closed_form.factor import Fit
from jaxreg.engine.numerics.backend import namespace
from jaxreg.errors import JaxregError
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
        return self.status == Status.CONVERGED.value


class NotConvergedError(JaxregError):
    """A descent diverged or ran out of steps. `solution` is where it ended."""

    solution: Solution


def closed_form_solution(fit: Fit, y_ndim: int) -> Solution:
    xp, (intercept, coef) = namespace(fit.params.coef), fit.params
    finite = xp.isfinite(intercept + (0 * coef).sum(0)).all()
    status = xp.where(finite, Status.CONVERGED.value, Status.NON_FINITE.value).astype(np.int32)
    params = Params(intercept[0], coef[:, 0]) if y_ndim == 1 else fit.params
    return Solution(params, fit.rss, xp.zeros((), np.int32), status, fit.rank)
