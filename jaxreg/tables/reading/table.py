"""A table of named columns, and the options that say how to read one."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.names import as_list, find_columns, loosely
from jaxreg.tables.reading.skipping import Skip

CHUNK_CELLS = 2_000_000


@dataclass(frozen=True)
class Format:
    """What a file leaves unsaid. All of it is worked out, unless the file is ambiguous."""

    encoding: str = "utf-8-sig"
    separator: str | None = None
    header: bool | None = None
    row_names: bool | None = None
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | None = None
    categorical: Sequence[str] = ()
    exclude: Sequence[str] = ()
    missing: Any = ()  # codes, or a mapping from a column's name to its own
    totals: str | None = None
    skip: Any = None
    stream: bool | None = None

    def __post_init__(self) -> None:
        choices = {
            "header": (True, False),
            "row_names": (True, False),
            "decimal": (".", ","),
            "totals": ("keep", "drop"),
        }
        for name, (one, other) in choices.items():
            value = getattr(self, name)
            is_position = type(value) is int  # to pandas, header=0 means that there is one
            if is_position or value not in (None, one, other):
                raise JaxregError(f"{name} must be {one!r} or {other!r}, not {value!r}")
        object.__setattr__(self, "skip", Skip(self.skip))
        for name in ("categorical", "exclude"):
            object.__setattr__(self, name, as_list(getattr(self, name)))

    def missing_codes(self, column: str) -> list[str]:
        codes = self.missing
        if isinstance(codes, Mapping):
            codes = {loosely(name): own for name, own in codes.items()}.get(loosely(column))
        return [str(code).strip() for code in as_list(codes)]


@dataclass(frozen=True)
class Table:
    names: list[str]
    chunks: Callable[[], Iterator[pd.DataFrame]]  # whose columns are numbered from 0
    streamed: bool = False
    separator: str | None = None
    decimal: str | None = None  # the mark with which pandas parsed it, if its first lines showed it
    quotes_text: bool = False  # as R does, so that a bare NA is no text
    first_line: int | None = None  # of the file, on which row 0 stands
    breaks: dict[int, int] = field(default_factory=dict)  # of lines, inside the cells of some rows
    skip: Skip = field(default_factory=lambda: Skip(None))
    notes: Sequence[str] = ()
    hint: str = ""  # for when a column is not found
    with_text: Callable[[Collection[int]], "Table"] | None = None  # these columns left unparsed

    def find(self, wanted: Sequence[object]) -> list[int]:
        return find_columns(wanted, self.names, self.hint)

    def line(self, rows: Any) -> Any:
        """The line of the file on which each of these rows starts."""
        added = np.cumsum([0, *self.breaks.values()])
        return rows + self.first_line + added[np.searchsorted(list(self.breaks), rows)]

    def locate(self, row: Any) -> str:
        line = "" if self.first_line is None else f" (line {self.line(row)} of the file)"
        return f"row {row!r}{line}" if isinstance(row, str) else f"row {row}{line}"


def rows_in_a_chunk(width: int) -> int:
    return CHUNK_CELLS // width + 1


def without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    is_empty = np.ones(len(frame), bool)
    for _, cells in frame.items():
        rest = cells[is_empty]
        is_blank = rest.astype(str).str.strip() == "" if rest.dtype.kind == "O" else False
        is_empty[is_empty] = rest.isna() | is_blank
        if not is_empty.any():
            return frame
    return frame[~is_empty]
