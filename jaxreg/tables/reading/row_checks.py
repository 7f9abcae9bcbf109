"""Refuse the rows of a text file that pandas would shift or swallow without a word."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import NoReturn

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.reading.layout import BLANKS, SPACES, Layout, split
from jaxreg.tables.reading.shapes import shape_of
from jaxreg.tables.reading.source import Source


class RowChecks:
    def __init__(self, source: Source, layout: Layout, encoding: str):
        self.source, self.layout, self.encoding = source, layout, encoding
        self.width = len(layout.header.names)
        first_row = next(iter(layout.body), [])
        self.text_places = {i for i, cell in enumerate(first_row) if shape_of(cell) == "text"}
        self.may_be_short = layout.separator in BLANKS

    def check(self, rows: pd.DataFrame, beyond: pd.DataFrame) -> None:
        """`beyond` has the rows that go on past the last name."""
        self._check_quotes(rows)
        if len(beyond):
            self._refuse_long_row(beyond.index[0] + self.layout.first_line)
        if self.may_be_short and rows[self.width - 1].hasnans:
            self._check_short_rows()
            self.may_be_short = False

    @contextlib.contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """pandas counts from the first row of data."""
        try:
            yield
        except pd.errors.ParserError as error:
            if found := re.search(r"EOF inside string starting at row (\d+)", str(error)):
                self._refuse_quote(int(found[1]) + self.layout.first_line)
            if found := re.search(r"Expected \d+ fields in line (\d+)", str(error)):
                self._refuse_long_row(int(found[1]) + self.layout.first_line - 1)
            raise

    def _check_quotes(self, rows: pd.DataFrame) -> None:
        spans_lines = np.zeros(len(rows), bool)
        for _, cells in rows.items():
            if cells.dtype.kind == "O":
                found = cells.astype(str).str.contains("\n", regex=False, na=False)
                spans_lines |= found.to_numpy(bool)
        for row, *cells in rows[spans_lines].itertuples() if spans_lines.any() else ():
            if self._holds_rows(["" if pd.isna(cell) else str(cell) for cell in cells]):
                self._refuse_quote(row + self.layout.first_line)

    def _holds_rows(self, cells: list[str]) -> bool:
        """Whether, without its quotes, it would be rows that have numbers in the same places."""
        separator = self.layout.separator
        joined = (" " if separator == SPACES else separator).join(cells).replace('"', "")
        first, *others = (row for _, row in split(joined.split("\n"), separator))
        places = [i for i, cell in enumerate(first) if shape_of(cell) == "number"]
        places = [i for i in places if i not in self.text_places]

        def is_alike(row: list[str]) -> bool:
            shapes = {shape_of(row[i]) for i in places if i < len(row)}
            return len(row) >= self.width - 1 and shapes - {"missing"} == {"number"}

        return len(first) >= self.width and any(map(is_alike, others))

    def _check_short_rows(self) -> None:
        skipped = self.layout.first_line - 1
        with self.source.open_text(self.encoding) as (file, _):
            for end, row in split(itertools.islice(file, skipped, None), self.layout.separator):
                if any(row) and len(row) < self.width:
                    raise JaxregError(
                        f"line {skipped + end} has {len(row)} cells for {self.width} columns, and "
                        "between spaces there is no telling which is empty; write NA there, quote "
                        "any name that holds a space, or set the separator option"
                    )

    def _refuse_long_row(self, line: int) -> NoReturn:
        mark = "a space" if self.layout.separator in BLANKS else repr(self.layout.separator)
        raise JaxregError(
            f"line {line} has more cells than the table's {self.width} columns; name each "
            f"column, and quote any cell that holds {mark}. If each row starts with a name that "
            "has no header, as from R, set the row_names option"
        )

    def _refuse_quote(self, line: int) -> NoReturn:
        raise JaxregError(
            f'a quotation mark (") on line {line} is not closed, and would swallow the rows '
            "below it; delete or close it"
        )
