"""From a table's columns to the matrix that the solvers take, and the same again for new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.files.cells import MISSING, Reading, as_text, read_numbers
from jaxreg.tables.files.read import Format, Table, open_table
from jaxreg.tables.files.survey import Survey
from jaxreg.tables.names import listed, loosely


@dataclass(frozen=True)
class Column:
    """A column of the user's table, as the model uses it."""

    name: str
    position: int
    reading: Reading
    levels: tuple[str, ...] = ()
    has_base: bool = True  # whether the first level goes without an indicator

    @cached_property
    def terms(self) -> list[str]:
        if self.reading.kind != "text":
            return [self.name]
        return [f"{self.name}[{level}]" for level in self.levels[self.has_base :]]

    def read(self, chunk: pd.DataFrame, table: Table) -> pd.Series:
        """Numbers, or text if it has levels, with NaN where a value is missing."""
        cells = chunk[self.position]
        if self.reading.kind != "text":
            return pd.Series(read_numbers(cells, self.reading, self.name, table), cells.index)
        text = as_text(cells).str.normalize("NFC")  # an accent can be stored in two ways
        return text.mask(text.isin(self.reading.missing))

    @cached_property
    def _places(self) -> tuple[dict[str, int], dict[str, int]]:
        """Each level's place, by its exact spelling and, if that is unambiguous, by a loose one."""
        exact = {level: i for i, level in enumerate(self.levels)}
        loose = {loosely(level): i for level, i in exact.items()}
        return exact, loose if len(loose) == len(exact) else {}

    def codes(self, text: pd.Series, table: Table) -> np.ndarray:
        """Each cell's place among the levels, or -1 if it is missing."""
        exact, loose = self._places
        found = {cell: exact.get(cell, loose.get(loosely(cell))) for cell in text.dropna().unique()}
        for cell, code in found.items():
            if code is None and cell not in MISSING:
                raise JaxregError(
                    f"column {self.name!r}, {table.locate((text == cell).idxmax())}: the level "
                    f"{cell!r} was not in the fitted rows, which have {listed(self.levels)}"
                )
        return text.map(found).astype(float).fillna(-1).to_numpy(int)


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


def encode_new_rows(features: Sequence[Column], data: Any, form: Format) -> pd.DataFrame:
    """The terms of rows to predict, with their index. Columns are matched by name."""
    names = [feature.name for feature in features]
    # As text, so that pandas settles no cell before the fitted spelling has had its say.
    table = open_table(data, names, replace(form, categorical=names, stream=False))
    positions = table.find(names)
    survey, chunk = Survey(table, form, set(positions), ()), next(table.chunks())

    def read(feature: Column, position: int) -> pd.Series:
        reading, evidence = feature.reading, survey.columns[position]
        # New rows are spelled like the old, unless they cannot be.
        if reading.kind == evidence.kind != "text":
            fits = reading.parse(evidence.sample[0]).notna()
            if not (fits.any() if reading.kind == "date" else fits.all()):
                reading = survey.reading(position)
        return replace(feature, position=position, reading=reading).read(chunk, table)

    if table.first_line and len(table.names) == 1 and len(chunk):
        chunk = chunk.reindex(range(chunk.index[-1] + 1))  # here an empty line is a missing value
    values = [read(feature, position) for feature, position in zip(features, positions)]
    return pd.DataFrame(encode(features, values, table), chunk.index)
