"""Open a DataFrame or a file as a table, whole or a chunk at a time."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.reading.codes import without_codes
from jaxreg.tables.reading.frames import open_frame
from jaxreg.tables.reading.parquet import open_parquet
from jaxreg.tables.reading.source import Source
from jaxreg.tables.reading.table import Format, Table
from jaxreg.tables.reading.text import open_text
from jaxreg.tables.reading.workbook import open_workbook

OTHER_FORMATS = {
    (".sav", ".zsav", ".por"): "an SPSS file; save it as CSV, or give fit pandas.read_spss(path)",
    (".sas7bdat", ".xpt"): "a SAS file; export it as CSV, or give fit pandas.read_sas(path)",
    (".arff",): "an ARFF file; save it as CSV in Weka, or read it by scipy.io.arff.loadarff",
    (".rds", ".rdata", ".rda"): "an R file; save it as CSV, by write.csv",
    (".xls", ".xlsb", ".ods"): "a kind of workbook that is not read; save it as .xlsx or CSV",
}


def open_table(
    data: Any, wanted: Sequence[object], form: Format, labels: Sequence[object] = ()
) -> Table:
    """`wanted` names some columns, which tells the header from titles. `labels` stay as written."""
    if isinstance(data, str | os.PathLike):
        source = Source(data)
        with source.reading():
            table = _open_file(source, wanted, form, [*form.categorical, *labels])
    else:
        table = open_frame(data, wanted)
    if form.skip and table.first_line is None:
        raise JaxregError("skip is for the lines of a text file or a sheet, and this is neither")
    return without_codes(table, form)


def _open_file(source: Source, wanted: Sequence[object], form: Format, labels: list) -> Table:
    suffixes = [suffix.lower() for suffix in source.path.suffixes]
    suffix = "".join(suffixes[-2:-1] if source.compression else suffixes[-1:])
    for known, kind in OTHER_FORMATS.items():
        if suffix in known:
            raise JaxregError(f"{source.name} is {kind}")
    if suffix in (".xlsx", ".xlsm"):
        return open_workbook(source, wanted, form)
    if suffix in (".parquet", ".pq") or suffixes[-2:] == [".parquet", ".gzip"]:
        return open_parquet(source, form)
    if suffix == ".dta":
        return open_frame(_read_stata(source), wanted)
    return open_text(source, wanted, form, labels)


def _read_stata(source: Source) -> pd.DataFrame:
    """Labels such as "refused" for a few of its values leave a column one of numbers."""
    table = pd.read_stata(source.path, convert_categoricals=False)
    for name, labelled in pd.read_stata(source.path).items():
        if all(isinstance(value, str) for value in labelled.dropna().unique()):
            table[name] = labelled
    return table
