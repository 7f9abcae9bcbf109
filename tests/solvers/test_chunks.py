import tracemalloc

import numpy as np
import pandas as pd
import pytest

from jaxreg import JaxregError, least_squares, least_squares_from_chunks
from tests.oracles import NIST, case_arrays, digits, exact_fit, flat, nist, tame


def cut(cuts, *arrays):
    return zip(*(np.split(array, cuts) for array in arrays))


@pytest.mark.parametrize("options", [{}, {"ridge": 1e4, "intercept": False}])
def test_chunks_of_any_sizes_agree_with_the_fit_in_memory(options):
    X, y, w = tame(400_000)
    y, w[:140_000] = np.c_[y, X[:, 0] ** 2], 0
    whole = least_squares(X, y, weights=w, **options)
    fit = least_squares_from_chunks(cut([0, 1, 3, 135_000, 135_700, 399_999], X, y, w), **options)
    np.testing.assert_allclose(np.vstack(fit.params), np.vstack(whole.params), rtol=1e-10)
    assert (fit.rss, fit.rank) == (pytest.approx(whole.rss, rel=1e-10), whole.rank)


@pytest.mark.parametrize("name", ["epoch_seconds", "celsius_kelvin", "wide", "constant_column"])
def test_awkward_data_a_row_at_a_time(name):
    X, y, options, expected = case_arrays(name)
    arrays = [a for a in (X, y, options["weights"]) if a is not None]
    fit = least_squares_from_chunks(cut(range(1, len(y)), *arrays))
    np.testing.assert_allclose(fit.intercept + X @ fit.coef, expected["fitted"], rtol=1e-9)
    assert fit.rank == expected["rank"]


def test_offsets_and_collinearity_cost_no_more_than_with_qr():
    X, y, _ = tame(30)
    X = 1e6 + X[:, :1] + 1e-6 * X
    fit = least_squares_from_chunks([(np.tile(X, (5000, 1)), np.tile(y, 5000))] * 3)
    assert digits(flat(fit), exact_fit(X, y)) >= 8  # the normal equations would keep 3


def test_nanosecond_integers_keep_their_low_digits():
    step, y = np.arange(40) * 1001, np.sin(np.arange(40))
    fit = least_squares_from_chunks(cut([7], 1_760_000_000_000_000_001 + step, y))
    assert fit.coef[0] == pytest.approx(exact_fit(step[:, None], y)[1], rel=1e-12, abs=0)


@pytest.mark.parametrize("name", NIST)
def test_nist_keeps_the_digits_of_qr(reference, name):
    X, y, certified = nist(reference, name)
    fit = least_squares_from_chunks(cut([2], X, y), intercept=certified["intercept"])
    assert digits(flat(fit)[not certified["intercept"] :], certified["coef"]) >= 5


def test_a_source_may_reuse_its_buffer():
    X, y, _ = tame()

    def source():
        buffer = np.empty((10, 3))
        for start in range(0, 40, 10):
            buffer[:] = X[start : start + 10]
            yield buffer, y[start : start + 10]

    np.testing.assert_allclose(flat(least_squares_from_chunks(source())), exact_fit(X, y))


def test_chunks_are_not_kept():
    X, y, _ = tame(50_000)
    least_squares_from_chunks([(X, y)] * 4)
    tracemalloc.start()
    least_squares_from_chunks((X + i, y + i) for i in range(100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * X.nbytes


@pytest.mark.parametrize(
    ("chunks", "message"),
    [
        ([], "no rows"),
        ([np.ones((2, 2))], "chunk 0 must be"),
        ([([[1]], [1]), ([[1, 2]], [1])], "chunk 1 has other columns"),
        ([([1, 2], [1, 2]), ([3, np.nan], [1, 2])], "X holds NaN or inf at row 3"),
        ([([1], [1], [-1])], "weights"),
    ],
)
def test_bad_chunks_are_named(chunks, message):
    with pytest.raises(JaxregError, match=message):
        least_squares_from_chunks(chunks)


def test_a_bad_ridge_is_named_before_the_source_is_used_up():
    source = iter([tame(200_000)[:2]] * 3)
    with pytest.raises(JaxregError, match="ridge"):
        least_squares_from_chunks(source, ridge=-1)
    assert list(source)


def test_dataframes_are_matched_by_name():
    X, y, w = tame()
    X, Y = pd.DataFrame(X, columns=[*"abc"]), pd.DataFrame({"y": y, "w": w})
    chunks = [(X[:20], Y[:20]), (X[20:][[*"cab"]], Y[20:][[*"wy"]])]
    expected = np.transpose([exact_fit(X.to_numpy(), target) for target in (y, w)])
    np.testing.assert_allclose(np.vstack(least_squares_from_chunks(chunks).params), expected)
    with pytest.raises(JaxregError, match=r"chunk 1 has the columns \['a', 'b', 'd'\] in X"):
        least_squares_from_chunks([(X, y), (X.rename(columns={"c": "d"}), y)])


@pytest.mark.parametrize("start", [1_700_000_000 * 10**9, 1e15], ids=["int64", "float64"])
@pytest.mark.parametrize("weights", [np.ones(640), np.arange(640) % 2])
def test_offsets_cost_nothing_whichever_rows_have_weight(start, weights):
    step = np.arange(640)
    fit = least_squares_from_chunks(cut([100], start + step, 2.0 * step, weights))
    np.testing.assert_allclose(flat(fit), [-2 * start, 2], rtol=1e-12)
