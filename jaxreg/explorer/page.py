"""Put the data, the files of `web/` and a picture together as one piece of HTML."""

import base64
import hashlib
import html
import json
import os
import re
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd

from jaxreg.arrays import ArrayLike, column_names
from jaxreg.engine import checks
from jaxreg.errors import JaxregError
from jaxreg.explorer.picture import draw_picture
from jaxreg.explorer.set_up import MAX_SIZE, SetUp, completed
from jaxreg.plot.style import in_days, is_date, line_data
from jaxreg.tables.names import printable

MAX_ROWS = 1_000_000  # a page of 21 MB
LINE = "line"  # the name of an index that holds the numbers of a file's lines
WEB = files("jaxreg.explorer") / "web"
IMPORT = re.compile(r'^import [^;]* from "\./(.+)";\n', re.MULTILINE)

# Jupyter leaves the keyboard to an element that has `data-lm-suppress-shortcuts`.
ELEMENT = """\
<div data-jaxreg-explorer="{key}" data-lm-suppress-shortcuts="true" style="width: 100%">
<img src="data:image/png;base64,{picture}" alt="{description}" style="max-width: 100%">
<p>This is a picture. The explorer is live wherever scripts can run.</p>
</div>
<script>
(() => {{
"use strict";
{script}
for (const host of document.querySelectorAll('[data-jaxreg-explorer="{key}"]')) {{
  if (!host.shadowRoot) mount(host, {content});
}}
}})();
</script>
"""
PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>{title}</title>
</head>
<body data-jaxreg-page style="margin: 0">
{element}</body>
</html>
"""


class Explorer:
    """What `explore` returns. It shows itself in a notebook."""

    def __init__(self, x: pd.Series, y: pd.Series, dates: list[bool], set_up: SetUp) -> None:
        self._title = f"{y.name} against {x.name}"
        self._picture = draw_picture(x, y, dates, set_up)
        self._content = {
            "markup": f"<style>\n{_read('explorer.css')}</style>\n{_read('explorer.html')}",
            "columns": [
                {"name": c.name, "isDate": date, "values": _base64(c.to_numpy("<f8").tobytes())}
                for c, date in zip((x, y), dates)
            ],
            "rows": _names_of_rows(x.index),
            "opening": set_up.address(),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file, which needs no network and no Python. It holds all of the data.

        Args:
            path: The file to write.
        """
        page = PAGE.format(title=html.escape(self._title), element=self._repr_html_())
        Path(path).write_text(page, encoding="utf-8")

    def _repr_html_(self) -> str:
        content = json.dumps(self._content).replace("<", r"\u003c")  # so no name ends the script
        return ELEMENT.format(
            key=hashlib.sha256(content.encode()).hexdigest()[:16],
            picture=_base64(self._picture),
            description=html.escape(f"Gradient descent on {self._title}"),
            script=script(),
            content=content,
        )

    def _repr_png_(self) -> bytes:
        return self._picture

    def __repr__(self) -> str:
        return f"<Explorer of {self._title}: show it in a notebook, or call .save('page.html')>"


def explore(
    x: ArrayLike,
    y: ArrayLike,
    *,
    step_size: float | None = None,
    momentum: float = 0.0,
    batch_size: int | None = None,
    sampling: str = "replacement",
    seed: int = 0,
    average: bool = False,
    burn_in: int = 200,
    scaling: str | None = None,
    start: ArrayLike = (0.0, 0.0),
    moved: Mapping[int, ArrayLike] | None = None,
) -> Explorer:
    """A live page of gradient descent and SGD on one line, with sliders and predictions.

    The options set what the page opens on, and the page lists them for any set-up.

    Args:
        x: The feature: one column of numbers or dates. A pandas one names its axis and the rows.
        y: The target, likewise.
        step_size: What the gradient, summed over a batch, is multiplied by: by default a stable
            step.
        momentum: As for `gradient_descent`.
        batch_size: The rows in a step: by default all of them.
        sampling: As for `sgd`.
        seed: It picks the random rows.
        average: Whether the answer is the mean of the iterates.
        burn_in: The steps that the mean leaves out.
        scaling: Whether the columns are "raw", of "length" 1, or "standard". The default is
            "length", or "standard" if descent would be too slow on those.
        start: The first intercept and slope, on those columns.
        moved: A dictionary from a row's position, counted from 0, to a new point `(x, y)`.

    >>> explore([0, 1, 2], [1, 3, 4], step_size=0.1, momentum=0.5)
    <Explorer of y against x: show it in a notebook, or call .save('page.html')>
    """
    feature, target = _columns(x, y)
    given = SetUp(
        step_size=step_size,
        momentum=momentum,
        batch_size=batch_size,
        sampling=sampling,
        seed=seed,
        average=average,
        burn_in=burn_in,
        scaling=scaling,
        start=start,
        moved={} if moved is None else moved,
    )
    set_up = completed(given, feature.to_numpy(), target.to_numpy())
    return Explorer(feature, target, [is_date(x), is_date(y)], set_up)


def _columns(x: Any, y: Any) -> tuple[pd.Series, pd.Series]:
    """With their names and the labels of their rows, and with dates in days."""
    x, y = (c.squeeze("columns") if isinstance(c, pd.DataFrame) else c for c in (x, y))
    rows = line_data(in_days(x), in_days(y))
    if len(rows.y) > MAX_ROWS:
        raise JaxregError(f"the explorer's limit is {MAX_ROWS:,} rows; give it a random sample")
    index = next((column.index for column in (x, y) if isinstance(column, pd.Series)), None)
    feature = pd.Series(rows.X[:, 0], index, name=_name_of(x, default="x"))
    target = pd.Series(rows.y, index, name=_name_of(y, default="y"))
    if feature.nunique(dropna=False) < 2:
        raise JaxregError(f"{feature.name!r} must have two different values, or no line is best")
    checks.name_non_finite(rows)
    for column in (feature, target):
        if column.any() and not 1 / MAX_SIZE < column.abs().max() < MAX_SIZE:
            raise JaxregError(
                f"the explorer takes columns of sizes from {1 / MAX_SIZE:g} to {MAX_SIZE:g}; "
                f"put {column.name!r} in other units"
            )
    return feature, target


def _names_of_rows(index: pd.Index) -> dict[str, Any]:
    """Rows that are numbered in turn need no list, but only the first number."""
    noun = LINE if index.name == LINE else "row"
    if index.dtype.kind == "i" and index.equals(pd.RangeIndex(index[0], index[0] + len(index))):
        return {"noun": noun, "first": int(index[0])}
    return {
        "noun": noun,
        "labels": [printable(label) for label in index.to_flat_index().astype(str)],
    }


def script() -> str:
    """`main.js` after the modules that it imports, each once and without its imports."""
    sources: dict[str, str] = {}

    def add(name: str) -> None:
        source = _read(name)
        for imported in IMPORT.findall(source):
            add(imported)
        sources.setdefault(name, re.sub("(?m)^export ", "", IMPORT.sub("", source)))

    add("main.js")
    return "\n".join(sources.values())


def _name_of(column: Any, default: str) -> str:
    name = (column_names(column) or [getattr(column, "name", None)])[0]
    return default if name is None else printable(name)


def _read(name: str) -> str:
    return (WEB / name).read_text("utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
