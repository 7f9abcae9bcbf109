"""Choose the rows to fit, and the levels that their text has."""

from collections import Counter
from collections.abc import Iterable, Iterator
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
from jaxreg.tables.reading.totals import Totals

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
    """A table's chosen columns, and those of its rows that can be fitted."""

    def __init__(self, columns: Columns, intercept: bool):
        self.survey = columns.survey
        self.table, self.form = self.survey.table, self.survey.form
        self.target, self.features = columns.roles.target, columns.features
        self.left_out, self.intercept = columns.left_out, intercept
        self.weights = self._align("weights", columns.roles.weights)
        self.cluster = self._align("cluster", columns.roles.cluster)
        self.gaps: dict[str, np.ndarray] = {}  # of a formula's terms, by what to blame
        self.dropped_totals = self._find_totals() if self.form.totals == "drop" else {}
        self._loaded: list[Part] = []

    @property
    def columns(self) -> list[Column]:
        return [self.target, *self.features]

    def dtype_of(self, column: Column) -> Any:
        """It tells the precision of a column of numbers. Text has none."""
        if self.table.first_line or column.reading.kind != "number":
            return None
        return self._first_chunk.dtypes[column.position]

    @cached_property
    def _first_chunk(self) -> pd.DataFrame:
        return next(self.table.chunks())

    def parts(self) -> Iterable[Part]:
        """All rows but the totals, by chunks."""
        if self.table.streamed:
            return self._read_parts()
        self._loaded = self._loaded or list(self._read_parts())
        return self._loaded

    def usable(self) -> Iterator[Part]:
        """The rows that can be fitted, by chunks."""
        return (part if keep.all() else part.take(keep) for part, keep in self.judged())

    def judged(self) -> Iterator[tuple[Part, np.ndarray]]:
        """Each part, and which of its rows can be fitted. It makes the `tally` as it goes."""
        self.tally = tally = Tally()
        for part in self.parts():
            read = zip(self.columns, [part.y, *part.values])
            columns = [*(v for column, v in read if not column.is_own), part.weights, part.clusters]
            gaps = {c.name: c.isna().to_numpy() for c in columns if c is not None and c.hasnans}
            complete = np.ones(len(part.y), bool)
            for name, is_missing in (self.gaps | gaps).items():
                complete &= ~is_missing
                tally.missing_in += {name: int(is_missing.sum())}
            keep = complete if part.weights is None else complete & (part.weights > 0).to_numpy()
            tally.n_rows += int(keep.sum())
            tally.n_missing += int((~complete).sum())
            tally.n_zero_weight += int((complete & ~keep).sum())
            if part.weights is not None:
                tally.log_weights += np.log(part.weights[keep]).sum()
            yield part, keep
        if not tally.n_rows:
            raise refusals.no_rows(tally, [feature.name for feature in self.features])

    def _read_parts(self) -> Iterator[Part]:
        seen, totals = 0, Totals(trusts_labels=self.table.first_line is not None)
        for chunk in self.table.chunks():
            rows, seen = np.arange(seen, seen + len(chunk)), seen + len(chunk)
            kept = ~np.isin(rows, list(self.dropped_totals)) if self.dropped_totals else np.s_[:]
            try:
                part = self._read_part(chunk.iloc[kept], kept)
            except JaxregError:
                self._refuse_totals()  # their label may stand among numbers
                raise
            if self.form.totals is None:
                read = zip(self.columns, [part.y, *part.values])
                totals.add(chunk, {c.position: v.to_numpy() for c, v in read if self._is_summed(c)})
            yield part
        if self.form.totals is None and totals.rows().any():
            self._refuse_totals()

    def _read_part(self, chunk: pd.DataFrame, kept: Any) -> Part:
        part = Part(
            y=self.target.read(chunk, self.table),
            weights=self._read(self.weights, Reading("number"), chunk, kept),
            clusters=self._read(self.cluster, LABELS, chunk, kept),
            values=[feature.read(chunk, self.table) for feature in self.features],
        )
        if part.weights is not None and (negative := part.weights < 0).any():
            place = f"column {part.weights.name!r}, {self.table.locate(negative.idxmax())}"
            raise JaxregError(f"{place}: weights must not be negative")
        return part

    def _read(self, source: Any, reading: Reading, chunk: pd.DataFrame, kept: Any) -> Any:
        """A column of the chunk, or the values that were given apart, which `reading` is for."""
        if isinstance(source, pd.Series):
            chunk, source = source.iloc[kept].to_frame(0), Column(source.name, 0, reading)
        return None if source is None else source.read(chunk, self.table)

    def _is_summed(self, column: Column) -> bool:
        is_number = column.reading.kind == "number"
        is_typed = column.is_own and self.table.first_line is None  # so it may hold anything
        return is_number and (not is_typed or self.dtype_of(column).kind in "iuf")

    def _find_totals(self) -> dict[int, Any]:
        """Their positions and labels, by a pass in which a word among numbers is no error."""
        totals, labels = Totals(trusts_labels=self.table.first_line is not None), []
        summed = list(filter(self._is_summed, self.columns))
        for chunk in self.table.chunks():
            totals.add(chunk, {c.position: c.reading.values(chunk[c.position])[0] for c in summed})
            labels.append(chunk.index)
        index = labels[0].append(labels[1:])
        return {position: index[position] for position in totals.rows().index}

    def _refuse_totals(self) -> None:
        if self.form.totals is None and (found := self._find_totals()):
            raise refusals.totals([self.table.locate(row) for row in found.values()]) from None

    def _align(self, name: str, given: Any) -> Any:
        """Put values that were given apart from the table in the order of its rows."""
        if given is None or isinstance(given, Column):
            return given
        if self.table.streamed:
            raise JaxregError(
                f"{name} must be a column's name when a file is read in chunks; or set stream=False"
            )
        index = self._first_chunk.index
        if not isinstance(given, pd.Series):
            if np.shape(given) != (len(index),):
                raise JaxregError(f"{name} must be a column's name, or hold one value for each row")
            return pd.Series(np.asarray(given), index, name=name)
        if given.index.equals(index):
            return given.rename(name)
        if not (given.index.is_unique and index.is_unique and index.isin(given.index).all()):
            raise JaxregError(f"{name} has another index than the data; align them first")
        return given.reindex(index).rename(name)

    def find_levels(self) -> None:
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
        idle = [feature.name for feature in features if not (feature.terms or feature.is_own)]
        self.features = [feature for feature in features if feature.terms or feature.is_own]
        if idle:  # the rows that its gaps cost are back
            self.left_out |= dict.fromkeys(idle, ONE_LEVEL)
            self._loaded = []
            self.find_levels()

    def _levels_in_usable_rows(self) -> dict[int, set[str]]:
        is_text = [f.reading.kind == "text" and not f.is_own for f in self.features]
        found: dict[int, set[str]] = {i: set() for i in np.flatnonzero(is_text).tolist()}
        for part, keep in self.judged() if found else ():
            for i, levels in found.items():
                levels.update(part.values[i][keep].unique())
            if sum(map(len, found.values())) > MAX_INDICATORS:
                i = max(found, key=lambda i: len(found[i]))
                raise JaxregError(
                    f"column {self.features[i].name!r} has at least {len(found[i]):,} levels, and "
                    f"the limit is {MAX_INDICATORS:,} for all text columns; name it in the exclude "
                    "option"
                )
        return found
