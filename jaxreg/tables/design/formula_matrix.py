"""The matrix of a formula, and the same terms again for new rows.

A bare name is read as it would be with no formula. Code sees a column as the user has it, on all
rows and in their order. Then the rows with gaps go, and formulaic crosses and encodes the rest.
"""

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
from jaxreg.tables.design.code import Code
from jaxreg.tables.design.columns import Roles, choose_columns
from jaxreg.tables.design.encode import Column
from jaxreg.tables.design.factor import Factor, Values, bare_values, without
from jaxreg.tables.design.formula import Formula, explaining
from jaxreg.tables.design.matrix import MAX_CELLS, Matrix, numbered, weights_of
from jaxreg.tables.design.own import own_column
from jaxreg.tables.design.selection import MAX_INDICATORS, Design
from jaxreg.tables.reading.opening import open_table
from jaxreg.tables.reading.table import Format, Table


@dataclass(frozen=True)
class Transform:
    """The right side of a fitted formula."""

    formula: str
    spec: Any
    factors: list[Factor]
    intercept: bool

    def __call__(self, columns: list[Column], cells: list[pd.Series], table: Table) -> np.ndarray:
        if mixing := [f.text for f in self.factors if f.code and not f.code.is_row_by_row]:
            raise JaxregError(
                f"the term {mixing[0]!r} depends on other rows than its own, or may, so new rows "
                "could change its meaning; use center() or scale(), or make it a column first"
            )
        read = {column.key: each for column, each in zip(columns, cells)}
        n_rows = len(cells[0] if cells else next(table.chunks()))
        values = _of_code(self.formula, self.factors, read, n_rows)
        values |= _of_names(self.factors, columns, read, table)
        rows = without([gap for each in values.values() for gap in each.gaps.values()], n_rows)
        for factor in self.factors:
            factor.check_finite(values[factor.text], read, rows, table)
        X = np.full((n_rows, len(self.spec.column_names)), np.nan)
        if rows.any():
            X[rows] = _cross(self.formula, self.spec, values, rows)
        return X[:, self.intercept :]


def formula_matrix(data: Any, formula: Formula, roles: Roles, form: Format) -> Matrix:
    design, sides, factors = _design(data, formula, roles, form)
    (part,), keys = design.parts(), [column.key for column in design.columns]
    read = dict(zip(keys, [part.y, *part.values]))
    values = _of_code(formula.text, factors, read, len(part.y))
    design.gaps = {name: gap for each in values.values() for name, gap in each.gaps.items()}
    design.find_levels()
    columns = {column.key: column for column in design.columns}
    if lost := [read[key].name for key in keys if key not in columns]:
        raise JaxregError(f"take {lost[0]!r} out of the formula: {design.left_out[lost[0]]}")

    ((_, rows),) = design.judged()
    usable = part.take(rows)
    in_use = {key: cells.where(rows) for key, cells in read.items()}  # others may have other levels
    values |= _of_names(factors, design.columns, in_use, design.table)
    for factor in factors:
        factor.check_finite(values[factor.text], read, rows, design.table)
    _check_size(sides[1], values, design.tally.n_rows)
    y, X = (_cross(formula.text, _looked_up(side), values, rows) for side in sides)
    target, intercept = factors[0].text, "1" in map(str, sides[1])  # which formulaic puts first
    if y.model_spec.column_names != (target,):
        raise JaxregError(f"the target {target} must be one column of numbers")
    terms = _tidy(X.model_spec.column_names[intercept:])
    if not (terms or intercept):
        raise JaxregError(f"the formula {formula.text!r} has nothing to fit")

    dtypes = {f.text: design.dtype_of(columns[f.inputs[f.text]]) for f in factors if not f.code}
    right = [factor for factor in factors if factor.text in _factors(sides[1:])]
    return Matrix(
        design=design,
        target=target,
        terms=terms,
        intercept=intercept,
        dtypes=[dtypes.get(term) for term in [*terms, target]],
        features=list({key: columns[key] for f in right for key in f.inputs.values()}.values()),
        encode=Transform(formula.text, X.model_spec, right, intercept),
        rows=Rows(np.array(X, float)[:, intercept:], np.array(y, float)[:, 0], weights_of(usable)),
        index=usable.y.index,
        clusters=numbered(usable.clusters, design),
    )


