"""The run that the explorer opens on, and its picture for viewers that run no scripts."""

import io
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxreg import plot
from jaxreg.plot.offscreen import new_figure, without_tex
from jaxreg.solvers import least_squares
from jaxreg.theory import analyse

MAX_CONDITION = 700  # with which half the stable limit arrives within the page's 10,000 steps
ROUND_BOWL_SHARE = 0.05  # of the limit; half of it would arrive in one step, with nothing to see
PICTURED_RTOL = 1e-5


class Opening(NamedTuple):
    scaling: str  # as the page names it
    step_size: float
    x: np.ndarray  # scaled
    y: np.ndarray


def choose_opening(x: np.ndarray, y: np.ndarray) -> Opening:
    """The exercise's narrow valley, unless a descent would never be seen to leave it."""
    by_length = [column / (np.linalg.norm(column) or 1) for column in (x, y)]
    design = np.column_stack([np.ones(len(x)), by_length[0]])
    flattest, steepest = np.linalg.eigvalsh(2 * design.T @ design)
    if steepest < MAX_CONDITION * flattest:
        return Opening("length", _rounded(1 / steepest), *by_length)
    standard = [(column - column.mean()) / (column.std() or 1) for column in (x, y)]
    return Opening("standard", _rounded(ROUND_BOWL_SHARE / len(x)), *standard)


def _rounded(step_size: float) -> float:
    return float(f"{step_size:.1g}")


@without_tex()
def draw_picture(x: pd.Series, y: pd.Series, opening: Opening) -> bytes:
    """The page's three views as a PNG."""
    problem = analyse(opening.x, opening.y, scale=False)
    steps = np.arange(problem.steps_needed(opening.step_size, rtol=PICTURED_RTOL) + 1)
    name = f"step size {opening.step_size:g}"
    path = problem.iterate(steps, opening.step_size)

    figure = new_figure((11, 3.4))
    points, bowl, progress = figure.subplots(1, 3)
    plot.lines(x, y, {"least squares": least_squares(x, y)}, ax=points)
    points.locator_params(axis="x", nbins=4)
    plot.contours(opening.x, opening.y, {name: path}, ax=bowl)
    bowl.locator_params(axis="x", nbins=4)
    excess = problem.excess(steps, opening.step_size)
    progress.plot(steps, excess, color=plot.style.COLOURS[0])
    progress.set(xlabel="steps", ylabel="RSS above the minimum")
    progress.set_yscale("log" if excess.any() else "linear")
    figure.savefig(png := io.BytesIO(), format="png", dpi=80, metadata={"Software": None})
    return png.getvalue()
