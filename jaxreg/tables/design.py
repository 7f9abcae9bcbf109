"""Choose the rows to fit, and deliver them as numbers."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.linalg.rows import Rows, join
from jaxreg.tables import refusals
from jaxreg.tables.columns import ONE_LEVEL, check_spellings, choose_columns, in_order
from jaxreg.tables.encode import Column, encode
from jaxreg.tables.files.cells import Reading
from jaxreg.tables.files.table import Format, rows_in_a_chunk
from jaxreg.tables.files.totals import Row, TotalsFinder

MAX_INDICATORS = 5_000  # columns made from levels, in all
MAX_CELLS = 500_000_000  # in a matrix that is held whole and has indicators: 4 GB


@dataclass
class Tally:
    """How many rows were fitted, and why the others were not."""

    n_rows: int = 0
    n_missing: int = 0
    n_zero_weight: int = 0
    missing_in: Counter[str] = field(default_factory=Counter)


class Design:
    """A table, surveyed and ready to be turned into `X`, `y` and `weights`."""

    def __init__(
        self, data: Any, target: Any, features: Any, weights: Any, intercept: bool, form: Format
    ):
        if np.ndim(target):
            raise JaxregError("target must be the name of a column; least_squares takes arrays")
        weights_name = weights if isinstance(weights, str) else None
        columns = choose_columns(data, target, features, weights_name, form)
        self.form, self.survey, self.table = form, columns.survey, columns.survey.table
        self.target, self.features = columns.target, columns.features
        self.left_out = columns.left_out
        self.weights = columns.weights or self._align(weights)
        self.dropped_totals = self._find_totals() if form.totals == "drop" else []
        self._find_levels(intercept)
        if not self.features:
            reasons = [f"; {name!r} is left out ({why})" for name, why in self.left_out.items()]
            raise JaxregError("there is no feature to fit on" + "".join(reasons))
        self.terms = [term for feature in self.features for term in feature.terms]
        typed = {} if self.table.first_line else next(self.table.chunks()).dtypes
        self.target_dtype = typed.get(self.target.position)
        self.dtypes = [  # these tell the precision, which text does not have
            typed.get(feature.position) if feature.reading.kind == "number" else None
            for feature in self.features
            for _ in feature.terms
        ]

    def load(self) -> tuple[Rows, pd.Index]:
        """All the usable rows, and their index."""
        widest = max(self.features, key=lambda feature: len(feature.levels))
        if widest.levels and self.tally.n_rows * len(self.terms) > MAX_CELLS:
            raise JaxregError(
                f"with the {len(widest.levels):,} levels of column {widest.name!r}, the matrix "
                f"is over the limit of {MAX_CELLS:,} cells; name it in the exclude option, or "
                "fit a file with the stream option"
            )
        blocks, indexes = zip(*self.blocks())
        return join(blocks), indexes[0].append(list(indexes[1:]))

    def blocks(self) -> Iterator[tuple[Rows, pd.Index]]:
        """The usable rows, a few at a time. It makes the `tally` as it goes."""
        size = rows_in_a_chunk(len(self.terms))
        for y, weights, values in self._usable():
            for start in range(0, len(y), size):
                part = np.s_[start : start + size]
                X = encode(self.features, [column.iloc[part] for column in values], self.table)
                own_weights = None if weights is None else weights.to_numpy()[part]
                yield Rows(X, y.to_numpy()[part], own_weights), y.index[part]

    def _usable(self) -> Iterator[tuple[pd.Series, pd.Series | None, list[pd.Series]]]:
        self.tally = tally = Tally()
        columns, totals = [self.target, *self.features], self._totals_finder(lenient=False)
        for chunk, weights in self._chunks():
            y, *values = read = [column.read(chunk, self.table) for column in columns]
            if self.form.totals is None:
                summed = [v for c, v in zip(columns, read) if self._may_be_summed(c)]
                totals.add(chunk, [column.to_numpy() for column in summed])
            complete = np.ones(len(chunk), bool)
            for column in {c.name: c for c in [*read, weights] if c is not None}.values():
                if column.hasnans:
                    complete &= column.notna().to_numpy()
                    tally.missing_in[column.name] += int(column.isna().sum())
            keep = complete if weights is None else complete & (weights > 0).to_numpy()
            tally.n_rows += int(keep.sum())
            tally.n_missing += int((~complete).sum())
            tally.n_zero_weight += int((complete & ~keep).sum())
            yield y[keep], None if weights is None else weights[keep], [v[keep] for v in values]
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

    def _chunks(self) -> Iterator[tuple[pd.DataFrame, pd.Series | None]]:
        """The table's chunks less any totals that are dropped, each with its weights."""
        seen, dropped = 0, [row.position for row in self.dropped_totals]
        for chunk in self.table.chunks():
            kept = ~np.isin(np.arange(seen, seen + len(chunk)), dropped) if dropped else np.s_[:]
            seen += len(chunk)
            yield chunk.iloc[kept], self._read_weights(chunk, kept)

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

    def _align(self, weights: Any) -> pd.Series | None:
        """Weights that were given apart from the table, in the order of its rows."""
        if weights is None:
            return None
        if self.table.streamed:
            raise JaxregError(
                "weights must be a column's name when a file is read in chunks; or set stream=False"
            )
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

    def _read_weights(self, chunk: pd.DataFrame, kept: Any) -> pd.Series | None:
        column = self.weights
        if column is None:
            return None
        if isinstance(column, pd.Series):
            chunk, column = column.to_frame(0), Column("weights", 0, Reading("number"))
        weights = column.read(chunk.iloc[kept], self.table)
        if (weights < 0).any():
            row = self.table.locate((weights < 0).idxmax())
            raise JaxregError(f"column {column.name!r}, {row}: weights must not be negative")
        return weights

    def _find_levels(self, intercept: bool) -> None:
        """Give each text column the levels of the usable rows, wherever they first occur."""
        found = self._levels_in_usable_rows()
        has_base = intercept  # with no intercept to stand for it, one base level needs its own term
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
            self._find_levels(intercept)  # the rows that its gaps cost are back

    def _levels_in_usable_rows(self) -> dict[int, set[str]]:
        found: dict[int, set[str]] = {
            i: set() for i, feature in enumerate(self.features) if feature.reading.kind == "text"
        }
        for _, _, values in self._usable() if found else ():
            for i, levels in found.items():
                levels.update(values[i].unique())
            if sum(map(len, found.values())) > MAX_INDICATORS:
                i = max(found, key=lambda i: len(found[i]))
                raise JaxregError(
                    f"column {self.features[i].name!r} has at least {len(found[i]):,} levels, and "
                    f"the limit is {MAX_INDICATORS:,} for all text columns; name it in the exclude "
                    "option"
                )
        return found
