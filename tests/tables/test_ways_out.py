"""Each refusal that suggests an option: follow the advice, and get the right fit."""

import re

import numpy as np
import pandas as pd
import pytest

from jaxreg import JaxregError, fit
from tests.needs import need

X = np.array([1, 2, 3, 5, 8, 9, 11, 12])
LINE = pd.DataFrame({"x": X, "y": 1 + 2 * X})


def csv(table=LINE, sep=",", **columns):
    return table.assign(**columns).to_csv(index=False, sep=sep, lineterminator="\n")


def but_last(cells, last):
    return [*cells[:-1], last]


def dates(spelling):
    return (pd.Timestamp("2024-03-01") + pd.to_timedelta(X - 1, "D")).strftime(spelling)


ISO, SIZES = list(dates("%Y-%m-%d")), ["1", "2", "3", "2", "1", "3", "2", "many"]
NONE = dict(pool=["NA"] * 6 + ["big"] * 2, fence=["wood"] * 2 + ["NA"] * 6, z=but_last(X**2, "NA"))

# The file, and the options that its refusal must name. With each, the slope is 2.
CASES = {
    "encoding": (csv(город=X**2), [{"encoding": "cp1251"}]),
    "separator": (csv(sep="~"), [{"separator": "~"}]),
    "decimal": (csv(x=[f"{x},000" for x in X]), [{"decimal": ","}]),
    "thousands": (csv(x=[f"{x}.000" for x in X], y=2000 * X, sep=";"), [{"decimal": ","}]),
    "no header": (csv().removeprefix("x,y\n"), [{"header": False, "target": "column 2"}]),
    "numbers as names": (csv().replace("x,y", "0,1"), [{"header": True, "target": "1"}]),
    "day or month": (csv(x=dates("%d/%m/%Y")), [{"date_format": "%d/%m/%Y"}]),
    "short years": (csv(x=dates("%d.%m.%y")), [{"date_format": "%d.%m.%y"}]),
    "dates and times": (csv(x=dates("%d/%m/%Y 10:30")), [{"date_format": "%d/%m/%Y %H:%M"}]),
    "short years, with names": (csv(x=dates("%d-%b-%y")), [{"date_format": "%d-%b-%y"}]),
    "afternoons": (csv(x=dates("%m/%d/%Y 2:00 PM")), [{"date_format": "%m/%d/%Y %I:%M %p"}]),
    "row names": (
        LINE.rename(index="car {}".format).to_csv(sep="\t", index_label=False),
        [{"row_names": True}],
    ),
    "thousands with no zeros": (
        "x\ty\n850\t1700\n990\t1980\n1.234\t2468\n",
        [{"decimal": ","}],
    ),
    "thousands of euros": ("x\ty\n850 €\t1700\n990 €\t1980\n1.234 €\t2468\n", [{"decimal": ","}]),
    "fuel": ("x\ty\n1,500 €\t3\n2,500 €\t5\n", [{"decimal": ","}]),
    "two kinds of date": (
        csv(x=dates("%d/%m/%Y"), b=["13.01.2020", "15.01.2020"] * 4, c=["18.00.00"] * 7 + ["NA"]),
        [{"date_format": "%d/%m/%Y"}],
    ),
    "a code among dates": (csv(x=but_last(ISO, "9999")), [{"missing": "9999"}]),
    "a word among numbers": (
        csv(z=SIZES),
        [{"missing": "many"}, {"exclude": "z"}, {"categorical": "z"}],
    ),
    "a word in the target": (csv(y=but_last(LINE.y, "tbd")), [{"missing": "tbd"}]),
    "infinity": (csv(x=but_last(X, np.inf)), [{"missing": "inf"}]),
    "a row of units": (csv().replace("y\n", "y\nm,kg\n"), [{"missing": ["m", "kg"]}]),
    "mixed units": (csv(z=["1 g", "2 g"] * 3 + ["1 g", "1 kg"]), [{"exclude": "z"}]),
    "mixed times": (csv(z=["1:00:00", "2:00:00"] * 3 + ["1:00:00", "59:30"]), [{"exclude": "z"}]),
    "booleans": (csv(z=["true", "false"] * 3 + ["true", "maybe"]), [{"categorical": "z"}]),
    "letter case": (csv(z=["Aa", "AA"] * 4), [{"categorical": "z"}]),
    "a name twice": (csv(a=X**2, b=X**3).replace("a,b", "a,a"), [{"exclude": "a"}]),
    "totals": (csv() + "51,110\n", [{"totals": "drop"}]),
    "a label among numbers": (csv() + "Total,110\n", [{"totals": "drop"}]),
    "NA for none": (
        csv(**NONE),
        [{"missing": ""}, {"categorical": ["pool", "fence"]}, {"exclude": ["pool", "fence"]}],
    ),
    "sparse numbers": (csv(a=[1, 2, *[""] * 6], b=[*[""] * 6, 1, 2]), [{"exclude": ["a", "b"]}]),
    "many levels": (
        csv(pd.concat([LINE] * 1300), z=[f"s{i // 2}" for i in range(10400)]),
        [{"exclude": "z"}],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_advice_leads_to_the_right_fit(saved, case):
    text, ways_out = CASES[case]
    path = saved(text, encoding=ways_out[0].get("encoding", "utf-8"))
    with pytest.raises(JaxregError) as refusal:
        fit(path, "y")
    for options in ways_out:
        name, value = next(iter(options.items()))
        assert re.search(rf"\b{name}(=| option| or the \w+ option)", str(refusal.value))
        if name in ("date_format", "encoding"):
            assert value in str(refusal.value)
        assert fit(path, **{"target": "y", **options}).coef.iloc[0] == pytest.approx(2)


def test_when_no_rows_are_left_the_columns_to_blame_are_named(saved):
    with pytest.raises(JaxregError, match=r"6 in 'pool', 6 in 'fence', 1 in 'z'.*'pool', 'fence',"):
        fit(saved(csv(**NONE)), "y")
    assert fit(saved(csv(**NONE)), "y", missing="").missing_in == {"z": 1}


def test_the_advice_on_encodings_warns_of_garbled_names(saved):
    with pytest.raises(JaxregError, match="garble"):
        fit(saved(csv(город=X**2), encoding="cp1251"), "y")


def test_advice_for_the_target_is_not_to_leave_it_out(saved):
    with pytest.raises(JaxregError) as refusal:
        fit(saved(CASES["a word in the target"][0]), "y")
    assert not re.search("exclude|categorical", str(refusal.value))


@pytest.mark.parametrize("cover", [pd.DataFrame(), pd.DataFrame({"a": [1], "b": [2]})])
def test_the_other_sheets_are_named(tmp_path, cover):
    need("openpyxl")
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        cover.to_excel(book, sheet_name="cover")
        LINE.to_excel(book, sheet_name="data")
    with pytest.raises(JaxregError, match="sheet option: 'data'"):
        fit(path, "y")
    assert fit(path, "y", sheet="data").coef["x"] == pytest.approx(2)


def test_a_streamed_fit_says_how_to_get_its_rows(saved):
    with pytest.raises(JaxregError, match="stream=False"):
        fit(saved(csv()), "y", weights=X, stream=True)
    assert fit(saved(csv()), "y", weights=X, stream=False).coef["x"] == pytest.approx(2)


def test_a_matrix_too_large_to_hold_can_be_streamed(saved, monkeypatch):
    monkeypatch.setattr("jaxreg.tables.design.matrix.MAX_CELLS", 10)
    path = saved(csv(z=["a", "b"] * 4))
    with pytest.raises(JaxregError, match="stream option"):
        fit(path, "y")
    assert fit(path, "y", stream=True).coef["x"] == pytest.approx(2)


def test_an_unseen_level_can_be_declared_missing():
    model, new = fit(LINE.assign(z=["a", "b"] * 4), "y"), pd.DataFrame({"x": 4, "z": ["a", "c"]})
    with pytest.raises(JaxregError, match="missing option"):
        model.predict(new)
    np.testing.assert_allclose(model.predict(new, missing="c"), [9, np.nan])
