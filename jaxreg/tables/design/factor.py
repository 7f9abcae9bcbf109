"""One factor of a formula: its values on a table's rows, and the rows for which it has none."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.design.code import Code
from jaxreg.tables.design.encode import Column
from jaxreg.tables.reading.dates import days
from jaxreg.tables.reading.table import Table


class Values(NamedTuple):
    columns: pd.Series | pd.DataFrame  # whose rows are numbered from 0
    gaps: dict[str, np.ndarray]  # by the column or the term to blame
    metadata: Any = None  # formulaic's, such as the contrasts of C()

    def on(self, rows: np.ndarray) -> Any:
        """As formulaic takes them."""
        from formulaic.materializers import FactorValues

        kept = self.columns if rows.all() else self.columns.loc[np.flatnonzero(rows)]
        if kept.ndim == 2:
            kept = {name: column.to_numpy(float) for name, column in kept.items()}
        elif kept.dtype.kind == "O":
            kept = pd.Series(pd.Categorical(kept).remove_unused_categories())
        else:
            kept = kept.to_numpy()
        return FactorValues(kept, metadata=self.metadata)


def bare_values(column: Column, cells: pd.Series, table: Table) -> Values:
    """Those of a name outside any code. Text is a category with the fitted levels."""
    values = cells.to_numpy()
    if column.reading.kind == "text":
        values = pd.Categorical.from_codes(column.codes(cells, table), column.levels)
    return Values(pd.Series(values), gaps={column.name: pd.isna(values)})


def without(gaps: Any, n_rows: int) -> np.ndarray:
    """Which rows are in none of the gaps."""
    return ~np.any([np.zeros(n_rows, bool), *gaps], axis=0)


@dataclass(frozen=True)
class Factor:
    """It keeps what its transforms, such as poly, learn from the first table."""

    text: str
    code: Code | None  # None for a bare name
    inputs: dict[str, Any]  # for each name in it, the `key` of its column
    state: dict[str, Any] = field(default_factory=dict)

    def evaluate(self, code: Code, read: dict[Any, pd.Series], n_rows: int) -> Values:
        from formulaic.transforms import TRANSFORMS
        from formulaic.utils.stateful_transforms import stateful_eval

        def compute(text: str) -> Any:
            names = {**TRANSFORMS, "Q": columns.__getitem__, "days": days, **columns}
            return stateful_eval(text, names, {}, self.state, None)

        columns = {name: read[key].reset_index(drop=True) for name, key in self.inputs.items()}
        columns |= {part: pd.Series(compute(part), range(n_rows), name=part) for part in code.parts}
        gaps = {c.name: c.isna().to_numpy() for name, c in columns.items() if name in code.needed}
        rows = np.flatnonzero(without(gaps.values(), n_rows))
        if not len(rows):
            return Values(pd.Series([], dtype=float), gaps)
        if len(rows) < n_rows:  # or `a > 0` would be False at a gap, and `scale(a)` all NaN
            columns = {name: column.iloc[rows] for name, column in columns.items()}
        result = compute(code.rest)

        metadata = getattr(result, "__formulaic_metadata__", None)
        result = getattr(result, "__wrapped__", result)
        if isinstance(result, dict) or np.ndim(result) == 2:
            values = pd.DataFrame(result, rows, getattr(metadata, "column_names", None))
        else:
            values = pd.Series(result, rows)
            values = days(values) if values.dtype.kind in "mM" else values
        return Values(values, gaps, metadata)

    def check_finite(self, values: Values, read: dict, rows: np.ndarray, table: Table) -> None:
        found, index = values.columns.to_numpy(), values.columns.index
        is_bad = ~np.isfinite(found) if found.dtype.kind == "f" else pd.isna(found)
        bad = index[is_bad.any(axis=tuple(range(1, found.ndim))) & rows[index]]
        if len(bad):
            cells = {name: read[key].iloc[bad[:1]] for name, key in self.inputs.items()}
            place = "".join(table.locate(cell.index[0]) for cell in list(cells.values())[:1])
            where = " and ".join(f"{name!r} is {cell.iloc[0]}" for name, cell in cells.items())
            every = "every row, such as " if 1 < len(bad) == rows.sum() else ""
            raise JaxregError(
                f"{self.text} is not finite in {every}{place}, where {where}; change the "
                "transform, or give the missing option a dictionary from the column to such values"
            )
