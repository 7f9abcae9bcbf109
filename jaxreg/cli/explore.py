"""`jaxreg explore`: from two columns of a file to a page."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

import jaxreg
from jaxreg.errors import JaxregError
from jaxreg.tables.files.table import Format
from jaxreg.tables.matrix import load_columns
from jaxreg.tables.names import listed, printable
from jaxreg.tables.notes import notes_on_the_table


def write_explorer(
    file: Path | None,
    target: str | None,
    features: list[str] | None,
    out: Path,
    reading: dict[str, Any],
) -> None:
    if file is None:
        target, features = target or "Profit", features or ["R&D Spend"]
    elif target is None:
        raise JaxregError("name the column to predict with --target")

    data = file or jaxreg.datasets.load_startups()
    matrix = load_columns(data, target, features, Format(**reading))
    if len(matrix.terms) != 1:
        raise JaxregError(
            f"the explorer draws one feature, and here are {len(matrix.terms)}: "
            f"{listed(matrix.terms)}; name one column of numbers with --feature"
        )
    x = pd.Series(matrix.rows.X[:, 0], name=matrix.terms[0])
    jaxreg.explore(x, pd.Series(matrix.rows.y, name=matrix.target)).save(out)
    for note in notes_on_the_table(matrix):
        print(printable(note), file=sys.stderr)
    print(f"Saved {printable(out)}. Open it in a browser.", file=sys.stderr)
