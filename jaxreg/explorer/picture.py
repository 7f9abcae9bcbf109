"""The run that an explorer opens on, as a picture for viewers that run no scripts."""

import io
import textwrap

import numpy as np
import pandas as pd

from jaxreg import plot
from jaxreg.explorer.set_up import SCALINGS, SetUp, hessian
from jaxreg.plot.offscreen import new_figure, without_tex
from jaxreg.solvers import least_squares

LONGEST_NAME = 36  # letters along an axis
MAX_STEPS = 10_000  # this and the next are as in descent.js
DECISIVE = 1e10  # a run ends when its RSS above the minimum has fallen or risen by this factor


@without_tex()
def draw_picture(x: pd.Series, y: pd.Series, is_date: list[bool], set_up: SetUp) -> bytes:
    """A PNG of the line, the path and the progress."""
    points = set_up.points(x.to_numpy(), y.to_numpy())
    names = (textwrap.shorten(column.name, LONGEST_NAME, placeholder="...") for column in (x, y))
    x, y = (pd.Series(values, name=name) for values, name in zip(points, names))
    scaled_x, scaled_y = map(SCALINGS[set_up.scaling], points)
    path, excess = _mean_run(scaled_x, scaled_y, set_up)
    name = f"step size {set_up.step_size:g}"
    if set_up.batch_size < len(x):
        name = f"mean path of SGD, {name}"

    figure = new_figure((11, 3.4))
    line, bowl, progress = figure.subplots(1, 3)
    plot.lines(x, y, {"least squares": least_squares(x, y)}, ax=line)
    plot.contours(scaled_x, scaled_y, {name: path}, ax=bowl)
    for ax in (line, bowl):
        ax.locator_params(axis="x", nbins=4)
    for axis, shows_dates in zip((line.xaxis, line.yaxis), is_date):
        if shows_dates:
            plot.style.show_dates(axis)
    progress.plot(excess, color=plot.style.COLOURS[0])
    progress.set(xlabel="steps", ylabel="RSS above the minimum")
    progress.set_yscale("log" if any(excess) else "linear")
    figure.savefig(png := io.BytesIO(), format="png", dpi=80, metadata={"Software": None})
    return png.getvalue()


def _mean_run(x: np.ndarray, y: np.ndarray, set_up: SetUp) -> tuple[np.ndarray, list[float]]:
    """The iterates and their RSS above its minimum, with no solver to wait for a compiler."""
    optimum, curvature = np.hstack(least_squares(x, y).params), hessian(x)
    rate = set_up.step_size * set_up.batch_size / len(x)
    error, move = set_up.start - optimum, np.zeros(2)
    errors, excess = [], []
    for _ in range(MAX_STEPS + 1):
        errors.append(error)
        excess.append(error @ curvature @ error / 2)
        if not excess[0] / DECISIVE < excess[-1] < excess[0] * DECISIVE:
            break
        move = set_up.momentum * move - rate * curvature @ error
        error = error + move
    return optimum + errors, excess
