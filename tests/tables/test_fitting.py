"""Which rows and columns are fitted, and how new rows are predicted."""

import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len

from jaxreg import JaxregError, compare, fit
from jaxreg.datasets import load_startups
from tests.oracles import CASES, CASES_FOLDER, exact_fit, flat, tame

X, Y, W = tame()
TABLE = pd.DataFrame(X, [f"r{i}" for i in range(40)], ["a", "b", "c"]).assign(y=Y)


def test_text_categories_booleans_and_dates_are_encoded():
    i = np.arange(40)
    table = TABLE[["y"]].assign(
        text=np.array(["z", "m", "a"])[i % 3],
        category=pd.Categorical(np.array([10, 9])[i // 20], [10, 9, 8]),
        flag=i % 7 == 0,
        when=pd.Timestamp("1970-01-03", tz="UTC") + pd.to_timedelta(i**2, "h"),
        count=pd.array(i % 5, "Int64"),
    )
    model = fit(table, "y")
    assert list(model.coef.index) == ["text[m]", "text[z]", "category[10]", "flag", "when", "count"]
    design = np.c_[i % 3 == 1, i % 3 == 0, i < 20, i % 7 == 0, 2 + i**2 / 24, i % 5]
    np.testing.assert_allclose(flat(model), exact_fit(design, Y), rtol=1e-11)
    np.testing.assert_allclose(model.predict(table), model.fitted)


def test_a_level_is_the_same_with_a_space_that_does_not_break():
    model = fit(pd.DataFrame({"g": ["a", "a", "b c", "b\u00a0c"], "y": [1, 1, 3, 5]}), "y")
    assert model.coef.to_dict() == {"g[b c]": 3}


def test_an_ordered_category_has_its_lowest_level_as_the_base():
    size = pd.cut(TABLE.a, 3, labels=["low", "mid", "high"])
    assert list(fit(TABLE.assign(size=size), "y", "size").coef.index) == ["size[mid]", "size[high]"]


def test_without_an_intercept_the_first_text_column_keeps_all_its_levels():
    model = fit(pd.DataFrame({"g": list("aabb"), "y": [1, 3, 5, 9]}), "y", intercept=False)
    assert model.coef.to_dict() == {"g[a]": 2, "g[b]": 7}


def test_the_summary_says_what_was_left_out_and_why():
    table = TABLE.assign(**{"Unnamed: 0": range(40)}, nothing=np.nan, who=TABLE.index, one="x")
    table.loc[["r3", "r4"], "a"] = np.nan
    model = fit(table, "y")
    assert list(model.coef.index) == ["a", "b", "c"]
    for words in (
        "'Unnamed: 0': it has no name",
        "'nothing': it is empty",
        "'who': its text only labels",
        "'one': it has only one level",
        "missing values: 2 (in 'a')",
    ):
        assert words in model.summary()


def test_dropped_rows_are_counted_for_each_column():
    table = TABLE.assign(w=W)
    table.loc[["r1", "r2", "r3"], "b"] = table.loc[["r3"], "a"] = table.loc[["r4"], "w"] = np.nan
    model = fit(table, "y", weights="w")
    assert (model.n_missing, model.missing_in) == (4, {"b": 3, "a": 1, "w": 1})
    assert "4 (3 in 'b', 1 in 'a', 1 in 'w')" in model.summary()


def test_a_column_that_is_left_out_costs_no_rows_and_is_not_needed_to_predict():
    lab = ["old"] * 5 + [None, "new", "new"]
    table = pd.DataFrame({"x": [*range(6), None, None], "lab": lab, "y": 1 + 2 * np.arange(8.0)})
    model = fit(table.assign(junk=[None, "?", *range(6)]), "y", exclude="JUNK")
    assert (list(model.left_out), model.n_rows) == (["junk", "lab"], 6)
    assert model.predict(pd.DataFrame({"x": [10]})).tolist() == pytest.approx([21])


def test_weights_are_paired_by_index_never_by_position():
    weights = pd.Series(W, TABLE.index)
    for given in (weights, weights[::-1], W):
        np.testing.assert_allclose(flat(fit(TABLE, "y", weights=given)), exact_fit(X, Y, W))
    with pytest.raises(JaxregError, match="another index"):
        fit(TABLE, "y", weights=pd.Series(W))


def test_too_many_levels_are_refused_before_any_matrix_is_made():
    table = pd.DataFrame({"shop": [f"s{i // 2}" for i in range(100_000)], "y": 1.0})
    with pytest.raises(JaxregError, match=r"'shop' has at least 50,000 levels.*limit is 5,000"):
        fit(table, "y")
    table = pd.DataFrame({"shop": [f"s{i % 4000}" for i in range(200_000)], "y": 1.0})
    with pytest.raises(JaxregError, match=r"4,000 levels of column 'shop'.*limit"):
        fit(table, "y")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["a", "y"]}, "cannot also be a feature"),
        ({"features": ["aa"]}, "did you mean 'a'"),
        ({"exclude": ["aa"]}, "did you mean 'a'"),
        ({"exclude": "y"}, "cannot be excluded"),
        ({"missing": {"aa": 0}}, "did you mean 'a'"),
        ({"totals": "skip"}, "'keep' or 'drop'"),
        ({"header": 0}, "True or False"),
        ({"features": []}, "no feature"),
        ({"weights": "a"}, r"column 'a', row 'r\d+': weights must not be negative"),
        ({"solver": "newton"}, "solver must be one of"),
        ({"errors": "HC9"}, "errors must be one of"),
        ({"step_size": 0.1}, "step_size is not an option"),
        ({"solver": "sgd", "stream": True}, "stream works only"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(JaxregError, match=message):
        fit(TABLE, "y", **options)


def test_predict_matches_columns_by_name():
    table = pd.read_csv(CASES_FOLDER / "column_order.csv")
    model, fitted = fit(table, "y"), CASES["column_order"]["expected"]["fitted"]
    np.testing.assert_allclose(model.predict(table[["dose", "age"]]), fitted)
    np.testing.assert_allclose(model.predict(table[:1]), fitted[:1])
    with pytest.raises(JaxregError, match="no column 'dose'"):
        model.predict(table[["age"]])


def test_predict_keeps_every_row_and_its_index_and_names_an_unseen_level():
    model, coef = fit(CASES_FOLDER / "categories.csv", "y"), CASES["categories"]["expected"]["coef"]
    new = pd.DataFrame(
        {"x": [0, 0, None, 0, 0], "region": ["APAC", "NA", "EU", None, " eu"]}, [7, 7, 3, 1, 0]
    )
    expected = pd.Series(
        [0, coef["region[NA]"], None, None, coef["region[EU]"]], new.index, name="y"
    )
    pd.testing.assert_series_equal(model.predict(new), expected + model.intercept)
    assert model.predict(new, "prediction").index.equals(new.index)
    assert model.predict(new[:0]).empty
    with pytest.raises(JaxregError, match=r"'region'.*'LATAM'"):
        model.predict(new.assign(region="LATAM"))


def test_new_rows_too_few_to_show_their_spelling_are_read_like_the_old(tmp_path):
    (old := tmp_path / "old.csv").write_text(
        "x;day;y\n1,5;13/01/2024;1\n2;14/01/2024;4\n4;20/01/2024;5\n"
    )
    (new := tmp_path / "new.csv").write_text("x;day\n1,250;02/01/2024\n")
    model = fit(old, "y")
    typed = pd.DataFrame({"x": [1.25], "day": [pd.Timestamp("2024-01-02")]})
    assert model.predict(new).tolist() == model.predict(typed).tolist()


def test_an_empty_line_in_a_file_of_one_column_keeps_its_place(tmp_path):
    (new := tmp_path / "new.csv").write_text("a\n1\n\n2\n\n")
    assert fit(TABLE, "y", ["a"]).predict(new).isna().tolist() == [False, True, False]


@pytest.mark.slow
def test_compare_runs_every_solver():
    data = load_startups().rename(columns={"Administration": "steps"})
    table, best = compare(data, "Profit"), fit(data, "Profit")
    assert list(table.index) == ["least_squares", "gradient_descent", "sgd", "conjugate_gradient"]
    assert table.loc["gradient_descent", "steps (coef)"] == pytest.approx(
        best.coef["steps"], rel=1e-6
    )
    assert table.excess_rss["sgd"] == pytest.approx(
        fit(data, "Profit", solver="sgd").rss - best.rss
    )
    assert table.excess_rss["least_squares"] == 0 < table.steps["sgd"]
    assert (table.seconds > 0).all()
    assert set(table.status) == {"converged"}


@pytest.mark.slow
def test_compare_soon_gives_up_on_a_descent_that_cannot_arrive():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 179))
    table = compare(pd.DataFrame({"a": a, "near a": a + 1e-4 * b, "y": a + b + noise}), "y")
    assert list(table.status) == ["converged", "max_steps", "max_steps", "converged"]
    assert table.steps["sgd"] <= 1_000_000


@pytest.mark.slow
def test_a_table_of_many_levels_has_standard_errors_by_conjugate_gradients():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"level": [f"L{i % 300}" for i in range(900)], "y": rng.normal(size=900)})
    exact, descended = fit(data, "y"), fit(data, "y", solver="conjugate_gradient")
    np.testing.assert_allclose(descended.table(), exact.table(), rtol=1e-5, atol=1e-8)
    assert descended.notes == exact.notes


def test_the_summary_lines_up_beside_wide_letters():
    lines = fit(TABLE.rename(columns={"a": "研究開発費"}), "y").summary().splitlines()[2:7]
    assert len({cell_len(line) for line in lines}) == 1
