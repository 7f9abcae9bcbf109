"""Arrays in, `Solution` out."""

from jaxreg.engine.solution import History, RidgePath, Solution, Status
from jaxreg.solvers.chunks import least_squares_from_chunks
from jaxreg.solvers.conjugate_gradient import conjugate_gradient
from jaxreg.solvers.gradient_descent import gradient_descent
from jaxreg.solvers.least_squares import least_squares
from jaxreg.solvers.minimise import minimise
from jaxreg.solvers.optax_descent import optax_descent
from jaxreg.solvers.ridge_path import ridge_path
from jaxreg.solvers.running_fit import RunningFit
from jaxreg.solvers.sgd import sgd

__all__ = [
    "History",
    "RidgePath",
    "RunningFit",
    "Solution",
    "Status",
    "conjugate_gradient",
    "gradient_descent",
    "least_squares",
    "least_squares_from_chunks",
    "minimise",
    "optax_descent",
    "ridge_path",
    "sgd",
]
