"""Files as people save them: the same fit as the clean one, or a message that names the cause."""

import sys

import numpy as np
import pandas as pd
import pytest

from jaxreg import JaxregError, fit
from tests.oracles import CASES, CASES_FOLDER, REAL_FILES, exact_fit, flat, real_entry

CLEAN = """\
Area m2,City,Sold,Price
54.5,Oslo,2024-01-05,1210.25
61,Bergen,2024-02-17,980.5
73.25,Oslo,2024-03-02,1675
48,Bergen,2024-04-25,720.75
90.5,Oslo,2024-05-09,2104.5
66,Bergen,2024-06-30,1105
81.75,Bergen,2024-07-11,1390.25
"""
TABLE = pd.DataFrame(
    [line.split(",") for line in CLEAN.split("\n")[1:-1]],
    columns=["Area m2", "City", "Sold", "Price"],
)
TABLE = TABLE.astype({"Area m2": float, "Sold": "datetime64[s]", "Price": float})
DAYS = TABLE.Sold.to_numpy().astype("datetime64[D]").astype(int)
EXPECTED = exact_fit(np.c_[TABLE["Area m2"], TABLE.City == "Oslo", DAYS], TABLE.Price)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def csv(table=TABLE, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n", **options})


SPELLINGS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": csv(sep="\t"),
    "bars": csv(sep="|"),
    "semicolons": csv(sep=";"),
    "decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "all quoted": csv(quoting=1),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "names in capitals": CLEAN.replace("Price", " PRICE"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "index": csv(index=True),
    "empty rows": "\n" + CLEAN.replace("\n6", "\n\n,,,\n  \n6") + "\n\n",
    "title": "Price\nFlats, 2024\n\n" + CLEAN,
    "padded title": "Flats sold;;;\n;;;\n" + csv(sep=";", decimal=","),
    "thousands": csv(TABLE.assign(Price=TABLE.Price.map("{:,.2f}".format))),
    "thousands with spaces": csv(TABLE.assign(Price=TABLE.Price.map("{:_.2f}".format)), sep=";")
    .replace("_", "\u00a0")
    .replace(".", ","),
    "accents": CLEAN.replace("Bergen", "Be\u0301rgen", 1).replace("Bergen", "B\u00e9rgen"),
    "codes": csv(
        TABLE.assign(Invoice=[f"INV {i}" for i in range(7)], Id=[f"555-12-{i}" for i in range(7)])
    ),
    "one level, with gaps": csv(TABLE.assign(Note=["checked"] * 2 + [""] * 5)),
    "day first": csv(date_format="%d.%m.%Y"),
    "month first": csv(date_format="%m/%d/%Y"),
    "month names": csv(date_format="%b %d, %Y"),
    "missing": CLEAN
    + "?,Oslo,2024-01-01,1\n5,Oslo,2024-01-01,NA\n5,NA,2024-01-01,1\n5,,2024-01-01,1\n",
    "level only in a dropped row": CLEAN + "5,Aalborg,2024-01-01,\n",
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_gives_the_clean_fit(saved, monkeypatch, spelling, stream):
    monkeypatch.setattr("jaxreg.tables.files.read.CHUNK_CELLS", 10)
    model = fit(saved(SPELLINGS[spelling]), "price", stream=stream)
    assert list(model.coef.index) == ["Area m2", "City[Oslo]", "Sold"]
    np.testing.assert_allclose(flat(model), EXPECTED, rtol=1e-10)
    assert (model.n_rows, model.n_missing) == (
        7,
        {"missing": 4, "level only in a dropped row": 1}.get(spelling, 0),
    )


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_workbooks_and_parquet(tmp_path, monkeypatch, suffix):
    path = tmp_path / f"table.{suffix}"
    TABLE.to_excel(path, startrow=2) if suffix == "xlsx" else TABLE.set_axis(
        list("abcdefg")
    ).to_parquet(path)
    for stream in (False, True):
        np.testing.assert_allclose(flat(fit(path, "Price", stream=stream)), EXPECTED, rtol=1e-10)
    monkeypatch.setitem(sys.modules, "openpyxl" if suffix == "xlsx" else "pyarrow.parquet", None)
    with pytest.raises(JaxregError, match=r"\[files\]"):
        fit(path, "Price")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("73.25", "n.k."), r"'Area m2', row 2 \(line 4 of the file\): 'n.k.'"),
        (CLEAN.replace("73.25", '"73,25"'), r"'Area m2', row 2 .*'73,25'"),
        (CLEAN.replace("73.25", '"73,250"'), r"'Area m2', row 2 .*'73,250'"),
        (CLEAN.replace("73.25", "73,25"), "line 4 has more cells"),
        (CLEAN.replace("1675", "tbd"), r"'Price', row 2 .*'tbd'"),
        (CLEAN.replace("2024-03-02", "soon"), r"'Sold', row 2 .*'soon'"),
        (CLEAN.replace("Price\n", "Price\nm2,,,kNOK\n"), r"row 0 .*'kNOK'.*units"),
        (csv(TABLE.assign(Fee=[f"${i},000.50" for i in range(7)])), r"'Fee', row 0"),
        (csv(TABLE.assign(Rate=["5%", "6%"] * 3 + ["5%"])), r"'Rate', row 0 .*'5%'"),
        (csv(TABLE.assign(Size=["unknown"] * 5 + ["1", "2"])), r"'Size', row 0 .*'unknown'"),
        (
            csv(TABLE.assign(Fee=["1.200"] * 6 + ["950"]), sep=";", decimal=","),
            "'Fee'.*decimal option",
        ),
        (csv(TABLE.assign(Fee=["1,200"] * 6 + ["950"])), "'Fee'.*decimal option"),
        (csv(TABLE.iloc[::2], date_format="%d/%m/%Y"), "'Sold'.*more than one way.*date_format"),
        (csv(date_format="%d/%m/%y"), "'Sold'.*date_format"),
        (CLEAN.replace("Oslo", "OSLO", 1), "'OSLO' and 'Oslo'"),
        (CLEAN.replace("Oslo", "Oslo.", 1), "'Oslo' and 'Oslo.'"),
        (CLEAN.replace("City", "Area m2"), "2 columns are named 'Area m2'"),
        (CLEAN + "475,Total,,9186.25\n", "line 9.*totals"),
        (CLEAN + "475,,,9186.25\nSource: finance,,,\n", "line 10.*'Source: finance'"),
        (CLEAN + "475,Summe,,9186.25\n,Checked,,\n", "line 9.*totals"),
        *(
            (csv(TABLE.assign(Size=[unit.format(i % 3) for i in range(7)])), "'Size', row 0")
            for unit in ("{} years", "{} m²", "{}sqft", "kr {}", "US${}")
        ),
        ("Fee\tPrice\n850\t85\n1.200\t120\n", "'Fee'.*decimal option"),
        (CLEAN.replace(",", " "), "separator option"),
        (CLEAN.replace("Price", "Prize"), "no column 'Price'; did you mean 'Prize'"),
        (CLEAN.split("\n")[0], "no rows"),
        ("", "no table"),
    ],
)
def test_what_cannot_be_read_surely_is_named(saved, text, message):
    with pytest.raises(JaxregError, match=message):
        fit(saved(text), "Price")


