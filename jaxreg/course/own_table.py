"""Make any table fit for the lessons, and say what that took."""

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.solvers import least_squares
from jaxreg.tables.names import find_columns

MIN_ROWS, MAX_ROWS = 20, 500  # the lessons' loops in Python grow with the rows
MAX_FEATURES, ROWS_FOR_A_FEATURE = 12, 6
MAX_OFFSET = 3  # standard deviations from 0 to the feature's mean; a valley narrows with its square
MIN_NEW_SHARE = 1e-2  # of a column's spread, that the columns before it must leave unexplained


def two_columns(table: pd.DataFrame, feature: str, target: str) -> tuple[pd.Series, pd.Series]:
    """Two columns of a table, as floats that a lesson can descend on.

    It leaves out rows with a gap, samples a long table, and measures a feature that is far from
    zero, such as a year, from a nearer origin. It prints each of those changes.

    Args:
        table: A DataFrame of 20 rows or more.
        feature: The name of the column to predict from.
        target: The name of the column to predict.

    >>> table = pd.DataFrame({"year": range(1990, 2020), "price": np.arange(30) ** 2})
    >>> x, y = two_columns(table, "year", "price")
    Measured 'year' from 1991, or descents would take too long.
    """
    rows = _usable_rows(table, feature, target)
    x, y = rows.iloc[:, 0].astype(float), rows.iloc[:, 1].astype(float)
    if abs(x.mean()) > MAX_OFFSET * x.std():
        origin = round(x.mean() - MAX_OFFSET / 2 * x.std(), -int(np.floor(np.log10(x.std()))))
        print(f"Measured {x.name!r} from {origin:.15g}, or descents would take too long.")
        x = (x - origin).rename(f"{x.name}, from {origin:.15g}")
    return x, y


def all_numbers(table: pd.DataFrame, feature: str, target: str) -> tuple[pd.DataFrame, pd.Series]:
    """The columns of a table that can be features, with `feature` first, and the target.

    It prints the rows and the columns that it leaves out, and why.

    Args:
        table, feature, target: As for `course.two_columns`.

    >>> table = pd.DataFrame({"id": range(30), "a": np.arange(30) ** 2, "b": np.arange(30) % 7})
    >>> X, y = all_numbers(table, "a", "b")
    Left out 'id': it numbers the rows.
    """
    rows = _usable_rows(table, feature, target)
    most = min(MAX_FEATURES, len(rows) // ROWS_FOR_A_FEATURE)
    features = [0]
    for position in range(2, rows.shape[1]):
        column = rows.iloc[:, position]
        reason = _why_unusable(column) or _why_no_use(column, rows.iloc[:, features])
        if not reason and len(features) == most:
            reason = f"on {len(rows)} rows the lessons take {most} features"
        if reason:
            print(f"Left out {column.name!r}: {reason}.")
        else:
            features.append(position)
    return rows.iloc[:, features].astype(float), rows.iloc[:, 1].astype(float)


def _usable_rows(table: pd.DataFrame, feature: str, target: str) -> pd.DataFrame:
    """Those that have both values, with the feature and the target as the first two columns."""
    table = table.rename(columns=str)
    both = find_columns([feature, target], list(table.columns))
    if both[0] == both[1]:
        raise JaxregError(f"{feature!r} cannot be both the feature and the target")
    table = table.iloc[:, [*both, *(i for i in range(table.shape[1]) if i not in both)]]
    rows = table[table.iloc[:, :2].notna().all(axis="columns")]
    if len(rows) < MIN_ROWS:
        raise JaxregError(
            f"the lessons need {MIN_ROWS} rows that have both {feature!r} and {target!r}, and "
            f"this table has {len(rows)}"
        )
    if len(rows) < len(table):
        print(f"Left out {len(table) - len(rows):,} rows that lack the feature or the target.")
    if len(rows) > MAX_ROWS:
        print(f"Took {MAX_ROWS} of the {len(rows):,} rows, at random.")
        rows = rows.iloc[np.sort(np.random.default_rng(0).permutation(len(rows))[:MAX_ROWS])]
    for name, column in rows.iloc[:, :2].items():
        if reason := _why_unusable(column):
            raise JaxregError(f"the lessons cannot use column {name!r}: {reason}")
    if _is_explained(rows.iloc[:, 1], rows.iloc[:, :1]):
        raise JaxregError(f"the lessons need residuals, and {target!r} is a line in {feature!r}")
    return rows


def _why_unusable(column: pd.Series) -> str | None:
    if column.dtype.kind not in "biuf":
        cells = column.dropna().astype(str)
        words = cells[pd.to_numeric(cells, errors="coerce").isna()]
        return f"{words.iloc[0]!r} is not a number" if len(words) else "it is not stored as numbers"
    if not np.isfinite(column.to_numpy(float, na_value=np.nan)).all():
        return "it has missing or infinite values"
    return "it has only one value" if column.nunique() == 1 else None


def _why_no_use(column: pd.Series, features: pd.DataFrame) -> str | None:
    rises = np.diff(column.to_numpy(float))
    if column.dtype.kind in "iu" and (rises > 0).all():
        return "it numbers the rows"
    return "it follows from the features before it" if _is_explained(column, features) else None


def _is_explained(column: pd.Series, features: pd.DataFrame) -> bool:
    X, y = features.to_numpy(float), column.to_numpy(float)
    return least_squares(X, y).rss < len(y) * (MIN_NEW_SHARE * y.std()) ** 2
