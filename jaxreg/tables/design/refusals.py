"""What to say when a table cannot be fitted as it stands. Each message gives a way out."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.names import counted, listed
from jaxreg.tables.reading.cells import Reading
from jaxreg.tables.reading.totals import LABEL
from jaxreg.tables.reading.units import singular, split_units

BLAMED_SHARE = 0.25  # of the rows, that a column must lack to be blamed


def bad_cell(place: str, cell: str, reading: Reading, is_optional: bool) -> JaxregError:
    """`is_optional` says whether the fit could go on without this column."""
    text = pd.Series([cell])
    ways = ["fix the cell", "declare it in the missing option"]
    if np.isinf(reading.parse(text)[0]):
        cause = "is not finite"
    elif reading.kind == "date":
        cause = "is not a date like the others"
        ways.append("set the date_format option")
    elif reading.kind == "time":
        cause = f"is not a time like the others, h:mm{':ss' if reading.with_seconds else ''}"
    elif reading.kind == "boolean":
        cause = "is not true or false"
    else:
        cause = _why_not_a_number(text, reading)
    if re.fullmatch(LABEL, cell.lower()):
        ways.insert(0, "set the totals option to 'drop' if the row holds totals")
    if is_optional:
        ways.append("name the column in the exclude or the categorical option")
    return JaxregError(f"{place}: {cell[:60]!r} {cause}; {', '.join(ways[:-1])}, or {ways[-1]}")


def _why_not_a_number(text: pd.Series, reading: Reading) -> str:
    (number,), (unit,) = split_units(text)
    if not re.search("[0-9]", number):
        return "is not a number (units belong in the header, and notes in a column of their own)"
    if singular(pd.Series([unit, reading.unit])).nunique() > 1 and number[-1].isdigit():
        theirs = f"the unit {reading.unit!r}" if reading.unit else "no unit"
        return f"is not like the others, which have {theirs}, and mixed units are not converted"
    return f"is not a number with the decimal mark {reading.decimal!r}"


def no_rows(
    n_missing: int,
    n_zero_weight: int,
    missing_in: Mapping[str, int],
    features: Sequence[str],
    with_marks: Sequence[str],
) -> JaxregError:
    """`with_marks` are the text columns in which a word such as NA was taken as missing."""
    if not n_missing:
        return JaxregError("no rows are left to fit: all have weight 0")
    zero = f", and {n_zero_weight:,} have weight 0" if n_zero_weight else ""
    message = (
        f"no rows are left to fit: {n_missing:,} have a missing value{zero}. "
        f"Missing values by column: {counted(missing_in)}."
    )
    least = BLAMED_SHARE * min(n_missing, max(missing_in.values()))
    blamed = [name for name, count in missing_in.items() if count >= least and name in features]
    if marked := [name for name in blamed if name in with_marks]:
        return JaxregError(
            f'{message} If NA means "none" in the text columns {listed(marked)}, set missing="" '
            '(--missing ""), which makes it a level in every text column, as the categorical '
            "option does in those it names. Otherwise name them in the exclude option"
        )
    advice = f" Fill those in, or name {listed(blamed)} in the exclude option" if blamed else ""
    return JaxregError(message + advice)


def totals(places: Sequence[str]) -> JaxregError:
    more = f", as do {len(places) - 1:,} more" if len(places) > 1 else ""
    return JaxregError(
        f"{places[0]} seems to hold totals and not an observation{more}; set the totals option "
        "to 'drop' or 'keep'"
    )
