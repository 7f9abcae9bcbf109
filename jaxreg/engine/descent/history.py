"""The iterates that a run visits, and the RSS and gradient at each."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.engine.descent.problem import Problem
from jaxreg.engine.descent.stopping import Run
from jaxreg.engine.numerics.backend import length
from jaxreg.engine.numerics.tracing import any_member
from jaxreg.engine.solution import History
from jaxreg.errors import JaxregError
from jaxreg.loss import rss

HistoryOption: TypeAlias = bool | Literal["steps"]
MAX_NUMBERS = 2**28  # in a history
BLOCK_CELLS = 2**22  # residuals that are held at once, when iterates are measured side by side
MAX_BLOCK = 32  # iterates; a short run pays for a whole block
COSTLY = 2**26  # cells read to measure a pass's iterates one by one: tens of milliseconds


class Log(NamedTuple):
    """The turns that the loop has made in this stretch, and any iterates that it keeps."""

    turns: Array
    limit: Array
    iterates: Any  # a row for each turn, with one iterate or one for each step

    @property
    def full(self) -> Array:
        return self.turns >= self.limit

    def add(self, run: Run) -> "Log":
        if self.iterates is None:
            return self._replace(turns=self.turns + 1)
        iterates = jax.lax.dynamic_update_index_in_dim(self.iterates, recorded(run), self.turns, 0)
        return self._replace(turns=self.turns + 1, iterates=iterates)


def empty_log(run: Run, limit: Array | np.int32, room: int | None) -> Log:
    """With `room` for that many turns' iterates, or for none."""
    row = recorded(run)
    iterates = None if room is None else jnp.zeros((room, *row.shape), row.dtype)
    return Log(jnp.zeros((), np.int32), jnp.asarray(limit, np.int32), iterates)


def recorded(run: Run) -> Array:
    return run.theta[None] if run.visited is None else run.visited


def as_option(history: object) -> HistoryOption:
    if not isinstance(history, str):
        return bool(history)
    if history != "steps":
        raise JaxregError(f'history must be False, True or "steps", not {history!r}')
    return "steps"


def check_length(numbers: int) -> None:
    if numbers > MAX_NUMBERS:
        raise JaxregError(
            f"a history this long would hold over {MAX_NUMBERS:,} numbers; "
            "lower max_steps or max_passes"
        )


def history_of(problem: Problem, start: Array, iterates: Array, passes: Array) -> History:
    """`start`, then the first `passes` rows of `iterates`. The last entry fills what is left."""
    per_pass = iterates.shape[1]
    path = jnp.concatenate([start[None], iterates.reshape(-1, *start.shape)])
    last = passes * per_pass
    index = jnp.minimum(jnp.arange(len(path)), last)
    path = path[index]

    total: Callable[[Array], Array] = problem.rss
    objective: Callable[[Array], Array] = problem.objective
    if per_pass > start.size and per_pass * problem.data.rows.X.size > COSTLY:
        # Expand about the better end, so that a small RSS is no difference of large ones.
        anchor = jnp.where(total(path[-1]) < total(start), path[-1], start)
        total = _taylor_series(total, anchor)
        objective = _taylor_series(objective, anchor) if problem.loss is rss else objective

    def measure(theta: Array) -> tuple[Array, Array]:
        return total(theta), length(jax.grad(objective)(theta))

    size = int(np.clip(BLOCK_CELLS // problem.data.rows.y.size, 1, MAX_BLOCK))
    totals, norms = _map_up_to(last, measure, path, size)
    return History(jax.vmap(problem.params)(path), totals[index], norms[index])


def _taylor_series(quadratic: Callable[[Array], Array], anchor: Array) -> Callable[[Array], Array]:
    """The same function, as `f + g @ d + d @ H @ d / 2`, which needs no pass over the rows."""
    gradient, hessian_times = jax.linearize(jax.grad(quadratic), anchor)
    basis = jnp.eye(anchor.size, dtype=anchor.dtype).reshape(-1, *anchor.shape)
    hessian = jax.lax.map(hessian_times, basis).reshape(anchor.size, anchor.size)
    value = quadratic(anchor)

    def series(theta: Array) -> Array:
        away = (theta - anchor).ravel()
        return value + away @ (gradient.ravel() + hessian @ away / 2)

    return series


def _map_up_to(
    last: Array, measure: Callable[[Array], tuple[Array, Array]], path: Array, size: int
) -> tuple[Array, Array]:
    """`measure` the iterates in blocks of `size`, skipping the blocks after the `last` iterate."""
    starts = jnp.arange(0, len(path), size)
    nothing = jnp.zeros(size, path.dtype)

    @jax.checkpoint  # reverse mode keeps the iterates, and not their residuals
    def block(first: Array, thetas: Array) -> tuple[Array, Array]:
        wanted = any_member(first <= last)
        return jax.lax.cond(wanted, jax.vmap(measure), lambda _: (nothing, nothing), thetas)

    blocks = path[jnp.minimum(starts[:, None] + jnp.arange(size), len(path) - 1)]
    totals, norms = jax.lax.map(lambda pair: block(*pair), (starts, blocks))
    return totals.ravel(), norms.ravel()
