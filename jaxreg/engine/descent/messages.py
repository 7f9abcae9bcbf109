"""What a descent says: its progress while it runs, and what to do if it fails."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np

from jaxreg.arrays import Scalar
from jaxreg.engine.descent.task import largest_curvature, set_task
from jaxreg.engine.inputs.boundary import admit
from jaxreg.engine.numerics.rows import Rows
from jaxreg.engine.numerics.tracing import without_derivatives
from jaxreg.engine.solution import NotConvergedError, Solution, Status
from jaxreg.errors import JaxregError
from jaxreg.loss import rss

QUIET_SECONDS = 1.5  # a run shows no progress until it has lasted this long


@contextlib.contextmanager
def progress_line(max_steps: int) -> Iterator[Callable[[int, float], None]]:
    """Yield a function of the steps so far and the gradient's length. It needs a terminal."""
    began, width = time.monotonic(), 0

    def show(steps: int, gradient: float) -> None:
        nonlocal width
        seconds = time.monotonic() - began
        if seconds >= QUIET_SECONDS and sys.stderr is not None and sys.stderr.isatty():
            line = f"{seconds:.0f} s: step {steps:,} of {max_steps:,}, gradient {gradient:.1e}"
            width = max(width, len(line))
            print("\r" + line.ljust(width), end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if width:
            print("\r" + " " * width + "\r", end="", file=sys.stderr, flush=True)


def not_converged(solution: Solution, *, diverged: str, out_of_steps: str) -> NotConvergedError:
    """The error with whichever message fits. Each may name `{steps}` and `{passes}`."""
    message = diverged if solution.status == Status.DIVERGED.value else out_of_steps
    error = NotConvergedError(message.format(steps=solution.steps, passes=solution.passes))
    error.solution = solution
    return error


def check_stable(
    rows: Rows,
    step_size: Scalar,
    momentum: Scalar,
    *,
    ridge: Scalar,
    intercept: bool,
    scale: bool,
    from_zero: bool,
) -> None:
    """Gradient descent on the RSS diverges at steps over `2 (1 + momentum) / curvature`."""
    step_size, momentum, ridge, rows = without_derivatives((step_size, momentum, ridge, rows))
    data = admit(*rows, recentre=intercept and scale, limited=False)
    terms = data.terms(ridge, intercept)
    task = set_task(data, terms, loss=rss, scale=scale, shortest=scale and from_zero)
    curvature = float(data.run(largest_curvature, task))
    limit = 2 * (1 + float(momentum)) / curvature if curvature else np.inf
    if float(step_size) > limit:
        raise JaxregError(
            f"gradient descent diverges: step_size {float(step_size):.3g} is above this problem's "
            f"limit of {limit:.3g}; lower it or leave it unset"
        ) from None
