"""The matrix of a formula, and the same terms again for new rows. formulaic computes them."""

import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.engine import Rows
from jaxreg.errors import JaxregError
from jaxreg.tables.design.columns import Roles, choose_columns
from jaxreg.tables.design.encode import Column
from jaxreg.tables.design.formula import Formula, explaining, names_in, names_in_side
from jaxreg.tables.design.matrix import MAX_CELLS, Matrix, numbered, weights_of
from jaxreg.tables.design.selection import MAX_INDICATORS, Design
from jaxreg.tables.reading.opening import open_table
from jaxreg.tables.reading.table import Format, Table

SAME_TERM = 1e-9  # of its largest value: by how much a term may change on being computed again


@dataclass(frozen=True)
class Transform:
    """The right side of a fitted formula, with what its transforms learned from the fitted rows."""

    formula: str
    spec: Any
    names: list[str]  # of the features, as the formula spells them
    intercept: bool
    mixes_rows: str | None  # a term that new rows would compute afresh

    def __call__(
        self, features: Sequence[Column], values: Sequence[pd.Series], table: Table
    ) -> np.ndarray:
        if self.mixes_rows:
            raise JaxregError(
                f"the term {self.mixes_rows!r} depends on other rows than its own, so new rows "
                "would change its meaning; use center() or scale(), or make it a column first"
            )
        frame = _frame(self.names, features, values, table)
        complete = frame.notna().all(axis=1).to_numpy()
        X = np.full((len(frame), len(self.spec.column_names)), np.nan)
        if complete.any():
            X[complete] = _evaluate(self.formula, self.spec, frame[complete], table)[0]
        return X[:, self.intercept :]


def formula_matrix(data: Any, formula: Formula, roles: Roles, form: Format) -> Matrix:
    design, spelled = _design(data, formula, roles, form)
    columns = [design.target, *design.features]
    by_name = {name: column for column in columns for name in spelled[column.position]}
    left, right = formula.sides([spelled[feature.position][0] for feature in design.features])

    (part,) = design.usable()
    values = {column.position: cells for column, cells in zip(columns, [part.y, *part.values])}
    in_order = [values[column.position] for column in by_name.values()]
    frame = _frame(list(by_name), list(by_name.values()), in_order, design.table)
    _check_size(right, frame)
    y, target_spec = _evaluate(formula.text, left, frame, design.table)
    X, spec = _evaluate(formula.text, right, frame, design.table)
    if y.shape[1] != 1:
        raise JaxregError(f"the target {left} must be one column of numbers")

    intercept = any(str(term) == "1" for term in right)  # which formulaic puts first
    target, terms = target_spec.column_names[0], _tidy(spec.column_names[intercept:])
    if not (terms or intercept):
        raise JaxregError(f"the formula {formula.text!r} has nothing to fit")
    needed = [name for name in names_in_side(right) if name in by_name]
    mixes_rows = _term_that_mixes_rows(formula.text, spec, frame, X, design.table)
    return Matrix(
        design=design,
        target=target,
        terms=terms,
        intercept=intercept,
        dtypes=[design.dtype_of(by_name[t]) if t in by_name else None for t in [*terms, target]],
        features=[by_name[name] for name in needed],
        encode=Transform(formula.text, spec, needed, intercept, mixes_rows),
        rows=Rows(X[:, intercept:], y[:, 0], weights_of(part)),
        index=frame.index,
        clusters=numbered(part.clusters, design),
    )


def _design(
    data: Any, formula: Formula, roles: Roles, form: Format
) -> tuple[Design, list[list[str]]]:
    """Also the formula's spellings of each column, which may differ in letter case."""
    table = open_table(data, [*formula.mentioned, *roles.names], form)
    named = formula.named_columns(table.names)
    position = dict(zip(named, table.find(named)))
    spelled = [
        [name for name in named if position[name] == i] or [own or f"column {i + 1}"]
        for i, own in enumerate(table.names)
    ]
    in_target = [name for name in names_in_side(formula.sides([])[0]) if name in position]
    if not in_target:
        raise JaxregError(f"the target of {formula.text!r} names no column")
    roles = roles._replace(target=in_target[0])
    taken = table.find([*roles.names, *in_target])
    others = {names[0]: i for i, names in enumerate(spelled) if i not in taken}
    used = [*in_target, *names_in_side(formula.sides(list(others))[1])]

    asked = [position[name] for name in used if name in position and position[name] != taken[0]]
    implied = [others[name] for name in used if name in others and name not in position]
    columns = choose_columns(table, roles, form, asked=asked, implied=implied)
    design = Design(columns, intercept=True)
    kept = {feature.position for feature in design.features}
    if unusable := [table.names[i] for i in asked if i not in kept]:
        name = unusable[0]
        raise JaxregError(f"take {name!r} out of the formula: {design.left_out[name]}")
    return design, spelled


