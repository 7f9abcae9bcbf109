"""The data, with what was fitted to them."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from jaxreg.arrays import ArrayLike
from jaxreg.loss import Params, predict
from jaxreg.plot import style
from jaxreg.plot.paths import line_path
from jaxreg.tables.files.dates import days


def lines(
    x: ArrayLike, y: ArrayLike, fits: Mapping[str, Any] | None = None, *, ax: Axes | None = None
) -> Axes:
    """A scatter with fitted lines.

    A fit is anything with an `intercept` and one `coef`, or an array of iterates, of which the
    last is drawn. Dates count as days since 1970, as they do for `fit`.
    """
    ax = style.axes_or_new(ax)
    style.label(ax, getattr(x, "name", None) or "x", getattr(y, "name", None) or "y")
    shown = style.line_data(_in_days(x, ax.xaxis), _in_days(y, ax.yaxis))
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


def _in_days(values: Any, axis: Axis) -> Any:
    if getattr(getattr(values, "dtype", None), "kind", "") != "M":
        return values
    style.show_dates(axis)
    counted = days(pd.Series(values))
    return counted if isinstance(values, pd.Series) else counted.to_numpy()


def _line_of(fit: Any) -> Params:
    if hasattr(fit, "intercept"):
        return Params(np.asarray(fit.intercept), np.asarray(fit.coef))
    return Params(*line_path(fit).iterates[-1])
