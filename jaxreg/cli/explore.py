"""`jaxreg explore`: from two columns of a file to a page."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

import jaxreg
from jaxreg.errors import JaxregError
from jaxreg.tables.design import Design
from jaxreg.tables.files.read import Format
from jaxreg.tables.names import listed, printable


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
    elif out.exists() and out.samefile(file):
        raise JaxregError("--out is the file being read; name another")

    data = file or jaxreg.datasets.load_startups()
    form = Format(stream=False, **reading)
    design = Design(data, target, features, weights=None, intercept=True, form=form)
    if len(design.terms) != 1:
        raise JaxregError(
            f"the explorer draws one feature, and here are {len(design.terms)}: "
            f"{listed(design.terms)}; name one column of numbers with --feature"
        )
    rows, _ = design.load()
    x = pd.Series(rows.X[:, 0], name=design.terms[0])
    jaxreg.explore(x, pd.Series(rows.y, name=design.target.name)).save(out)
    if design.n_missing:
        print(f"Rows left out for a missing value: {design.n_missing:,}", file=sys.stderr)
    print(f"Saved {printable(out)}. Open it in a browser.", file=sys.stderr)
