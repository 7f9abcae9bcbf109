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
SGD_STEPS, SGD_ROWS = 1500, 10**6  # at most; more would only blot the picture
MAX_STEPS = 10_000  # this and the next are as in descent.js
DECISIVE = 1e10  # a run ends when its RSS above the minimum has fallen or risen by this factor


@without_tex()
def draw_picture(x: pd.Series, y: pd.Series, is_date: list[bool], set_up: SetUp) -> bytes:
    """A PNG of the line, the path and the progress."""
    points = set_up.points(x.to_numpy(), y.to_numpy())
    names = (textwrap.shorten(column.name, LONGEST_NAME, placeholder="...") for column in (x, y))
    x, y = (pd.Series(values, name=name) for values, name in zip(points, names))
    scaled_x, scaled_y = map(SCALINGS[set_up.scaling], points)
    path, excess = _run(scaled_x, scaled_y, set_up)
    name = f"step size {set_up.step_size:g}"
    if set_up.batch_size < len(x):
        name = f"one run of SGD, {name}"

    figure = new_figure((11, 3.4))
    line, bowl, progress = figure.subplots(1, 3)
    plot.lines(x, y, {"least squares": least_squares(x, y)}, ax=line)
    plot.contours(scaled_x, scaled_y, {name: path}, ax=bowl)
    for ax in (line, bowl):
        ax.locator_params(axis="x", nbins=4)
    for axis, shows_dates in zip((line.xaxis, line.yaxis), is_date):
        if shows_dates:
            plot.style.show_dates(axis)
    progress.plot(excess, linewidth=1, color=plot.style.COLOURS[0])
    progress.set(xlabel="steps", ylabel="RSS above the minimum")
    progress.set_yscale("log" if any(excess) else "linear")
    figure.savefig(png := io.BytesIO(), format="png", dpi=80, metadata={"Software": None})
    return png.getvalue()


def _run(x: np.ndarray, y: np.ndarray, set_up: SetUp) -> tuple[np.ndarray, list[float]]:
    """The iterates and their RSS above its minimum, with no solver to wait for a compiler."""
    optimum, curvature = np.hstack(least_squares(x, y).params), hessian(x)
    A, rng = np.column_stack([np.ones(len(x)), x]), np.random.default_rng(set_up.seed)
    is_sgd = set_up.batch_size < len(x)
    theta, velocity, path, excess = np.array(set_up.start), np.zeros(2), [], []
    for _ in range(min(SGD_STEPS, 2 + SGD_ROWS // set_up.batch_size) if is_sgd else MAX_STEPS):
        path.append(theta)
        gradient = curvature @ (theta - optimum)
        excess.append(gradient @ (theta - optimum) / 2)
        if not (excess[0] / DECISIVE < max(excess[-2:]) < excess[0] * DECISIVE):
            break
        if is_sgd:
            rows = rng.integers(len(x), size=set_up.batch_size)
            gradient = -2 * (y[rows] - A[rows] @ theta) @ A[rows]
        velocity = set_up.momentum * velocity + gradient
        theta = theta - set_up.step_size * velocity
    return np.array(path), excess
