"""The exercise that jaxreg grew from: profit against R&D spend, by every solver."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Column, Table

import jaxreg
from jaxreg import Params, Solution
from jaxreg.cli import demo_figures
from jaxreg.engine import Rows
from jaxreg.plot.offscreen import without_tex
from jaxreg.tables.comparing import excess_rss
from jaxreg.tables.design.matrix import load_columns
from jaxreg.tables.names import printable
from jaxreg.tables.reading.table import Format


@without_tex()
def run_demo(file: Path | None, folder: Path) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    data = file or jaxreg.datasets.load_startups()
    rows = load_columns(data, "Profit", ["R&D Spend"], Format()).rows
    folder.mkdir(parents=True, exist_ok=True)
    spend, profit = (
        pd.Series(rows.X[:, 0], name="R&D Spend ($)"),
        pd.Series(rows.y, name="Profit ($)"),
    )
    x, y = (column.to_numpy() / np.linalg.norm(column) for column in (spend, profit))
    source = printable(file) if file else "the bundled synthetic table"
    console.print(f"Profit on R&D Spend: {len(x)} startups from {source}\n", style="bold")

    check = jaxreg.check_gradient(jaxreg.rss_gradient, Params(0.0, np.zeros(1)), x, y)
    console.print(f"Checking the gradient derived by hand. {check}\n")

    key = jax.random.key(0)
    exercise: Any = dict(atol=1e-4, scale=False, history=True, max_steps=10_000)
    slow = jaxreg.gradient_descent(x, y, step_size=0.01, **exercise)
    wild = jaxreg.gradient_descent(x, y, step_size=0.1, throw=False, **exercise)
    noisy = jaxreg.sgd(x, y, key=key, scale=False, max_passes=10_000)
    scaled = {"least squares": jaxreg.least_squares(x, y), "GD, step 0.01": slow, "SGD": noisy}
    console.print(_table("Each column divided by its length", scaled, x, y))
    limit = jaxreg.theory.analyse(x, y, scale=False).max_step
    outcome = wild.status.name.lower()
    console.print(f"GD at step 0.1 {outcome} after {wild.steps} steps. The limit is {limit:.3g}.\n")

    dollars = {
        "least squares": jaxreg.least_squares(spend, profit),
        "GD": jaxreg.gradient_descent(spend, profit),
        "SGD": jaxreg.sgd(spend, profit, key=key),
    }
    if find_spec("optax"):
        import optax

        dollars["optax Adam"] = jaxreg.optax_descent(spend, profit, optax.adam(0.1))
    console.print(_table("In dollars, with each solver's defaults", dollars, spend, profit))

    descents = {"GD, step 0.01": slow, "GD, step 0.1": wild}
    figures = {
        "lines": demo_figures.lines(spend, profit, dollars),
        "surface": demo_figures.surface(x, y, descents, key),
        "gradient-descent": demo_figures.gradient_descent(descents),
        "sgd": demo_figures.sgd(x, y, key),
    }
    console.print("Figures:", style="bold")
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=130)
        console.print(f"  {printable(folder / name)}.png")
    jaxreg.explore(spend, profit).save(page := folder / "explorer.html")
    console.print("To try other steps, open this in a browser:", style="bold")
    console.print(f"  {printable(page)}")


def _table(title: str, fits: dict[str, Solution], x: Any, y: Any) -> Table:
    headings = ("intercept", "slope", "RSS above minimum", "steps")
    columns = (Column(heading, justify="right") for heading in headings)
    table = Table("solver", *columns, title=title, box=box.SIMPLE_HEAD, title_justify="left")
    for name, fit in fits.items():
        excess = excess_rss(fit, fits["least squares"], Rows(x, y, None))
        figures = f"{fit.intercept:.8g}", f"{fit.coef[0]:.8g}", f"{excess:.2g}", f"{fit.steps:,}"
        table.add_row(name, *figures)
    return table
