"""Figures that the command line and the explorer draw straight into files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure


def new_figure(size: tuple[float, float] = (6.4, 4.4)) -> Any:
    """Without pyplot, so that no backend is loaded and no window opens."""
    return Figure(size, layout="constrained")


@contextmanager
def without_tex() -> Iterator[None]:
    """Draw and save inside this. The user's settings may ask for a TeX that is not installed."""
    with matplotlib.rc_context({"text.usetex": False}):
        yield
