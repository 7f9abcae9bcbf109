"""What to say when a table cannot be fitted as it stands. Each message gives a way out."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.names import counted, listed, loosely
from jaxreg.tables.reading.cells import Reading, as_text
from jaxreg.tables.reading.shapes import SHEET_ERROR, UNSAVED, shape_of
from jaxreg.tables.reading.table import Table
from jaxreg.tables.reading.units import singular, split_units

BLAMED_SHARE = 0.25  # of the rows, that a column must lack to be blamed
MAX_SUSPECTS = 1000  # rows that are looked at


def not_data(chunk: pd.DataFrame, is_bad: np.ndarray, table: Table) -> JaxregError | None:
    """For lines that hold no observation. To call their cells missing could pool two tables."""
    shapes = chunk.head(MAX_SUSPECTS).apply(as_text).map(shape_of).isin(["number", "date"])
    of_values, names = chunk.columns[shapes.mean() >= 0.5], [*map(loosely, table.names)]
    rows = {}
    for row, *cells in chunk[is_bad].head(MAX_SUSPECTS).apply(as_text).itertuples():
        words = {cells[i] for i in of_values if cells[i]}
        is_header = any(loosely(cell) == name != "" for cell, name in zip(cells, names))
        # One word in place of every number is a code for missing values.
        is_code = len(words) == 1 < sum(map(bool, cells)) and row != chunk.index[0]
        if is_header or not (is_code or {"number", "date"} & set(map(shape_of, words))):
            rows[row] = [cell for cell in cells if cell]
    first = chunk.index[is_bad][0]
    if first not in rows:
        return None
    lines, before = table.line(np.array(list(rows))).tolist(), chunk.index[chunk.index < first]
    advice = table.skip.advice(lines)
    if len(before) and len(before) + len(rows) < len(chunk):
        goes_on = f"if the table goes on below, {advice}"
        ends = f"if another table starts there, {table.skip.advice(rest_from=lines[0])}"
        headers = [[*map(loosely, cells)] for cells in rows.values() if len(cells) > 1]
        is_apart = before[-1] < first - 1 or chunk.loc[before[-1]].count() < 2
        is_new = bool(headers) and (is_apart or not set(headers[0]) <= set(names))
        advice = "; ".join([ends, goes_on] if is_new else [goes_on, ends])
    return JaxregError(f"line {lines[0]} holds no data, but {listed(rows[first], 4)}; {advice}")


def bad_cell(place: str, cell: str, reading: Reading, more_ways: list[str]) -> JaxregError:
    text = pd.Series([cell])
    ways = ["fix the cell", "declare it in the missing option"]
    if cell == UNSAVED:
        cause, ways = "is a formula that has no saved value", ["open and save the workbook"]
    elif re.fullmatch(SHEET_ERROR, cell):
        cause = "is a spreadsheet's error"
    elif np.isinf(reading.parse(text)[0]):
        cause = "is not finite"
    elif reading.kind == "date":
        cause = "is not a date like the others"
        ways.append("set the date_format option")
    elif reading.kind == "time":
        cause = f"is not a time like the others, h:mm{':ss' if reading.with_seconds else ''}"
    elif reading.kind == "boolean":
        cause = "is not true or false"
    else:
        cause = _why_not_a_number(text, reading)
    ways += more_ways
    return JaxregError(f"{place}: {cell[:60]!r} {cause}; {', '.join(ways[:-1])}, or {ways[-1]}")


def _why_not_a_number(text: pd.Series, reading: Reading) -> str:
    (number,), (unit,) = split_units(text)
    if not re.search("[0-9]", number):
        return "is not a number"
    if singular(pd.Series([unit, reading.unit])).nunique() > 1 and number[-1].isdigit():
        theirs = f"the unit {reading.unit!r}" if reading.unit else "no unit"
        return f"is not like the others, which have {theirs}, and mixed units are not converted"
    return f"is not a number with the decimal mark {reading.decimal!r}"


def no_rows(tally: Any, features: Sequence[str]) -> JaxregError:
    n_missing, missing_in = tally.n_missing, dict(tally.missing_in.most_common())
    if not n_missing:
        return JaxregError("no rows are left to fit: all have weight 0")
    zero = f", and {tally.n_zero_weight:,} have weight 0" if tally.n_zero_weight else ""
    message = (
        f"no rows are left to fit: {n_missing:,} have a missing value{zero}. "
        f"Missing values by column: {counted(missing_in)}."
    )
    least = BLAMED_SHARE * min(n_missing, max(missing_in.values()))
    blamed = [name for name, count in missing_in.items() if count >= least and name in features]
    advice = f" Fill those in, or name {listed(blamed)} in the exclude option" if blamed else ""
    return JaxregError(message + advice)


def totals(places: Sequence[str]) -> JaxregError:
    more = f", as do {len(places) - 1:,} more" if len(places) > 1 else ""
    return JaxregError(
        f"{places[0]} seems to hold totals and not an observation{more}; set the totals option "
        "to 'drop' or 'keep'"
    )
