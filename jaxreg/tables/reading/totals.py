"""Find rows of totals by their arithmetic. They would otherwise be fitted as huge outliers."""

import warnings

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.reading.cells import as_text, kind_of_dtype

ROUNDING = 0.03  # by how much a total may differ from the sum of rounded values, as a share
LARGEST_PART = 0.4  # of such a total; each of 1, 2, 4, 8, ... is nearly the sum of those before
CLOSE, EXACT = 1e-3, 1e-9  # with a larger part, how near the sum of a few must be, and of many
NEAR_THE_MEAN = 0.5  # standard deviations; in a row of totals, a rate is some average of its parts
NEAR_A_STATISTIC = 0.1  # standard deviations, by which rounding may move one
MIN_ROWS, MIN_NAMED_ROWS = 8, 4  # in a few bare numbers, such as 1, 2, 3, 6, a sum can be chance
FOOT = 8  # rows, which may hold a total and statistics
SHORT_BLOCK = 64  # rows, which are tried before more are summed
MAX_COLUMNS, MAX_TEXT_COLUMNS = 8, 3  # that are searched
MAX_ROWS = 50_000  # if these have no totals, the rest is searched for a grand total only
SURE_LABEL = "(?:grand )?(?:totals?|sum|average|mean)[:.]?"  # at an end, it needs no arithmetic


class Totals:
    """Watches a table go by. Rows go by their position among all of its rows."""

    def __init__(self, trusts_labels: bool):
        self.trusts_labels, self.seen, self.is_condensed = trusts_labels, 0, False
        self.numbers: list[pd.DataFrame] = []
        self.text: list[pd.DataFrame] = []

    def add(self, chunk: pd.DataFrame, used: dict[int, np.ndarray]) -> None:
        """`used` has the numbers of the fit's columns, by position, with the target's first."""
        others = {i: c for i, c in chunk.items() if c.dtype.kind in "iuf" and i not in used}
        columns = [np.asarray(c, float) for c in [*used.values(), *others.values()][:MAX_COLUMNS]]
        text = [i for i, cells in chunk.items() if kind_of_dtype(cells) in (None, "text")]
        rows, self.seen = range(self.seen, self.seen + len(chunk)), self.seen + len(chunk)
        self.numbers.append(pd.DataFrame(dict(enumerate(columns)), rows, copy=False))
        self.text.append(chunk[text[:MAX_TEXT_COLUMNS]].set_axis(rows))
        if rows.start <= MAX_ROWS < rows.stop:
            self.is_condensed = not len(self.rows(first=MAX_ROWS))
        if self.is_condensed:
            self.numbers, self.text = [_condensed(pd.concat(self.numbers))], [self.text[-1][-FOOT:]]

    def rows(self, first: int | None = None) -> pd.Series:
        """For each row of totals, whether it has a target, without which it does no harm."""
        numbers = pd.concat(self.numbers).iloc[:first].dropna(how="all")
        values, text = numbers.to_numpy(), pd.concat(self.text).reindex(numbers.index)
        if len(values) < 3:
            return pd.Series([], dtype=bool)
        with warnings.catch_warnings(action="ignore"):  # of blank columns, and of infinities
            is_total = _search(values, text, self.trusts_labels and first is None)
        return numbers[0][is_total & (numbers.index >= 0)].notna()


def _condensed(numbers: pd.DataFrame) -> pd.DataFrame:
    """The largest and the last rows, after equal stand-ins for the others that have their sum."""
    largest = [np.nan_to_num(abs(column.to_numpy())).argmax() for _, column in numbers.items()]
    kept = pd.concat([numbers.iloc[largest], numbers[-FOOT:]]).query("index >= 0")
    kept = kept[~kept.index.duplicated()].sort_index()
    stand_in = (numbers.sum() - kept.sum()) / MIN_ROWS
    return pd.concat([pd.DataFrame([stand_in] * MIN_ROWS, range(-MIN_ROWS, 0)), kept])


def _search(values: np.ndarray, text: pd.DataFrame, trusts_labels: bool) -> np.ndarray:
    """Each rule sees the rows that those before it have left."""
    is_total, min_rows = np.zeros(len(values), bool), MIN_NAMED_ROWS if text.size else MIN_ROWS
    labelled = _labelled_at_an_end(text) if trusts_labels else []
    rest = np.delete(np.arange(len(values)), labelled)
    # Subtotals stand under their parts or over them, and perhaps after a grand total.
    for rows in (rest, rest[::-1], rest[1:], rest[-2::-1]):
        if found := _after_their_blocks(values[rows], min_rows):
            is_total[rows[found]] = True
            break
    rest = rest[~is_total[rest]]
    is_total[rest[_beside_all_others(values[rest], text.iloc[rest])]] = True
    is_total &= not np.isin(values[is_total], range(10)).all()  # single digits add up by chance
    is_total[labelled] = True
    if is_total[-FOOT:].any():
        is_total[_statistics_beside(values, is_total)] = True
    return is_total


