"""From a table's columns to the matrix that the solvers take."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar
from unicodedata import normalize

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.design import refusals
from jaxreg.tables.names import listed, loosely
from jaxreg.tables.reading.cells import Reading, as_text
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
    is_own: ClassVar[bool] = False  # see `own`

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
        cells = chunk[self.position]
        if self.reading.kind == "text":
            values, bad = self._as_levels(cells)
            bad &= table.first_line is not None
        else:
            values, bad = self.reading.values(cells)
        if bad.any():
            raise self._refusal(chunk, bad, table)
        return pd.Series(values, cells.index, name=self.name)

    def _as_levels(self, cells: pd.Series) -> tuple[Any, np.ndarray]:
        """Also which cells are a spreadsheet's errors. Each distinct cell is looked at once."""
        codes, distinct = pd.factorize(as_text(cells) if cells.dtype == object else cells)
        text = [*as_text(pd.Series(distinct)), ""]  # the code of a gap is -1
        is_error = np.array([re.fullmatch(SHEET_ERROR, cell) is not None for cell in text])
        levels = [None if cell in self.reading.missing else _as_level(cell) for cell in text]
        return pd.Categorical(levels)[codes], is_error[codes]

    def _refusal(self, chunk: pd.DataFrame, bad: np.ndarray, table: Table) -> JaxregError:
        row, cell = next(as_text(chunk[self.position][bad][:1]).items())
        ways = [table.skip.advice([table.line(row)])] if table.first_line else []
        ways += ["name the column in the exclude or the categorical option"] * self.is_optional
        place = f"column {self.name!r}, {table.locate(row)}"
        not_data = refusals.not_data(chunk, bad, table) if table.first_line else None
        return not_data or refusals.bad_cell(place, cell, self.reading, ways)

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


def _as_level(cell: str) -> str:
    """An accent can be stored in two ways, and so can a space. A mark may still have its quotes."""
    return cell.strip('"') if cell in MISSING else normalize("NFC", cell).replace("\u00a0", " ")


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
