"""Decide what each column holds, from one pass over the whole table.

A column that mostly looks like numbers is numbers, so a stray cell in it is an error and never
makes it a set of categories.
"""

import re
import warnings
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from jaxreg.errors import JaxregError
from jaxreg.tables.files.cells import MISSING, Kind, Reading, as_text, kind_of_dtype
from jaxreg.tables.files.read import Format, Table, hints_at_thousands

MAX_DISTINCT = 100_000  # cells remembered for a column
SAMPLE = 5_000  # of them, on which each reading is tried

_SIGNS = "[-+\u2212$€£¥₹<>≤≥~=(' ]*"
_CURRENCY = "[A-Z]{1,2}[$]|USD|EUR|GBP|CHF|JPY|CAD|AUD|[SND][EOK]K|[kK]r|Rs"
_UNIT = (
    "[-%$€£¥₹)*kKMhsx]|°[CF]?|[kmc]?[glm][²³2]?|min|ms|yrs?|lbs?|(?:sq)?ft|mi|[ \u00a0][^0-9 ]{1,9}"
)
_NUMBER_LIKE = (  # also with a currency or a unit, which must not hide it
    f"{_SIGNS}(?:(?:{_CURRENCY})[. ]*)?[.,]?[0-9][0-9.,:'\u2019 \u00a0\u202f]*"
    f"(?:[eE][+-]?[0-9]+)?(?:{_UNIT})?|[+-]?[iI]nf"
)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_LIKE = (
    "(?:[a-z]{3,9},? )?(?:(?:[0-9]{4}|[0-9]{1,2})[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{1,4}(?:[ t,].*)?"
    "|[0-9]{4}[-/](?:0[1-9]|1[0-2])|[0-9]{1,2}/[0-9]{4}"
    f"|[0-9]{{1,4}}[a-z]{{0,2}}[-. ]*{_MONTH}(?:[-.,' ]*[0-9].*)?|{_MONTH}[-.,' ]+[0-9].*)"
)


@dataclass
class Evidence:
    """What was seen of one column."""

    typed: Kind | None = None  # what its dtype says, in any chunk where that says something
    typed_cells: int = 0
    counts: pd.Series = field(default_factory=lambda: pd.Series([], pd.Index([], "str"), int))
    marks: set[str] = field(default_factory=set)  # the spellings of "missing" in it
    order: list[str] = field(default_factory=list)  # of an ordered category's levels

    def add(self, cells: pd.Series, as_levels: bool) -> None:
        if kind_of_dtype(cells) == "text" and cells.cat.ordered:
            self.order = list(as_text(pd.Series(cells.cat.categories)))
        kind = "text" if as_levels else kind_of_dtype(cells)
        if kind and cells.notna().any():
            self.typed, self.typed_cells = kind, self.typed_cells + cells.count()
        if kind in (None, "text"):
            text = as_text(cells)
            self.marks |= set(text[text.isin(MISSING)].unique())
            if len(self.counts) < MAX_DISTINCT:
                counts = text[text != ""].value_counts(sort=False)
                self.counts = pd.concat([self.counts, counts]).groupby(level=0, sort=False).sum()

    @cached_property
    def sample(self) -> tuple[pd.Series, pd.Series]:
        """Distinct cells that are not missing, and how often each occurs."""
        counts = self.counts[~self.counts.index.isin(MISSING)]
        counts = counts.sample(SAMPLE, random_state=0) if len(counts) > SAMPLE else counts
        return pd.Series(counts.index), counts.reset_index(drop=True)

    @cached_property
    def kind(self) -> Kind:
        if self.typed == "text" or (self.typed and self.counts.empty):
            return self.typed
        text, counts = self.sample
        if text.empty:
            return self.typed or "empty"
        for kind, pattern in (
            ("date", _DATE_LIKE),
            ("number", _NUMBER_LIKE),
            ("boolean", "true|false"),
        ):
            like = (text if kind == "number" else text.str.lower()).str.fullmatch(pattern)
            votes = counts[like].sum() + self.typed_cells * (kind == self.typed)
            # Many distinct numbers outvote a word, such as "unknown", however often it comes.
            if votes >= counts[~like].sum() or like.sum() > (~like).sum():
                return kind  # type: ignore[return-value]
        return "text"

    @cached_property
    def by_mark(self) -> pd.DataFrame:
        """The sample as numbers, with each decimal mark."""
        return pd.DataFrame({m: Reading("number", m, True).parse(self.sample[0]) for m in ".,"})

    def votes(self, mark: str) -> int:
        """The cells that are numbers only with this decimal mark."""
        fits = self.by_mark.notna()
        return self.sample[1][fits[mark] & ~fits.all(axis=1)].sum()

    @property
    def labels_rows(self) -> bool:
        """Whether most rows have a value of their own, as with names and codes."""
        return 2 * (self.counts == 1).sum() > self.counts.sum()


