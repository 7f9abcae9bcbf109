"""The data, with what was fitted to them."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from jaxreg.arrays import ArrayLike
from jaxreg.loss import Params, predict
from jaxreg.plot import style
from jaxreg.plot.paths import line_path
from jaxreg.tables import Model


def lines(
    x: ArrayLike, y: ArrayLike, fits: Mapping[str, Any] | None = None, *, ax: Axes | None = None
) -> Axes:
    """A scatter with fitted lines.

    A fit is anything with an `intercept` and one `coef`, or an array of iterates, of which the
    last is drawn.
    """
    ax = style.axes_or_new(ax)
    style.label(ax, getattr(x, "name", None) or "x", getattr(y, "name", None) or "y")
    shown = style.line_data(x, y)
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


def diagnostics(model: Model, *, axes: Sequence[Axes] | None = None) -> Sequence[Axes]:
    """Residuals against fitted values, against a normal distribution, and against leverage.

    Each residual is multiplied by the root of its row's weight, which gives all one variance.
    """
    if axes is None:
        axes = plt.subplots(1, 3, figsize=(11, 3.5), layout="constrained")[1]
    residuals, n = (model.residuals * model.weights**0.5).to_numpy(), model.n_rows
    kind = "residual" if (model.weights == 1).all() else "weighted residual"
    quantiles, residual = ndtri((np.arange(n) + 0.5) / n), f"{kind} of {model.target}"
    panels = [
        (model.fitted.to_numpy(), residuals, f"fitted {model.target}"),
        (quantiles, np.sort(residuals), "normal quantile"),
        (model.leverage.to_numpy(), residuals, "leverage"),
    ]
    for ax, (x, y, name) in zip(axes, panels):
        # Thinning must not lose the outliers, which are what these plots are for.
        shown = np.r_[np.arange(n)[style.thinned(n)], np.argsort(x)[-50:], np.argsort(abs(y))[-50:]]
        shown = np.unique(shown)
        ax.scatter(x[shown], y[shown], s=16, color=style.COLOURS[0], alpha=0.8, linewidths=0)
        reference = residuals.mean() + residuals.std() * x if x is quantiles else 0 * x
        ends = [x.argmin(), x.argmax()]
        ax.plot(x[ends], reference[ends], color="0.45", linewidth=1)
        ax.locator_params(axis="x", nbins=5)
        style.label(ax, name, residual)
    return axes
