"""What the figures have in common."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from jaxreg.arrays import Array
from jaxreg.errors import JaxregError
from jaxreg.solvers import History, Solution
from jaxreg.tables.names import printable

# Okabe and Ito's colours, which survive colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MAX_POINTS = 5_000  # in a scatter; more only blot each other out


def axes_or_new(ax: Axes | None, **kind: Any) -> Any:
    return ax or plt.figure(figsize=(6.4, 4.4), layout="constrained").add_subplot(**kind)


def label(ax: Axes, x: object, y: object) -> None:
    """Users' names are text: a pair of dollar signs must not turn into mathematics."""
    ax.set_xlabel(printable(x), parse_math=False)
    ax.set_ylabel(printable(y), parse_math=False)


def legend(ax: Axes, entries: Mapping[str, Artist], **options: Any) -> None:
    if entries:
        box = ax.legend(entries.values(), ["-"] * len(entries), fontsize="small", **options)
        for text, name in zip(box.get_texts(), entries):
            text.set(text=printable(name), parse_math=False)


def coloured(named: Mapping[str, Any] | None) -> Iterator[tuple[str, Any, str]]:
    for (name, value), colour in zip((named or {}).items(), itertools.cycle(COLOURS)):
        yield name, value, colour


def history_of(run: Solution) -> History:
    if run.history is None:
        raise JaxregError("this plot needs a run's path; call the solver with history=True")
    return run.history


def column(name: str, values: Array) -> np.ndarray:
    array = np.asarray(values, float)
    if array.size != len(array):
        raise JaxregError(f"this plot takes one column for {name}, not shape {array.shape}")
    return array.ravel()


def thinned(count: int) -> slice:
    return np.s_[:: count // MAX_POINTS + 1]


def mark_exit(ax: Axes, *point: float, colour: str) -> None:
    """Show where a path leaves the picture."""
    ax.plot(*([p] for p in point), "X", color=colour, ms=9, mec="white", clip_on=False, zorder=9)
