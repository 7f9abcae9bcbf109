"""What jaxreg raises."""

from importlib import import_module
from types import ModuleType


class JaxregError(ValueError):
    """Bad input, or a fit that failed. The message names the cause and the way out."""


class MissingExtraError(JaxregError, ImportError):
    """An optional dependency is not installed."""


class WrongAnswerError(AssertionError):
    """What `course.mark` raises for a function that is not right yet."""

    def _render_traceback_(self) -> list[str]:
        """A notebook shows the message alone, with none of the marker's code."""
        return [f"Not yet. {self}"]


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module.split('.')[0]}, which comes with jaxreg's '{extra}' extra; "
            f'in the jaxreg checkout, run: pip install ".[{extra}]"'
        ) from error
