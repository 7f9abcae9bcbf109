"""Put the data, the files of `web/` and a picture together as one piece of HTML."""

import base64
import hashlib
import html
import json
import os
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd

from jaxreg.arrays import ArrayLike, column_names
from jaxreg.engine import checks
from jaxreg.errors import JaxregError
from jaxreg.explorer.opening import choose_opening, draw_picture
from jaxreg.plot.style import line_data
from jaxreg.tables.names import printable

MAX_ROWS = 1_000_000  # a page of 21 MB
SIZES = (1e-50, 1e50)  # of a column; on raw ones the page multiplies squares of both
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
<link rel="icon" href="data:,">
<title>{title}</title>
</head>
<body style="margin: 0">
{element}</body>
</html>
"""


class Explorer:
    """What `explore` returns. It shows itself in a notebook."""

    def __init__(self, x: pd.Series, y: pd.Series) -> None:
        opening = choose_opening(x.to_numpy(), y.to_numpy())
        self._title = f"{y.name} against {x.name}"
        self._picture = draw_picture(x, y, opening)
        self._content = {
            "markup": f"<style>\n{_read('explorer.css')}</style>\n{_read('explorer.html')}",
            "names": [x.name, y.name],
            "x": _base64(x.to_numpy("<f8").tobytes()),
            "y": _base64(y.to_numpy("<f8").tobytes()),
            "opening": {"scaling": opening.scaling, "stepSize": opening.step_size},
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file, which needs no network and no Python. It holds all of the data."""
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


def explore(x: ArrayLike, y: ArrayLike) -> Explorer:
    """Gradient descent and SGD on the line of `y` against `x`, with sliders and predictions.

    `x` and `y` are one column each. Those of pandas give the axes their names.

    >>> explore([0, 1, 2], [1, 3, 4])
    <Explorer of y against x: show it in a notebook, or call .save('page.html')>
    """
    rows = line_data(x, y)
    if len(rows.y) > MAX_ROWS:
        raise JaxregError(f"the explorer's limit is {MAX_ROWS:,} rows; give it a random sample")
    feature = pd.Series(rows.X[:, 0], name=_name_of(x, default="x"))
    target = pd.Series(rows.y, name=_name_of(y, default="y"))
    if feature.nunique(dropna=False) < 2:
        raise JaxregError(f"{feature.name!r} must have two different values, or no line is best")
    checks.name_non_finite(rows)
    for column in (feature, target):
        if column.any() and not SIZES[0] < column.abs().max() < SIZES[1]:
            raise JaxregError(
                f"the explorer takes columns of sizes from {SIZES[0]:g} to {SIZES[1]:g}; "
                f"put {column.name!r} in other units"
            )
    return Explorer(feature, target)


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
