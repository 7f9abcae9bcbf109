"""Find rows of totals by their arithmetic. They would otherwise be fitted as huge outliers."""

import contextlib
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.reading.cells import as_text, kind_of_dtype

ROUNDING = 0.03  # by how much a total may differ from the sum of rounded values, as a share
LARGEST_PART = 0.4  # of such a total; each of 1, 2, 4, 8, ... is nearly the sum of those before
CLOSE, EXACT = 1e-3, 1e-9  # with a larger part, how near the sum of a few must be, and of many
MANY_DIGITS = 1000  # times the last digit: an exact sum so large is no chance
NEAR_THE_MEAN = 0.5  # standard deviations; in a row of totals, a rate is some average of its parts
NEAR_A_STATISTIC = 0.1  # standard deviations, by which rounding may move one
MIN_ROWS, MIN_NAMED_ROWS = 8, 4  # in a few bare numbers, such as 1, 2, 3, 6, a sum can be chance
FEW_NUMBERS, SPARSE_SHARE = 16, 1 / 8  # with fewer nonzero cells, a column adds up by chance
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
            with contextlib.suppress(JaxregError):  # the last group is cut short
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
    is_sparse = (abs(values) > 0).sum(0) < min(FEW_NUMBERS, SPARSE_SHARE * len(values))
    dense = np.where(is_sparse, np.nan, values)
    # Subtotals stand under their parts or over them, and perhaps after a grand total.
    for rows in (rest, rest[::-1], rest[1:], rest[-2::-1]):
        if found := _after_their_blocks(dense[rows], min_rows):
            is_total[rows[found]] = True
            break
    rest = rest[~is_total[rest]]
    found = _with_one_label(values[rest], text.iloc[rest], is_sparse) or _largest_row(dense[rest])
    is_total[rest[found]] = True
    is_total &= not _are_digits(values[is_total]).all()
    is_total[labelled] = True
    if is_total[-FOOT:].any():
        is_total[_statistics_beside(values, is_total)] = True
    return is_total


def _evidence(total: np.ndarray, parts: np.ndarray) -> tuple[int, int]:
    """In how many columns it is the sum of the `parts`, closely and at all; zeros if by chance."""
    error = abs(np.nansum(parts, axis=0) / total - 1)
    if not (error < ROUNDING).any():
        return 0, 0
    largest = np.nanmax(abs(parts), axis=0) / abs(total)
    is_close = (error < (CLOSE if len(parts) < MIN_ROWS else EXACT)) & (largest < 1)
    is_sum = is_close | ((error < ROUNDING) & (largest < LARGEST_PART))
    # One column is enough if it agrees in many digits, or if the others hold averages.
    is_sure = is_close & (error < EXACT) & (abs(total) >= MANY_DIGITS * _last_digit(total))
    is_off = abs(total - np.nanmean(parts, axis=0)) > NEAR_THE_MEAN * np.nanstd(parts, axis=0)
    is_enough = (is_sure.any() and len(parts) >= MIN_NAMED_ROWS) or not (is_off & ~is_sum).any()
    in_two_columns = is_sum.sum() >= 2 and not _are_digits(total[is_sum]).all()
    return (is_close.sum(), is_sum.sum()) if is_enough or in_two_columns else (0, 0)


def _last_digit(values: np.ndarray) -> np.ndarray:
    """The unit of each number's last decimal: 0.01 for 2.75, and 1 for any whole number."""
    return 0.1 ** np.sum([abs(values - values.round(k)) > EXACT for k in range(6)], axis=0)


def _after_their_blocks(values: np.ndarray, min_rows: int) -> list[int]:
    """The rows that end one block after another from the first row on, if those fill the table."""
    found, sizes = _chain(values)
    covered = found[-1] + 1 if found else 0
    if len(values) - covered > max([FOOT, *sizes]):
        # Look past one that does not add up, to the next row that is large enough to be another.
        ahead = np.nan_to_num(abs(values[covered : covered + SHORT_BLOCK, 0]))
        _, later = _chain(values[covered + 1 + np.argmax(ahead > 2 * np.median(ahead)) :])
        if sum(size > 2 for size in [*sizes, *later]) > 2:
            raise JaxregError(
                "the table has subtotals, but some of them do not add up; leave them all out with "
                "the skip option, or set the totals option to 'keep'"
            )
    are_several = sum(size > 1 for size in sizes) > 1 and len(values) > MIN_ROWS
    return found if 2 * covered > len(values) and (are_several or max(sizes) >= min_rows) else []


def _chain(values: np.ndarray) -> tuple[list[int], list[int]]:
    """The totals for as long as each block has one, and the sizes of those blocks."""
    found: list[int] = []
    sizes: list[int] = []
    tier: list[int] = []  # the totals that are not yet part of a higher one
    start = 0
    while start < len(values) and sizes[-FOOT:] != [1] * FOOT:  # or the rows just repeat
        may_be_higher = len(tier) > 1 and (abs(values[start]) > abs(values[tier[-1]])).any()
        tries = [*range(2, min(len(tier), MIN_ROWS)), len(tier)] if may_be_higher else []
        if count := next((k for k in tries if any(_evidence(values[start], values[tier[-k:]]))), 0):
            size, tier = 0, tier[:-count]
        elif size := _size_of_block(values[start:]):
            sizes.append(size)
        else:
            break
        found.append(start + size)
        tier.append(start + size)
        start += size + 1
    return found, sizes


