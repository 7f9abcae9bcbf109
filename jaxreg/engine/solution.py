"""What every solver returns."""

from enum import IntEnum
from typing import NamedTuple

from jaxreg.loss import Array, Params


class Status(IntEnum):
    """How a fit ended. Under `vmap` each member has its own."""

    CONVERGED = 0
    MAX_STEPS = 1
    DIVERGED = 2
    NON_FINITE = 3
    INVALID_INPUT = 4


class History(NamedTuple):
    """A run's path: the start, then an entry for each step, or each pass if it is stochastic."""

    params: Params
    rss: Array
    gradient_norm: Array  # of the problem descended, which is the standardised one if `scale`


class Solution(NamedTuple):
    """A fit, in the data's own units. It is a pytree, so it passes through `jit` and `vmap`."""

    params: Params
    rss: Array  # without the ridge penalty, whatever loss was minimised
    steps: Array
    status: Array
    rank: Array  # counts the intercept; less than the number of parameters if the fit is not unique
    passes: Array | None = None
    history: History | None = None

    @property
    def intercept(self) -> Array:
        return self.params.intercept

    @property
    def coef(self) -> Array:
        return self.params.coef

    @property
    def ok(self) -> Array:
        return self.status == Status.CONVERGED
