"""Decide how to read each column, from one pass over the whole table."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

from jaxreg.errors import JaxregError
from jaxreg.tables.reading.cells import Reading, numeric_codes
from jaxreg.tables.reading.dates import clock_fields, find_date_format
from jaxreg.tables.reading.evidence import SAMPLE, Evidence
from jaxreg.tables.reading.shapes import hints_at_thousands
from jaxreg.tables.reading.table import Format, Table
from jaxreg.tables.reading.units import is_money


class Survey:
    def __init__(
        self, table: Table, form: Format, used: Collection[int], as_levels: Collection[int] = ()
    ):
        self.table, self.form = table, form
        self._look(used, as_levels)
        if table.with_text:
            uneven = [i for i in used if self.columns[i].differs_between_chunks]
            if uneven:
                self.table = table.with_text(uneven)
                self._look(used, as_levels)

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
        if evidence.kind == "text":  # NA is a level, such as North America, unless numbers use it
            is_literal = "text" in evidence.typed or "" in codes
            return Reading("text", missing=frozenset({""} if is_literal else self._missing_marks))
        if evidence.text.empty:
            return Reading(evidence.kind)
        if evidence.kind == "date":
            date_format = find_date_format(evidence.text, self.form.date_format, name)
            return Reading("date", date_format=date_format)
        if evidence.kind == "time":
            counts = clock_fields(evidence.text).count()
            return Reading("time", with_seconds=bool(2 * counts.second > counts.hour))
        if evidence.kind == "number":
            spelling = self._spelling(evidence, name)
            return replace(spelling, unit=evidence.unit, codes=numeric_codes(codes))
        return Reading(evidence.kind)

    @cached_property
    def _missing_marks(self) -> set[str]:
        marked = (e for e in self.columns if e.marks and e.kind not in ("text", "empty"))
        return {""}.union(*(evidence.marks for evidence in marked))

    @cached_property
    def _decimal_marks(self) -> set[str]:
        numbers = [e for e in self.columns if e.kind == "number" and not e.text.empty]
        return {mark for mark in ".," if any(e.votes(mark) for e in numbers)}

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
