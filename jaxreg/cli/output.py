"""Print the results of `jaxreg fit` and `jaxreg compare`."""

import json
import math
import sys
from typing import Any

import pandas as pd

from jaxreg.tables import Model
from jaxreg.tables.names import printable
from jaxreg.tables.results.summary import WIDE_LETTERS

JSON_FIGURES = [
    *["target", "solver", "intercept", "coef", "intercept_stderr", "stderr", "rss"],
    *["r_squared", "adjusted_r_squared", "residual_sd", "f_statistic", "f_p_value", "aic", "bic"],
    *["vif", "n_rows", "n_missing", "missing_in", "left_out", "notes"],
]


def print_model(model: Model, predictions: Any, as_json: bool) -> None:
    if predictions is not None:
        predictions = pd.DataFrame(predictions)
        if predictions.index.dtype.kind != "i":  # no text of the user's may become a formula
            predictions = predictions.reset_index(drop=True)
        predictions.columns = ["prediction", *predictions.columns[1:]]
    if as_json:
        result = _as_json(model)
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


def _as_json(model: Model) -> dict[str, Any]:
    result = {name: getattr(model, name) for name in JSON_FIGURES}
    result |= {"steps": int(model.solution.steps), "rank": int(model.solution.rank)}
    table = model.table()
    table["interval"] = table[["lower", "upper"]].to_numpy().tolist()
    has_intercept = len(table) > len(model.coef)
    for name in ("t", "p", "interval"):
        result[f"intercept_{name}"] = table[name].iloc[0] if has_intercept else None
        result[name] = table[name].iloc[int(has_intercept) :]
    return result


def print_comparison(table: pd.DataFrame, as_json: bool) -> None:
    terms = table.columns[1 : table.columns.get_loc("excess_rss")]
    notes = table.attrs["notes"]
    if as_json:
        rows = table.astype(object).iterrows()
        _print_json({n: {**r.drop(terms), "coef": r[terms], "notes": notes} for n, r in rows})
        return
    formats = {"excess_rss": "{:.2g}", "steps": "{:,}", "seconds": "{:.2g}", "status": "{}"}
    cells = table.apply(lambda column: column.map(formats.get(column.name, "{:.8g}").format))
    with pd.option_context(*WIDE_LETTERS):
        print(cells.T.rename(index=printable).rename_axis(columns=None).to_string())
    if notes:
        print("", *map(printable, notes), sep="\n")


def _print_json(result: dict[str, Any]) -> None:
    def strict(value: Any) -> Any:
        if isinstance(value, dict | pd.Series):
            return {name: strict(item) for name, item in value.items()}
        if isinstance(value, list):
            return [strict(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(result), indent=2, allow_nan=False))
