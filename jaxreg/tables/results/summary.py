"""Lay out a fit for a terminal and for a notebook."""

import html
import math
from typing import Self

import pandas as pd

from jaxreg.tables.names import printable

WIDE_LETTERS = ("display.unicode.east_asian_width", True)  # they take two places in a terminal


class Summary(str):
    """Plain text, which a notebook shows as a table."""

    _html: str

    def __new__(
        cls, title: str, table: pd.DataFrame, figures: dict[str, float], notes: list[str]
    ) -> Self:
        title, notes = printable(title), [printable(note) for note in notes]
        cells = table.apply(lambda column: column.map(_FORMATS.get(column.name, _number)))
        cells = cells.rename(index=printable)
        known = {name: x for name, x in figures.items() if not math.isnan(x)}
        facts = [f"{name}: {_FORMATS.get(name, _number)(x)}" for name, x in known.items()]
        with pd.option_context("display.max_colwidth", None, *WIDE_LETTERS):
            parts = [title, cells.to_string(col_space=9), "\n".join(facts), "\n".join(notes)]
            grid = cells.to_html(border=0)
        summary = super().__new__(cls, "\n\n".join(filter(None, parts)))
        # The classes keep a notebook from reading dollar signs in names as mathematics.
        summary._html = (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(title)}</b></p>{grid}'
            f"<p>{'<br>'.join(map(html.escape, facts + notes))}</p></div>"
        )
        return summary

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def _number(x: float, digits: int = 6) -> str:
    return "-" if math.isnan(x) else str(x) if isinstance(x, int) else f"{x + 0:.{digits}g}"


def _p_value(p: float) -> str:
    return "<1e-300" if p < 1e-300 else _number(p, 3)


_FORMATS = {"t": lambda t: _number(t, 4), "p": _p_value, "p of F": _p_value}
