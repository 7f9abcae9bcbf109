"""The loss of a line, over its intercept and slope, with the paths that solvers take."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from jaxreg.arrays import ArrayLike
from jaxreg.engine import Rows, robust_scale
from jaxreg.errors import JaxregError
from jaxreg.loss import Loss, rss
from jaxreg.plot import style
from jaxreg.plot.paths import Path, Run, line_path, losses
from jaxreg.solvers import gradient_descent, least_squares
from jaxreg.theory import analyse

REACH = 10  # times the distance of the farthest start; a path that ends beyond it has diverged
DOTTED_STEPS = 30  # later ones are too close to tell apart
UNDER_OTHER_LINES = 1.9  # matplotlib's lines are at 2
SEARCH_CELLS = 10**9  # read in the search for a loss's minimum, if it has kinks and never arrives


class Bowl(NamedTuple):
    name: str
    bottom: np.ndarray
    height: Callable[[np.ndarray], np.ndarray]  # of points in rows
    y_spread: float
    found: bool  # whether `bottom` is known to be the minimum
    resolution: int  # of the contours
    lowest_level: float  # of the contours, as a share of the height shown
    floor: float  # of the surface's axis


def _rss_bowl(rows: Rows) -> Bowl:
    best = least_squares(rows.X, rows.y, weights=rows.weights)
    bottom = np.hstack(best.params)
    hessian = analyse(rows.X, rows.y, weights=rows.weights, scale=False).hessian

    def height(points: np.ndarray) -> np.ndarray:
        away = points - bottom
        return best.rss + (away @ hessian * away).sum(-1) / 2

    return Bowl(
        name="RSS",
        bottom=bottom,
        height=height,
        y_spread=float(rows.y.std()),
        found=True,
        resolution=300,
        lowest_level=2e-4,
        floor=0,
    )


def _bowl(loss: Loss, rows: Rows) -> Bowl:
    """Each height costs a pass over the data, so the grid is coarser."""
    max_steps = int(np.clip(SEARCH_CELLS // len(rows.y), 1_000, 100_000))
    best = gradient_descent(
        rows.X, rows.y, weights=rows.weights, loss=loss, max_steps=max_steps, throw=False
    )
    bottom = np.hstack(best.params)
    if not np.isfinite(bottom).all():
        raise JaxregError("this plot found no minimum of the loss; check it and the data for NaN")
    return Bowl(
        name="loss",
        bottom=bottom,
        height=lambda points: losses(loss, rows, points),
        y_spread=float(robust_scale(rows).spread[0]),
        found=bool(best.ok),
        resolution=150,
        lowest_level=2e-3,  # a bowl with straight sides rises sooner
        # An outlier adds a constant to a robust loss, beside which the bowl would look flat.
        floor=float(losses(loss, rows, bottom[None])[0]),
    )


class Landscape(NamedTuple):
    bowl: Bowl
    paths: dict[str, Path]
    window: np.ndarray  # the lowest and highest (intercept, slope) shown

    @property
    def minimum(self) -> float:
        return float(self.bowl.height(self.bowl.bottom[None])[0])

    def grid(self, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        intercept, slope = np.meshgrid(*np.linspace(self.window[0], self.window[1], size).T)
        heights = self.bowl.height(np.column_stack([intercept.ravel(), slope.ravel()]))
        return intercept, slope, heights.reshape(size, size)


def clip(path: np.ndarray, window: np.ndarray) -> tuple[np.ndarray, bool]:
    """The path up to where it leaves the window for good, and whether it does."""
    inside = ((path >= window[0]) & (path <= window[1])).all(1)
    if inside[-1]:
        return path, False
    last = inside.nonzero()[0].max()
    move = np.nan_to_num(path[last + 1] - path[last])
    room = np.where(move > 0, window[1], window[0]) - path[last]
    fraction = np.min(room[move != 0] / move[move != 0], initial=1)
    return np.vstack([path[: last + 1], path[last] + fraction * move]), True


def _landscape(rows: Rows, runs: Mapping[str, Run] | None, loss: Loss) -> Landscape:
    bowl = _rss_bowl(rows) if loss is rss else _bowl(loss, rows)
    paths = {name: line_path(run) for name, run in (runs or {}).items()}
    bottom, starts = bowl.bottom, [path.iterates[0] for path in paths.values()]
    # A line as far from the best one as the data's spread: the natural size of each axis.
    natural = (bowl.y_spread or 1) / np.array([1, rows.X.std() or 1])
    reach = REACH * np.maximum(np.ptp([bottom, *starts], axis=0), natural)
    for name, path in paths.items():
        if path.diverged is None:
            near = (abs(path.iterates[-1] - bottom) <= reach).all()
            paths[name] = path._replace(diverged=not near)

    # The window holds the bottom, the starts and the paths that settle; none that diverges.
    shown = [path.iterates[: 1 if path.diverged else None] for path in paths.values()]
    points = np.vstack([bottom, *(shown or [0 * bottom, 2 * bottom])])
    points = points.clip(bottom - reach, bottom + reach)
    margin = np.maximum(0.2 * np.ptp(points, axis=0), 0.3 * natural)
    return Landscape(bowl, paths, np.array([points.min(0) - margin, points.max(0) + margin]))


def contours(
    x: ArrayLike,
    y: ArrayLike,
    runs: Mapping[str, Run] | None = None,
    *,
    weights: ArrayLike | None = None,
    loss: Loss = rss,
    ax: Axes | None = None,
) -> Axes:
    """The loss of a line from above, with its minimum and the paths that runs took.

    Args:
        x, y, ax: As for `plot.lines`.
        runs: A dictionary from a label to a solution with a history, or to the iterates of your own
            loop: a row for each, intercept first. A path that diverges ends in a cross.
        weights: As for `rss`.
        loss: The function to draw, with the signature of `rss`.
    """
    land = _landscape(style.line_data(x, y, weights), runs, loss)
    intercept, slope, height = land.grid(land.bowl.resolution)
    shares = np.geomspace(land.bowl.lowest_level, 0.8, 11)
    levels = np.unique(land.minimum + (height.max() - land.minimum) * shares)
    plane = style.axes_or_new(ax)
    plane.contour(intercept, slope, height, levels, colors="0.72", linewidths=0.8)
    _draw_paths(plane, land, land.window, place=lambda points: points)
    return plane


def surface(
    x: ArrayLike,
    y: ArrayLike,
    runs: Mapping[str, Run] | None = None,
    *,
    weights: ArrayLike | None = None,
    loss: Loss = rss,
    ax: Axes | None = None,
) -> Axes:
    """The loss of a line as a bowl, with its minimum and the paths that runs took.

    Args:
        x, y, runs, weights, loss: As for `plot.contours`.
        ax: Axes with `projection="3d"`: by default new ones.
    """
    land = _landscape(style.line_data(x, y, weights), runs, loss)
    intercept, slope, height = land.grid(40)
    floor, top = land.bowl.floor, height.max()
    space = style.axes_or_new(ax, projection="3d")
    space.computed_zorder = False  # keep the paths in front
    shading = dict(cmap="YlGnBu_r", vmin=floor - (top - floor) / 2, vmax=top, alpha=0.55)
    space.plot_surface(intercept, slope, height, edgecolor="white", linewidth=0.2, **shading)

    def on_the_bowl(points: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):  # a diverging path may overflow
            return np.column_stack([points, land.bowl.height(points)])

    # A step is a straight line through the air, so one that diverges leaves by the top.
    box = np.column_stack([land.window, [-np.inf, top]])
    _draw_paths(space, land, box, place=on_the_bowl)
    space.set(zlim=(floor, top), zlabel=land.bowl.name)
    space.locator_params(nbins=4)
    space.view_init(elev=35, azim=-70)
    space.set_box_aspect(None, zoom=0.92)
    return space


def _draw_paths(
    ax: Axes, land: Landscape, window: np.ndarray, place: Callable[[np.ndarray], np.ndarray]
) -> None:
    entries = {}
    # Paths share the valley floor, so each is thinner than the one beneath it.
    widths = np.linspace(2.4, 1, max(len(land.paths), 2))[-len(land.paths) :]
    for (name, path, colour), width in zip(style.coloured(land.paths), widths):
        points, left = clip(place(path.iterates), window)
        look: Any = dict(lw=width, ms=3 + 2 * width, markevery=slice(DOTTED_STEPS))
        if path.per_pass > 1:  # the steps of minibatches scribble, and must not hide the others
            look = dict(lw=0.6, ms=0, zorder=UNDER_OTHER_LINES)
        label = f"{name} (diverges)" if path.diverged else name
        (entries[label],) = ax.plot(*points.T, ".-", color=colour, **look)
        if left:
            style.mark_exit(ax, *points[-1], colour=colour)
    star = "minimum" if land.bowl.found else "lowest found"
    (entries[star],) = ax.plot(*place(land.bowl.bottom[None]).T, "k*", ms=11, mec="white", mew=0.5)
    ax.set(xlim=land.window[:, 0], ylim=land.window[:, 1], xlabel="intercept", ylabel="slope")
    style.legend(ax, entries, loc="upper left" if ax.name == "3d" else "upper right")
