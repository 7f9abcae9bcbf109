"""The figures of the demo."""

from typing import Any

import jax
import numpy as np
import pandas as pd

import jaxreg
from jaxreg import Solution, plot
from jaxreg.plot.offscreen import Figure, new_figure
from jaxreg.plot.paths import history_of
from jaxreg.plot.style import COLOURS

SGD_STEPS = (0.5, 0.1, 0.05, 0.01, 0.001)
SGD_PASSES = 40_000  # the shortest step needs 10,000 to reach its floor
DRAWN_PASSES = 500  # of those, evenly spaced on a logarithmic axis
PATH_STEP, PATH_PASSES = 0.5, 16  # down the valley, with each step still to be seen
ROW_BY_ROW: Any = dict(batch_size=1, average=False, scale=False, rtol=0, throw=False)


def lines(x: pd.Series, y: pd.Series, fits: dict[str, Solution]) -> Figure:
    figure = new_figure()
    plot.lines(x, y, fits, ax=figure.add_subplot())
    return figure


def surface(x: np.ndarray, y: np.ndarray, descents: dict[str, Solution], key: jax.Array) -> Figure:
    noisy = jaxreg.sgd(
        x, y, key=key, step_size=PATH_STEP, max_passes=PATH_PASSES, history="steps", **ROW_BY_ROW
    )
    paths = {**descents, f"SGD, step {PATH_STEP}": noisy}
    figure = new_figure((11, 4.4))
    plot.surface(x, y, paths, ax=figure.add_subplot(121, projection="3d"))
    plot.contours(x, y, paths, ax=figure.add_subplot(122))
    return figure


def gradient_descent(descents: dict[str, Solution]) -> Figure:
    figure = new_figure()
    plot.convergence(descents, ax=figure.add_subplot())
    return figure


def sgd(x: np.ndarray, y: np.ndarray, key: jax.Array) -> Figure:
    """Each step size arrives at its own noise floor: the shorter, the later and the lower."""
    problem, minimum = jaxreg.theory.analyse(x, y, scale=False), jaxreg.least_squares(x, y).rss
    options = dict(key=key, sampling="replacement", max_passes=SGD_PASSES, history=True)
    passes = np.unique(np.geomspace(1, SGD_PASSES, DRAWN_PASSES).astype(int))

    figure = new_figure((12, 3.4))
    axes = figure.subplots(1, len(SGD_STEPS), sharey=True)
    for ax, step_size in zip(axes, SGD_STEPS):
        run = jaxreg.sgd(x, y, step_size=step_size, **(options | ROW_BY_ROW))
        excess = history_of(run).rss[passes] - minimum
        ax.loglog(passes, excess, color=COLOURS[0], linewidth=0.7, label="SGD, one row a step")
        floor = problem.noise_floor(step_size)
        ax.axhline(floor, color="black", linestyle="--", linewidth=1, label="predicted noise floor")
        ax.set(title=f"step {step_size}", xlabel="passes over the data")
    axes[0].set_ylabel("RSS above the minimum")
    axes[0].legend(fontsize="small", loc="lower left")
    return figure
