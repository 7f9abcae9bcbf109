import numpy as np
import pandas as pd
import pytest

from jaxreg import JaxregError
from jaxreg.course import all_numbers, two_columns
from jaxreg.datasets import load_startups, make_problem


def table_of(n_rows, **more):
    X, y, _ = make_problem(n_rows, 2)
    return pd.DataFrame({**more, "a": X[:, 0], "b": X[:, 1], "y": y})


def test_a_table_that_suits_the_lessons_is_left_as_it_is(capsys):
    table = load_startups()
    for column in two_columns(table, "r&d spend", "Profit"):
        pd.testing.assert_series_equal(column, table[column.name])
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("function", [two_columns, all_numbers])
@pytest.mark.parametrize(
    ("values", "words"),
    [
        (["1.5"] * 29 + ["?"], "column 'x': '\\?' is not a number"),
        (["1.5", "2"] * 15, "column 'x': it is not stored as numbers"),
        (7, "column 'x': it has only one value"),
        ([*range(29), np.inf], "column 'x': it has missing or infinite"),
        ([*range(19), *[None] * 11], "need 20 rows that have both 'x' and 'y'.* has 19"),
        (2 * table_of(30).y, "need residuals"),
    ],
)
def test_an_unusable_column_is_named(function, values, words):
    with pytest.raises(JaxregError, match=words):
        function(table_of(30, x=values), "x", "y")


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(JaxregError, match="did you mean 'Profit'"):
        two_columns(load_startups(), "R&D Spend", "Profits")


def test_rows_and_offset_are_bounded_so_that_the_valley_is(capsys):
    table = table_of(5000, year=2000 + np.arange(5000) % 20)
    table.loc[:9, "y"] = np.nan
    x, y = two_columns(table, "year", "y")
    assert (x.name, len(x), y.hasnans) == ("year, from 2001", 500, False)
    pd.testing.assert_series_equal(x + 2001, table.year[y.index].astype(float), check_names=False)
    assert capsys.readouterr().out.startswith("Left out 10 rows that lack")


def test_columns_that_cannot_be_features_are_left_out_by_name(capsys):
    base = table_of(24)
    others = dict(row=range(24), town="Leeds", gaps=base.a.where(base.a > 0), twin=2 * base.b + 1)
    X, y = all_numbers(table_of(24, **others, c=base.a**2, d=base.a**3, e=base.a**4), "b", "y")
    assert (list(X), y.name) == (["b", "c", "d", "e"], "y")
    assert capsys.readouterr().out.splitlines() == [
        "Left out 'row': it numbers the rows.",
        "Left out 'town': 'Leeds' is not a number.",
        "Left out 'gaps': it has missing or infinite values.",
        "Left out 'twin': it follows from the features before it.",
        "Left out 'a': on 24 rows the lessons take 4 features.",
    ]
