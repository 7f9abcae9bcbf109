"""The `skip` option: the lines that it names, and the refusals that say which lines to give it."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jaxreg.errors import JaxregError
from jaxreg.tables.names import as_list


class Skip:
    """Lines as an editor numbers them, from 1: a text such as "6-7,205-", or some numbers."""

    def __init__(self, given: Any):
        given = given.parts if isinstance(given, Skip) else given
        self.parts: list[str] = [
            part.strip() for each in as_list(given) for part in str(each).split(",")
        ]
        self.spans = sorted(map(_span, self.parts))

    def __bool__(self) -> bool:
        return bool(self.spans)

    def blanking(self, lines: Iterable[Any], blank: Any) -> Iterator[Any]:
        """With `blank` for each line that is skipped, so that the others keep their numbers."""
        spans = iter(self.spans)
        first = last = 0.0
        for number, line in enumerate(lines, start=1):
            while number > last:
                first, last = next(spans, (math.inf, math.inf))
            yield line if number < first else blank

    def advice(self, lines: Sequence[int] = (), rest_from: int | None = None) -> str:
        """What to give in order to leave out these lines too."""
        given = set(lines)
        firsts = sorted(line for line in given if line - 1 not in given)
        lasts = sorted(line for line in given if line + 1 not in given)
        more = [
            f"{first}" if first == last else f"{first}-{last}" for first, last in zip(firsts, lasts)
        ]
        rest = [] if rest_from is None else [f"{rest_from}-"]
        return f"set the skip option to {','.join([*self.parts, *more, *rest])!r}"


def _span(part: str) -> tuple[float, float]:
    if found := re.fullmatch(r"([0-9]+) *(- *([0-9]*))?", part):
        first, last = int(found[1]), float(found[3] or "inf") if found[2] else int(found[1])
        if 1 <= first <= last:
            return first, last
    raise JaxregError(f"skip takes numbers of lines from 1, such as '6-7,205-', and not {part!r}")
