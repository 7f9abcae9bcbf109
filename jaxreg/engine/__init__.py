"""What a student may skip. The layers above `solvers/` use only the names here.

run, path, running, chunks    a whole call, put together from the folders below
shortest, views               likewise
derivatives/                  all that only a derivative of a fit reaches
descent/                      the problem, its curvature, batches, the stop, the history
closed_form/                  standardise, factor, solve, refine; the rank; paths and running fits
inputs/                       checks and precision, going in and coming out
numerics/                     NumPy or JAX, blocks of rows, factorisations, tracing
solution.py                   what comes back; stored solutions name this module
"""

from jaxreg.engine.chunks import fit_chunks
from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.closed_form.rank import is_constant
from jaxreg.engine.descent.robust import robust_scale
from jaxreg.engine.inputs import checks
from jaxreg.engine.inputs.precision import column_precision
from jaxreg.engine.inputs.user_loss import as_it_is_now, call_loss
from jaxreg.engine.numerics.backend import length
from jaxreg.engine.numerics.blocks import Rows, join
from jaxreg.engine.numerics.tracing import compiled, for_numpy_input, in_float64
from jaxreg.engine.run import SAMPLINGS
from jaxreg.engine.running import extend
from jaxreg.engine.views import Descended, accurate_factor, as_descended

__all__ = [
    "SAMPLINGS",
    "Descended",
    "Factor",
    "Rows",
    "accurate_factor",
    "as_descended",
    "as_it_is_now",
    "call_loss",
    "checks",
    "column_precision",
    "compiled",
    "extend",
    "fit_chunks",
    "for_numpy_input",
    "in_float64",
    "is_constant",
    "join",
    "length",
    "robust_scale",
]
