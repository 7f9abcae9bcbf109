"""Choose a table's columns, and the levels of those that are text."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.encode import Column
from jaxreg.tables.files.opening import open_table
from jaxreg.tables.files.survey import Survey
from jaxreg.tables.files.table import Format
from jaxreg.tables.names import as_list, find_columns, loosely

ONE_LEVEL = "it has only one level"
_CANNOT_SERVE = {
    "empty": "it is empty",
    "other": "it holds neither real numbers, dates nor text; for levels, name it in the "
    "categorical option",
}


class Columns(NamedTuple):
    survey: Survey
    target: Column
    weights: Column | None
    features: list[Column]
    left_out: dict[str, str]  # the columns that are no feature, and why


def choose_columns(
    data: Any, target: Any, features: Any, weights: str | None, form: Format
) -> Columns:
    roles = [target] if weights is None else [target, weights]
    table = open_table(data, [*roles, *as_list(features)], form)
    taken = table.find(roles)
    excluded = _positions(form.exclude, table.names, table.hint)
    if clash := excluded & set(taken):
        raise JaxregError(f"column {table.names[min(clash)]!r} is needed, and cannot be excluded")
    if features is None:
        chosen = [i for i in range(len(table.names)) if i not in taken]
    else:
        chosen = list(dict.fromkeys(table.find(as_list(features))))
    if taken[0] in chosen:
        raise JaxregError(f"the target {table.names[taken[0]]!r} cannot also be a feature")
    as_levels = set(table.find(form.categorical)) - set(taken)
    survey = Survey(table, form, {*taken, *chosen} - excluded, as_levels)

    target_column, *weight_columns = (_numeric_column(survey, position) for position in taken)
    kept, left_out = [], {}
    for position in chosen:
        name = table.names[position]
        reason = "it was excluded" if position in excluded else None
        reason = reason or _why_not(survey, position, is_asked_for=features is not None)
        if reason:
            left_out[name if name.strip() else f"column {position + 1}"] = reason
        else:
            kept.append(Column(name, position, survey.reading(position), is_optional=True))
    table.find([feature.name for feature in kept])  # no name twice
    return Columns(survey, target_column, next(iter(weight_columns), None), kept, left_out)


def _positions(wanted: Sequence[object], names: list[str], hint: str) -> set[int]:
    """Of every column that has one of these names, even if several share it."""
    distinct = list(dict.fromkeys(names))
    found = {distinct[i] for i in find_columns(wanted, distinct, hint)}
    return {i for i, name in enumerate(names) if name in found}


def _numeric_column(survey: Survey, position: int) -> Column:
    name, evidence = survey.table.names[position], survey.columns[position]
    if evidence.kind == "empty":
        raise JaxregError(f"column {name!r} has no values; does the table have no rows?")
    if evidence.kind == "text":
        cell = evidence.counts.index[0]
        raise JaxregError(f"column {name!r} must hold numbers, and {cell!r} is not a number")
    if evidence.kind == "other":
        raise JaxregError(f"column {name!r} must hold real numbers")
    return Column(name, position, survey.reading(position))


def _why_not(survey: Survey, position: int, is_asked_for: bool) -> str | None:
    name, evidence = survey.table.names[position], survey.columns[position]
    reason = _CANNOT_SERVE.get(evidence.kind)
    if reason and is_asked_for:
        raise JaxregError(f"column {name!r} cannot be a feature: {reason}")
    if reason or is_asked_for:
        return reason
    if re.fullmatch(r"\s*|Unnamed: \d+(\.\d+)?", name):
        return "it has no name, like an index"
    if evidence.kind != "text":
        return None
    if len(evidence.counts) == 1:  # before its gaps cost any rows
        return ONE_LEVEL
    if evidence.as_levels:
        return None
    if not any(map(str.isalnum, name + "".join(evidence.text))):
        return "its name and its cells are only punctuation"
    return "its text only labels rows" if evidence.labels_rows else None


def check_spellings(name: str, levels: Collection[str]) -> None:
    seen: dict[str, str] = {}
    for level in sorted(levels):
        if (twin := seen.setdefault(loosely(level).rstrip("."), level)) != level:
            raise JaxregError(
                f"column {name!r} has both {twin!r} and {level!r}; spell them alike, "
                "or name the column in the categorical option to keep them apart"
            )


def in_order(levels: set[str], order: list[str]) -> tuple[str, ...]:
    if levels <= set(order):
        return tuple(level for level in order if level in levels)
    ordered = sorted(levels)
    if pd.to_numeric(pd.Series(ordered), errors="coerce").notna().all():
        ordered = sorted(ordered, key=float)
    return tuple(ordered)
