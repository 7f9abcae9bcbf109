"""The data, with what was fitted to them."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxreg.arrays import ArrayLike
from jaxreg.loss import Params, predict
from jaxreg.plot import style
from jaxreg.plot.paths import line_path


def lines(
    x: ArrayLike, y: ArrayLike, fits: Mapping[str, Any] | None = None, *, ax: Axes | None = None
) -> Axes:
    """A scatter of at most about 5,000 points, with fitted lines. It returns the axes.

    Args:
        x: One feature. Dates count as days since 1970, as they do for `fit`, and show as dates.
        y: One target.
        fits: A dictionary from a label to anything with an `intercept` and one `coef`, or to an
            array of iterates, of which the last is drawn.
        ax: The axes to draw on: by default new ones.
    """
    ax = style.axes_or_new(ax)
    style.label(ax, getattr(x, "name", None) or "x", getattr(y, "name", None) or "y")
    for values, axis in ((x, ax.xaxis), (y, ax.yaxis)):
        if style.is_date(values):
            style.show_dates(axis)
    shown = style.line_data(style.in_days(x), style.in_days(y))
    shown = shown.take(style.thinned(len(shown.y)))
    ax.scatter(shown.X[:, 0], shown.y, s=16, color="0.45", alpha=0.8, linewidths=0)
    ax.margins(0.06, 0.12)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # the data set the limits, not a wild line
    ends, entries = np.array(ax.get_xlim()), {}
    dashes = itertools.cycle(["-", "--", ":", "-."])  # solvers that agree draw on top of each other
    for (name, fit, colour), dash in zip(style.coloured(fits), dashes):
        heights = predict(_line_of(fit), ends)
        (entries[name],) = ax.plot(ends, heights, dash, color=colour, linewidth=2)
    style.legend(ax, entries)
    return ax


def _line_of(fit: Any) -> Params:
    if hasattr(fit, "intercept"):
        return Params(np.asarray(fit.intercept), np.asarray(fit.coef))
    return Params(*line_path(fit).iterates[-1])
