"""`jaxreg explore`: from two columns of a file to a page."""

import contextlib
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

import jaxreg
from jaxreg.errors import JaxregError
from jaxreg.explorer.page import LINE
from jaxreg.tables.design.encode import Column
from jaxreg.tables.design.matrix import load_columns
from jaxreg.tables.names import listed, printable
from jaxreg.tables.reading.dates import from_days
from jaxreg.tables.reading.table import Format
from jaxreg.tables.results.notes import notes_on_the_table


def write_explorer(
    file: Path | None,
    target: str | None,
    features: list[str] | None,
    out: Path,
    options: dict[str, Any],
) -> None:
    if file is None:
        target, features = target or "Profit", features or ["R&D Spend"]
    elif target is None:
        raise JaxregError("name the column to predict with --target")

    reading = {f.name: options[f.name] for f in fields(Format) if f.name in options}
    set_up = {name: value for name, value in options.items() if name not in reading}
    if "start" in set_up:
        set_up["start"] = _numbers("--start", "INTERCEPT,SLOPE", set_up["start"])
    moves = (_numbers("--moved", "ROW,X,Y", text) for text in set_up.get("moved", ()))
    set_up["moved"] = {row: point for row, *point in moves}

    data = file or jaxreg.datasets.load_startups()
    matrix = load_columns(data, target, features, Format(**reading))
    if len(matrix.terms) != 1:
        raise JaxregError(
            f"the explorer draws one feature, and here are {len(matrix.terms)}: "
            f"{listed(matrix.terms)}; name one column of numbers with --feature"
        )
    index, table = pd.Index(matrix.index), matrix.design.table
    if table.first_line is not None:
        index = pd.Index(table.line(index.to_numpy()), name=LINE)
    x = _as_given(pd.Series(matrix.rows.X[:, 0], index, name=matrix.terms[0]), matrix.features[0])
    y = _as_given(pd.Series(matrix.rows.y, index, name=matrix.target), matrix.design.target)
    jaxreg.explore(x, y, **set_up).save(out)
    for note in notes_on_the_table(matrix):
        print(printable(note), file=sys.stderr)
    print(f"Saved {printable(out)}. Open it in a browser.", file=sys.stderr)


def _numbers(option: str, form: str, text: str) -> list[float]:
    with contextlib.suppress(ValueError):
        if text.count(",") == form.count(","):
            return [float(part) for part in text.split(",")]
    raise JaxregError(f"{option} takes numbers as {form}, not {text!r}")


def _as_given(values: pd.Series, column: Column) -> pd.Series:
    """A fit counts dates in days, and the explorer shows them as dates."""
    is_date = column.reading.kind == "date"
    return (
        pd.Series(from_days(values.to_numpy()), values.index, name=values.name)
        if is_date
        else values
    )
