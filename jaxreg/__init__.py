"""Linear regression in JAX: one loss, three solvers, one answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that a solver never waits for pandas, nor `jaxreg --help` for JAX.
_HOMES = {
    "errors": ["JaxregError"],
    "loss": ["Params", "huber", "predict", "rss", "rss_gradient"],
    "solvers": [
        "History",
        "Solution",
        "Status",
        "gradient_descent",
        "least_squares",
        "least_squares_from_chunks",
        "optax_descent",
        "sgd",
    ],
    "theory": ["check_gradient"],
    "tables": ["Model", "compare", "fit"],
}
_MODULES = ["datasets", "plot", "sklearn", "theory"]
__all__ = [name for names in _HOMES.values() for name in names]

if TYPE_CHECKING:
    from jaxreg.errors import *  # noqa: F403
    from jaxreg.loss import *  # noqa: F403
    from jaxreg.solvers import *  # noqa: F403
    from jaxreg.tables import *  # noqa: F403
    from jaxreg.theory import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"jaxreg.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"jaxreg.{home}"), name)
    raise AttributeError(f"module 'jaxreg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
