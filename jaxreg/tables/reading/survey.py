"""Decide how to read each column, from one pass over the whole table."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

from jaxreg.errors import JaxregError
from jaxreg.tables.reading.cells import Reading, numeric_codes
from jaxreg.tables.reading.dates import check_not_months, clock_fields, find_date_format
from jaxreg.tables.reading.evidence import SAMPLE, Evidence
from jaxreg.tables.reading.shapes import hints_at_thousands
from jaxreg.tables.reading.table import Format, Table
from jaxreg.tables.reading.units import is_money

LARGE_SHARE = 0.1  # of a text column; a mark that fills less is missing if it is among numbers


class Survey:
    def __init__(
        self, table: Table, form: Format, used: Collection[int], as_levels: Collection[int] = ()
    ):
        self.table, self.form = table, form
        self._look(used, as_levels)
        if table.with_text and (again := self._wanted_as_text(used)):
            self.table = table.with_text(again)
            self._look(used, as_levels)

    def _wanted_as_text(self, used: Collection[int]) -> list[int]:
        """pandas takes NA and the like out of numbers, but text needs to know which they were."""
        text = [self.columns[i] for i in used if self.columns[i].kind == "text"]
        were_parsed = [e for e in text if e.typed or e.text.str.match("[-0-9.]").any()]
        matters = any(e.marks for e in text) or any(e.has_gaps for e in were_parsed)
        with_gaps = [i for i, evidence in enumerate(self.columns) if matters and evidence.has_gaps]
        return [*with_gaps, *(i for i in used if self.columns[i].differs_between_chunks)]

    def _look(self, used: Collection[int], as_levels: Collection[int]) -> None:
        positions = range(len(self.table.names))
        self.columns = [Evidence(self.form.date_format, i in as_levels) for i in positions]
        for chunk in self.table.chunks():
            for position, evidence in enumerate(self.columns):
                # Other columns only show the file's conventions, and a few cells do for that.
                evidence.add(chunk[position] if position in used else chunk[position].head(SAMPLE))

    def reading(self, position: int) -> Reading:
        evidence, name = self.columns[position], self.table.names[position]
        codes = self.form.missing_codes(name)
        if evidence.kind == "text":
            is_literal = "text" in evidence.typed or "" in codes
            marks = [m for m in evidence.marks if not is_literal and self._is_missing(m, position)]
            return Reading("text", missing=frozenset({"", *marks}))
        if evidence.kind == "number":
            return self.number_reading(position, may_be_months=not self.form.decimal)
        if not evidence.has_text:
            return Reading(evidence.kind)
        if evidence.kind == "date":
            date_format = find_date_format(evidence.text, self.form.date_format, name)
            return Reading("date", date_format=date_format)
        if evidence.kind == "time":
            counts = clock_fields(evidence.text).count()
            return Reading("time", with_seconds=bool(2 * counts.second > counts.hour))
        return Reading(evidence.kind)

    def number_reading(self, position: int, may_be_months: bool = False) -> Reading:
        evidence, name = self.columns[position], self.table.names[position]
        reading, numbers = Reading("number", self.table.decimal or "."), evidence.first_numbers
        if evidence.has_text:
            codes = numeric_codes(self.form.missing_codes(name))
            reading = replace(self._spelling(evidence, name), unit=evidence.unit, codes=codes)
            numbers = evidence.by_mark["."].to_numpy()
        if may_be_months and reading.decimal == ".":
            check_not_months(numbers, name)
        return reading

    def _is_missing(self, mark: str, position: int) -> bool:
        """In text, NA may be a level, such as North America. The numbers show if it is not."""
        if self.table.quotes_text and mark == "NA":
            return True
        evidence = self.columns[position]
        marked = [e for e in self.columns if e.marks[mark]]
        numbers = [e for e in marked if e.apparent_kind not in ("text", "empty")]
        if evidence.as_levels:  # its own cells decide: a bare mark among codes is missing
            return evidence in numbers and not mark.startswith('"')
        among_numbers = max((e.marks[mark] / e.n_cells for e in numbers), default=0)
        share = evidence.marks[mark] / evidence.n_cells
        if numbers and share >= LARGE_SHARE and share > 2 * among_numbers:
            mark = mark.strip('"')
            raise JaxregError(
                f"column {self.table.names[position]!r}: {mark!r} fills {share:.0%} of it, and "
                "marks a few missing numbers elsewhere. If it is a level, name the column in the "
                'categorical option, or set missing="" (--missing "") for all text columns; if it '
                f"is missing, set the missing option to {mark!r}, or use the exclude option"
            )
        return bool(numbers)

    @cached_property
    def _decimal_marks(self) -> set[str]:
        numbers = [e for e in self.columns if e.kind == "number" and e.has_text]
        voted = {mark for mark in ".," if any(e.votes(mark) for e in numbers)}
        return voted | set(self.table.decimal or ())

    def _spelling(self, evidence: Evidence, name: str) -> Reading:
        if self.form.decimal:
            return Reading("number", decimal=self.form.decimal, grouped=True)
        text, values = evidence.numerals, evidence.by_mark
        unclear = values.notna().all(axis=1) & (values["."] != values[","])  # such as 1,234
        mark = max(".,", key=evidence.votes)
        if unclear.any() and not evidence.votes(mark):
            cell = text[unclear].iloc[0]
            written = "," if "," in cell else "."
            usual = set() if self.table.separator == ";" or hints_at_thousands(text) else {"."}
            marks = self._decimal_marks or usual
            if self.table.separator == ";" and hints_at_thousands(text):
                marks = marks - {"."}  # a month such as 01.2020 may have shown that
            # Money seldom has three decimals. Where commas are decimal, it takes evidence.
            is_clear = self._decimal_marks or not re.search("€|EUR|kr", evidence.unit)
            if len(marks) == 1 and is_money(evidence.unit) and is_clear:
                return Reading("number", decimal=min(marks), grouped=True)
            if marks != {written}:
                raise JaxregError(
                    f"column {name!r}: {cell!r} could hold a decimal mark or a thousands mark; "
                    "set the decimal option to '.' or ','"
                )
            mark = written
        # Allow thousands marks only if some cell cannot be read without them.
        needs_groups = values[mark].notna() & Reading("number", decimal=mark).parse(text).isna()
        has_groups = (needs_groups & ~unclear).any() or is_money(evidence.unit)
        return Reading("number", decimal=mark, grouped=bool(has_groups))
