"""Find the header among a file's first rows, below any titles."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from jaxreg.errors import JaxregError
from jaxreg.tables.names import listed, loosely
from jaxreg.tables.reading.shapes import shape_of
from jaxreg.tables.reading.skipping import Skip

HEAD_ROWS = 100  # in which to find the separator and the header
COMMENT, DECADE = "#", 10


class Header(NamedTuple):
    names: list[str]
    first_row: int  # of the data
    declared: bool  # whether the user said that there is one, or that there is none

    def check(self, head: list[list[str]], first_line: int, skip: Skip) -> None:
        if self.declared:
            return
        body = head[self.first_row :]
        blank = next((i for i, row in enumerate(body) if any(row)), 0)
        years = [int(cell) for row in body[blank:][:1] for cell in row if cell.isdecimal()]
        are_near = all(0 <= b - a <= DECADE for a, b in itertools.pairwise(years))
        if years and are_near and _are_years(body[blank], body[blank + 1 :]):
            raise JaxregError(
                f"line {first_line + blank} holds years, and seems to be part of the header; "
                f"{skip.advice([first_line + blank])}, or header=True (--header) if it is data"
            )
        if _looks_like_data(self.names, body):
            raise JaxregError(
                f"the header looks like a row of data: {listed(self.names, most=5)}. If the file "
                "has no header, set header=False (--no-header), which names the columns "
                "'column 1', 'column 2' and so on; if these are names, set header=True (--header)"
            )


def head_of(rows: Iterable[Any], is_filled: Callable[[Any], Any]) -> list[Any]:
    """The first rows. Blank ones do not count, since skipped lines are blank."""
    filled = itertools.count(1)
    return list(itertools.takewhile(lambda r: not is_filled(r) or next(filled) <= HEAD_ROWS, rows))


def find_header(head: list[list[str]], wanted: Sequence[object], header: bool | None) -> Header:
    filled = [sum(map(bool, row)) for row in head]
    if not any(filled):
        raise JaxregError("the file has no table at its start")
    width = usual_width(head)
    if header is False:
        first = next((i for i, row in enumerate(head) if _is_data(row, width)), 0)
        return Header([f"column {i + 1}" for i in range(width)], first, declared=True)

    names, fullest = set(map(loosely, wanted)), max(filled)

    def merit(i: int) -> tuple[int, ...]:
        found, is_full = len(names & set(map(loosely, head[i]))), 2 * filled[i] > fullest
        if not found:
            return found, is_full
        last_comment = i if head[i][0].startswith(COMMENT) else len(head)
        return found, is_full, last_comment, len(head[i]) == width

    row = max((i for i, count in enumerate(filled) if count >= min(2, fullest)), key=merit)
    return Header(head[row], row + 1, declared=bool(header))


def usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells, and of several that tie, the one seen last."""
    widths = Counter(len(row) for row in reversed(rows) if any(row))
    return max(widths, key=widths.__getitem__, default=0)


def _is_data(row: list[str], width: int) -> bool:
    """Whether a row of a file with no header is data, and not a title."""
    if len(row) < min(2, width) or row[0].startswith(COMMENT + " "):
        return False
    return row[0] != COMMENT and any(shape_of(cell) != "text" for cell in row if cell)


def _looks_like_data(names: list[str], body: list[list[str]]) -> bool:
    """Whether the header has numbers over every column of numbers, and dates over dates."""
    if not {"number", "date"} & set(map(shape_of, names)) or _are_years(names, body):
        return False
    for name, cells in zip(names, itertools.zip_longest(*body, fillvalue="")):
        shapes = Counter(shape for shape in map(shape_of, cells) if shape != "missing")
        usual = max(shapes, key=shapes.__getitem__, default="text")
        if usual != "text" and shape_of(name) not in (usual, "missing"):
            return False
        has_unit = [bool(re.search("[a-df-z]", cell.lower())) for cell in (name, *cells)]
        if usual == "number" == shape_of(name) and has_unit[0] and not any(has_unit[1:]):
            return False  # such as 100m
    return True


def _are_years(row: list[str], body: list[list[str]]) -> bool:
    """Whether its numbers are years, and few below them are, as with a column for each year."""

    def is_year(cell: str) -> bool:
        return bool(re.fullmatch("(19|20)[0-9]{2}", cell))

    places = [i for i, cell in enumerate(row) if shape_of(cell) in ("number", "date")]
    if len(places) < 2 or not all(is_year(row[i]) for i in places):
        return False
    below = [is_year(other[i]) for other in body for i in places if i < len(other) and other[i]]
    return 4 * sum(below) < len(below)