def _frame(
    names: Sequence[str], columns: Sequence[Column], values: Sequence[pd.Series], table: Table
) -> pd.DataFrame:
    """Text becomes a category with the fitted levels, and an unseen level is an error."""

    def typed(column: Column, cells: pd.Series) -> Any:
        if column.reading.kind != "text":
            return cells.to_numpy()
        return pd.Categorical.from_codes(column.codes(cells, table), column.levels)

    index = values[0].index if values else next(table.chunks()).index
    return pd.DataFrame(dict(zip(names, map(typed, columns, values))), index)


def _evaluate(formula: str, side: Any, frame: pd.DataFrame, table: Table) -> tuple[np.ndarray, Any]:
    """The columns of one side, and the spec that computes them again."""
    from formulaic.errors import DataMismatchWarning

    def compute(na_action: str) -> Any:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            rows = frame.reset_index(drop=True)
            return side.get_model_matrix(rows, context={}, output="numpy", na_action=na_action)

    with explaining(formula):
        try:
            result = compute(na_action="raise")
        except DataMismatchWarning as warning:  # formulaic would count it as the base level
            levels = re.search("{(.*)}", str(warning).replace("np.float64", ""))
            raise JaxregError(
                f"in the formula {formula!r}, C() meets a level that was not in the fitted rows, "
                f"or is not among its levels: {levels[1] if levels else warning}"
            ) from None
        except ValueError:
            _check_finite(compute(na_action="ignore"), frame, table)
            raise
        _check_finite(result, frame, table)
        return np.array(result, float), result.model_spec


def _check_finite(result: Any, frame: pd.DataFrame, table: Table) -> None:
    values = np.asarray(result, float)
    for term, span in result.model_spec.term_slices.items():
        bad = ~np.isfinite(values[:, span]).all(1)
        if not bad.any():
            continue
        row = frame.iloc[bad.argmax()]
        names = [name for name in names_in_side([term]) if name in frame]
        cells = " and ".join(f"{name!r} is {row[name]}" for name in names)
        where = f"{table.locate(frame.index[bad.argmax()])}, where {cells}"
        if bad.all() and len(bad) > 1:
            where = f"every row, such as {where}"
        raise JaxregError(
            f"{term} is not finite in {where}; change the transform, or declare such values in "
            "the missing option"
        )


def _check_size(side: Any, frame: pd.DataFrame) -> None:
    """An interaction has the product of its factors' levels, so count before computing."""

    def width(factor: Any) -> int:
        columns = [frame[name] for name in names_in(factor) if name in frame]
        as_levels = re.match(r"C\((\w+|`[^`]*`)[,)]", factor.expr)
        is_text = factor.expr in frame and frame[factor.expr].dtype == "category"
        return columns[0].nunique() if columns and (as_levels or is_text) else 1

    widths = {str(term): math.prod(map(width, term.factors)) for term in side}
    count = sum(width for width in widths.values() if width > 1)
    if count > MAX_INDICATORS or count * len(frame) > MAX_CELLS:
        widest = max(widths, key=widths.__getitem__)
        raise JaxregError(
            f"the term {widest} has {widths[widest]:,} levels, and the limits are "
            f"{MAX_INDICATORS:,} in all and {MAX_CELLS:,} cells; take it out of the formula"
        )


def _term_that_mixes_rows(
    formula: str, spec: Any, frame: pd.DataFrame, X: np.ndarray, table: Table
) -> str | None:
    """Such as `I(x - x.mean())`, which gives a row other values when it stands alone."""
    if all(factor.eval_method.value != "python" for term in spec.terms for factor in term.factors):
        return None
    rounding = SAME_TERM * abs(X).max(0)
    for row in {0, len(frame) // 2, len(frame) - 1}:
        try:
            alone = _evaluate(formula, spec, frame.iloc[[row]], table)[0][0]
        except JaxregError:
            return formula
        differs = abs(alone - X[row]) > rounding
        if differs.any():
            return spec.column_names[differs.argmax()]
    return None


def _tidy(terms: Sequence[str]) -> list[str]:
    """All numbers are read as floats, so that powers cannot overflow, but the level 2.0 is 2."""
    tidied = [re.sub(r"(\)\[(?:\w\.)?-?\d+)\.0\]", r"\1]", term) for term in terms]
    return tidied if len(set(tidied)) == len(terms) else list(terms)
