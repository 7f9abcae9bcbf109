"""Figures. Each call draws on the axes given, or on new ones, and returns them.

Nothing here calls `show` or changes matplotlib's settings. `runs` and `fits` are dictionaries from
a label to a `Solution` with a history, or to an array of iterates: a row each, intercept first.
"""

from jaxreg.plot import startup as startup  # before anything imports matplotlib
from jaxreg.plot.animation import animate
from jaxreg.plot.data import lines
from jaxreg.plot.landscape import contours, surface
from jaxreg.plot.progress import convergence, step_size_sweep
from jaxreg.plot.residuals import diagnostics
from jaxreg.plot.ridges import ridge_path

__all__ = [
    "animate",
    "contours",
    "convergence",
    "diagnostics",
    "lines",
    "ridge_path",
    "step_size_sweep",
    "surface",
]
