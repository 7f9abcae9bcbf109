"""What the figures have in common."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from jaxreg.arrays import ArrayLike
from jaxreg.engine import Rows, checks
from jaxreg.errors import JaxregError
from jaxreg.tables.names import printable
from jaxreg.tables.reading.dates import days

# Okabe and Ito's colours, which survive colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MAX_POINTS = 5_000  # in a scatter; more only blot each other out
# For users' names: a pair of dollar signs is not mathematics, and an ampersand is not TeX.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes_or_new(ax: Axes | None, **kind: Any) -> Any:
    return ax or plt.figure(figsize=(6.4, 4.4), layout="constrained").add_subplot(**kind)


def label(ax: Axes, x: object, y: object) -> None:
    ax.set_xlabel(printable(x), **AS_TEXT)
    ax.set_ylabel(printable(y), **AS_TEXT)


def is_date(values: Any) -> bool:
    return getattr(getattr(values, "dtype", None), "kind", "") == "M"


def in_days(values: Any) -> Any:
    """Dates as days since 1970, and anything else as it is."""
    if not is_date(values):
        return values
    counted = days(pd.Series(values))
    return counted if isinstance(values, pd.Series) else counted.to_numpy()


def show_dates(axis: Axis) -> None:
    """Label an axis that counts days since 1970, as matplotlib's own dates do."""
    locator = AutoDateLocator(minticks=3, maxticks=7)
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))


def legend(ax: Axes, entries: Mapping[str, Artist], **options: Any) -> None:
    if entries:
        box = ax.legend(entries.values(), ["-"] * len(entries), fontsize="small", **options)
        for text, name in zip(box.get_texts(), entries):
            text.set(text=printable(name), **AS_TEXT)


def coloured(named: Mapping[str, Any] | None) -> Iterator[tuple[str, Any, str]]:
    for (name, value), colour in zip((named or {}).items(), itertools.cycle(COLOURS)):
        yield name, value, colour


def line_data(x: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None) -> Rows:
    """The data of a plot that shows one feature and one target."""
    rows = checks.numpy_rows(x, y, weights)
    for name, array in (("x", rows.X), ("y", rows.y)):
        if array.size != len(array):
            raise JaxregError(f"this plot takes one column for {name}, not shape {array.shape}")
    return rows._replace(y=rows.y.ravel())


def thinned(count: int) -> slice:
    return np.s_[:: count // MAX_POINTS + 1]


def mark_exit(ax: Axes, *point: float, colour: str) -> None:
    """Show where a path leaves the picture."""
    ax.plot(*([p] for p in point), "X", color=colour, ms=9, mec="white", clip_on=False, zorder=9)
