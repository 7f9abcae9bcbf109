"""Users' names and levels: matching them, and showing them as nothing but text."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jaxreg.errors import JaxregError


def loosely(name: object) -> str:
    """The name without what people vary as they type: letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def printable(text: object) -> str:
    """The text with control characters spelled out, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def listed(names: Sequence[object], most: int = 12) -> str:
    return ", ".join(map(repr, names[:most])) + (", ..." if len(names) > most else "")


def counted(counts: Mapping[str, int], most: int = 12) -> str:
    parts = [f"{count:,} in {name!r}" for name, count in counts.items()]
    return ", ".join(parts[:most]) + (", ..." if len(parts) > most else "")


def as_list(given: Any) -> list[Any]:
    """One name or code may be given without a list around it."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def find_columns(wanted: Sequence[object], names: Sequence[str], hint: str = "") -> list[int]:
    """The position of each wanted column among `names`."""
    similar: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        similar.setdefault(loosely(name), []).append(position)

    def find(name: str) -> int:
        found = similar.get(loosely(name), [])
        found = [position for position in found if names[position] == name] or found
        if len(found) > 1:
            raise JaxregError(
                f"{len(found)} columns are named {name!r}; rename all but one, or drop them all "
                "with the exclude option"
            )
        if not found:
            near = difflib.get_close_matches(loosely(name), similar, n=1)
            advice = (
                f"did you mean {names[similar[near[0]][0]]!r}?"
                if near
                else f"the columns are {listed(names)}{hint}"
            )
            if re.search(r"\w\(.+\)|\w ?[*:^~+]+ ?\w", name):
                advice = f"a transform or an interaction needs the formula option; {advice}"
            raise JaxregError(f"there is no column {name!r}; {advice}")
        return found[0]

    return [find(str(name)) for name in wanted]
