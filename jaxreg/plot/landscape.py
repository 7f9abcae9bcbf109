"""The RSS of a line, over its intercept and slope, with the paths that solvers take."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from jaxreg.arrays import Array
from jaxreg.plot import style
from jaxreg.solvers import Solution, Status, least_squares
from jaxreg.theory import analyse

Runs = Mapping[str, Solution]


class Landscape(NamedTuple):
    bottom: np.ndarray
    minimum: float
    hessian: np.ndarray
    window: np.ndarray  # the lowest and highest (intercept, slope) shown

    def height(self, points: np.ndarray) -> np.ndarray:
        away = points - self.bottom
        return self.minimum + (away @ self.hessian * away).sum(-1) / 2

    def grid(self, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        intercept, slope = np.meshgrid(*np.linspace(self.window[0], self.window[1], size).T)
        return intercept, slope, self.height(np.dstack([intercept, slope]))

    def clip(self, path: np.ndarray) -> tuple[np.ndarray, bool]:
        """The path up to where it leaves the window for good, and whether it does."""
        inside = ((path >= self.window[0]) & (path <= self.window[1])).all(1)
        if inside[-1]:
            return path, False
        last = inside.nonzero()[0].max()
        move = np.nan_to_num(path[last + 1] - path[last])
        room = np.where(move > 0, self.window[1], self.window[0]) - path[last]
        fraction = np.min(room[move != 0] / move[move != 0], initial=1)
        return np.vstack([path[: last + 1], path[last] + fraction * move]), True


def path_of(run: Solution) -> np.ndarray:
    return np.column_stack([style.column("X", p) for p in style.history_of(run).params])


def survey(x: Array, y: Array, runs: Runs | None, weights: Array | None) -> Landscape:
    x, y = style.column("x", x), style.column("y", y)
    best = least_squares(x, y, weights=None if weights is None else np.asarray(weights))
    bottom = np.hstack(best.params)
    hessian = analyse(x, y, weights=weights, scale=False).hessian
    # The window holds the bottom, the starts and the paths that settle; none that diverges.
    shown = [
        path_of(r)[: 1 if r.status == Status.DIVERGED else None] for r in (runs or {}).values()
    ]
    points = np.vstack([bottom, *(shown or [0 * bottom, 2 * bottom])])
    # A line as far from the best one as the data's spread: the natural size of each axis.
    natural = np.array([y.std() or 1, (y.std() or 1) / (x.std() or 1)])
    reach = 10 * np.maximum(np.ptp([bottom, *(path[0] for path in shown)], axis=0), natural)
    points = points.clip(bottom - reach, bottom + reach)
    margin = np.maximum(0.2 * np.ptp(points, axis=0), 0.3 * natural)
    window = np.array([points.min(0) - margin, points.max(0) + margin])
    return Landscape(bottom, best.rss, hessian, window)


def contours(
    x: Array,
    y: Array,
    runs: Runs | None = None,
    *,
    weights: Array | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The RSS from above. A path that leaves the picture ends in a cross."""
    ax, land = style.axes_or_new(ax), survey(x, y, runs, weights)
    intercept, slope, height = land.grid(300)
    levels = land.minimum + (height.max() - land.minimum) * np.geomspace(2e-4, 0.8, 11)
    ax.contour(intercept, slope, height, levels, colors="0.72", linewidths=0.8)
    _draw_paths(ax, land, runs, lambda points: points.T)
    return ax


def surface(
    x: Array,
    y: Array,
    runs: Runs | None = None,
    *,
    weights: Array | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The RSS as a bowl. `ax` must have `projection="3d"`."""
    space, land = style.axes_or_new(ax, projection="3d"), survey(x, y, runs, weights)
    intercept, slope, height = land.grid(40)
    space.computed_zorder = False  # keep the paths in front
    shading = dict(cmap="YlGnBu_r", vmin=-height.max() / 2, vmax=height.max(), alpha=0.55)
    space.plot_surface(intercept, slope, height, edgecolor="white", linewidth=0.2, **shading)
    _draw_paths(space, land, runs, lambda points: (*points.T, land.height(points)))
    space.set(zlim=(0, height.max()), zlabel="RSS")
    space.locator_params(nbins=4)
    space.view_init(elev=35, azim=-70)
    space.set_box_aspect(None, zoom=0.92)
    return space


def _draw_paths(ax: Axes, land: Landscape, runs: Runs | None, place: Any) -> None:
    entries = {}
    # Paths share the valley floor, so each is thinner than the one beneath it.
    widths = np.linspace(2.4, 1, max(len(runs or ()), 2))[-len(runs or ()) :]
    for (name, run, colour), width in zip(style.coloured(runs), widths):
        path, left = land.clip(path_of(run))
        name += " (diverges)" * bool(run.status == Status.DIVERGED)
        dots: Any = dict(
            ms=3 + 2 * width, markevery=slice(30)
        )  # later steps are too close to tell apart
        (entries[name],) = ax.plot(*place(path), ".-", color=colour, lw=width, **dots)
        if left:
            style.mark_exit(ax, *place(path[-1]), colour=colour)
    (entries["minimum"],) = ax.plot(*place(land.bottom[None]), "k*", ms=11, mec="white", mew=0.5)
    ax.set(xlim=land.window[:, 0], ylim=land.window[:, 1], xlabel="intercept", ylabel="slope")
    style.legend(ax, entries, loc="upper left" if ax.name == "3d" else "upper right")
