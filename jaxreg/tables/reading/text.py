"""A file of separated text as a table. pandas parses it."""

import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from jaxreg.tables.names import loosely
from jaxreg.tables.progress import progress_bar
from jaxreg.tables.reading.dates import is_numeric
from jaxreg.tables.reading.header import head_of
from jaxreg.tables.reading.layout import BLANKS, GAPS, Layout, find_layout
from jaxreg.tables.reading.row_checks import RowChecks
from jaxreg.tables.reading.shapes import MARKS, MISSING, hints_at_thousands, quoted, shape_of
from jaxreg.tables.reading.source import Source
from jaxreg.tables.reading.table import Format, Table, rows_in_a_chunk, without_empty_rows

STREAM_BYTES = 2**28  # beyond which a file is read in chunks
PROGRESS_BYTES = 2**24
ALL_ROWS = 2**31 - 1
# Before 3.1, pandas by default reads 17 digits of a number, of which leading zeros are some.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_EVERY_DIGIT = {} if _IS_EXACT else {"float_precision": "round_trip"}
FIRST_ROWS = 10  # where these have a number, pandas may take NA and the like for gaps
LINES_AT_ONCE = 4096
_MARK, _IN_A_CELL = "|".join(map(re.escape, MARKS)), r"[^\s,;|]"
# With the quote before the look-behind, `re` can skip from one quote to the next.
_QUOTED_MARK = re.compile(f'"(?<!{_IN_A_CELL}")({_MARK})"(?!{_IN_A_CELL})')


class _KeepingQuotesOfMarks(io.TextIOBase):
    """Lines as a file for pandas, to which "NA" would be the same as NA. R tells them apart."""

    def __init__(self, lines: Iterable[str]):
        self.lines = iter(lines)

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        return next(self.lines, "")

    def read(self, size: int | None = -1) -> str:
        text = "".join(itertools.islice(self.lines, LINES_AT_ONCE))
        return _QUOTED_MARK.sub(r'"""\1"""', text) if '"' in text else text


def open_text(source: Source, wanted: Sequence[object], form: Format, labels: list) -> Table:
    with source.open_text(form) as (lines, _):
        head = head_of(lines, is_filled=str.strip)
    layout = find_layout(head, wanted, form)
    layout.header.check(layout.head, layout.first_line, form.skip)
    names, cells = layout.header.names, {cell for row in layout.body for cell in row}
    columns = itertools.zip_longest(*layout.body, fillvalue="")
    unparsed = {i for i, name in enumerate(names) if loosely(name) in map(loosely, labels)}
    numbers = [column for i, column in enumerate(columns) if i not in unparsed]
    table = Table(
        names=names,
        chunks=lambda: iter([]),
        streamed=source.likely_text_size > STREAM_BYTES if form.stream is None else form.stream,
        separator=layout.separator,
        decimal=form.decimal or _decimal_mark(numbers),
        quotes_text=_quotes_text("".join(head), cells, layout.separator),
        first_line=layout.first_line,
        skip=form.skip,
        hint="; if that should be several, set the separator option" if len(names) == 1 else "",
    )
    # pandas parses numbers fastest, but would settle 1.234 without seeing the other columns.
    has_marks = layout.separator == ";" or any(re.search(r"\d[.,]\d", cell) for cell in cells)
    is_unclear = has_marks and not table.decimal
    if is_unclear or layout.separator == GAPS or is_numeric(form.date_format or ""):
        unparsed = set(range(len(names)))

    def with_text(columns: Collection[int]) -> Table:
        chunks: Any = partial(_chunks, source, table, layout, form, {*unparsed, *columns})
        chunks = chunks if table.streamed else partial(iter, list(chunks()))
        return replace(table, chunks=chunks, with_text=with_text)

    return with_text(())


def _quotes_text(start: str, cells: set[str], separator: str) -> bool:
    """Any program quotes a cell that holds a separator or a quote, but R quotes the others too."""
    forcing = {'"', "\n", *(" \t" if separator in BLANKS else separator)}
    plain = [cell for cell in cells if not forcing & set(cell)]
    words = [cell for cell in plain if '"' in start and shape_of(cell) == "text"]
    return bool(words) and all(quoted(word) in start for word in words)


def _decimal_mark(columns: list[tuple[str, ...]]) -> str | None:
    """The one mark that some cell shows to be decimal, as 1,5 and 0,125 do, but not 1,125."""
    if any(map(hints_at_thousands, columns)):
        return None
    sure = r"(?m)^[+-]?(?:0{0}[0-9]+|[0-9]+{0}(?:[0-9]{{1,2}}|[0-9]{{4,}}))(?:[eE][+-]?[0-9]+)?$"
    text = "\n".join(itertools.chain.from_iterable(columns))
    marks = [mark for mark in ".," if re.search(sure.format(f"[{mark}]"), text)]
    return marks[0] if len(marks) == 1 else None


def _chunks(
    source: Source, table: Table, layout: Layout, form: Format, unparsed: Collection[int]
) -> Iterator[pd.DataFrame]:
    count = len(table.names)
    width = max([count, *map(len, layout.body)]) + 1  # one spare, to catch a row that is too long
    firsts = itertools.zip_longest(*layout.body[:FIRST_ROWS], fillvalue="")
    of_numbers = {i for i, cells in enumerate(firsts) if "number" in map(shape_of, cells)}
    of_numbers -= set(unparsed)
    checks = RowChecks(source, table, layout, form)
    parser = {"low_memory": False, "decimal": table.decimal or ".", **_EVERY_DIGIT}
    is_long = source.likely_text_size > PROGRESS_BYTES
    with (
        source.open_text(form, width) as (lines, stored),
        progress_bar("Reading", is_long, source.size if table.streamed else None) as show,
        checks.explaining_errors(),
    ):
        list(itertools.islice(lines, layout.first_line - 1))
        for chunk in pd.read_csv(
            _KeepingQuotesOfMarks(lines) if table.quotes_text or form.skip else lines,
            sep=layout.separator,
            names=range(width),
            index_col=False,
            dtype=dict.fromkeys(unparsed, str),
            keep_default_na=False,
            na_values={i: MISSING if i in of_numbers else [""] for i in range(width)},
            skipinitialspace=True,
            skip_blank_lines=False,
            chunksize=rows_in_a_chunk(width) if table.streamed else ALL_ROWS,
            **({"engine": "python"} if layout.separator == GAPS else parser),
        ):
            rows = without_empty_rows(chunk.iloc[:, :count])
            checks.check(rows, is_long=len(without_empty_rows(chunk.iloc[:, count:])) > 0)
            yield rows
            show(stored.tell())
