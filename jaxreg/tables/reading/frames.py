"""A DataFrame as a table, with each column in the dtype that its values call for."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError, import_extra
from jaxreg.tables.names import loosely
from jaxreg.tables.reading.cells import NUMBER_TYPES
from jaxreg.tables.reading.table import Table


def open_frame(frame: Any, wanted: Sequence[object]) -> Table:
    """A level of the index is a column too, if it is asked for by name."""
    if hasattr(frame, "to_pandas") and hasattr(frame, "columns"):  # Polars or Arrow
        import_extra("pyarrow", "files")
        if hasattr(frame, "to_arrow"):  # Arrow has no integers of 128 bits
            huge = [name for name, dtype in frame.schema.items() if "Int128" in str(dtype)]
            frame = frame.cast(dict.fromkeys(huge, str)).to_arrow()
        frame = frame.to_pandas(integer_object_nulls=True)  # a long id would lose digits as a float
    if not isinstance(frame, pd.DataFrame):
        raise JaxregError(
            f"data must be a path, or a pandas, Polars or Arrow table, not {type(frame).__name__}"
        )
    lacking = set(map(loosely, wanted)) - set(map(loosely, frame.columns))
    levels = [name for name in frame.index.names if name is not None and loosely(name) in lacking]
    if levels:
        frame = frame.reset_index(levels).set_axis(frame.index)
    return table_of(frame.columns, frame)


def table_of(names: Any, frame: pd.DataFrame, **details: Any) -> Table:
    chunk = as_chunk(frame)
    return Table([str(name) for name in names], lambda: iter([chunk]), **details)


def as_chunk(frame: pd.DataFrame) -> pd.DataFrame:
    columns = [_with_own_dtype(cells).array for _, cells in frame.items()]
    return pd.DataFrame(dict(enumerate(columns)), frame.index, copy=False)


def _with_own_dtype(cells: pd.Series) -> pd.Series:
    if isinstance(cells.dtype, pd.PeriodDtype):
        return cells.dt.to_timestamp()
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.CategoricalDtype | pd.StringDtype):
        return cells
    cells = cells.astype(object)
    types = set(map(type, cells.dropna()))

    def all_are(bases: Any) -> bool:
        return bool(types) and all(issubclass(each, bases) for each in types)

    if all_are((bool, np.bool_)):
        return cells.astype("boolean")
    if all_are((timedelta, np.timedelta64)):
        return pd.to_timedelta(cells)
    if all_are(int):  # a long id would lose digits as a float
        return cells.astype("Int64") if cells.dropna().abs().max() < 2**63 else cells
    if all_are(NUMBER_TYPES):
        return pd.Series(cells.to_numpy(object, na_value=np.nan).astype(float), cells.index)
    return cells
