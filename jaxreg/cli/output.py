"""Print and draw the results of `jaxreg fit` and `jaxreg compare`."""

import json
import math
import sys
from pathlib import Path
from typing import Any

import pandas as pd

import jaxreg
from jaxreg.errors import JaxregError
from jaxreg.tables import Model
from jaxreg.tables.names import printable


def print_model(model: Model, predictions: Any, as_json: bool) -> None:
    if predictions is not None:
        predictions = pd.DataFrame(predictions)
        if predictions.index.dtype.kind != "i":  # no text of the user's may become a formula
            predictions = predictions.reset_index(drop=True)
        predictions.columns = ["prediction", *predictions.columns[1:]]
    if as_json:
        figures = ["target", "solver", "intercept", "coef", "intercept_stderr", "stderr", "rss"]
        figures += ["r_squared", "adjusted_r_squared", "residual_sd", "n_rows", "n_missing"]
        figures += ["missing_in", "left_out", "notes"]
        result = {name: getattr(model, name) for name in figures}
        result |= {"steps": int(model.solution.steps), "rank": int(model.solution.rank)}
        if predictions is not None:
            result |= (
                predictions.rename(columns={"prediction": "predictions"})
                .reset_index(names="rows")
                .to_dict("list")
            )
        _print_json(result)
    elif predictions is None:
        print(model.summary())
    else:  # standard output stays pure CSV
        print(model.summary(), end="\n\n", file=sys.stderr)
        if blank := predictions.prediction.isna().sum():
            why = "they lack a value, or break a pattern of the fitted rows"
            print(f"Rows with no prediction: {blank:,}, as {why}.", file=sys.stderr)
        predictions.to_csv(sys.stdout, index_label="row", lineterminator="\n")


def print_comparison(table: pd.DataFrame, as_json: bool) -> None:
    terms = table.columns[1 : table.columns.get_loc("excess_rss")]
    if as_json:
        rows = table.iterrows()
        _print_json({name: {**row.drop(terms), "coef": row[terms]} for name, row in rows})
    else:
        short = table.assign(
            excess_rss=table.excess_rss.map("{:.2g}".format),
            seconds=table.seconds.map("{:.2g}".format),
        )
        cells = short.T.map(lambda x: f"{x:.8g}" if isinstance(x, float) else str(x))
        print(cells.rename(index=printable).rename_axis(columns=None).to_string())


def _print_json(result: dict[str, Any]) -> None:
    def strict(value: Any) -> Any:
        if isinstance(value, dict | pd.Series):
            return {name: strict(item) for name, item in value.items()}
        if isinstance(value, list):
            return [strict(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(result), indent=2, allow_nan=False))


def plot_model(model: Model, path: Path) -> None:
    figure = new_figure((10, 7.5))
    first, *others = figure.subplots(2, 2).flat
    observed = (model.fitted + model.residuals).rename(model.target)
    if len(model.coef) == 1:
        jaxreg.plot.lines(model.design.iloc[:, 0], observed, {model.solver: model}, ax=first)
    else:
        fitted = model.fitted.rename(f"fitted {model.target}")
        jaxreg.plot.lines(fitted, observed, {"observed = fitted": jaxreg.Params(0, [1])}, ax=first)
    jaxreg.plot.diagnostics(model, axes=others)
    save(figure, path)


def plot_comparison(table: pd.DataFrame, path: Path) -> None:
    figure = new_figure((11, 2.8))
    panels = {"excess_rss": "RSS above the minimum", "steps": "steps", "seconds": "seconds"}
    for ax, (column, label) in zip(figure.subplots(1, 3, sharey=True), panels.items()):
        bars = ax.barh(table.index[::-1], table[column][::-1], color=jaxreg.plot.style.COLOURS[0])
        ax.bar_label(bars, fmt="%.3g", padding=3)
        ax.set_xlabel(label)
        ax.margins(x=0.4)
        ax.locator_params(axis="x", nbins=4)
    save(figure, path)


def new_figure(size: tuple[float, float] = (6.4, 4.4)) -> Any:
    from matplotlib.figure import Figure  # without pyplot, so that no window opens

    return Figure(size, layout="constrained")


def save(figure: Any, path: Path) -> None:
    formats = figure.canvas.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise JaxregError(f"the plot's file name must end in one of: {', '.join(formats)}")
    figure.savefig(path, dpi=130)
    print("Saved", printable(path), file=sys.stderr)
