"""Find rows of totals, which would otherwise be fitted as huge outliers."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxreg.tables.reading.cells import as_text, kind_of_dtype

_SUMS = (
    "(?:grand |sub[- ]?)?totals?|sum|summe|(?:ins)?gesamt|totaal|total[et]|suma|som[am]|somme"
    "|razem|toplam|итого|всего|合計|合计|总计|総計|합계"
)
_AVERAGES = "average|avg|mean|median"
_SURE_LABEL = f"(?:{_SUMS}|{_AVERAGES})[:.]?"
LABEL = f"{_SURE_LABEL}|all|overall|world|.+ (?:sub)?total|(?:sub)?total .+"  # in lower case
_STATISTICS = "min(?:imum)?|max(?:imum)?|count|n|sd|st(?:d|d?[. ]*dev)[.]?|variance|range"

ROUNDING = 0.03  # by how much a total may differ from the sum of rounded values, as a share
LARGEST_PART = 0.4  # of such a total; each of 1, 2, 4, 8, ... is nearly the sum of those before
MIN_ROWS, MIN_NAMED_ROWS = 8, 4  # in a few bare numbers, such as 1, 2, 3, 6, a sum can be chance
MIN_SHARE_OF_COLUMNS = 0.25  # that must add up; among many, a few do by chance
SEARCHED_COLUMNS = 20  # whose largest value marks a row as a suspect
FOOT = 3  # rows


class Row(NamedTuple):
    position: int
    name: Any  # in the table's index
    rank: int  # among the rows that have a target, or -1 if it has none


class TotalsFinder:
    """Watches the columns of numbers go by, the target first."""

    def __init__(self, width: int, text: Collection[int], others: Collection[int], is_file: bool):
        """Labels are sought in the `text` columns, and in `others`, where they cannot be data."""
        self.text, self.others, self.is_file = text, others, is_file
        self.seen = self.with_target = 0
        self.sums, self.labelled_sums, self.counts = np.zeros((3, width))
        self.two_largest = np.zeros((width, 2))
        self.suspects: dict[int, tuple[Row, np.ndarray]] = {}
        self.labelled: list[tuple[Row, str]] = []
        self.certain: list[Row] = []
        self.statistics: list[Row] = []  # which may be data: Max is also a name
        self.last: tuple[Row, np.ndarray] | None = None

    def add(self, chunk: pd.DataFrame, columns: Sequence[np.ndarray]) -> None:
        has_target = ~np.isnan(columns[0])
        ranks = np.where(has_target, self.with_target + has_target.cumsum() - 1, -1)

        def row(i: Any) -> Row:
            return Row(self.seen + i, chunk.index[i], ranks[i])

        def with_values(i: Any) -> tuple[Row, np.ndarray]:
            return row(i), np.array([column[i] for column in columns])

        self.certain += map(row, _labels([chunk[position] for position in self.others]))
        words = _labels([chunk.index.to_series(), *(chunk[position] for position in self.text)])
        labels = {i: word for i, word in words.items() if re.fullmatch(LABEL, word)}
        self.labelled += [(row(i), label) for i, label in labels.items()]
        self.statistics += [row(i) for i in words if i not in labels]
        if has_target.any():
            self.last = with_values(ranks.argmax())
        averages = [i for i, label in labels.items() if re.match(_AVERAGES, label)]
        for j, column in enumerate(columns if len(chunk) else ()):
            values = np.where(np.isfinite(column), column, 0)
            values[averages] = 0
            self.sums[j] += values.sum()
            self.labelled_sums[j] += values[list(labels)].sum()
            self.counts[j] += np.count_nonzero(values)
            sizes = abs(values)
            i = sizes.argmax()
            if j < SEARCHED_COLUMNS and sizes[i] > self.two_largest[j, 1]:
                self.suspects[j] = with_values(i)
            largest, sizes[i] = sizes[i], 0
            self.two_largest[j] = sorted([*self.two_largest[j], largest, sizes.max()])[-2:]
        self.seen += len(chunk)
        self.with_target += has_target.sum()

    def rows(self) -> list[Row]:
        """One with no target is dropped anyway, so it is listed only if it cannot be read."""
        found = [row for suspect in self.suspects.values() for row in self._by_sums(*suspect)]
        if self._labelled_rows_add_up():
            found += [row for row, _ in self.labelled]
        if self.is_file or found:  # in a DataFrame, a label alone is likelier to be data
            found += self._by_labels()
        with_target = [row for row in found if row.rank >= 0]
        return sorted({row.position: row for row in [*with_target, *self.certain]}.values())

    def _by_labels(self) -> list[Row]:
        """Rows at either end that alone have a sure label, with any block of statistics there."""
        uses = Counter(label for _, label in self.labelled)
        sure = [row for row, label in self.labelled if uses[label] == 1 and _is_sure(label)]
        by_rank = {row.rank: row for row in [*sure, *self.statistics]}
        ranks = itertools.takewhile(by_rank.__contains__, reversed(range(self.with_target)))
        block = [by_rank[rank] for rank in ranks]
        at_an_end = list(filter(self._is_at_an_end, sure))
        return [*at_an_end, *block] if any(row in sure for row in block) else at_an_end

    def _by_sums(self, row: Row, values: np.ndarray) -> list[Row]:
        """The row if it is the sum of the others, and the last too if that is their average."""
        if self._adds_up(row, values, others=self.sums - values):
            return [row]
        if self.last is None:
            return []
        last, averages = self.last
        is_average = _is_near(values, averages * (self.with_target - 2), ROUNDING)[0]
        others = self.sums - values - averages
        return [row, last] if is_average and self._adds_up(row, values, others) else []

    def _is_at_an_end(self, row: Row) -> bool:
        return row.rank == 0 or row.rank >= self.with_target - FOOT

    def _adds_up(self, row: Row, values: np.ndarray, others: np.ndarray) -> bool:
        sizes, runner_up = abs(values), self.two_largest[:, 0]
        has_rows = self.counts >= (MIN_NAMED_ROWS if self.text else MIN_ROWS)
        near = has_rows & _is_near(values, others, ROUNDING)
        stands_out = near & (runner_up < LARGEST_PART * sizes)
        is_exact = near & _is_near(values, others, 1e-9) & (runner_up < sizes)
        if near.sum() >= max(2, MIN_SHARE_OF_COLUMNS * len(near)):
            return bool((stands_out | is_exact).any())
        return bool(stands_out[0] and self.counts[0] >= MIN_ROWS and self._is_at_an_end(row))

    def _labelled_rows_add_up(self) -> bool:
        """Each tier of totals, such as subtotals and a grand total, repeats the others' sum."""
        count = sum(not re.match(_AVERAGES, label) for _, label in self.labelled)
        if self.seen - count <= count:
            return False
        others = self.sums - self.labelled_sums
        tiers = [_is_near(self.labelled_sums, k * others, ROUNDING) for k in (1, 2, 3)[:count]]
        return any(near.mean() >= MIN_SHARE_OF_COLUMNS for near in tiers)


def _labels(columns: list[pd.Series]) -> dict[int, str]:
    """The position of each row that has a word for totals in one of these columns, and the word."""
    found: dict[int, str] = {}
    for cells in columns:
        if kind_of_dtype(cells) in (None, "text"):
            distinct = cells.drop_duplicates()
            is_label = as_text(distinct).str.lower().str.fullmatch(f"(?:{LABEL}|{_STATISTICS})")
            labels = distinct[is_label.to_numpy(bool)]
            if len(labels):
                rows = np.flatnonzero(cells.isin(labels))
                found |= zip(rows.tolist(), as_text(cells.iloc[rows]).str.lower())
    return found


def _is_sure(label: str) -> bool:
    return bool(re.fullmatch(_SURE_LABEL, label))


def _is_near(total: np.ndarray, parts: np.ndarray, tolerance: float) -> np.ndarray:
    return (total != 0) & (abs(total - parts) <= tolerance * abs(total))