def _adds_up(total: np.ndarray, parts: np.ndarray) -> bool:
    """Whether some columns are sums of the `parts`, and if only one is, the others are averages."""
    error = abs(np.nansum(parts, axis=0) / total - 1)
    if not (error < ROUNDING).any():
        return False
    largest = np.nanmax(abs(parts), axis=0) / abs(total)
    is_close = error < (CLOSE if len(parts) < MIN_ROWS else EXACT)
    is_sum = ((error < ROUNDING) & (largest < LARGEST_PART)) | (is_close & (largest < 1))
    is_off = abs(total - np.nanmean(parts, axis=0)) > NEAR_THE_MEAN * np.nanstd(parts, axis=0)
    counts_rows = (np.diff(np.vstack([parts, total]), axis=0) == 1).all(0)
    return bool(is_sum.sum() >= 2 or (is_sum.any() and (is_sum | counts_rows | ~is_off).all()))


def _after_their_blocks(values: np.ndarray, min_rows: int) -> list[int]:
    """The rows that end one block after another from the first row on, if those fill the table."""
    found: list[int] = []
    tier: list[int] = []  # the totals that are not yet part of a higher one
    sizes: list[int] = []
    start = 0
    while start < len(values) and sizes[-FOOT:] != [1] * FOOT:  # or the rows just repeat
        may_be_higher = len(tier) > 1 and (abs(values[start]) > abs(values[tier[-1]])).any()
        tries = [*range(2, min(len(tier), MIN_ROWS)), len(tier)] if may_be_higher else []
        if count := next((k for k in tries if _adds_up(values[start], values[tier[-k:]])), 0):
            end, tier = start, tier[:-count]
        elif size := _size_of_block(values[start:]):
            end = start + size
            sizes.append(size)
        else:
            break
        found.append(end)
        tier.append(end)
        start = end + 1
    fills_the_table = 2 * start > len(values) >= min_rows
    if sum(size > 1 for size in sizes) < 2 or len(values) <= MIN_ROWS:
        return found if fills_the_table and max(sizes) >= min_rows else []
    if not fills_the_table and sum(size >= MIN_NAMED_ROWS for size in sizes) < 3:
        return []
    if len(values) - start > max(FOOT, *sizes):
        raise JaxregError(
            "the table has subtotals, but some of the later ones do not add up; leave them all "
            "out with the skip option, or set the totals option to 'keep'"
        )
    return found


def _size_of_block(values: np.ndarray) -> int:
    """How many of the first rows add up to the next one, or 0."""
    for rows in (values[:SHORT_BLOCK], values[: SHORT_BLOCK**2], values):
        sums = np.cumsum(np.nan_to_num(rows[:-1]), axis=0)
        is_near = (abs(rows[1:] - sums) < ROUNDING * abs(sums)).any(1)
        for size in 1 + np.flatnonzero(is_near)[:SHORT_BLOCK]:
            if size > 1 and _adds_up(rows[size], rows[:size]):
                return int(size)
    return int(len(values) > 1 and not (abs(values[1] - values[0]) > 0).any())  # a block of one


def _beside_all_others(values: np.ndarray, text: pd.DataFrame) -> list[int]:
    """A column's largest row, or all rows with one label, if they add up to the rest."""
    halves = np.nansum(values, axis=0) / 2
    for row in {*np.nan_to_num(abs(values)).argmax(0)}:
        if not (2 * abs(values[row]) > abs(halves)).any():
            continue
        # In the foot it may stand under other statistics, which are no parts of it.
        others, left_off = (
            np.delete(values, row, 0),
            range(FOOT if row + FOOT >= len(values) else 1),
        )
        ends = [len(others) - count for count in left_off]
        if any(end >= MIN_ROWS and _adds_up(values[row], others[:end]) for end in ends):
            return [row]
    for _, labels in text.items():
        codes, _ = pd.factorize(labels, use_na_sentinel=False)
        sums = np.transpose([np.bincount(codes, column) for column in np.nan_to_num(values).T])
        for code in np.flatnonzero((abs(sums - halves) < CLOSE * abs(halves)).sum(1) >= 2):
            if 3 * (codes == code).sum() <= len(codes) > MIN_ROWS:
                return np.flatnonzero(codes == code).tolist()
    return []


def _labelled_at_an_end(text: pd.DataFrame) -> list[int]:
    """A row of a file that alone has its label, which could not be told by its sums."""
    ends = np.unique([0, *np.arange(len(text))[-FOOT:]])
    found = []
    for _, labels in text.items():
        is_sure = as_text(labels.iloc[ends]).str.lower().str.fullmatch(SURE_LABEL).to_numpy(bool)
        found += [row for row in ends[is_sure] if (labels == labels.iloc[row]).sum() == 1]
    return found


def _statistics_beside(values: np.ndarray, is_total: np.ndarray) -> list[int]:
    """Means, minima and the like in the foot. Over its total, one alone may be an observation."""
    foot = np.arange(len(values))[-FOOT:]
    top = foot[is_total[foot]][0]
    for first in [*range(max(top - FOOT, MIN_NAMED_ROWS), top - 1), top]:
        body = np.where(is_total[:, None], np.nan, values)[: max(first, 1)]
        low, median, high = np.nanquantile(body, [0, 0.5, 1], 0)
        spread = np.nanstd(body, 0, ddof=1)
        centres = [np.nanmean(body, 0), median, low, high, np.isfinite(body).sum(0)]
        gaps = abs(values[first:, None] - np.array([*centres, spread, spread**2, high - low]))
        is_statistic = (~(gaps > NEAR_A_STATISTIC * spread).any(2)).any(1)
        if is_statistic[: top - first].all():
            break
    return (first + np.flatnonzero(is_statistic)).tolist()
