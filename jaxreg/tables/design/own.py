"""A column as the code of a formula sees it: with the values and the type that its owner sees."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from jaxreg.tables.design.encode import Column
from jaxreg.tables.reading.cells import Reading, as_text, kind_of_dtype
from jaxreg.tables.reading.dates import from_days
from jaxreg.tables.reading.shapes import MISSING
from jaxreg.tables.reading.survey import Survey
from jaxreg.tables.reading.table import Table

EXACT_INTEGERS = 2**53  # up to which a float holds every one


@dataclass(frozen=True)
class OwnColumn(Column):
    is_own = True
    dtype: Any = None  # that it had in the fitted table, unless that was a file

    def read(self, chunk: pd.DataFrame, table: Table) -> pd.Series:
        cells = chunk[self.position].rename(self.name)
        if table.first_line is None and self.dtype is not None and cells.dtype == self.dtype:
            return _safe_for_arithmetic(cells)
        read = super().read(chunk, table)
        if self.reading.kind == "date":
            dates = pd.Series(from_days(read.to_numpy()), read.index, name=self.name)
            return dates.dt.tz_localize("UTC").dt.tz_convert(getattr(self.dtype, "tz", None))
        read = read.astype({"boolean": "boolean", "text": object}.get(self.reading.kind, float))
        categories = getattr(self.dtype, "categories", None)
        is_category = categories is not None and read.dropna().isin(categories).all()
        return read.astype(self.dtype) if is_category else read


def own_column(survey: Survey, position: int, is_label: bool) -> OwnColumn:
    """No date is guessed from digits, and no two labels become one number."""
    evidence, name = survey.columns[position], survey.table.names[position]
    cells = next(survey.table.chunks())[position]
    if survey.table.first_line is None:
        kind = kind_of_dtype(pd.Series(getattr(cells.dtype, "categories", cells)))
        reading = Reading(kind if kind and kind != "other" else "text", missing=frozenset({""}))
        return OwnColumn(name, position, reading, dtype=cells.dtype)
    are_digits = evidence.kind == "date" and evidence.has_text and evidence.text.str.isdigit().all()
    if evidence.kind != "number" and not are_digits:
        return OwnColumn(name, position, survey.reading(position))
    if not is_label:
        return OwnColumn(name, position, survey.number_reading(position))
    text = as_text(cells.drop_duplicates())
    numbers = pd.to_numeric(text[~text.isin(MISSING)], errors="coerce").astype(float)
    stay_apart = numbers.is_unique and (numbers.abs() < EXACT_INTEGERS).all()
    return OwnColumn(name, position, Reading("number" if stay_apart else "text"))


def _safe_for_arithmetic(cells: pd.Series) -> pd.Series:
    """Integers would overflow in a power with no word, so they are floats if that loses nothing."""
    is_small = cells.dtype.kind in "iu" and not (abs(cells.array) > EXACT_INTEGERS).any()
    if is_small or cells.dtype.kind == "f":
        return cells.astype(float)
    return cells.mask(cells.isin([""])) if cells.dtype.kind == "O" else cells
