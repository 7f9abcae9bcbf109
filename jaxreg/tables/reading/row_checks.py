"""Refuse the rows of a text file that pandas would shift or swallow without a word."""

import contextlib
import re
from collections.abc import Iterator
from typing import NoReturn

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.reading.layout import BLANKS, SPACES, Layout, split
from jaxreg.tables.reading.shapes import shape_of
from jaxreg.tables.reading.source import Source
from jaxreg.tables.reading.table import Format, Table

MAX_REMARKS = 200  # lines; more are a column that lacks a name


class RowChecks:
    def __init__(self, source: Source, table: Table, layout: Layout, form: Format):
        self.source, self.table, self.layout, self.form = source, table, layout, form
        self.width = len(table.names)
        first_row = next(iter(layout.body), [])
        self.text_places = {i for i, cell in enumerate(first_row) if shape_of(cell) == "text"}
        self.may_be_short = layout.separator in BLANKS

    def check(self, rows: pd.DataFrame, is_long: bool) -> None:
        """`is_long` says that some row goes on past the last name."""
        self._check_quotes(rows)
        if is_long or (self.may_be_short and rows[self.width - 1].hasnans):
            self._check_lengths()
            self.may_be_short = False

    @contextlib.contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """pandas counts from the first row of data."""
        try:
            yield
        except pd.errors.ParserError as error:
            if found := re.search(r"EOF inside string starting at row (\d+)", str(error)):
                self._refuse_quote(int(found[1]))
            self._check_lengths()
            raise

    def _check_quotes(self, rows: pd.DataFrame) -> None:
        breaks = np.zeros(len(rows), int)
        for _, cells in rows.items():
            if cells.dtype.kind == "O" and cells.astype(str).str.contains("\n", regex=False).any():
                breaks += cells.astype(str).str.count("\n").to_numpy(int, na_value=0)
        broken = rows[breaks > 0].itertuples(name=None)
        for count, (row, *cells) in zip(breaks[breaks > 0], broken):
            if self._holds_rows(["" if pd.isna(cell) else str(cell) for cell in cells]):
                self._refuse_quote(row)
            self.table.breaks[row] = count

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

    def _check_lengths(self) -> None:
        """By a pass of its own, which knows the lines."""
        long: dict[int, str] = {}
        short: dict[int, int] = {}
        with self.source.open_text(self.form) as (lines, _):
            for line, row in split(lines, self.layout.separator):
                is_data = line >= self.layout.first_line and any(row)
                if is_data and any(row[self.width :]) and len(long) <= MAX_REMARKS:
                    long[line] = " ".join(row[self.width :]).strip()
                if is_data and len(row) < self.width and len(short) < MAX_REMARKS:
                    short[line] = len(row)
        if long:
            self._refuse_long_rows(long, n_lines=line - self.layout.first_line + 1)
        if short and self.layout.separator in BLANKS:
            raise JaxregError(
                f"line {min(short)} has {short[min(short)]} cells for {self.width} columns, and "
                "between spaces there is no telling which is empty; write NA there, quote any name "
                f"that holds a space, set the separator option, or {self._skipping([*short])}"
            )

    def _refuse_long_rows(self, long: dict[int, str], n_lines: int) -> NoReturn:
        mark = "a space" if self.layout.separator in BLANKS else repr(self.layout.separator)
        (line, rest), way_out = next(iter(long.items())), "as from R, set the row_names option"
        way_out = f"If each row starts with a name that has no header, {way_out}"
        if len(long) <= min(MAX_REMARKS, n_lines / 2):
            way_out = f"If it is a remark, delete it, or {self._skipping(list(long))}"
        raise JaxregError(
            f"line {line} has more cells than the table's {self.width} columns: {rest[:60]!r}; "
            f"name each column, and quote any cell that holds {mark}. {way_out}"
        )

    def _skipping(self, lines: list[int]) -> str:
        return f"{self.table.skip.advice(lines)} to fit without such lines"

    def _refuse_quote(self, row: int) -> NoReturn:
        raise JaxregError(
            f'a quotation mark (") on line {self.table.line(row)} is not closed, and would swallow '
            "the rows below it; delete or close it"
        )
