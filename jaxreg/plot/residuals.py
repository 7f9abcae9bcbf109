"""What a fit's residuals say about its assumptions."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtri

from jaxreg.plot import style
from jaxreg.tables import Model
from jaxreg.tables.names import printable

COOKS_CONTOURS = (0.5, 1)
LABELLED_ROWS = 3
EXTREMES = 50  # rows that are drawn however many there are, as these plots are for outliers
SMOOTHED_SHARE = 2 / 3  # of the rows, in each local fit


def diagnostics(model: Model, *, axes: Sequence[Axes] | None = None) -> Sequence[Axes]:
    """Three panels, in which the rows with the largest Cook's distance are labelled.

    The residuals, times the root of their weights, against the fitted values, with a smoother. Then
    the studentised residuals against a normal distribution, and against leverage with contours of
    Cook's distance. A fit that has none, such as one with a ridge, shows the residuals again.

    Args:
        model: What `fit` returned.
        axes: The three to draw on: by default new ones.
    """
    if axes is None:
        axes = plt.subplots(1, 3, figsize=(11, 3.5), layout="constrained")[1]
    kind = "residual" if (model.weights == 1).all() else "weighted residual"
    residuals = (model.residuals * model.weights**0.5).rename(f"{kind} of {model.target}")
    studentised = model.studentised_residuals.rename("studentised residual")
    has_studentised = studentised.notna().any()
    scores = studentised if has_studentised else residuals
    influence = np.nan_to_num(model.cooks_distance.to_numpy())
    labelled = [row for row in np.argsort(-influence)[:LABELLED_ROWS] if influence[row] > 0]
    against_fitted, against_normal, against_leverage = axes

    _scatter(against_fitted, model.fitted.rename(f"fitted {model.target}"), residuals, labelled)
    against_fitted.axhline(0, color="0.45", linewidth=1)
    shown = style.thinned(model.n_rows)
    curve = lowess(model.fitted.to_numpy()[shown], residuals.to_numpy()[shown])
    against_fitted.plot(*curve, color=style.COLOURS[1], linewidth=1.8)
    if model.target in model.dates:
        style.show_dates(against_fitted.xaxis)

    quantiles = ndtri((scores.rank(method="first") - 0.5) / scores.count())
    _scatter(against_normal, quantiles.rename("normal quantile"), scores, labelled)
    ends = np.array([quantiles.min(), quantiles.max()])
    line = ends if has_studentised else scores.mean() + scores.std(ddof=0) * ends
    against_normal.plot(ends, line, color="0.45", linewidth=1)

    _scatter(against_leverage, model.leverage, scores, labelled)
    against_leverage.axhline(0, color="0.45", linewidth=1)
    if has_studentised:
        _draw_cooks_contours(against_leverage, model)
    return axes


def _scatter(ax: Axes, x: pd.Series, y: pd.Series, labelled: list[int]) -> None:
    extremes = [np.argsort(-values.to_numpy())[:EXTREMES] for values in (x, abs(y))]
    shown = np.unique(np.r_[np.arange(len(x))[style.thinned(len(x))], *extremes, labelled])
    points = np.column_stack([x, y])
    across, up = points[shown.astype(int)].T
    ax.scatter(across, up, s=16, color=style.COLOURS[0], alpha=0.8, linewidths=0)
    ax.margins(0.08)
    middle = np.mean(ax.get_xlim())
    ax.plot(*points[labelled].T, "o", color="0.2", fillstyle="none", markeredgewidth=0.7)
    for place, row in enumerate(sorted(labelled, key=lambda row: points[row, 1])):
        lift = 9 * (place - (len(labelled) - 1) / 2)  # so that close rows' labels stay apart
        side = -1 if points[row, 0] > middle else 1
        ax.annotate(
            printable(y.index[row])[:24],
            points[row],
            xytext=(6 * side, lift),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize="small",
            **style.AS_TEXT,
        )
    ax.locator_params(axis="x", nbins=5)
    style.label(ax, x.name, y.name)


def _draw_cooks_contours(ax: Axes, model: Model) -> None:
    """D = r² h / (k (1 - h)), where r is the residual studentised with the noise of all rows."""
    k = int(model.solution.rank)
    df = model.n_rows - k
    (_, right), limits = ax.get_xlim(), ax.get_ylim()
    leverage = np.linspace(0, min(right, 1), 300)[1:]
    entries = {}
    for distance, dashes in zip(COOKS_CONTOURS, (":", "--")):
        squared = distance * k * (1 - leverage) / leverage
        reachable = squared < df
        h, squared = leverage[reachable], squared[reachable]
        t = np.sqrt(squared * (df - 1) / (df - squared))
        lines = ax.plot(h, t, dashes, h, -t, dashes, color=style.COLOURS[1], linewidth=1)
        if (t < max(map(abs, limits))).any():
            entries[f"Cook's distance {distance}"] = lines[0]
    ax.set(xlim=(0, right), ylim=limits)
    style.legend(ax, entries)


def lowess(x: np.ndarray, y: np.ndarray, points: int = 60) -> tuple[np.ndarray, np.ndarray]:
    """At each point of a grid, a line through the nearest rows, with weights (1 - distance³)³."""
    grid = np.unique(np.quantile(x, np.linspace(0, 1, points), method="nearest"))
    nearest = max(int(SMOOTHED_SHARE * len(x)) - 1, 0)
    heights = []
    for centre in grid:
        offsets = x - centre
        reach = np.partition(abs(offsets), nearest)[nearest]
        scaled = offsets / reach if reach else np.sign(offsets)
        roots = np.maximum(1 - abs(scaled) ** 3, 0) ** 1.5
        heights.append(np.linalg.lstsq(np.c_[roots, roots * scaled], roots * y)[0][0])
    return grid, np.array(heights)
