"""What was seen of one column, and the kind of value that it shows.

A column that mostly looks like numbers is numbers, so a stray cell in it is an error and never
makes it a set of categories.
"""

from collections import Counter
from functools import cached_property

import numpy as np
import pandas as pd

from jaxreg.tables.reading import dates
from jaxreg.tables.reading.cells import Kind, Reading, are_numbers, as_text, kind_of_dtype
from jaxreg.tables.reading.shapes import DATE_LIKE, MISSING, NUMBER_LIKE, PLAIN_NUMBER
from jaxreg.tables.reading.units import singular, split_units

MAX_DISTINCT = 100_000  # cells remembered for a column
FIRST_NUMBERS = 100  # that show whether a column may hold dates
SAMPLE = 5_000  # of them, on which each reading is tried
# Letters that are no known unit must follow this many distinct numbers, and nearly all: 4G and 5G
# are levels.
MIN_WITH_UNIT, MIN_SHARE_WITH_UNIT = 6, 0.8
_NO_CELLS = pd.Series([], pd.Index([], str), int)


class Evidence:
    def __init__(self, date_format: str | None, as_levels: bool):
        self.date_format, self.as_levels = date_format, as_levels
        self.typed: list[Kind] = []  # the kinds that its chunks' dtypes settled
        self.counts = _NO_CELLS  # of cells that were read as text
        self.not_text: set[str] = set()  # those of them that were numbers already
        self.marks: Counter[str] = Counter()  # the spellings of "missing" in it
        self.n_cells, self.has_gaps = 0, False
        self.order: list[str] = []  # of an ordered category's levels
        self.first_numbers = np.zeros(0)  # if its dtype says numbers
        self.may_be_dates = False  # all the same

    def add(self, cells: pd.Series) -> None:
        kind = kind_of_dtype(cells)
        if kind == "text" and cells.cat.ordered:
            self.order = list(as_text(pd.Series(cells.cat.categories)))
        self.n_cells, self.has_gaps = self.n_cells + len(cells), self.has_gaps or cells.hasnans
        if not cells.count():
            return
        if kind == "number" and not self.typed and cells.dtype.kind != "m":
            self.first_numbers = cells.dropna().array[:FIRST_NUMBERS].to_numpy(float)
            self.may_be_dates = dates.may_be_dates(self.first_numbers, self.date_format)
        if kind and kind not in self.typed:
            self.typed.append(kind)
        if self.as_levels or kind in (None, "text") or (kind == "number" and self.may_be_dates):
            self._add_text(cells, is_number=kind == "number")

    def _add_text(self, cells: pd.Series, is_number: bool) -> None:
        text = as_text(cells)
        counts = text[text != ""].value_counts(sort=False)
        self.marks.update(counts[counts.index.isin(MISSING)].to_dict())
        if len(self.counts) < MAX_DISTINCT:
            self.counts = pd.concat([self.counts, counts]).groupby(level=0, sort=False).sum()
            self.not_text |= set(counts.index if is_number else text[are_numbers(cells)])

    @property
    def has_text(self) -> bool:
        return self.counts is not _NO_CELLS and not self.text.empty

    @cached_property
    def _sample(self) -> pd.Series:
        counts = self.counts[~self.counts.index.isin(MISSING)]
        return counts.sample(SAMPLE, random_state=0) if len(counts) > SAMPLE else counts

    @cached_property
    def text(self) -> pd.Series:
        """Distinct cells that are not missing."""
        return pd.Series(self._sample.index, dtype=str)

    @cached_property
    def frequencies(self) -> pd.Series:
        """How often each of `text` occurs."""
        return self._sample.reset_index(drop=True)

    @property
    def differs_between_chunks(self) -> bool:
        """Whether pandas parsed some chunks of a column that it would leave unparsed if whole."""
        parsed = set(self.typed) - {"text"}
        has_words = self.has_text and not self.text.str.fullmatch(PLAIN_NUMBER).all()
        return len(parsed) > 1 or (bool(parsed) and has_words)

    @property
    def kind(self) -> Kind:
        return "text" if self.as_levels and len(self.counts) else self.apparent_kind

    @cached_property
    def apparent_kind(self) -> Kind:
        """What the cells look like, whether or not the user has named them as levels."""
        typed = next(iter(self.typed), None)
        if typed in ("text", "other") or not self.has_text:
            return typed or "empty"
        if not self.text.str.contains("[0-9]|(?i:inf|true|false)|#").any():
            return "text"  # without the slower tests
        if dates.are_times(self.text, self.date_format):
            return "time"
        if self._are_dates():
            return "date"
        if self._mostly(self.text.str.fullmatch(NUMBER_LIKE)) or self._shares_a_unit():
            return "number"
        if self._mostly(self.text.str.lower().isin(["true", "false"])):
            return "boolean"
        return "text"

    def _mostly(self, like: pd.Series) -> bool:
        """Many distinct numbers outvote a word, such as "unknown", however often it comes."""
        by_cells = self.frequencies[like].sum() >= self.frequencies[~like].sum()
        return bool(by_cells or like.sum() > (~like).sum())

    def _are_dates(self) -> bool:
        given = self.date_format or ""
        return (
            self._mostly(self.text.str.lower().str.fullmatch(DATE_LIKE))
            or ("%" in given and dates.fits_format(self.text, given))
            or bool(dates.compact_formats(self.text))
        )

    def _shares_a_unit(self) -> bool:
        if self.text.str.match("[-+.0-9]").mean() < MIN_SHARE_WITH_UNIT:
            return False
        units = self._units[1]
        count = units[units != ""].value_counts().max()
        return bool(count >= max(MIN_WITH_UNIT, MIN_SHARE_WITH_UNIT * len(units)))

    @cached_property
    def _units(self) -> tuple[pd.Series, pd.Series]:
        return split_units(self.text)

    @cached_property
    def unit(self) -> str:
        """That of most cells, or ""."""
        units = self._units[1]
        if (units == "").all():
            return ""
        usual = self.frequencies.groupby(singular(units), sort=False).transform("sum")
        return max(units[usual == usual.max()], key=len)

    @cached_property
    def numerals(self) -> pd.Series:
        """The numbers of `text` that someone wrote, less any unit."""
        return self._units[0][~self.text.isin(self.not_text)]

    @cached_property
    def by_mark(self) -> pd.DataFrame:
        """The numerals as numbers, with each decimal mark."""
        readings = {mark: Reading("number", decimal=mark, grouped=True) for mark in ".,"}
        return pd.DataFrame({mark: r.parse(self.numerals) for mark, r in readings.items()})

    def votes(self, mark: str) -> int:
        """The cells that are numbers only with this decimal mark."""
        fits = self.by_mark.notna()
        return self.frequencies[fits.index[fits[mark] & ~fits.all(axis=1)]].sum()

    @property
    def labels_rows(self) -> bool:
        """Whether most rows have a value of their own, as with names and codes."""
        return 2 * (self.counts == 1).sum() > self.counts.sum()