def _size_of_block(values: np.ndarray) -> int:
    """How many of the first rows add up to the next one, or 0. A few may do so by chance too."""
    for rows in (values[:SHORT_BLOCK], values[: SHORT_BLOCK**2], values):
        sums = np.nancumsum(rows[:-1], axis=0)
        adds_up = abs(rows[1:] - sums) < ROUNDING * abs(sums)
        # Numbers of both signs often add up to the next by chance, but seldom to more than each.
        exceeds_each = abs(rows[1:]) > np.fmax.accumulate(abs(rows[:-1]), axis=0)
        sizes = 1 + np.flatnonzero((adds_up & exceeds_each).any(1))
        evidence = {size: _evidence(rows[size], rows[:size]) for size in sizes[:SHORT_BLOCK]}
        if any(map(any, evidence.values())):
            return int(max(evidence, key=lambda k: (evidence[k], k if evidence[k][0] else -k)))
    return int(len(values) > 1 and not (abs(values[1] - values[0]) > 0).any())  # a block of one


def _with_one_label(values: np.ndarray, text: pd.DataFrame, is_sparse: np.ndarray) -> list[int]:
    """All rows with one label, if they add up to the rest in two columns."""
    of_all = np.nansum(values, axis=0)
    for codes in _groupings(text):
        sums = np.transpose([np.bincount(codes, column) for column in np.nan_to_num(values).T])
        tiers = sums / (of_all - sums)  # 2 if the label is that of the grand total too
        adds_up = (abs(tiers - 1) < CLOSE) | (abs(tiers - 2) < CLOSE)
        for code in np.flatnonzero(adds_up.sum(1) >= 2):
            rows = np.flatnonzero(codes == code)
            # Subtotals are larger than their parts, and one of the columns must rule out chance.
            are_larger = np.nanmean(abs(values[rows]), 0) > np.nanmean(abs(values), 0)
            is_no_chance = adds_up[code] & are_larger & ~is_sparse & ~_are_digits(sums[code])
            if 3 * len(rows) <= len(codes) > MIN_ROWS and is_no_chance.any():
                return rows.tolist()
    return []


def _largest_row(values: np.ndarray) -> list[int]:
    """A column's largest row, if it is the sum of the rest."""
    halves = np.nansum(values, axis=0) / 2
    for row in {*np.nan_to_num(abs(values)).argmax(0)}:
        if not (2 * abs(values[row]) > abs(halves)).any():
            continue
        # In the foot it may stand under other statistics, which are no parts of it.
        others = np.delete(values, row, 0)
        left_off = range(FOOT if row + FOOT >= len(values) else 1)
        ends = [len(others) - count for count in left_off]
        if any(end >= MIN_ROWS and any(_evidence(values[row], others[:end])) for end in ends):
            return [row]
    return []


def _groupings(text: pd.DataFrame) -> Iterator[np.ndarray]:
    """By each column's labels; then with those that occur once together, as "North Total" does."""
    for _, labels in text.items():
        codes, _ = pd.factorize(labels, use_na_sentinel=False)
        yield codes
        if (is_alone := np.bincount(codes)[codes] == 1).any():
            yield is_alone.astype(int)


def _labelled_at_an_end(text: pd.DataFrame) -> list[int]:
    """A row of a file that alone has its label, which could not be told by its sums."""
    ends = np.unique([0, *np.arange(len(text))[-FOOT:]])
    found = []
    for _, labels in text.items():
        is_sure = as_text(labels.iloc[ends]).str.lower().str.fullmatch(SURE_LABEL).to_numpy(bool)
        found += [row for row in ends[is_sure] if (labels == labels.iloc[row]).sum() == 1]
    return found


def _statistics_beside(values: np.ndarray, is_total: np.ndarray) -> list[int]:
    """Means, minima and the like, right over a grand total in the foot or anywhere under it."""
    last = np.flatnonzero(is_total)[-1]
    for first in range(min(max(last - FOOT, MIN_NAMED_ROWS), last), last + 1):
        body, foot = np.where(is_total[:, None], np.nan, values)[: max(first, 1)], values[first:]
        low, median, high = np.nanquantile(body, [0, 0.5, 1], 0)
        spread = np.nanstd(body, 0, ddof=1)
        centres = [np.nanmean(body, 0), median, low, high, np.isfinite(body).sum(0)]
        gaps = abs(foot[:, None] - np.array([*centres, spread, spread**2, high - low]))
        rounding = np.minimum(1.01 * _last_digit(foot), NEAR_A_STATISTIC * spread)
        is_statistic = (~(gaps > rounding[:, None]).any(2)).any(1) & ~_are_digits(foot).all(1)
        if (is_statistic | is_total[first:])[: last - first].all():
            break
    return (first + np.flatnonzero(is_statistic)).tolist()


def _are_digits(values: np.ndarray) -> np.ndarray:
    """Numbers of one digit agree by chance."""
    return np.isin(values, range(10))
