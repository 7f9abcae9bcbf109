"""From a table's columns to the matrix that the solvers take."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.design import refusals
from jaxreg.tables.names import listed, loosely
from jaxreg.tables.reading.cells import Reading, as_text
from jaxreg.tables.reading.dates import from_days
from jaxreg.tables.reading.shapes import MISSING, SHEET_ERROR
from jaxreg.tables.reading.table import Table


@dataclass(frozen=True)
class Column:
    """A column of the user's table, as the model uses it."""

    name: str
    position: int
    reading: Reading
    levels: tuple[str, ...] = ()
    has_base: bool = True  # whether the first level goes without an indicator
    is_optional: bool = False  # whether the user could leave it out
    own_dtype: Any = None  # if it is read as the user has it, for the code of a formula

    @property
    def is_own(self) -> bool:
        return self.own_dtype is not None

    @property
    def key(self) -> tuple[str, str, bool]:
        """A formula may read one column in several ways, which this tells apart."""
        return self.name, self.reading.kind, self.is_own

    @cached_property
    def terms(self) -> list[str]:
        if self.reading.kind != "text":
            return [self.name]
        return [f"{self.name}[{level}]" for level in self.levels[self.has_base :]]

    def read(self, chunk: pd.DataFrame, table: Table) -> pd.Series:
        """Numbers, or text if it has levels, with NaN where a value is missing."""
        cells = chunk[self.position].rename(self.name)
        if self.is_own and table.first_line is None and cells.dtype == self.own_dtype:
            return _safe_for_arithmetic(cells)
        if self.reading.kind == "text":
            codes, distinct = pd.factorize(as_text(cells) if cells.dtype == object else cells)
            # An accent can be stored in two ways, and so can a space.
            levels = [
                normalize("NFC", c).replace("\u00a0", " ")
                for c in [*as_text(pd.Series(distinct)), ""]
            ]
            bad = np.array([bool(re.fullmatch(SHEET_ERROR, level)) for level in levels], bool)[
                codes
            ]
            known = pd.Categorical([self._level(level) for level in levels])
            values = (known.astype(object) if self.is_own else known)[codes]
        else:
            values, bad = self.reading.values(cells)
        if bad.any() and (self.reading.kind != "text" or table.first_line):
            raise self._refusal(chunk, bad, table)
        read = pd.Series(values, cells.index, values.dtype, name=self.name)
        return self._as_fitted(read) if self.is_own else read

    def _as_fitted(self, read: pd.Series) -> pd.Series:
        """From numbers or text back to the type that the code of a formula saw in the fit."""
        if self.reading.kind == "date":
            dates = pd.to_datetime(from_days(read.to_numpy()), utc=True)
            return pd.Series(
                dates.tz_convert(getattr(self.own_dtype, "tz", None)), read.index, name=self.name
            )
        if self.reading.kind == "boolean":
            return read.astype("boolean")
        is_known = (
            read.dropna().isin(getattr(self.own_dtype, "categories", [])).all() and read.count()
        )
        return read.astype(self.own_dtype) if is_known else read

    def _refusal(self, chunk: pd.DataFrame, bad: np.ndarray, table: Table) -> JaxregError:
        row, cell = next(as_text(chunk[self.position][bad][:1]).items())
        ways = [table.skip.advice([table.line(row)])] if table.first_line else []
        ways += ["name the column in the exclude or the categorical option"] * self.is_optional
        place = f"column {self.name!r}, {table.locate(row)}"
        not_data = refusals.not_data(chunk, bad, table) if table.first_line else None
        return not_data or refusals.bad_cell(place, cell, self.reading, ways)

    def _level(self, cell: str) -> str | None:
        return (
            None if cell in self.reading.missing else cell.strip('"') if cell in MISSING else cell
        )

    @cached_property
    def _places(self) -> tuple[dict[str, int], dict[str, int]]:
        """Each level's place, by its exact spelling and, if that is unambiguous, by a loose one."""
        exact = {level: i for i, level in enumerate(self.levels)}
        loose = {_loosely(level): i for level, i in exact.items()}
        return exact, loose if len(loose) == len(exact) else {}

    def codes(self, text: pd.Series, table: Table) -> np.ndarray:
        """Each cell's place among the levels, or -1 if it is missing."""
        (exact, loose), (codes, cells) = self._places, pd.factorize(text)
        found = {cell: exact.get(cell, loose.get(_loosely(cell))) for cell in cells}
        for cell, code in found.items():
            if code is None and cell not in MISSING:
                raise JaxregError(
                    f"column {self.name!r}, {table.locate((text == cell).idxmax())}: the level "
                    f"{cell!r} was not in the fitted rows, which have {listed(self.levels)}; to "
                    "get no prediction for it, declare it in the missing option"
                )
        return np.array([-1 if code is None else code for code in [*found.values(), None]])[codes]


def _safe_for_arithmetic(cells: pd.Series) -> pd.Series:
    """Integers would overflow in a power with no word, so they are floats if that loses nothing."""
    if cells.dtype.kind == "f" or (
        cells.dtype.kind in "iu" and not (abs(cells.array) > 2**53).any()
    ):
        return cells.astype(float)
    return cells.mask(cells.isin([""])) if cells.dtype.kind == "O" else cells


def _loosely(level: str) -> str:
    return loosely(level).removesuffix(".0")


def encode(features: Sequence[Column], values: Sequence[pd.Series], table: Table) -> np.ndarray:
    """One column for each term. A row with a missing value holds NaN."""
    X = np.empty((len(values[0]), sum(len(feature.terms) for feature in features)))
    start = 0
    for feature, column in zip(features, values):
        part = X[:, start : (start := start + len(feature.terms))]
        if feature.reading.kind == "text":
            codes = feature.codes(column, table)[:, None]
            part[:] = codes == np.arange(feature.has_base, len(feature.levels))
            part[codes[:, 0] < 0] = np.nan
        else:
            part[:, 0] = column
    return X
