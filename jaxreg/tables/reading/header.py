"""Find the header among a file's first rows, below any titles."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from jaxreg.errors import JaxregError
from jaxreg.tables.names import listed, loosely
from jaxreg.tables.reading.shapes import shape_of

HEAD_ROWS = 100  # in which to find the separator and the header
COMMENT = "#"


class Header(NamedTuple):
    names: list[str]
    first_row: int  # of the data
    declared: bool  # whether the user said that there is one, or that there is none

    def check(self, head: list[list[str]]) -> None:
        if not self.declared and _looks_like_data(self.names, head[self.first_row :]):
            raise JaxregError(
                f"the header looks like a row of data: {listed(self.names, most=5)}. If the file "
                "has no header, set header=False (--no-header), which names the columns "
                "'column 1', 'column 2' and so on; if these are names, set header=True (--header)"
            )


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
    values = [name for name in names if shape_of(name) in ("number", "date")]
    if not values or _are_years(values, body):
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


def _are_years(values: list[str], body: list[list[str]]) -> bool:
    """As in a table with a column for each year."""

    def are_years(cells: list[str]) -> bool:
        return all(re.fullmatch("(19|20)[0-9]{2}", cell) for cell in cells)

    below = [cell for row in body[:1] for cell in row if shape_of(cell) == "number"]
    return len(values) > 1 and are_years(values) and not are_years(below)