class Survey:
    def __init__(
        self, table: Table, form: Format, used: Collection[int], as_levels: Collection[int]
    ):
        if form.decimal not in (None, ".", ","):
            raise JaxregError(f"decimal must be '.' or ',', not {form.decimal!r}")
        self.table, self.form = table, form
        self.columns = [Evidence() for _ in table.names]
        for chunk in table.chunks():
            for position, evidence in enumerate(self.columns):
                # Other columns only show the file's conventions, and a few cells do for that.
                cells = chunk[position] if position in used else chunk[position].head(SAMPLE)
                evidence.add(cells, position in as_levels)

    def reading(self, position: int) -> Reading:
        evidence, name = self.columns[position], self.table.names[position]
        if evidence.kind == "text":  # NA is a level, such as North America, unless numbers use it
            missing = {""} if evidence.typed else self._missing_marks
            return Reading("text", missing=frozenset(missing))
        if evidence.counts.empty or evidence.kind in ("boolean", "empty"):
            return Reading(evidence.kind)
        return (
            self._dates(evidence, name)
            if evidence.kind == "date"
            else self._numbers(evidence, name)
        )

    @cached_property
    def _missing_marks(self) -> set[str]:
        return {""}.union(*(e.marks for e in self.columns if e.kind not in ("text", "empty")))

    @cached_property
    def _decimal_marks(self) -> set[str]:
        numbers = [e for e in self.columns if e.kind == "number" and not e.counts.empty]
        return {mark for mark in ".," if any(e.votes(mark) for e in numbers)}

    def _numbers(self, evidence: Evidence, name: str) -> Reading:
        if self.form.decimal:
            return Reading("number", self.form.decimal, grouped=True)
        text, values = evidence.sample[0], evidence.by_mark
        unclear = values.notna().all(axis=1) & (values["."] != values[","])  # such as 1,234
        mark = max(".,", key=evidence.votes)
        if unclear.any() and not evidence.votes(mark):
            cell = text[unclear].iloc[0]
            mark = "," if "," in cell else "."
            usual = set() if self.table.separator == ";" or hints_at_thousands(text) else {"."}
            if (self._decimal_marks or usual) != {mark}:
                raise JaxregError(
                    f"column {name!r}: {cell!r} could hold a decimal mark or a thousands mark; "
                    "set the decimal option to '.' or ','"
                )
        # Allow thousands marks only if some cell cannot be read without them.
        needs_groups = values[mark].notna() & Reading("number", mark).parse(text).isna()
        return Reading("number", mark, grouped=bool((needs_groups & ~unclear).any()))

    def _dates(self, evidence: Evidence, name: str) -> Reading:
        text = evidence.sample[0]
        if self.form.date_format:  # other columns of the table may be in ISO's format
            given, iso = Reading("date", date_format=self.form.date_format), Reading("date")
            return max(given, iso, key=lambda reading: reading.parse(text).count())
        # pandas warns when a guess swaps day and month.
        with warnings.catch_warnings(action="ignore"):
            guesses = [
                guess_datetime_format(c, first) for c in text[:20] for first in (False, True)
            ]
        formats = [f for f in guesses if f and "%Y" in f and not re.match("%Y.%d", f)]
        formats += [f.replace("%B", "%b") for f in formats]  # May is spelled alike in both
        parsed = pd.DataFrame(
            {f: Reading("date", date_format=f).parse(text) for f in ["ISO8601", *formats]}
        )
        best = parsed.loc[:, parsed.count() == parsed.count().max()]
        unclear = best.nunique(axis=1) > 1
        if unclear.any() or best.isna().all(axis=None):
            raise JaxregError(
                f"column {name!r}: the date {text[unclear.idxmax()]!r} could be read in more "
                "than one way; set the date_format option, such as %d/%m/%Y or %m/%d/%y"
            )
        return Reading("date", date_format=best.columns[0])
