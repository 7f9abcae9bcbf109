"""Turn a column's cells into numbers, or name the first cell that is not one."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.files.read import Table

Kind = Literal["number", "boolean", "date", "text", "empty"]
MISSING = {"", "NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "NULL", "None", "?", "-", "--", "."}
MISSING |= {spell(mark) for mark in MISSING for spell in (str.lower, str.upper, str.title)}
_GROUP_MARKS = {".": "[, '\u2019\u00a0\u202f]", ",": "[. '\u2019\u00a0\u202f]"}


@dataclass(frozen=True)
class Reading:
    """How to read one column."""

    kind: Kind
    decimal: str = "."
    grouped: bool = False  # whether digits may come in thousands
    date_format: str = "ISO8601"
    missing: frozenset[str] = frozenset(MISSING)

    def parse(self, text: pd.Series) -> pd.Series:
        """Floats, with NaN for each cell that does not fit."""
        if self.kind == "boolean":
            return text.str.lower().map({"true": 1, "false": 0, "1": 1, "0": 0}).astype(float)
        if self.kind == "date":
            return days(pd.to_datetime(text, format=self.date_format, errors="coerce", utc=True))
        text, group = text.str.replace("\u2212", "-"), _GROUP_MARKS[self.decimal]
        whole = (
            "[0-9]+" + self.grouped * f"|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}"
        )
        mark = f"[{self.decimal}]"
        number = (
            f"[+-]?(?:(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][+-]?[0-9]+)?|[iI]nf)"
        )
        text = text.where(text.str.fullmatch(number))
        text = text.str.replace(group, "", regex=True) if self.grouped else text
        return text.str.replace(self.decimal, ".").astype(float)


def kind_of_dtype(cells: pd.Series) -> Kind | None:
    """The kind that a column's dtype settles, or None if its cells have to be looked at."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return "text"
    kinds: dict[str, Kind] = {"b": "boolean", "M": "date", **dict.fromkeys("iufm", "number")}
    return kinds.get(cells.dtype.kind)


def as_text(cells: pd.Series) -> pd.Series:
    """Each cell without its surrounding spaces, and "" for one that holds nothing."""
    text = cells.astype(object).astype("str") if kind_of_dtype(cells) else cells.astype("str")
    dtype = cells.cat.categories.dtype if kind_of_dtype(cells) == "text" else cells.dtype
    if dtype.kind == "f":  # whole numbers turn to floats as soon as one is missing
        text = text.str.removesuffix(".0")
    return text.fillna("").str.strip()


def days(times: pd.Series) -> pd.Series:
    """Dates as days since 1970, and durations as days."""
    if times.dtype.kind == "M":
        times = pd.to_datetime(times, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    return times / pd.Timedelta(days=1)


def read_numbers(cells: pd.Series, reading: Reading, name: str, table: Table) -> np.ndarray:
    """The column as floats, with NaN only where a value is missing."""
    typed = kind_of_dtype(cells)
    if typed not in (None, "text") and (typed == "date") == (reading.kind == "date"):
        values = (days(cells) if cells.dtype.kind in "mM" else cells).to_numpy(
            float, na_value=np.nan
        )
        bad = np.isinf(values)
    else:
        text = as_text(cells)
        values = reading.parse(text).to_numpy(float)
        bad = ~np.isfinite(values) & ~text.isin(MISSING).to_numpy()
    if not bad.any():
        return values

    row = int(bad.argmax())
    cell = as_text(cells.iloc[[row]]).iloc[0]
    if np.isinf(values[row]):
        cause = "is not finite; fix or empty the cell"
    elif reading.kind == "date":
        cause = "is not a date like the others; fix the cell, or set the date_format option"
    elif reading.kind == "boolean":
        cause = "is not true or false; fix the cell, or name the column in the categorical option"
    else:
        cause = (
            f"is not a number with the decimal mark {reading.decimal!r}; fix it, remove any "
            "units, set the decimal option, leave the column out, or name it as categorical"
        )
    raise JaxregError(f"column {name!r}, {table.locate(cells.index[row])}: {cell[:60]!r} {cause}")
