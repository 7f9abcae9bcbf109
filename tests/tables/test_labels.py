"""A label is never a number, and never a mark for a missing one."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from jaxreg import JaxregError, fit
from tests.needs import need

X, NOISE = np.random.default_rng(0).normal(size=(2, 30)).round(3)
GROUP = np.arange(30) % 3
Y = (X + 5 * GROUP + NOISE).round(3)
IDS = [str(10**17 + i) for i in range(3)]
USES = {
    "C": dict(formula="y ~ x + C(g)"),
    "categorical": dict(target="y", categorical="g"),
    "cluster": dict(target="y", cluster="g"),
}


def table_with(labels):
    return pd.DataFrame({"g": np.array(labels, object)[GROUP], "x": X, "y": Y})


def figures(model):
    return [model.rss, model.stderr["x"]]


@pytest.mark.parametrize("labels", [["1.1", "1.10", "1.2"], ["01", "1", "2"], ["1", "2", "A"], IDS])
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("in_a_file", [False, True])
def test_labels_that_are_equal_as_numbers_stay_apart(saved, labels, use, in_a_file):
    table = table_with(labels)
    data = saved(table.to_csv(index=False)) if in_a_file else table
    model = fit(data, **USES[use])
    assert figures(model) == pytest.approx(figures(fit(table_with([*"abc"]), **USES[use])))
    np.testing.assert_allclose(model.predict(data), model.fitted)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("source", ["a code", "Int64", "arrow", "parquet", "polars"])
def test_long_integers_keep_their_digits_beside_a_gap(tmp_path, use, source):
    ids, options = [None, *(int(IDS[g]) for g in GROUP[1:])], USES[use]
    data = pa.table({"g": ids, "x": X, "y": Y})
    if source == "a code":
        data, options = (
            pd.DataFrame({"g": [-1, *ids[1:]], "x": X, "y": Y}),
            {**options, "missing": -1},
        )
    elif source == "Int64":
        data = pd.DataFrame({"g": pd.array(ids, "Int64"), "x": X, "y": Y})
    elif source == "parquet":
        need("pyarrow.parquet").write_table(data, data := tmp_path / "a.parquet")
    elif source == "polars":
        data = need("polars").from_arrow(data).cast({"g": need("polars").Int128})
    expected = fit(table_with([*"abc"])[1:], **USES[use])
    assert figures(fit(data, **options)) == pytest.approx(figures(expected))


def test_numbers_in_a_file_are_numbers_to_the_arguments_of_c(saved):
    model = fit(saved(table_with([9, 10, 11]).to_csv()), formula="y ~ C(g, Treatment(10))")
    assert [term[-5:] for term in model.coef.index] == ["[T.9]", "T.11]"]


def as_from_r(table):
    """Text is quoted, and a gap is a bare NA."""
    return table.to_csv(index=False, quoting=2, na_rep="GAP").replace('"GAP"', "NA")


@pytest.mark.parametrize("stream", [False, True])
def test_a_quoted_na_is_a_level_and_a_bare_one_is_missing(saved, stream):
    table = table_with(["Western Europe", "NA", "South Asia"])
    table.loc[0, "x"] = table.loc[2, "g"] = np.nan
    model = fit(path := saved(as_from_r(table)), "y", stream=stream)
    assert model.missing_in == {"x": 1, "g": 1}
    assert model.coef.to_dict() == pytest.approx(fit(table, "y").coef.to_dict())
    for new in (table, path):
        assert model.predict(new).isna().to_numpy().nonzero()[0].tolist() == [0, 2]


@pytest.mark.parametrize("use", USES)
def test_where_text_is_quoted_a_bare_na_is_missing_however_common(saved, use):
    path = saved(as_from_r(table_with(["a", "b", None])))
    assert fit(path, "y").missing_in == fit(path, **USES[use]).missing_in == {"g": 10}


@pytest.mark.parametrize("codes", [["4", "6"], ["2020-01-01", "2020-02-01"], ["TRUE", "FALSE"]])
@pytest.mark.parametrize("mark", ["NA", "-"])
@pytest.mark.parametrize("use", USES)
def test_a_mark_among_codes_is_missing(saved, codes, mark, use):
    path = saved(table_with([*codes, mark]).to_csv(index=False))
    expected = fit(table_with([*"abc"])[GROUP < 2], **USES[use])
    assert figures(fit(path, **USES[use])) == pytest.approx(figures(expected))


def test_a_quoted_na_among_categorical_codes_is_a_level(saved):
    table = table_with(["4", "6", "NA"]).assign(shop=["north", "south"] * 15)
    table.loc[0, "g"] = np.nan
    assert fit(saved(as_from_r(table)), "y", categorical="g").missing_in == {"g": 1}


@pytest.mark.parametrize("stream", [False, True])
def test_a_mark_among_categorical_codes_can_be_kept_as_a_level(saved, stream):
    path = saved(table_with(["4", "6", "NA"]).to_csv(index=False))
    dropped = fit(path, "y", categorical="g", stream=stream)
    assert dropped.predict(path).isna().tolist() == (GROUP == 2).tolist()
    kept = fit(path, "y", categorical="g", missing="", stream=stream)
    assert figures(kept) == pytest.approx(figures(fit(table_with([*"abc"]), "y")))


@pytest.mark.parametrize("mark", ["NA", "-"])
def test_a_mark_that_is_common_in_text_and_rare_among_numbers_is_asked_about(saved, mark):
    table = table_with(["EU", mark, "AS"])
    table.loc[0, "x"] = np.nan
    path = saved(table.to_csv(index=False, na_rep=mark))
    with pytest.raises(JaxregError, match=f"'g': '{mark}' fills 33%.*categorical.*missing option"):
        fit(path, "y")
    assert fit(path, "y", categorical="g").n_rows == fit(path, "y", missing="").n_rows == 29
    assert fit(path, "y", missing=mark).n_rows == 19
    assert fit(path, "y", ["x"]).n_rows == 29


def test_quotes_that_a_comma_forced_do_not_make_none_a_gap(saved):
    table = table_with(["Blue Cross, Inc.", "None", "Aetna, Inc."])
    assert fit(saved(table.to_csv(index=False)), "y").n_rows == 30
