"""Turn a column's cells into numbers or plain text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd

from jaxreg.tables.reading.dates import ISO, days, parse_dates, parse_times
from jaxreg.tables.reading.shapes import MISSING, PLAIN_NUMBER
from jaxreg.tables.reading.units import without_unit

Kind = Literal["number", "boolean", "date", "time", "text", "empty", "other"]
NUMBER_TYPES = (Real, Decimal)
_READABLE_TYPES = (str, np.bool_, date, time, timedelta, np.datetime64, *NUMBER_TYPES)
_CODE = f"{PLAIN_NUMBER}|[+-]?[iI]nf"
_GROUP_MARKS = {".": "[, '\u2019\u00a0\u202f]", ",": "[. '\u2019\u00a0\u202f]"}


@dataclass(frozen=True)
class Reading:
    """How to read one column."""

    kind: Kind
    decimal: str = "."
    grouped: bool = False  # whether digits may come in thousands
    unit: str = ""  # which every cell has
    codes: tuple[float, ...] = ()  # numbers that stand for a missing value
    date_format: str = ISO
    with_seconds: bool = False  # of a time
    missing: frozenset[str] = frozenset(MISSING)

    def parse(self, text: pd.Series) -> pd.Series:
        """Floats, with NaN for each cell that does not fit."""
        if self.kind == "boolean":
            return text.str.lower().map({"true": 1, "false": 0, "1": 1, "0": 0}).astype(float)
        if self.kind == "date":
            return parse_dates(text, self.date_format)
        if self.kind == "time":
            return parse_times(text, self.with_seconds)
        return self._parse_numbers(without_unit(text, self.unit) if self.unit else text)

    def _parse_numbers(self, text: pd.Series) -> pd.Series:
        text, group = text.str.replace("\u2212", "-"), _GROUP_MARKS[self.decimal]
        whole, mark = "[0-9]+", f"[{self.decimal}]"
        if self.grouped:
            whole += f"|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}"
        digits = f"(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+"
        number = f"[+-]?(?:(?:{digits})(?:[eE][+-]?[0-9]+)?|[iI]nf)"
        text = text.where(text.str.fullmatch(number), "nan")
        text = text.str.replace(group, "", regex=True) if self.grouped else text
        return text.str.replace(self.decimal, ".").astype(float)

    def values(self, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """The column as floats, and which cells are neither values nor missing."""
        typed = kind_of_dtype(cells)
        if typed == self.kind or {typed, self.kind} == {"number", "boolean"}:
            numbers = days(cells) if cells.dtype.kind in "mM" else cells
            values = numbers.to_numpy(float, na_value=np.nan)
            return values, np.isinf(values)
        text = as_text(cells)
        values = self.parse(text).to_numpy(float, copy=True)
        if self.kind == "number" and not self.unit:
            is_typed = are_numbers(cells)
            values[is_typed] = cells[is_typed].to_numpy(float)
        bad = ~np.isfinite(values) & ~text.isin(MISSING).to_numpy()
        values[np.isin(values, self.codes)] = np.nan
        return values, bad


def kind_of_dtype(cells: pd.Series) -> Kind | None:
    """The kind that a column's type settles, or None if its cells have to be read."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return "text"
    if cells.dtype == object:
        first = next((cell for cell in cells if not _is_missing(cell)), "")
        return None if isinstance(first, _READABLE_TYPES) else "other"
    kinds: dict[str, Kind] = {"b": "boolean", "M": "date", "c": "other", "S": "other"}
    return "number" if cells.dtype.kind in "iufm" else kinds.get(cells.dtype.kind)


def _is_missing(cell: object) -> bool:
    return pd.isna(cell) is True


def are_numbers(cells: pd.Series) -> np.ndarray:
    """Which cells of a column of mixed objects are numbers already, and not text to be read."""
    if cells.dtype != object or pd.api.types.infer_dtype(cells) == "string":
        return np.zeros(len(cells), bool)
    is_number = [isinstance(cell, NUMBER_TYPES) for cell in cells]
    return np.array(is_number, bool) & cells.notna().to_numpy()


def as_text(cells: pd.Series) -> pd.Series:
    """Each cell without its surrounding spaces, and "" for one that holds nothing."""
    kind = kind_of_dtype(cells)
    if kind == "other":
        text = pd.Series([str(cell) for cell in cells], cells.index, dtype=str)
    else:
        text = (cells.astype(object) if kind else cells).astype(str)
    dtype = cells.cat.categories.dtype if kind == "text" else cells.dtype
    if dtype.kind == "f":  # whole numbers turn to floats as soon as one is missing
        text = text.str.removesuffix(".0")
    return text.where(cells.notna(), "").str.strip()


def numeric_codes(codes: Sequence[str]) -> tuple[float, ...]:
    return tuple(float(code) for code in codes if re.fullmatch(_CODE, code))
