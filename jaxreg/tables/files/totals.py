"""Notice a row of totals at a table's foot, which would otherwise be fitted as a huge outlier."""

import re
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.files.read import Table
from jaxreg.tables.names import loosely


class TotalsRow:
    """Watches the number columns go by, the target first, and keeps the last row with a target."""

    def __init__(self, table: Table, labelled: bool):
        self.table, self.count = table, 0
        self.sums: Any = 0
        self.last: tuple[pd.Series, np.ndarray] | None = None
        # In a few bare numbers, such as 1, 2, 3, 6, the last can be the sum by chance.
        self.enough = 4 if labelled else 8

    def add(self, chunk: pd.DataFrame, columns: list[pd.Series]) -> None:
        if columns and columns[0].notna().any():
            row = np.flatnonzero(columns[0].notna())[-1]
            self.last = chunk.iloc[row], np.array([column.iloc[row] for column in columns])
            self.sums = self.sums + np.array([column.sum() for column in columns])
            self.count += int((columns[0].abs() > 0).sum())

    def check(self) -> None:
        if self.last is None:
            return
        cells, values = self.last
        labelled = any(re.fullmatch(r"(grand )?totals?:?", loosely(cell)) for cell in cells)
        adds_up = (values > 0) & np.isclose(2 * values, self.sums, rtol=1e-9, atol=0)
        if (labelled and self.table.first_line) or (
            adds_up[0] and adds_up[1:].any() and self.count >= self.enough
        ):
            raise JaxregError(
                f"{self.table.locate(cells.name)} holds totals, not an observation; delete it"
            )
