"""Dates and times of day: knowing them, finding their format, and counting them."""

import re
import warnings
from datetime import datetime

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from jaxreg.errors import JaxregError

ISO = "ISO8601"
COMPACT_FORMATS = ["%Y%m", "%Y%m%d", "%d%m%Y", "%m%d%Y", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"]
# Whole numbers are dates if enough of them, and nearly all, are valid as dates of our time.
MIN_DISTINCT = 3
SMALLEST_DATE = 150001
MIN_VALID_SHARE = 0.8
LIKELY_YEARS = (1900, 2100)
POSSIBLE_YEARS = (1500, 2200)  # enough if the user has given the format
MONTHS = {*range(1, 13)}
DAYS_IN_A_YEAR, MILLISECONDS_A_DAY = 365.2425, 86_400_000

_YEAR = "(?:1[5-9]|2[01])[0-9]{2}"
_COMPACT = f"(?:{_YEAR}(?:0[1-9]|1[0-2])(?:[0-9]{{2}}){{0,4}}|[0-9]{{3,4}}{_YEAR})"
_CLOCK = (
    r"(?i)^(?P<hour>[0-9]+)(?:[:.](?P<minute>[0-5][0-9])"
    r"(?:[:.](?P<second>[0-5][0-9](?:[.,][0-9]+)?))?)?\s?(?:(?P<half>[ap])[.]?m[.]?)?$"
)


def days(times: pd.Series) -> pd.Series:
    """Dates as days since 1970, and durations as days."""
    if times.dtype.kind in "MO":
        times = pd.to_datetime(times, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    return times / pd.Timedelta(days=1)


def from_days(values: np.ndarray) -> np.ndarray:
    return np.round(values * MILLISECONDS_A_DAY).astype("datetime64[ms]")


def is_numeric(date_format: str) -> bool:
    """Whether its dates could be taken for numbers."""
    return bool(re.fullmatch("(%[YymdjHMSq])+(?:[.]%[Ymq])?", date_format))


def parse_dates(text: pd.Series, date_format: str) -> pd.Series:
    """Days since 1970, with NaN for each cell that does not fit."""
    if date_format.endswith("%q"):  # a year and a quarter, which pandas has no code for
        found = [re.fullmatch(r"(\d{4})\D*0?([1-4])", cell) for cell in text]
        months = [f"{each[1]}{3 * int(each[2]) - 2:02}" if each else "" for each in found]
        text, date_format = pd.Series(months, text.index, str), "%Y%m"
    elif date_format == "%m.%Y":  # as a number, it may have lost its last zeros
        text = text.str.replace(r"[.]\d+$", lambda year: year[0].ljust(5, "0"), regex=True)
    elif date_format == "%Y.%m" and text.str.contains("[.]0").any():  # and so may October
        text = text.str.replace("[.]1$", ".10", regex=True)
    elif is_numeric(date_format) and "." not in date_format:  # or a leading one
        width = len(datetime(2000, 1, 1).strftime(date_format))
        text = text.str.zfill(width).where(text.str.fullmatch(f"[0-9]{{{width - 1},{width}}}"), "")
    elif "%" not in date_format:  # pandas would take 9999 for a year
        text = text.mask(text.str.fullmatch("[-+0-9.]{0,7}"), "")
    text = text.mask(text.isin(["now", "today"]), "")  # and these for the moment of reading
    try:
        return days(pd.to_datetime(text, format=date_format, errors="coerce", utc=True))
    except (ValueError, re.error) as error:
        raise JaxregError(f"date_format {date_format!r} is not valid: {error}") from error


def may_be_dates(numbers: np.ndarray, given: str | None) -> bool:
    """A quick test of a column's first numbers, which spares most columns a slow one."""
    if not given and numbers.max() < SMALLEST_DATE:
        return False
    text = [f"{number:.15g}" for number in numbers]
    count = sum(bool(re.fullmatch(_COMPACT, cell)) for cell in text)
    if given and is_numeric(given):
        count += parse_dates(pd.Series(text), given).count()
    return bool(2 * count > len(text))


def check_not_months(numbers: np.ndarray, column: str) -> None:
    """01.2015 and 2015.01 are decimals too, so only the user can tell."""
    whole, fraction = np.divmod(numbers[np.isfinite(numbers)], 1)
    readings = {"%m.%Y": (fraction * 1e4, whole), "%Y.%m": (whole, fraction * 100)}
    for date_format, parts in readings.items():
        years, months = ({*np.round(part, 6).tolist()} for part in parts)
        are_many = len(months) >= MIN_DISTINCT and any(year % 10 for year in years)  # not 1.2, 2.2
        if are_many and months <= MONTHS and years <= {*range(*POSSIBLE_YEARS)}:
            raise JaxregError(
                f"column {column!r} could hold months or decimals; for months set the date_format "
                f"option to {date_format!r}, and for decimals the decimal option to '.'"
            )


def compact_formats(text: pd.Series) -> list[str]:
    """The formats in which these distinct cells, if they are bare digits, are dates."""
    if text.str.fullmatch(_COMPACT).sum() < max(MIN_DISTINCT, len(text) / 2):
        return []
    # Numbers that differ only in their last four digits are not one day of many years.
    has_days_first = text.str[:-4].nunique() >= MIN_DISTINCT
    formats = [each for each in COMPACT_FORMATS if each.startswith("%Y") or has_days_first]
    # Within one year, or with a 13, 202301 and the like may as well count weeks.
    has_weeks = text.str.fullmatch(f"{_YEAR}(?:1[3-9]|[2-4][0-9]|5[0-3])").any()
    if has_weeks or text.str[:4].nunique() == 1:
        formats.remove("%Y%m")
    return [each for each in formats if fits_format(text, each, LIKELY_YEARS)]


def fits_format(text: pd.Series, date_format: str, years: tuple[int, int] = POSSIBLE_YEARS) -> bool:
    found = parse_dates(text, date_format).dropna()
    strays = 1 if len(found) >= MIN_DISTINCT else 0  # such as one code for a missing date
    if found.empty or len(found) + strays < MIN_VALID_SHARE * len(text):
        return False
    return bool(years[0] <= 1970 + found.median() / DAYS_IN_A_YEAR < years[1])


def find_date_format(text: pd.Series, given: str | None, column: str) -> str:
    """The one that reads most of these cells. A table's other dates may be written otherwise."""
    with warnings.catch_warnings(action="ignore"):  # pandas warns when a guess swaps day and month
        guesses = [guess_datetime_format(c, first) for c in text[:20] for first in (False, True)]
    guesses += [each for cell in text[:20] for each in _spellings(cell)]
    formats = [
        f for f in dict.fromkeys(guesses) if f and "%Y" in f and not re.match("%Y.?%d|%Y$", f)
    ]
    formats += [f.replace("%B", "%b") for f in formats]  # May is spelled alike in both
    formats = compact_formats(text) or [ISO, *formats]
    parsed = pd.DataFrame({each: parse_dates(text, each) for each in formats})
    most = parsed.count().max()
    if given and parse_dates(text, given).count() >= max(most / 2, 1):
        return given
    if formats == ["%Y%m"] and not text.str.fullmatch(f"{_YEAR}(?:0[5-9]|1[0-2])").any():
        raise JaxregError(
            f"column {column!r}: {text[0]!r} could be a month or a quarter; set the date_format "
            "option to '%Y%m' or '%Y%q', or name the column in the categorical option"
        )
    best = parsed.loc[:, parsed.count() == most]
    unclear = best.max(axis=1) > best.min(axis=1)
    if unclear.any() or not most:
        example = text[unclear.idxmax()]
        raise JaxregError(
            f"column {column!r}: the date {example!r} could be read in more than one way; set "
            f"the date_format option, such as {' or '.join(map(repr, _spellings(example)))}"
        )
    return best.columns[0]


def _spellings(cell: str) -> list[str]:
    """Formats with the cell's own marks, for the day first and for the month first."""
    found = re.fullmatch(r"(?i)(.*?)([ T]+)\d\d?([:.])\d\d(\3\d\d)?(?:( ?)([ap]m))?", cell)
    date, time = cell, ""
    if found and re.search(r"\d.*\d", found[1]):
        date, gap, mark, seconds, space, half = found.groups()
        fields = ["%I" if half else "%H", "%M", *(["%S"] if seconds else [])]
        time = gap + mark.join(fields) + (f"{space}%p" if half else "")
    date = re.sub("[^\\W\\d]{3,}", lambda name: "%b" if len(name[0]) == 3 else "%B", date)
    date = re.sub(r"\d{4}(?!\d)", "%Y", date)
    pieces = re.split(r"\d\d?", date)
    placed, formats = date.lower().replace("%b", "%m"), []
    for order in ("dmy", "mdy"):
        lacking = [f"%{each}" for each in order if f"%{each}" not in placed]
        if len(lacking) >= len(pieces):  # such as Jan-20
            lacking = [each for each in lacking if each != "%d"][: len(pieces) - 1]
        formats.append("".join(p + f for p, f in zip(pieces, [*lacking, *[""] * len(pieces)])))
    if "%" in cell or date.lower().count("%b") > 1 or date.count("%Y") > 1:
        return ["%d/%m/%y"]  # no format has a field twice
    return list(dict.fromkeys(each + time for each in formats))


def clock_fields(text: pd.Series) -> pd.DataFrame:
    """`hour`, `minute` and `second`, which are all NaN where a cell is no time."""
    found = text.str.extract(_CLOCK)
    fields = found[["hour", "minute", "second"]].astype(str)
    fields = fields.apply(lambda part: pd.to_numeric(part.str.replace(",", "."), errors="coerce"))
    has_half = found.half.notna()
    is_afternoon = found.half.isin(["p", "P"])
    is_time = has_half | fields.second.notna() | text.str.contains(":", regex=False)
    is_time &= ~has_half | (fields.hour <= 12)
    fields["hour"] = fields.hour.astype(float).mask(has_half, fields.hour % 12 + 12 * is_afternoon)
    return fields.astype(float).where(is_time, axis=0)


def parse_times(text: pd.Series, with_seconds: bool) -> pd.Series:
    """Hours. Beside 1:02:10, the cell 59:30 would be minutes, so all must have seconds or none."""
    hour, minute, second = (part for _, part in clock_fields(text).items())
    hours = hour + minute.fillna(0) / 60 + second.fillna(0) / 3600
    return hours.where(second.notna() == with_seconds)


def are_times(text: pd.Series, given: str | None) -> bool:
    """Whether most of these distinct cells are times. 18.01.02 alone could be a date."""
    may_be_time = text.str.contains(r":|[.][0-9]{2}[.]|[0-9] ?[apAP][.]?[mM]")
    if 2 * text[may_be_time].str.match(_CLOCK).sum() <= len(text):
        return False
    hour, minute, second = (part for _, part in clock_fields(text).items())
    if 2 * hour.count() <= len(text):
        return False
    if given and fits_format(text, given):
        return not re.search("%[YymdjbB]", given)
    is_dotted = text.str.fullmatch("[0-9]+[.][0-9]+[.][0-9]+")
    is_day_first = minute.between(1, 12) & (hour.between(1, 31) | second.between(1, 31))
    is_month_first = hour.between(1, 12) & minute.between(1, 31)
    may_be_date = is_dotted & (is_day_first | is_month_first)
    return bool(may_be_date.sum() <= MIN_VALID_SHARE * hour.count())
