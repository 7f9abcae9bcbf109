"""Choose a table's columns, and the levels of those that are text."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.design.encode import Column
from jaxreg.tables.names import as_list, find_columns, loosely
from jaxreg.tables.reading.cells import Reading
from jaxreg.tables.reading.opening import open_table
from jaxreg.tables.reading.survey import Survey
from jaxreg.tables.reading.table import Format, Table

ONE_LEVEL = "it has only one level"
_CANNOT_SERVE = {
    "empty": "it is empty",
    "other": "it holds neither real numbers, dates nor text; for levels, name it in the "
    "categorical option",
}


class Roles(NamedTuple):
    """The columns that are no features. Weights and clusters may also come apart from the table."""

    target: Any
    weights: Any = None
    cluster: Any = None

    @property
    def names(self) -> list[Any]:
        others = [name for name in (self.weights, self.cluster) if isinstance(name, str)]
        return others if self.target is None else [self.target, *others]

    @property
    def labels(self) -> list[str]:
        return [self.cluster] if isinstance(self.cluster, str) else []


class Columns(NamedTuple):
    survey: Survey
    roles: Roles  # with a `Column` in place of each name
    features: list[Column]
    left_out: dict[str, str]  # the columns that are no feature, and why


def open_columns(data: Any, roles: Roles, features: Any, form: Format) -> Columns:
    if roles.target is None or np.ndim(roles.target):
        raise JaxregError("name the target's column, or give a formula; least_squares takes arrays")
    table = open_table(data, [*roles.names, *as_list(features)], form, roles.labels)
    taken = table.find(roles.names)
    others = [i for i in range(len(table.names)) if i not in taken] if features is None else []
    return choose_columns(table, roles, form, asked=table.find(as_list(features)), implied=others)


def choose_columns(
    table: Table,
    roles: Roles,
    form: Format,
    *,
    asked: list[int],
    implied: list[int],
    in_code: Collection[int] = (),
) -> Columns:
    """The features are those `asked` for, and those of the `implied` that can serve.

    The columns `in_code` of a formula are surveyed too. If its target is code, `roles` has none.
    """
    taken = dict(zip(roles.names, table.find(roles.names)))
    excluded = _positions(form.exclude, table.names, table.hint)
    if clash := excluded & set(taken.values()):
        raise JaxregError(f"column {table.names[min(clash)]!r} is needed, and cannot be excluded")
    if roles.target is not None and taken[roles.target] in asked:
        name = table.names[taken[roles.target]]
        raise JaxregError(f"the target {name!r} cannot also be a feature")
    numeric = {taken[name] for name in roles._replace(cluster=None).names}
    as_levels = set(table.find(form.categorical)) - numeric
    used = {*taken.values(), *asked, *implied, *in_code} - excluded
    survey = Survey(table, form, used, as_levels)

    if roles.target is not None:
        roles = roles._replace(target=_numeric_column(survey, taken[roles.target]))
    if isinstance(roles.weights, str):
        roles = roles._replace(weights=_numeric_column(survey, taken[roles.weights]))
    if isinstance(roles.cluster, str):
        roles = roles._replace(cluster=_label_column(survey, taken[roles.cluster]))
    kept, left_out = [], {}
    for position in dict.fromkeys([*asked, *implied]):
        name = table.names[position]
        reason = "it was excluded" if position in excluded else None
        reason = reason or _why_not(survey, position, is_asked_for=position in asked)
        if reason:
            left_out[name if name.strip() else f"column {position + 1}"] = reason
        else:
            kept.append(Column(name, position, survey.reading(position), is_optional=True))
    table.find([feature.name for feature in kept])  # no name twice
    return Columns(survey, roles, kept, left_out)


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


def _label_column(survey: Survey, position: int) -> Column:
    is_text = survey.columns[position].kind == "text"
    reading = survey.reading(position) if is_text else Reading("text")
    return Column(survey.table.names[position], position, reading)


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
