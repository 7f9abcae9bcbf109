"""Open a DataFrame or a file as a table, whole or a chunk at a time."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from jaxreg.errors import JaxregError, import_extra
from jaxreg.tables.reading.codes import without_codes
from jaxreg.tables.reading.frames import open_frame
from jaxreg.tables.reading.parquet import open_parquet
from jaxreg.tables.reading.source import Source
from jaxreg.tables.reading.table import Format, Table
from jaxreg.tables.reading.text import open_text
from jaxreg.tables.reading.workbook import open_workbook


def open_table(data: Any, wanted: Sequence[object], form: Format) -> Table:
    """`wanted` names some of the columns, which tells the header from any titles above it."""
    if isinstance(data, str | os.PathLike):
        table = _open_file(data, wanted, form)
    else:
        table = open_frame(_as_pandas(data), wanted)
    return without_codes(table, form)


def _as_pandas(data: Any) -> pd.DataFrame:
    if hasattr(data, "to_pandas") and hasattr(data, "columns"):  # Polars or Arrow
        import_extra("pyarrow", "files")
        data = data.to_pandas()
    if not isinstance(data, pd.DataFrame):
        raise JaxregError(
            f"data must be a path, or a pandas, Polars or Arrow table, not {type(data).__name__}"
        )
    return data


def _open_file(name: str | os.PathLike, wanted: Sequence[object], form: Format) -> Table:
    source = Source(name)
    suffixes = [suffix.lower() for suffix in source.path.suffixes] or [""]
    if suffixes[-1] in (".xls", ".xlsb", ".ods"):
        raise JaxregError(f"{suffixes[-1]} files are not read; save the table as .xlsx or CSV")
    with source.reading():
        if suffixes[-1] in (".xlsx", ".xlsm"):
            return open_workbook(source, wanted, form)
        if suffixes[-1] in (".parquet", ".pq") or suffixes[-2:] == [".parquet", ".gzip"]:
            return open_parquet(source, form)
        return open_text(source, wanted, form)
