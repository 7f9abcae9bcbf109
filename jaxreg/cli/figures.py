"""Draw the results of `jaxreg fit` and `jaxreg compare`."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

from jaxreg import plot
from jaxreg.errors import JaxregError
from jaxreg.loss import Params
from jaxreg.plot.offscreen import Figure, new_figure, without_tex
from jaxreg.tables import Model
from jaxreg.tables.names import printable


@without_tex()
def plot_model(model: Model, path: Path) -> None:
    figure = new_figure((10, 7.5))
    first, *others = figure.subplots(2, 2).flat
    observed = (model.fitted + model.residuals).rename(model.target)
    line: dict[str, Any]
    if len(model.coef) == 1:
        x, line = model.design.iloc[:, 0], {model.solver: model}
    else:
        x, line = model.fitted, {"observed = fitted": Params(0, [1])}
    plot.lines(x, observed, line, ax=first)
    if x.name == model.target:
        plot.style.label(first, f"fitted {model.target}", model.target)
    for axis, name in ((first.xaxis, x.name), (first.yaxis, model.target)):
        if name in model.dates:
            plot.style.show_dates(axis)
    plot.diagnostics(model, axes=others)
    _save(figure, path)


@without_tex()
def plot_comparison(table: pd.DataFrame, path: Path) -> None:
    figure = new_figure((11, 2.8))
    panels = {"excess_rss": "RSS above the minimum", "steps": "steps", "seconds": "seconds"}
    for ax, (column, label) in zip(figure.subplots(1, 3, sharey=True), panels.items()):
        bars = ax.barh(table.index[::-1], table[column][::-1], color=plot.style.COLOURS[0])
        ax.bar_label(bars, fmt="{:,.0f}" if column == "steps" else "%.3g", padding=3)
        ax.set_xlabel(label)
        ax.margins(x=0.4)
        ax.locator_params(axis="x", nbins=4)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    formats = figure.canvas.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise JaxregError(f"the plot's file name must end in one of: {', '.join(formats)}")
    figure.savefig(path, dpi=130)
    print("Saved", printable(path), file=sys.stderr)
