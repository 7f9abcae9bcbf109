"""Take a currency sign, a unit or a percent sign off numbers."""

import re

import pandas as pd

from jaxreg.tables.reading.shapes import CURRENCY, CURRENCY_SIGNS

_SIGN = "[-+\u2212(]?"  # accountants put a loss in brackets
_WITH_UNIT = (
    f"^(?P<sign>{_SIGN})(?:(?P<before>{CURRENCY})\\s*)?(?P<inner_sign>{_SIGN})"
    "(?P<digits>[.,]?[0-9](?:[0-9.,'\u2019\\s]*[0-9])?[.]?(?:[eE][-+]?[0-9]+)?)\\s*"
    f"(?P<after>(?:[^\\W\\d_]|[%‰°{CURRENCY_SIGNS}])[^0-9()]{{0,11}}[23]?)?(?P<close>[)]?)$"
)


def split_units(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Each cell's number and its unit. A cell with no unit is left as it is, with ""."""
    if text.str.fullmatch("[-+0-9.,eE ]*").all():
        return text, pd.Series("", text.index, dtype=str)
    found = text.str.extract(_WITH_UNIT).astype("string").fillna("").astype(str)
    units = (found.before + " " + found.after).str.strip()
    sign = found.sign + found.inner_sign
    is_loss = (sign == "(") & (found.close == ")")
    numbers = (sign + found.digits + found.close).mask(is_loss, "-" + found.digits)
    return numbers.where(units != "", text), units


def singular(units: pd.Series) -> pd.Series:
    """So that "1 year" has the unit of "2 years", but "5 m" not that of "5 ms"."""
    return units.str.replace("([a-z]{2})s$", r"\1", regex=True)


def without_unit(text: pd.Series, unit: str) -> pd.Series:
    """The numbers, with "" for each cell that has another unit, or none."""
    numbers, units = split_units(text)
    return numbers.where(singular(units) == singular(pd.Series([unit]))[0], "")


def is_money(unit: str) -> bool:
    return bool(re.fullmatch(CURRENCY, unit))
