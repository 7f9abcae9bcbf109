"""From a table's columns to the matrix that the solvers take."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.design import refusals
from jaxreg.tables.names import listed, loosely
from jaxreg.tables.reading.cells import Reading, as_text
from jaxreg.tables.reading.shapes import MISSING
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

    @cached_property
    def terms(self) -> list[str]:
        if self.reading.kind != "text":
            return [self.name]
        return [f"{self.name}[{level}]" for level in self.levels[self.has_base :]]

    def read(self, chunk: pd.DataFrame, table: Table) -> pd.Series:
        """Numbers, or text if it has levels, with NaN where a value is missing."""
        cells = chunk[self.position]
        if self.reading.kind == "text":
            # An accent can be stored in two ways, and so can a space.
            text = as_text(cells).str.normalize("NFC").str.replace("\u00a0", " ")
            return text.mask(text.isin(self.reading.missing)).rename(self.name)
        values, bad = self.reading.values(cells)
        if bad.any():
            cell = as_text(cells[bad][:1])
            place = f"column {self.name!r}, {table.locate(cell.index[0])}"
            raise refusals.bad_cell(place, cell.iloc[0], self.reading, self.is_optional)
        return pd.Series(values, cells.index, name=self.name)

    @cached_property
    def _places(self) -> tuple[dict[str, int], dict[str, int]]:
        """Each level's place, by its exact spelling and, if that is unambiguous, by a loose one."""
        exact = {level: i for i, level in enumerate(self.levels)}
        loose = {_loosely(level): i for level, i in exact.items()}
        return exact, loose if len(loose) == len(exact) else {}

    def codes(self, text: pd.Series, table: Table) -> np.ndarray:
        """Each cell's place among the levels, or -1 if it is missing."""
        exact, loose = self._places
        found = {
            cell: exact.get(cell, loose.get(_loosely(cell))) for cell in text.dropna().unique()
        }
        for cell, code in found.items():
            if code is None and cell not in MISSING:
                raise JaxregError(
                    f"column {self.name!r}, {table.locate((text == cell).idxmax())}: the level "
                    f"{cell!r} was not in the fitted rows, which have {listed(self.levels)}; to "
                    "get no prediction for it, declare it in the missing option"
                )
        return text.map(found).astype(float).fillna(-1).to_numpy(int)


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