def test_options_settle_what_is_ambiguous(saved):
    path = saved("x;when;y\n1.200;01/02/24;3\n950;03/02/24;4\n2.400;02/02/24;9\n100;09/02/24;2\n")
    model = fit(path, "y", decimal=",", date_format="%d/%m/%y")
    assert model.design.x.tolist() == [1200, 950, 2400, 100]
    assert model.design.when.diff().tolist()[1:] == [2, -1, 7]
    assert list(fit(saved("x,y\n10,1\n9,2\n10,2\n"), "y", categorical="x").coef.index) == ["x[10]"]


def test_month_names_that_start_in_may(saved):
    days = pd.date_range("2023-05-01", periods=40)
    model = fit(
        saved(csv(pd.DataFrame({"day": days, "y": range(40)}), date_format="%d-%b-%Y")), "y"
    )
    assert model.coef["day"] == pytest.approx(1)


def test_new_rows_cannot_change_how_a_cell_is_read(saved):
    model = fit(saved("km;y\n850,5;85,05\n1.200,5;120,05\n2.500;250\n"), "y")
    assert model.predict(saved("km\n1.500\n10,5\n")).tolist() == pytest.approx([150, 1.05])
    assert model.predict(saved("km\n1.500\n")).tolist() == pytest.approx([150])
    model = fit(saved("day,y\n13/01/2023,13\n01/02/2023,32\n"), "y", date_format="%d/%m/%Y")
    assert model.predict(saved("day\n2023-01-05\n")).tolist() == pytest.approx([5])
    with pytest.raises(JaxregError, match="'02/13/2023' is not a date like"):
        model.predict(saved("day\n02/03/2023\n02/13/2023\n"))


