"""Linear regression in JAX: one loss, four solvers, one answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

__all__ = [
    "Explorer",
    "History",
    "JaxregError",
    "Model",
    "Params",
    "RidgePath",
    "RunningFit",
    "Solution",
    "Status",
    "anova",
    "check_gradient",
    "compare",
    "conjugate_gradient",
    "explore",
    "fit",
    "gradient_descent",
    "huber",
    "least_squares",
    "least_squares_from_chunks",
    "minimise",
    "optax_descent",
    "predict",
    "ridge_path",
    "rss",
    "rss_gradient",
    "sgd",
]

if TYPE_CHECKING:  # a type checker sees only these names, and so catches a misspelt one
    from jaxreg import course as course
    from jaxreg import datasets as datasets
    from jaxreg import plot as plot
    from jaxreg import sklearn as sklearn
    from jaxreg import theory as theory
    from jaxreg.errors import JaxregError
    from jaxreg.explorer import Explorer, explore
    from jaxreg.loss import Params, huber, predict, rss, rss_gradient
    from jaxreg.solvers import (
        History,
        RidgePath,
        RunningFit,
        Solution,
        Status,
        conjugate_gradient,
        gradient_descent,
        least_squares,
        least_squares_from_chunks,
        minimise,
        optax_descent,
        ridge_path,
        sgd,
    )
    from jaxreg.tables import Model, anova, compare, fit
    from jaxreg.theory import check_gradient
else:  # names load on first use: a solver never waits for pandas, nor `jaxreg --help` for JAX
    _HOMES = ["errors", "loss", "solvers", "theory", "tables", "explorer"]  # the lightest first
    _MODULES = ["course", "datasets", "plot", "sklearn", "theory"]

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return import_module(f"jaxreg.{name}")
        if name in __all__:
            homes = (import_module(f"jaxreg.{home}") for home in _HOMES)
            return next(getattr(home, name) for home in homes if hasattr(home, name))
        raise AttributeError(f"module 'jaxreg' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, *_MODULES]
