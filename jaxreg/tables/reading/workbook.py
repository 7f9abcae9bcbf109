"""A sheet of an xlsx workbook as a table."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd

from jaxreg.errors import JaxregError, import_extra
from jaxreg.tables.names import listed, loosely
from jaxreg.tables.reading.frames import table_of
from jaxreg.tables.reading.header import find_header, head_of
from jaxreg.tables.reading.shapes import UNSAVED
from jaxreg.tables.reading.source import Source
from jaxreg.tables.reading.table import Format, Table, without_empty_rows


def open_workbook(source: Source, wanted: Sequence[object], form: Format) -> Table:
    book = _load(source)
    shown = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    sheet = book[_sheet_name(form.sheet, shown, book.sheetnames)]
    others = [other for other in shown if other != sheet.title]
    hint = f"; to read another sheet, set the sheet option: {listed(others)}" if others else ""
    rows, skip = _saved_values(sheet, source), form.skip
    if not any(map(any, rows)):
        raise JaxregError(f"the sheet {sheet.title!r} is empty{hint}")

    merges = sheet.merged_cells.ranges
    for merged in merges:  # only the first of its cells holds the value
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    text = (["" if cell is None else str(cell).strip() for cell in row] for row in rows)
    head = head_of(skip.blanking(text, []), is_filled=any)
    header = find_header(head, wanted, form.header)
    # A header that is merged downwards has the names of its columns in its last row.
    ends = [m.max_row for m in merges if m.min_row == header.first_row and m.max_row < len(head)]
    if form.header is not False and ends and head[max(ends) - 1]:
        header = header._replace(names=head[max(ends) - 1], first_row=max(ends))
    header.check(head, first_line=header.first_row + 1, skip=skip)
    body = list(skip.blanking(rows, [None] * len(rows[0])))[header.first_row :]
    frame = pd.DataFrame(body).reindex(columns=range(len(header.names)))
    return table_of(
        header.names,
        without_empty_rows(frame).infer_objects(),
        first_line=header.first_row + 1,
        skip=skip,
        hint=hint,
        notes=[f"Read the sheet {sheet.title!r}, and not {listed(others)}."] if others else [],
    )


def _load(source: Source, **options: bool) -> Any:
    with warnings.catch_warnings(action="ignore"):  # they are of styles and the like
        return import_extra("openpyxl", "files").load_workbook(source.path, **options)


def _saved_values(sheet: Any, source: Source) -> list[list[Any]]:
    """openpyxl gives either the formulas, or the values that were saved with them."""
    rows = [list(row) for row in sheet.values]
    if formulas := {(c.row, c.column) for row in sheet for c in row if c.data_type == "f"}:
        with contextlib.closing(_load(source, data_only=True, read_only=True)) as book:
            for i, saved in enumerate(book[sheet.title].iter_rows(1, len(rows), 1, len(rows[0]))):
                for j, cell in enumerate(saved):
                    if (i + 1, j + 1) in formulas:  # one whose value is "" has the type of text
                        is_unsaved = cell.value is None and cell.data_type == "n"
                        rows[i][j] = UNSAVED if is_unsaved else cell.value
    return rows


def _sheet_name(given: str | int | None, shown: list[str], names: list[str]) -> str:
    if given is None:
        return shown[0]
    if isinstance(given, int) and str(given) not in names and given < len(names):
        return names[given]
    for name in names:
        if loosely(name) == loosely(given):
            return name
    raise JaxregError(f"there is no sheet {given!r}; the sheets are {listed(names)}")
