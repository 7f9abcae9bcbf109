"""A file of separated text as a table. pandas parses it."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from jaxreg.tables.names import loosely
from jaxreg.tables.progress import progress_bar
from jaxreg.tables.reading.dates import is_compact
from jaxreg.tables.reading.header import HEAD_ROWS
from jaxreg.tables.reading.layout import GAPS, Layout, find_layout
from jaxreg.tables.reading.row_checks import RowChecks
from jaxreg.tables.reading.shapes import hints_at_thousands
from jaxreg.tables.reading.source import Source
from jaxreg.tables.reading.table import Format, Table, rows_in_a_chunk, without_empty_rows

STREAM_BYTES = 2**28  # beyond which a file is read in chunks
PROGRESS_BYTES = 2**24
ALL_ROWS = 2**31 - 1
# Before 3.1, pandas by default reads 17 digits of a number, of which leading zeros are some.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_EVERY_DIGIT = {} if _IS_EXACT else {"float_precision": "round_trip"}


def open_text(source: Source, wanted: Sequence[object], form: Format) -> Table:
    with source.open_text(form.encoding) as (file, _):
        layout = find_layout(list(itertools.islice(file, HEAD_ROWS)), wanted, form)
    layout.header.check(layout.head)
    names = layout.header.names
    streamed = source.likely_text_size > STREAM_BYTES if form.stream is None else form.stream
    unparsed = _columns_to_leave_unparsed(layout, form)

    def with_text(columns: Collection[int]) -> Table:
        return Table(
            names=names,
            chunks=lambda: _chunks(source, layout, form, {*unparsed, *columns}, streamed),
            streamed=streamed,
            separator=layout.separator,
            first_line=layout.first_line,
            hint="; if that should be several, set the separator option" if len(names) == 1 else "",
            with_text=with_text if streamed else None,
        )

    table = with_text(())
    if streamed:
        return table
    loaded = list(table.chunks())
    return replace(table, chunks=lambda: iter(loaded))


def _columns_to_leave_unparsed(layout: Layout, form: Format) -> Collection[int]:
    """pandas parses numbers fastest, but would settle 1.234 without seeing the other columns."""
    names, body = layout.header.names, layout.body
    has_commas = any(re.search(r"\d,\d", cell) for row in body for cell in row)
    has_points = any(map(hints_at_thousands, itertools.zip_longest(*body, fillvalue="")))
    is_european = layout.separator == ";" or form.decimal == ","
    needs_zeros = is_compact(form.date_format or "")
    if has_commas or has_points or is_european or needs_zeros or layout.separator == GAPS:
        return range(len(names))
    levels = set(map(loosely, form.categorical))
    return [i for i, name in enumerate(names) if loosely(name) in levels]


def _chunks(
    source: Source, layout: Layout, form: Format, unparsed: Collection[int], streamed: bool
) -> Iterator[pd.DataFrame]:
    count = len(layout.header.names)
    width = max([count, *map(len, layout.body)]) + 1  # one spare, to catch a row that is too long
    checks = RowChecks(source, layout, form.encoding)
    parser: dict[str, Any] = {"low_memory": False, **_EVERY_DIGIT}
    if layout.separator == GAPS:
        parser = {"engine": "python"}
    is_long, total = source.likely_text_size > PROGRESS_BYTES, source.size if streamed else None
    with (
        source.open_text(form.encoding) as (file, stored),
        progress_bar("Reading", is_long, total) as show,
        checks.explaining_errors(),
    ):
        for _ in range(layout.first_line - 1):
            file.readline()
        for chunk in pd.read_csv(
            file,
            sep=layout.separator,
            names=range(width),
            index_col=False,
            dtype=dict.fromkeys(unparsed, str),
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
            chunksize=rows_in_a_chunk(width) if streamed else ALL_ROWS,
            **parser,
        ):
            rows = without_empty_rows(chunk.iloc[:, :count])
            checks.check(rows, beyond=without_empty_rows(chunk.iloc[:, count:]))
            yield rows
            show(stored.tell())
