"""Read the rows to predict as the fitted ones were read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.design.encode import Column
from jaxreg.tables.names import loosely
from jaxreg.tables.reading.cells import Reading, kind_of_dtype, numeric_codes
from jaxreg.tables.reading.opening import open_table
from jaxreg.tables.reading.shapes import quoted
from jaxreg.tables.reading.survey import Survey
from jaxreg.tables.reading.table import Format, Table


@dataclass(frozen=True)
class NewRows:
    features: Sequence[Column]
    form: Format
    width: int  # of the fitted table
    to_terms: Callable[..., np.ndarray]

    def encode(self, data: Any, options: dict[str, Any]) -> tuple[np.ndarray, pd.Index]:
        """The terms of each row, and its label. Columns are matched by name."""
        form = self._form_with(options)
        names = [feature.name for feature in self.features]
        # As labels, so that pandas settles no cell before the fitted spelling has had its say.
        by_place = [f"column {i + 1}" for i in range(self.width)] if form.header is False else []
        table = open_table(data, names, form, labels=[*names, *by_place])
        positions, chunk = self._find(table, form), next(table.chunks())
        if table.first_line and len(table.names) == 1 and len(chunk):
            chunk = chunk.reindex(range(chunk.index[-1] + 1))  # an empty line is a missing value
        survey = cache(lambda: Survey(table, form, set(positions)))  # typed columns need none
        features = [
            replace(old, position=i, reading=_reading(old, chunk[i], survey), is_optional=False)
            for old, i in zip(self.features, positions)
        ]
        values = [feature.read(chunk, table) for feature in features]
        return self.to_terms(features, values, table), chunk.index

    def _form_with(self, options: dict[str, Any]) -> Format:
        if unknown := options.keys() - {field.name for field in fields(Format)}:
            raise JaxregError(f"{min(unknown)} is not an option for reading a table")
        names = [feature.name for feature in self.features]
        missing = self.form.missing
        if isinstance(missing, Mapping):  # the other columns need not be there
            missing = {k: v for k, v in missing.items() if loosely(k) in map(loosely, names)}
        has_header = self.form.header is not False
        form = replace(self.form, separator=None, sheet=None, skip=None, missing=missing)
        return replace(form, **{"header": has_header, **options, "stream": False})

    def _find(self, table: Table, form: Format) -> list[int]:
        if form.header is not False or table.first_line is None:
            return table.find([feature.name for feature in self.features])
        positions = [feature.position for feature in self.features]
        if len(table.names) == self.width:
            return positions
        distinct = sorted(set(positions))
        if len(table.names) == len(distinct):
            return [distinct.index(position) for position in positions]
        raise JaxregError(
            f"with no header, the new rows must have the fitted table's {self.width} columns, or "
            f"its {len(distinct)} features alone, and they have {len(table.names)}"
        )


def _reading(column: Column, cells: pd.Series, surveyed: Callable[[], Survey]) -> Reading:
    """New rows are spelled like the old, unless they cannot be. A unit may be left off."""
    old, position = column.reading, cells.name
    if old.kind == "text":  # a level that R would have quoted is bare in any other table
        has_quotes = cells.isin(list(map(quoted, old.missing))).any()
        return old if has_quotes else replace(old, missing=old.missing - set(column.levels))
    if kind_of_dtype(cells) == old.kind:
        return old
    survey = surveyed()
    evidence, name = survey.columns[position], survey.table.names[position]
    if old.kind == "number":
        codes = numeric_codes(survey.form.missing_codes(name))
        old = replace(old, unit=old.unit if evidence.unit else "", codes=codes)
    if old.kind != evidence.kind:
        return old
    fits = old.parse(evidence.text).notna()
    if fits.any() if old.kind == "date" else fits.all():
        return old
    return replace(survey.reading(position), unit=old.unit)
