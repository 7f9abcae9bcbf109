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
    "a row of units": (csv().replace("y\n", "y\nm,kg\n"), [{"skip": "2"}]),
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
    "thousands beside months": (
        "x;y;month\n850;1700;01.2020\n990;1980;02.2020\n1.200;2400;02.2020\n",
        [{"decimal": ",", "exclude": "month"}],
    ),
    "a footer with a number": (csv() + "Source: ONS,2020\n", [{"skip": "10"}]),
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


ROWS = [f"{x},{1 + 2 * x}" for x in X]
OTHER = ["2001,9", "2002,-40", "2003,7"]
# The lines of a file, and the last `skip` that its refusals lead to. With that, the slope is 2.
NOT_DATA = {
    "a repeated header": (["x,y", *ROWS[:3], "x,y", *ROWS[3:6], "X,Y", *ROWS[6:]], "5,9"),
    "a second table": (["x,y", *ROWS, "", "Yearly", "x,y", *OTHER], "12-,11"),
    "a second table with other names": (["x,y", *ROWS, "", "year,sum", *OTHER], "11-"),
    "units over years": (["Title", "x,y", "(m),(m)", "2020,2020", *ROWS], "3,4"),
    "years over units": (["x,y", "2019,2020", "m,kg", *ROWS], "2,3"),
    "a comment": (["x,y", *ROWS[:3], "# a new sensor", *ROWS[3:]], "5"),
    "footnotes": (["x,y", *ROWS, "Source: own", "Checked"], "10-11"),
    "remarks": (["x,y", *ROWS[:6], "13,0,Provisional", "14,0,Provisional"], "8-9"),
    "remarks between spaces": (["x y", "m", "1 3", "2 5", "4 9", "5 11", "6 0 Provisional"], "7,2"),
    "under a cell of two lines": (
        ["x,y,note", '0,1,"a', 'b"', *ROWS[:4], "x,y,note", *ROWS[4:]],
        "8",
    ),
}


@pytest.mark.parametrize("form", ["csv", "streamed", "xlsx"])
@pytest.mark.parametrize("case", NOT_DATA)
def test_lines_that_hold_no_data_are_named_for_skip_and_never_called_missing(saved, case, form):
    lines, expected = NOT_DATA[case]
    path, options = saved("\n".join(lines)), {"stream": form == "streamed"}
    if form == "xlsx" and "remarks" not in case and "two lines" not in case:
        book = need("openpyxl").Workbook()
        for line in lines:
            book.active.append([int(c) if c.lstrip("-").isdigit() else c for c in line.split(",")])
        book.save(path := path.with_suffix(".xlsx"))
    while options.get("skip") != expected:
        with pytest.raises(JaxregError, match="skip option to") as refusal:
            fit(path, "y", ["x"], **options)
        assert "missing" not in str(refusal.value)
        advised = re.search("skip option to '(.*?)'", str(refusal.value))[1]
        assert advised != options.get("skip")
        options["skip"] = advised
    assert fit(path, "y", ["x"], **options).coef["x"] == pytest.approx(2)


def test_skip_takes_text_or_numbers_and_keeps_the_other_lines_numbers(saved):
    path = saved("\n".join([*['a "title", with, commas'] * 150, "x,y", *ROWS, "7,oops"]))
    for skip in ("1-150, 160-", [*range(1, 151), 160]):
        model = fit(path, "y", skip=skip)
        assert model.n_rows == 8
    assert model.predict(saved("x\n1\n", "new.csv")).tolist() == pytest.approx([3])
    with pytest.raises(JaxregError, match="line 160"):
        fit(path, "y", skip="1-150")
    for skip in ("0", "5-2", "a"):
        with pytest.raises(JaxregError, match="numbers of lines from 1"):
            fit(path, "y", skip=skip)
    long = saved("\n".join(["x,y", *ROWS, *["7,7"] * 3000, *ROWS]))
    assert fit(long, "y", skip=np.arange(10, 3010)).n_rows == 16
    with pytest.raises(JaxregError, match="text file or a sheet"):
        fit(LINE, "y", skip=2)


@pytest.mark.parametrize(
    ("spelling", "every"), [("%m.%Y", "MS"), ("%Y.%m", "MS"), ("%Y%q", "QS"), ("%Y%m", "QS")]
)
@pytest.mark.parametrize("form", ["csv", "semicolons", "frame"])
def test_periods_that_could_be_something_else_are_asked_about(saved, spelling, every, form):
    starts = pd.date_range("2019-01-01", periods=24, freq=every)
    if spelling == "%Y%m":  # the first four months of each year
        starts = pd.to_datetime([f"{day.year}-{day.quarter}-01" for day in starts])
    cells = [day.strftime(spelling.replace("%q", f"0{day.quarter}")) for day in starts]
    table = pd.DataFrame({"x": cells, "y": 2 * (starts - starts[0]).days})
    text = csv(table, sep=";" if form == "semicolons" else ",")
    data = pd.read_csv(saved(text)) if form == "frame" else saved(text)
    with pytest.raises(JaxregError, match=f"date_format option to .*'{spelling}'"):
        fit(data, "y")
    assert fit(data, "y", date_format=spelling).coef["x"] == pytest.approx(2)
    if "." in spelling:
        assert fit(data, "y", decimal=".").design.x.tolist() == [*map(float, cells)]


def test_when_no_rows_are_left_the_columns_to_blame_are_named(saved):
    with pytest.raises(JaxregError, match=r"6 in 'a', 6 in 'b', 1 in 'z'.*name 'a', 'b' in"):
        fit(saved(csv(a=[1, 2, *[""] * 6], b=[*[""] * 6, 1, 2], z=NONE["z"])), "y")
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
    model = fit(path, "y", sheet="data")
    assert model.coef["x"] == pytest.approx(2)
    assert "Read the sheet 'data', and not 'cover'." in model.summary()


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
