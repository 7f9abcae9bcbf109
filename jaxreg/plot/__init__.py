"""Figures. Each call draws on the axes given, or on new ones, and returns them.

Nothing here calls `show` or changes matplotlib's settings. `runs` and `fits` are dictionaries from
a label to a `Solution`; a run needs `history=True`.
"""

from jaxreg.plot.animation import animate
from jaxreg.plot.data import diagnostics, lines
from jaxreg.plot.landscape import contours, surface
from jaxreg.plot.progress import convergence, step_size_sweep

__all__ = [
    "animate",
    "contours",
    "convergence",
    "diagnostics",
    "lines",
    "step_size_sweep",
    "surface",
]
