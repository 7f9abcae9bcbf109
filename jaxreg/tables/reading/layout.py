"""How a text file's first lines split into a header and cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jaxreg.errors import JaxregError
from jaxreg.tables.names import loosely
from jaxreg.tables.reading.header import COMMENT, Header, find_header, usual_width
from jaxreg.tables.reading.shapes import PLAIN_NUMBER
from jaxreg.tables.reading.table import Format

SPACES = r"\s+"
GAPS = r"\s*\t\s*|\s{2,}"  # between cells that may hold single spaces
BLANKS = (SPACES, GAPS)

_NUMBER = PLAIN_NUMBER.replace("[.]", "[.,]")
_SEVERAL_NUMBERS = re.compile(rf"{_NUMBER}(?:[ \t]+{_NUMBER})+")
_THOUSANDS = re.compile(r"[+-]?[0-9]{1,3}(?: [0-9]{3})+(?:[.,][0-9]+)?")


class Layout(NamedTuple):
    separator: str
    header: Header
    head: list[list[str]]
    first_line: int  # of the data, counting from 1

    @property
    def body(self) -> list[list[str]]:
        return [row for row in self.head[self.header.first_row :] if any(row)]


def split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's cells, with the number of the line on which it ends."""
    if separator == GAPS:
        yield from enumerate((re.split(GAPS, line.strip()) for line in lines), start=1)
        return
    if separator == SPACES:
        lines, separator = (line.strip().replace("\t", " ") for line in lines), " "
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        yield reader.line_num, [cell.strip().lstrip("\ufeff") for cell in row]


def find_layout(lines: list[str], wanted: Sequence[object], form: Format) -> Layout:
    wanted = () if form.header is False else wanted  # any split has a "column 1"

    def layout_by(separator: str) -> Layout:
        return _layout(lines, separator, wanted, form)

    def names_found(layout: Layout) -> int:
        return len(set(map(loosely, wanted)) & set(map(loosely, layout.header.names)))

    if form.separator is not None:
        return layout_by(_given_separator(form.separator))
    if len(wanted) == 1 and _is_one_column(lines, wanted[0]):
        return layout_by("\t")
    marked = layout_by(_likeliest_mark(lines))
    if names_found(marked) and marked.separator != "\t":
        return marked
    candidates = [marked, *map(layout_by, BLANKS)]
    candidates = [each for each in candidates if names_found(each) >= names_found(marked)]
    return max(candidates, key=lambda layout: (_share_that_fits(layout), names_found(layout)))


def _layout(lines: list[str], separator: str, wanted: Sequence[object], form: Format) -> Layout:
    rows = list(split(lines, separator))
    ends, head = [0, *(end for end, _ in rows)], [cells for _, cells in rows]
    header = find_header(head, wanted, form.header)
    names, body = header.names, head[header.first_row :]
    first_line = ends[header.first_row] + 1
    extra = usual_width(body) - len(names)
    if extra == -1 and separator in BLANKS and names[0] == COMMENT:  # as from NumPy's savetxt
        names = names[1:]
    if extra == 1:
        is_from_r = _has_row_names(lines[first_line - 2 :], body, separator)
        if is_from_r if form.row_names is None else form.row_names:
            names = ["", *names]
    return Layout(separator, header._replace(names=names), head, first_line)


def _has_row_names(lines: list[str], body: list[list[str]], separator: str) -> bool:
    """R writes no name over its row names. It quotes them, unless told not to."""
    rows = [row for row in body if any(row)]
    labels = [row[0] for row in rows]
    if len(set(labels)) < len(labels) or not all(row[-1] for row in rows):
        return False
    are_quoted = all(line.startswith('"') for line in lines if line.strip())
    are_counted = any(labels == [str(i + start) for i in range(len(labels))] for start in (0, 1))
    return (
        (are_quoted or are_counted) if separator in (SPACES, "\t") else are_quoted and are_counted
    )


def _given_separator(given: str) -> str:
    given = given.replace("\\t", "\t")
    if given in (" ", SPACES):
        return SPACES
    if len(given) != 1:
        raise JaxregError(f"separator must be one character, not {given!r}")
    return given


def _likeliest_mark(lines: list[str]) -> str:
    """The one that splits most lines alike. Commas come last, as they also stand in numbers."""

    def agreement(mark: str) -> int:
        widths = Counter(len(row) for _, row in split(lines, mark) if len(row) > 1)
        return max(widths.values(), default=0)

    # A trailing separator may be on the header alone, which costs the true one a line.
    best = max("\t;|,", key=lambda mark: agreement(mark) - (mark == ","))
    return best if agreement(best) else ","


def _is_one_column(lines: list[str], name: object) -> bool:
    """Whether the name heads a column of its own, and is no title above a wider header."""
    found = [line for line in map(loosely, lines) if loosely(name) in line]
    return bool(found) and all(line.strip('"') == loosely(name) for line in found)


def _share_that_fits(layout: Layout) -> float:
    """Of the rows, those that have one value under each name."""
    names = layout.header.names
    named = [i for i, name in enumerate(names) if name]

    def fits(row: list[str]) -> bool:
        if len(row) <= named[-1] or any(row[len(names) :]):
            return False
        unnamed = [cell for name, cell in zip(names[1 : named[-1]], row[1:]) if not name]
        is_shifted = any(unnamed) and row[-1] and not all(row[i] for i in named)
        return not is_shifted and not any(map(_holds_several_numbers, row))

    body = layout.body
    return sum(map(fits, body)) / len(body) if body and len(names) > 1 else 0


def _holds_several_numbers(cell: str) -> bool:
    return bool(_SEVERAL_NUMBERS.fullmatch(cell)) and not _THOUSANDS.fullmatch(cell)