def _design(data: Any, formula: Formula, roles: Roles, form: Format) -> tuple[Design, Any, list]:
    """Also the two sides, and their factors, of which the target is the first."""
    labels = [*formula.labels, *roles.labels]
    table = open_table(data, [*formula.mentioned, *roles.names], form, labels)
    named = formula.named_columns(table.names)
    position = dict(zip(named, table.find(named)))
    ((target, is_code),) = _factors(formula.sides([])[:1]).items()
    in_target = [name for name in Code(target).names if name in position] if is_code else [target]
    if not in_target:
        raise JaxregError(f"the target of {formula.text!r} names no column")

    # A dot stands for the other columns that can serve, in the formula's spelling if it has one.
    names = {i: name or f"column {i + 1}" for i, name in enumerate(table.names)}
    names |= {i: name for name, i in position.items()}
    taken = table.find([*roles.names, *in_target])
    others = {name: i for i, name in names.items() if i not in taken}
    bare = [name for name, code in _factors(formula.sides([*others])[1:]).items() if not code]
    chosen = choose_columns(
        table,
        roles._replace(target=None if is_code else target),
        form,
        asked=[position[name] for name in bare if name in position],
        implied=[others[name] for name in bare if name not in position],
        in_code=position.values(),
    )
    plain = {c.position: c for c in [chosen.roles.target, *chosen.features] if c}
    sides = formula.sides([name for name, i in others.items() if i in plain or name in position])

    columns: dict[Any, Column] = {}
    inputs: dict[str, Column]
    factors = []
    for text, is_code in _factors(sides).items():
        if code := Code(text) if is_code else None:
            known = [name for name in code.names if name in position]
            inputs = {n: own_column(chosen.survey, position[n], n == code.label) for n in known}
        else:
            inputs = {text: plain[(others | position)[text]]}
        columns |= {column.key: column for column in inputs.values()}
        factors.append(Factor(text, code, {name: column.key for name, column in inputs.items()}))
    first, *features = columns.values()
    chosen = chosen._replace(roles=chosen.roles._replace(target=first), features=features)
    return Design(chosen, intercept=True), sides, factors


def _factors(sides: Sequence[Any]) -> dict[str, bool]:
    """The text of each, and whether it is code."""
    methods = {f.expr: f.eval_method.value for side in sides for term in side for f in term.factors}
    return {text: method == "python" for text, method in methods.items() if method != "literal"}


def _of_code(formula: str, factors: list[Factor], read: dict, n_rows: int) -> dict[str, Values]:
    has_dates = any(cells.dtype.kind == "M" for cells in read.values())
    hint = "; for a date as a number, write days(x)" if has_dates else ""
    with explaining(formula, hint), warnings.catch_warnings(action="ignore"):
        return {f.text: f.evaluate(f.code, read, n_rows) for f in factors if f.code}


def _of_names(factors: list[Factor], columns: list[Column], read: dict, table: Table) -> dict:
    by_key = {column.key: column for column in columns}
    keys = {factor.text: factor.inputs[factor.text] for factor in factors if not factor.code}
    return {name: bare_values(by_key[key], read[key], table) for name, key in keys.items()}


def _looked_up(side: Any) -> Any:
    """The same terms, of factors whose values are given."""
    from formulaic import SimpleFormula
    from formulaic.parser.types import Factor as Given
    from formulaic.parser.types import Term

    def given(factor: Any) -> Any:
        return (
            Given(factor.expr, eval_method="lookup")
            if factor.eval_method.value == "python"
            else factor
        )

    return SimpleFormula([Term(map(given, term.factors)) for term in side])


def _cross(formula: str, side: Any, values: dict[str, Values], rows: np.ndarray) -> Any:
    from formulaic.errors import DataMismatchWarning

    given = {name: each.on(rows) for name, each in values.items()}
    with explaining(formula), warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", DataMismatchWarning)
        try:
            frame = pd.DataFrame(index=range(rows.sum()))
            return side.get_model_matrix(frame, context=given, output="numpy", na_action="ignore")
        except DataMismatchWarning as warning:  # formulaic would count it as the base level
            levels = re.search("{(.*)}", str(warning).replace("np.float64", ""))
            raise JaxregError(
                f"in the formula {formula!r}, C() meets a level that was not in the fitted rows, "
                f"or is not among its levels: {levels[1] if levels else warning}"
            ) from None


def _check_size(side: Any, values: dict[str, Values], n_rows: int) -> None:
    """An interaction has the product of its factors' levels, so count before computing."""
    single = {name: each for name, each in values.items() if each.columns.ndim == 1}
    levels = {
        n: v.columns.nunique()
        for n, v in single.items()
        if v.metadata or v.columns.dtype.kind == "O"
    }
    widths = {str(term): math.prod(levels.get(f.expr, 1) for f in term.factors) for term in side}
    count = sum(width for width in widths.values() if width > 1)
    if count > MAX_INDICATORS or count * n_rows > MAX_CELLS:
        widest = max(widths, key=widths.__getitem__)
        raise JaxregError(
            f"the term {widest} has {widths[widest]:,} levels, and the limits are "
            f"{MAX_INDICATORS:,} in all and {MAX_CELLS:,} cells; take it out of the formula"
        )


def _tidy(terms: Sequence[str]) -> list[str]:
    """Integers are read as floats, so that powers cannot overflow, but the level 2.0 is 2."""
    tidied = [re.sub(r"(\)\[(?:\w\.)?-?\d+)\.0\]", r"\1]", term) for term in terms]
    return tidied if len(set(tidied)) == len(terms) else list(terms)
