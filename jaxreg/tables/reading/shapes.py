"""What a cell looks like, before anything is known of its column."""

import re
from collections.abc import Collection


def quoted(cell: str) -> str:
    return f'"{cell}"'


MARKS = {"NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "NULL", "None", "?", "-", "--", "."}
MARKS |= {spell(mark) for mark in MARKS for spell in (str.lower, str.upper, str.title)}
MISSING = {"", *MARKS, *map(quoted, MARKS)}  # a file's marks keep their quotes; see text.py
UNSAVED = "#UNSAVED!"  # it stands for a workbook's formula that has no value
SHEET_ERROR = "#(?:[A-Z]{3,}(?:/0)?[!?]|#+)"  # such as #DIV/0!

CURRENCY_SIGNS = "$¢£¥฿\u20a0-\u20bf"  # the range holds the euro's and the rupee's
_CURRENCY_CODES = "USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|[SND][EOK]K|[kK]r[.]?|Rs[.]?"
CURRENCY = f"[A-Z]{{0,2}}[{CURRENCY_SIGNS}]|{_CURRENCY_CODES}"
_UNIT = (
    f"[-%{CURRENCY_SIGNS})*kKMhsx]|°[CF]?|[kmc]?[glm][²³2]?|min|ms|yrs?|lbs?|(?:sq)?ft|mi"
    "|[ \u00a0][^0-9 ]{1,9}"
)
PLAIN_NUMBER = r"[+-]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:[eE][+-]?[0-9]+)?"
NUMBER_LIKE = (  # also with a currency or a unit, which must not hide it
    f"[-+\u2212<>≤≥~=(' ]*(?:(?:{CURRENCY})[-\u2212( \u00a0]*)?"
    f"[.,]?[0-9][0-9.,:'\u2019 \u00a0\u202f]*(?:[eE][+-]?[0-9]+)?(?:{_UNIT})?|[+-]?[iI]nf"
    f"|{SHEET_ERROR}"
)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE_LIKE = (  # in lower case
    "(?:[a-z]{3,9},? )?(?:(?:[0-9]{4}|[0-9]{1,2})[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{1,4}(?:[ t,].*)?"
    "|[0-9]{4}[-/](?:0[1-9]|1[0-2])|[0-9]{1,2}/[0-9]{4}|[12][0-9]{7}[ t][0-9]{2}.*"
    f"|[0-9]{{1,4}}[a-z]{{0,2}}[-. ]*{_MONTH}(?:[-.,' ]*[0-9].*)?|{_MONTH}[-.,' ]+[0-9].*)"
)


def shape_of(cell: str) -> str:
    if cell in MISSING:
        return "missing"
    if re.fullmatch(DATE_LIKE, cell.lower()):
        return "date"
    return "number" if re.fullmatch(NUMBER_LIKE, cell) else "text"


def hints_at_thousands(cells: Collection[str]) -> bool:
    """Whether 1.200 stands beside 850: whoever wrote decimals so would have written 1.2.

    So does 1.234 beside several such numbers, if no cell has another count of decimals.
    """
    whole = {cell for cell in cells if re.fullmatch(r"-?\d+", cell)}
    pointed = [cell for cell in cells if "." in cell]
    grouped = [cell for cell in pointed if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell)]
    if whole and any(cell.endswith("0") for cell in grouped):
        return True
    return 0 < len(grouped) == len(pointed) and sum(len(cell) == 3 for cell in whole) > 1
