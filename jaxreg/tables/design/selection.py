"""Choose the rows to fit, and the levels that their text has."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.design import refusals
from jaxreg.tables.design.columns import ONE_LEVEL, Columns, check_spellings, in_order
from jaxreg.tables.design.encode import Column
from jaxreg.tables.reading.cells import Reading
from jaxreg.tables.reading.totals import Row, TotalsFinder

MAX_INDICATORS = 5_000  # columns made from levels, in all
LABELS = Reading("text", missing=frozenset({""}))


@dataclass
class Tally:
    """How many rows were fitted, and why the others were not."""

    n_rows: int = 0
    n_missing: int = 0
    n_zero_weight: int = 0
    missing_in: Counter[str] = field(default_factory=Counter)
    log_weights: float = 0  # their sum, for the likelihood


class Part(NamedTuple):
    """Some of the rows, as they were read."""

    y: pd.Series
    weights: pd.Series | None
    clusters: pd.Series | None
    values: list[pd.Series]  # of each feature

    def take(self, rows: Any) -> "Part":
        y, weights, clusters = (None if c is None else c.iloc[rows] for c in self[:3])
        return Part(y, weights, clusters, [column.iloc[rows] for column in self.values])


class Design:
    """A table's chosen columns, with the levels that their usable rows have."""

    def __init__(self, columns: Columns, intercept: bool):
        self.survey = columns.survey
        self.table, self.form = self.survey.table, self.survey.form
        self.target, self.features = columns.roles.target, columns.features
        self.left_out, self.intercept = columns.left_out, intercept
        self.weights = self._align("weights", columns.roles.weights)
        self.cluster = self._align("cluster", columns.roles.cluster)
        self.dropped_totals = self._find_totals() if self.form.totals == "drop" else []
        self._find_levels()

    def dtype_of(self, column: Column) -> Any:
        """It tells the precision of a column of numbers. Text has none."""
        return self._dtypes.get(column.position) if column.reading.kind == "number" else None

    @cached_property
    def _dtypes(self) -> Any:
        return {} if self.table.first_line else next(self.table.chunks()).dtypes

    def usable(self) -> Iterator[Part]:
        """The rows that can be fitted, by chunks. It makes the `tally` as it goes."""
        self.tally = tally = Tally()
        totals = self._totals_finder(lenient=False)
        for chunk, part in self._parts():
            if self.form.totals is None:
                read = zip([self.target, *self.features], [part.y, *part.values])
                totals.add(chunk, [v.to_numpy() for c, v in read if self._may_be_summed(c)])
            complete = np.ones(len(chunk), bool)
            columns = [part.y, *part.values, part.weights, part.clusters]
            for column in {c.name: c for c in columns if c is not None}.values():
                if column.hasnans:
                    complete &= column.notna().to_numpy()
                    tally.missing_in[column.name] += int(column.isna().sum())
            keep = complete if part.weights is None else complete & (part.weights > 0).to_numpy()
            tally.n_rows += int(keep.sum())
            tally.n_missing += int((~complete).sum())
            tally.n_zero_weight += int((complete & ~keep).sum())
            if part.weights is not None:
                tally.log_weights += np.log(part.weights[keep]).sum()
            yield part if keep.all() else part.take(keep)
        if found := totals.rows():
            raise refusals.totals([self.table.locate(row.name) for row in found])
        if not tally.n_rows:
            with_marks = [f.name for f in self.features if self._loses_rows_to_a_word(f)]
            raise refusals.no_rows(
                n_missing=tally.n_missing,
                n_zero_weight=tally.n_zero_weight,
                missing_in=dict(tally.missing_in.most_common()),
                features=[feature.name for feature in self.features],
                with_marks=with_marks,
            )

    def _loses_rows_to_a_word(self, feature: Column) -> bool:
        marks = self.survey.columns[feature.position].marks
        return feature.reading.kind == "text" and bool(marks & feature.reading.missing)

    def _parts(self) -> Iterator[tuple[pd.DataFrame, Part]]:
        """The table's chunks less any totals that are dropped, each with what it holds."""
        seen, dropped = 0, [row.position for row in self.dropped_totals]
        for chunk in self.table.chunks():
            kept = ~np.isin(np.arange(seen, seen + len(chunk)), dropped) if dropped else np.s_[:]
            seen += len(chunk)
            chunk = chunk.iloc[kept]
            part = Part(
                y=self.target.read(chunk, self.table),
                weights=self._read(self.weights, Reading("number"), chunk, kept),
                clusters=self._read(self.cluster, LABELS, chunk, kept),
                values=[feature.read(chunk, self.table) for feature in self.features],
            )
            if part.weights is not None and (negative := part.weights < 0).any():
                place = f"column {part.weights.name!r}, {self.table.locate(negative.idxmax())}"
                raise JaxregError(f"{place}: weights must not be negative")
            yield chunk, part

    def _read(self, source: Any, reading: Reading, chunk: pd.DataFrame, kept: Any) -> Any:
        """A column of the chunk, or the values that were given apart, which `reading` is for."""
        if isinstance(source, pd.Series):
            chunk, source = source.iloc[kept].to_frame(0), Column(source.name, 0, reading)
        return None if source is None else source.read(chunk, self.table)

    def _may_be_summed(self, column: Column) -> bool:
        return column is self.target or column.reading.kind == "number"

    def _totals_finder(self, lenient: bool) -> TotalsFinder:
        columns = [self.target, *self.features]
        return TotalsFinder(
            width=sum(map(self._may_be_summed, columns)),
            text=[i for i, evidence in enumerate(self.survey.columns) if evidence.kind == "text"],
            others=[c.position for c in columns if lenient and c.reading.kind != "text"],
            is_file=self.table.first_line is not None,
        )

    def _find_totals(self) -> list[Row]:
        """By a pass of its own, in which a label among numbers is no error."""
        totals = self._totals_finder(lenient=True)
        summed = list(filter(self._may_be_summed, [self.target, *self.features]))
        for chunk in self.table.chunks():
            totals.add(chunk, [c.reading.values(chunk[c.position])[0] for c in summed])
        return totals.rows()

    def _align(self, name: str, given: Any) -> Any:
        """Put values that were given apart from the table in the order of its rows."""
        if given is None or isinstance(given, Column):
            return given
        if self.table.streamed:
            raise JaxregError(
                f"{name} must be a column's name when a file is read in chunks; or set stream=False"
            )
        index = next(self.table.chunks()).index
        if not isinstance(given, pd.Series):
            if np.shape(given) != (len(index),):
                raise JaxregError(f"{name} must be a column's name, or hold one value for each row")
            return pd.Series(np.asarray(given), index, name=name)
        if given.index.equals(index):
            return given.rename(name)
        if not (given.index.is_unique and index.is_unique and index.isin(given.index).all()):
            raise JaxregError(f"{name} has another index than the data; align them first")
        return given.reindex(index).rename(name)

    def _find_levels(self) -> None:
        """Give each text column the levels of the usable rows, wherever they first occur."""
        found = self._levels_in_usable_rows()
        has_base = self.intercept  # with none to stand for it, one base level needs its own term
        features = list(self.features)
        for i, levels in found.items():
            evidence = self.survey.columns[features[i].position]
            if not evidence.as_levels:
                check_spellings(features[i].name, levels)
            ordered = in_order(levels, evidence.order)
            features[i] = replace(features[i], levels=ordered, has_base=has_base)
            has_base = True
        idle = [feature for feature in features if not feature.terms]
        self.left_out |= {feature.name: ONE_LEVEL for feature in idle}
        self.features = [feature for feature in features if feature.terms]
        if any(self.tally.missing_in[feature.name] for feature in idle):
            self._find_levels()  # the rows that its gaps cost are back

    def _levels_in_usable_rows(self) -> dict[int, set[str]]:
        found: dict[int, set[str]] = {
            i: set() for i, feature in enumerate(self.features) if feature.reading.kind == "text"
        }
        for part in self.usable() if found else ():
            for i, levels in found.items():
                levels.update(part.values[i].unique())
            if sum(map(len, found.values())) > MAX_INDICATORS:
                i = max(found, key=lambda i: len(found[i]))
                raise JaxregError(
                    f"column {self.features[i].name!r} has at least {len(found[i]):,} levels, and "
                    f"the limit is {MAX_INDICATORS:,} for all text columns; name it in the exclude "
                    "option"
                )
        return found
