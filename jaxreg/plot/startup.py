"""Import matplotlib, even if `MPLBACKEND` names a backend that this environment lacks.

A notebook's `!` cell exports its own backend to programs in other environments, where matplotlib
would refuse to be imported. Figures that are only saved need no backend.
"""

import contextlib
import os
import sys

if "matplotlib" not in sys.modules and "MPLBACKEND" in os.environ:
    backend = os.environ.pop("MPLBACKEND")
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = backend
    with contextlib.suppress(ValueError):
        matplotlib.rcParams["backend"] = backend
