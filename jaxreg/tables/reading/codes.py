"""Empty the cells that hold one of the user's codes for a missing value."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from jaxreg.tables.reading.cells import as_text, kind_of_dtype, numeric_codes
from jaxreg.tables.reading.shapes import quoted
from jaxreg.tables.reading.table import Format, Table


def without_codes(table: Table, form: Format) -> Table:
    if isinstance(form.missing, Mapping):
        table.find(list(form.missing))
    codes = [form.missing_codes(name) for name in table.names]
    if not any(codes):
        return table

    def chunks() -> Iterator[pd.DataFrame]:
        for chunk in table.chunks():
            chunk = chunk.copy(deep=False)
            for position, own in enumerate(codes):
                if own and (found := _holds_code(chunk[position], own)).any():
                    cells = chunk[position]  # as floats, long ids would lose digits
                    exact = cells.convert_dtypes() if cells.dtype.kind in "iu" else cells
                    chunk[position] = exact.mask(found)
            yield chunk

    reopen = table.with_text
    with_text = reopen and (lambda columns: without_codes(reopen(columns), form))
    return replace(table, chunks=chunks, with_text=with_text)


def _holds_code(cells: pd.Series, codes: list[str]) -> pd.Series:
    kind = kind_of_dtype(cells)
    if kind == "date":
        dates = pd.to_datetime(codes, format="ISO8601", errors="coerce", utc=True)
        return pd.to_datetime(cells, utc=True).isin(dates)
    if kind == "number" and cells.dtype.kind != "m":
        numbers = pd.Series(numeric_codes(codes), dtype=float)
        as_stored = numbers.astype(cells.dtype) if cells.dtype.kind == "f" else numbers
        return cells.astype(float).isin(as_stored.astype(float))
    whole = [f"{number:.0f}" for number in numeric_codes(codes) if number.is_integer()]
    with_zeros = [code + zeros for code in whole for zeros in ("", ".0", ".00", ",0", ",00")]
    return as_text(cells).isin([*codes, *with_zeros, *map(quoted, codes)])
