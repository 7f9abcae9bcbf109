"""A sheet of an xlsx workbook as a table."""

from collections.abc import Sequence

import pandas as pd

from jaxreg.errors import JaxregError, import_extra
from jaxreg.tables.names import listed, loosely
from jaxreg.tables.reading.frames import table_of
from jaxreg.tables.reading.header import HEAD_ROWS, find_header
from jaxreg.tables.reading.source import Source
from jaxreg.tables.reading.table import Format, Table, without_empty_rows


def open_workbook(source: Source, wanted: Sequence[object], form: Format) -> Table:
    import_extra("openpyxl", "files")
    with pd.ExcelFile(source.path, engine="openpyxl") as workbook:
        shown = [s.title for s in workbook.book.worksheets if s.sheet_state == "visible"]
        name = _sheet_name(form.sheet, shown, workbook.sheet_names)
        sheet = pd.read_excel(
            workbook, name, header=None, dtype=object, keep_default_na=False, na_values=[""]
        )
    others = [other for other in shown if other != name]
    hint = f"; to read another sheet, set the sheet option: {listed(others)}" if others else ""
    if sheet.empty:
        raise JaxregError(f"the sheet {name!r} is empty{hint}")

    top = sheet.head(HEAD_ROWS).to_numpy().tolist()
    head = [["" if pd.isna(cell) else str(cell).strip() for cell in row] for row in top]
    header = find_header(head, wanted, form.header)
    header.check(head)
    body = sheet.iloc[header.first_row :].reset_index(drop=True).infer_objects()
    return table_of(
        header.names, without_empty_rows(body), first_line=header.first_row + 1, hint=hint
    )


def _sheet_name(given: str | int | None, shown: list[str], names: list[str]) -> str:
    if given is None:
        return shown[0]
    if isinstance(given, int):
        return names[given]
    for name in names:
        if loosely(name) == loosely(given):
            return name
    raise JaxregError(f"there is no sheet {given!r}; the sheets are {listed(names)}")
