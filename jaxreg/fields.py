"""Let `help` say what a named tuple's fields are."""

import inspect
import re
from typing import Any, TypeVar

T = TypeVar("T", bound=type[Any])
ENTRY = re.compile(r"^    (\w+): (.+(?:\n        .+)*)", re.MULTILINE)


def with_field_docs(cls: T) -> T:
    """Give each field its entry under "Attributes:", in place of "Alias for field number 0"."""
    for name, meaning in ENTRY.findall(inspect.cleandoc(cls.__doc__ or "")):
        getattr(cls, name).__doc__ = " ".join(meaning.split())
    return cls
