"""A path to draw, from a solver's history or from a loop of the user's own."""

from typing import NamedTuple, TypeAlias

import jax
import numpy as np

from jaxreg.arrays import ArrayLike, as_array
from jaxreg.engine import Rows, as_it_is_now, call_loss, compiled, in_float64, length
from jaxreg.errors import JaxregError
from jaxreg.loss import Loss, Params
from jaxreg.solvers import History, Solution, Status

Run: TypeAlias = Solution | Params | ArrayLike  # an array has a row for each iterate
BLOCK_CELLS = 2**20  # residuals held at once


class Path(NamedTuple):
    iterates: np.ndarray  # intercept first
    per_pass: float  # iterates
    by_step: bool  # whether there is one for every step
    diverged: bool | None  # None if only the picture can tell


def path_of(run: Run) -> Path:
    if isinstance(run, Solution):
        iterates = _stacked(history_of(run).params)
        by_step = len(iterates) - 1 == run.steps
        per_pass = (len(iterates) - 1) / max(int(np.asarray(run.passes)), 1)
        return Path(iterates, per_pass or 1, bool(by_step), bool(run.status == Status.DIVERGED))
    if isinstance(run, list | tuple) and run and isinstance(run[0], Params):
        run = Params(*zip(*run))
    iterates = _stacked(run) if isinstance(run, Params) else as_numpy("a path", run)
    iterates = iterates[None] if iterates.ndim == 1 else iterates  # a single point
    if iterates.ndim not in (2, 3) or not iterates.size or not np.isfinite(iterates[0]).all():
        raise JaxregError(
            "a path must have a row for each iterate, intercept first, and a finite start; "
            f"this one has shape {iterates.shape}"
        )
    return Path(iterates, per_pass=1, by_step=True, diverged=None)


def line_path(run: Run) -> Path:
    """A path of one intercept and one slope."""
    path = path_of(run)
    if path.iterates[0].size != 2:
        raise JaxregError(
            f"this plot takes an intercept and one slope, not {path.iterates[0].size} parameters"
        )
    return path._replace(iterates=path.iterates.reshape(-1, 2))


def history_of(run: Solution) -> History:
    if run.history is None:
        raise JaxregError("this plot needs a run's path; call the solver with history=True")
    return run.history


def as_numpy(name: str, values: ArrayLike) -> np.ndarray:
    return np.asarray(as_array(name, values), np.float64)


def losses(loss: Loss, rows: Rows, iterates: np.ndarray) -> np.ndarray:
    return np.asarray(in_float64(_measure, as_it_is_now(loss), rows, iterates, gradient=False))


def gradient_norms(loss: Loss, rows: Rows, iterates: np.ndarray) -> np.ndarray:
    return np.asarray(in_float64(_measure, as_it_is_now(loss), rows, iterates, gradient=True))


@compiled
def _measure(loss: Loss, rows: Rows, iterates: np.ndarray, *, gradient: bool) -> jax.Array:
    def value(theta: jax.Array) -> jax.Array:
        return call_loss(loss, Params(theta[0], theta[1:]), *rows)

    measure = (lambda theta: length(jax.grad(value)(theta))) if gradient else value
    return jax.lax.map(measure, iterates, batch_size=max(BLOCK_CELLS // rows.y.size, 1))


def _stacked(params: Params) -> np.ndarray:
    intercept, coef = (as_numpy("a path", part) for part in params)
    if not intercept.ndim:
        raise JaxregError("a path needs Params that hold many iterates, not one")
    return np.concatenate(
        [intercept[:, None], coef.reshape(len(coef), -1, *intercept.shape[1:])], 1
    )
