"""Choose the columns and the rows to fit."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.linalg.rows import Rows, join
from jaxreg.tables.encode import Column, encode
from jaxreg.tables.files.cells import Reading
from jaxreg.tables.files.read import CHUNK_CELLS, Format, open_table
from jaxreg.tables.files.survey import Survey
from jaxreg.tables.files.totals import TotalsRow
from jaxreg.tables.names import loosely

MAX_INDICATORS = 5_000  # columns made from levels, in all
MAX_CELLS = 500_000_000  # in a matrix that is held whole and has indicators: 4 GB


class Design:
    """A table, surveyed and ready to be turned into `X`, `y` and `weights`."""

    def __init__(
        self, data: Any, target: Any, features: Any, weights: Any, intercept: bool, form: Format
    ):
        features, categorical = _as_list(features), _as_list(form.categorical) or []
        self.form = form = replace(form, categorical=categorical)
        if np.ndim(target):
            raise JaxregError("target must be the name of a column; least_squares takes arrays")
        named = [target] + [weights] * isinstance(weights, str)
        self.table = table = open_table(data, named + (features or []), form)
        taken = table.find(named)
        chosen = [p for p in range(len(table.names)) if p not in taken]
        if features is not None:
            chosen = list(dict.fromkeys(table.find(features)))
        if taken[0] in chosen:
            raise JaxregError(f"the target {table.names[taken[0]]!r} cannot also be a feature")
        as_levels = set(table.find(categorical)) - set(taken)
        survey = Survey(table, form, {*taken, *chosen}, as_levels)
        self._labelled = any(evidence.kind == "text" for evidence in survey.columns)

        self.target, *weight_column = (_numeric_column(survey, p) for p in taken)
        self._weights = weight_column[0] if weight_column else self._align(weights)
        self.left_out: dict[str, str] = {}
        self.features: list[Column] = []
        for position in chosen:
            name, evidence = table.names[position], survey.columns[position]
            if evidence.kind == "empty" and features is not None:
                raise JaxregError(f"column {name!r} is empty")
            if features is None and (reason := _why_not(survey, position, as_levels)):
                self.left_out[name if name.strip() else f"column {position + 1}"] = reason
            else:
                self.features.append(Column(name, position, survey.reading(position)))
        table.find([feature.name for feature in self.features])  # no name twice
        self._find_levels(survey, intercept, as_levels)
        if not self.features:
            reasons = "".join(
                f"; {name!r} is left out ({why})" for name, why in self.left_out.items()
            )
            raise JaxregError(f"there is no feature to fit on{reasons}")
        self.terms = [term for feature in self.features for term in feature.terms]
        typed = {} if table.first_line else next(table.chunks()).dtypes  # text has no precision
        self.dtypes = [
            typed.get(feature.position) if feature.reading.kind == "number" else None
            for feature in self.features
            for _ in feature.terms
        ]

    def load(self) -> tuple[Rows, pd.Index]:
        """All the usable rows, and their index."""
        widest = max(self.features, key=lambda feature: len(feature.levels))
        if widest.levels and self.n_rows * len(self.terms) > MAX_CELLS:
            raise JaxregError(
                f"with the {len(widest.levels):,} levels of column {widest.name!r}, the matrix "
                f"is over the limit of {MAX_CELLS:,} cells; leave it out, or stream from a file"
            )
        blocks, indexes = zip(*self.blocks())
        return join(blocks), indexes[0].append(list(indexes[1:]))

    def blocks(self) -> Iterator[tuple[Rows, pd.Index]]:
        """The usable rows, a few at a time. It counts them, and the others, as it goes."""
        size = CHUNK_CELLS // len(self.terms) + 1
        for y, weights, values in self._usable():
            for start in range(0, len(y), size):
                part = np.s_[start : start + size]
                X = encode(self.features, [column.iloc[part] for column in values], self.table)
                yield (
                    Rows(X, y.to_numpy()[part], None if weights is None else weights[part]),
                    y.index[part],
                )

    def _usable(self) -> Iterator[tuple[pd.Series, np.ndarray | None, list[pd.Series]]]:
        self.n_rows = self.n_missing = self.n_zero_weight = 0
        self.missing_in: set[str] = set()
        numeric = [f.reading.kind == "number" for f in (self.target, *self.features)]
        totals = TotalsRow(self.table, self._labelled)
        for chunk in self.table.chunks():
            y, weights = self.target.read(chunk, self.table), self._read_weights(chunk)
            values = [feature.read(chunk, self.table) for feature in self.features]
            complete = ~np.isnan(weights if weights is not None else y.to_numpy())
            for feature, column in zip((self.target, *self.features), (y, *values)):
                if column.hasnans:
                    complete &= column.notna().to_numpy()
                    self.missing_in.add(feature.name)
            totals.add(chunk, list(itertools.compress((y, *values), numeric)))
            keep = complete if weights is None else complete & (weights > 0)
            self.n_rows += int(keep.sum())
            self.n_missing += int((~complete).sum())
            self.n_zero_weight += int((complete & ~keep).sum())
            yield (
                y[keep],
                None if weights is None else weights[keep],
                [column[keep] for column in values],
            )
        totals.check()
        if not self.n_rows:
            raise JaxregError(
                f"no rows are left to fit: {self.n_missing} have a missing value, "
                f"and {self.n_zero_weight} have weight 0"
            )

    def _align(self, weights: Any) -> pd.Series | None:
        """Weights that were given apart from the table, in the order of its rows."""
        if weights is None:
            return None
        if self.table.streamed:
            raise JaxregError("weights must be a column's name when a file is read in chunks")
        index = next(self.table.chunks()).index
        if not isinstance(weights, pd.Series):
            if np.shape(weights) != (len(index),):
                raise JaxregError(
                    "weights must be a column's name, or hold one number for each row"
                )
            return pd.Series(np.asarray(weights), index)
        if weights.index.equals(index):
            return weights
        if not (weights.index.is_unique and index.is_unique and index.isin(weights.index).all()):
            raise JaxregError("weights has another index than the data; align them first")
        return weights.reindex(index)

    def _read_weights(self, chunk: pd.DataFrame) -> np.ndarray | None:
        column = self._weights
        if column is None:
            return None
        if isinstance(column, pd.Series):
            chunk, column = column.to_frame(0), Column("weights", 0, Reading("number"))
        weights = column.read(chunk, self.table)
        if (weights < 0).any():
            row = self.table.locate((weights < 0).idxmax())
            raise JaxregError(f"column {column.name!r}, {row}: weights must not be negative")
        return weights.to_numpy()

    def _find_levels(self, survey: Survey, intercept: bool, as_levels: set[int]) -> None:
        """Give each text column the levels of the usable rows, wherever they first occur."""
        found: dict[int, set[str]] = {
            i: set() for i, f in enumerate(self.features) if f.reading.kind == "text"
        }
        for _, _, values in self._usable() if found else ():
            for i, levels in found.items():
                levels.update(values[i].unique())
            if sum(map(len, found.values())) > MAX_INDICATORS:
                i = max(found, key=lambda i: len(found[i]))
                raise JaxregError(
                    f"column {self.features[i].name!r} has at least {len(found[i]):,} levels, "
                    f"and the limit is {MAX_INDICATORS:,} for all text columns; leave it out"
                )
        has_base = intercept  # with no intercept to stand for it, one base level needs its own term
        for i, levels in found.items():
            feature = self.features[i]
            if feature.position not in as_levels:
                _check_spellings(feature.name, levels)
            self.features[i] = replace(
                feature,
                levels=_in_order(levels, survey.columns[feature.position].order),
                has_base=has_base,
            )
            has_base = True
        self.left_out |= {f.name: "it has only one level" for f in self.features if not f.terms}


def _as_list(names: Any) -> list[Any] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)


def _numeric_column(survey: Survey, position: int) -> Column:
    name, reading = survey.table.names[position], survey.reading(position)
    if reading.kind == "empty":
        raise JaxregError(f"column {name!r} has no values; does the table have no rows?")
    if reading.kind == "text":
        cell = survey.columns[position].counts.index[0]
        raise JaxregError(f"column {name!r} must hold numbers, and {cell!r} is not a number")
    return Column(name, position, reading)


def _why_not(survey: Survey, position: int, as_levels: set[int]) -> str | None:
    """Why a column is no feature by default."""
    evidence = survey.columns[position]
    if evidence.kind == "empty":
        return "it is empty"
    if re.fullmatch(r"\s*|Unnamed: \d+(\.\d+)?", survey.table.names[position]):
        return "it has no name, like an index"
    if evidence.kind == "text" and evidence.labels_rows and position not in as_levels:
        return "its text only labels rows"
    if evidence.kind == "text" and len(evidence.counts) == 1:  # before its gaps cost any rows
        return "it has only one level"
    return None


def _check_spellings(name: str, levels: set[str]) -> None:
    seen: dict[str, str] = {}
    for level in sorted(levels):
        if (twin := seen.setdefault(loosely(level).rstrip("."), level)) != level:
            raise JaxregError(
                f"column {name!r} has both {twin!r} and {level!r}; spell them alike, "
                "or name the column in the categorical option to keep them apart"
            )


def _in_order(levels: set[str], order: list[str]) -> tuple[str, ...]:
    if levels <= set(order):
        return tuple(level for level in order if level in levels)
    ordered: Sequence[str] = sorted(levels)
    if pd.to_numeric(pd.Series(ordered), errors="coerce").notna().all():
        ordered = sorted(ordered, key=float)
    return tuple(ordered)