def test_another_encoding_is_named_and_then_read(saved):
    path = saved(CLEAN.replace("m2", "m²"), encoding="latin-1")
    with pytest.raises(JaxregError, match="encoding option"):
        fit(path, "Price")
    assert fit(path, "Price", encoding="latin-1").coef["Area m²"] == pytest.approx(EXPECTED[1])


def test_a_file_that_is_not_there_or_not_what_it_says(saved, tmp_path):
    for path in (
        tmp_path / "none.csv",
        tmp_path,
        saved(CLEAN, "a.xlsx"),
        saved(CLEAN, "a.parquet"),
    ):
        with pytest.raises(JaxregError, match="cannot read"):
            fit(path, "Price")


def test_na_is_a_level_where_no_number_column_uses_it():
    model = fit(CASES_FOLDER / "categories.csv", "y")
    assert model.n_rows == 18
    assert model.coef.to_dict() == pytest.approx(CASES["categories"]["expected"]["coef"], rel=1e-12)


def test_an_infinite_cell_is_named():
    with pytest.raises(JaxregError, match=r"column 'a', row 0 .*not finite"):
        fit(CASES_FOLDER / "inf_cell.csv", "y")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_large_file_is_streamed_to_the_same_answer_with_a_late_level(
    tmp_path, monkeypatch, suffix
):
    for name, value in (("STREAM_BYTES", 999), ("STREAM_CELLS", 999), ("CHUNK_CELLS", 500)):
        monkeypatch.setattr(f"jaxreg.tables.files.read.{name}", value)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(size=(900, 4)), columns=["x", "late", "w", "y"])
    table["group"] = ["m", "z"] * 440 + ["a"] * 20  # the base level comes last
    table.loc[:400, "late"] = np.nan
    path = tmp_path / f"table.{suffix}"
    getattr(table, f"to_{suffix}")(path, index=False)
    streamed, whole = fit(path, "y", weights="w"), fit(table, "y", weights="w")
    pd.testing.assert_frame_equal(streamed.table(), whole.table(), rtol=1e-10)
    assert (streamed.r_squared, streamed.n_missing) == (pytest.approx(whole.r_squared), 401)
    with pytest.raises(JaxregError, match="stream=False"):
        streamed.leverage  # noqa: B018


@pytest.mark.parametrize("name", REAL_FILES)
def test_real_files_give_their_exact_fit(reference, name):
    entry = real_entry(reference, name)
    arguments, ols = (reference / "real" / name, entry["target"], entry["features"]), entry["ols"]
    options = {"encoding": "latin-1"} if name == "azodyn.csv" else {}
    if options:
        with pytest.raises(JaxregError, match="encoding"):
            fit(*arguments)
    model = fit(*arguments, **options)
    levels = {term.replace("=", "[") + "]": value for term, value in ols["coef_levels"].items()}
    assert model.coef.to_dict() == pytest.approx(ols["coef"] | levels, rel=1e-11)
    assert (model.n_rows, model.n_missing) == (ols["n_rows_used"], ols["n_rows_with_missing"])
    for figure in ("intercept", "rss", "r_squared"):
        assert getattr(model, figure) == pytest.approx(ols[figure], rel=1e-11)
    if name not in ("airquality.csv", "azodyn.csv"):  # these have other number columns too
        assert fit(*arguments[:2]).rss == model.rss
