"""Files as people save them: the same fit as the clean one, or a message that names the cause."""

import json
import os
import sys
import threading
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from jaxreg import JaxregError, fit
from tests.needs import need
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
    "runs of spaces": TABLE.rename(columns={"Area m2": '"Area m2"'}).to_string(index=False),
    "gaps between names with spaces": TABLE.to_string(index=False, col_space=12),
    "runs of tabs": csv(sep="\t").replace("\tOslo", "\t\tOslo").replace("m2\t", "m2\t\t"),
    "tabs under a title": "Flats sold in 2024\n" + csv(sep="\t"),
    "spaces and decimal commas": csv(sep=" ", decimal=","),
    "spaces under a comment": "# the Price of flats\n# " + csv(sep=" "),
    "R": csv(TABLE.rename(index=str), index=True, sep=" ", quoting=2).removeprefix('"" '),
    "R with commas": csv(TABLE.rename(index=str), index=True, quoting=2).removeprefix('"",'),
    "R unquoted": csv(index=True, sep="\t").removeprefix("\t"),
    "a column of punctuation": csv(TABLE.assign(**{",,": [",", "", ",,"] * 2 + [""]}), sep=";"),
    "notes of several lines": csv(
        TABLE.assign(Note=[f"{i} Hill,\n2, a, b, c, d" for i in range(7)])
    ),
    "compact dates": csv(date_format="%Y%m%d"),
    "compact dates, day first": csv(date_format="%d%m%Y"),
    "compact dates with times": csv(date_format="%Y%m%dT%H%M%S"),
    "dollars": csv(TABLE.assign(Price=TABLE.Price.map("${:,.2f}".format))),
    "euros": csv(TABLE.assign(Price=TABLE.Price.map("{} €".format)), sep=";").replace(".", ","),
    "level only in a dropped row": CLEAN + "5,Aalborg,2024-01-01,\n",
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_gives_the_clean_fit(saved, monkeypatch, spelling, stream):
    monkeypatch.setattr("jaxreg.tables.reading.table.CHUNK_CELLS", 10)
    model = fit(saved(SPELLINGS[spelling]), "price", stream=stream)
    assert list(model.coef.index) == ["Area m2", "City[Oslo]", "Sold"]
    np.testing.assert_allclose(flat(model), EXPECTED, rtol=1e-10)
    assert (model.n_rows, model.n_missing) == (
        7,
        {"missing": 4, "level only in a dropped row": 1}.get(spelling, 0),
    )


def need_a_reader(name):
    if name.endswith("xlsx"):
        need("openpyxl")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_workbooks_and_parquet(tmp_path, monkeypatch, suffix):
    need_a_reader(suffix)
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
        (
            CLEAN.replace("Price\n", "Price\nm2,,,kNOK\n"),
            "line 2 holds no data.*'kNOK'.*skip option to '2'",
        ),
        (csv(TABLE.assign(Fee=["$1", "$2"] * 3 + ["€3"])), r"'Fee', row 6 .*mixed units"),
        (csv(TABLE.assign(Rate=["5%", "6%"] * 3 + ["0.05"])), r"'Rate', row 6 .*unit '%'"),
        (csv(TABLE.assign(Size=["5 m", "6 m"] * 3 + ["5 ms"])), r"'Size', row 6 .*mixed units"),
        (csv(TABLE.assign(Lap=["1:02:10", "1:00:05"] * 3 + ["59:30"])), r"row 6 .*h:mm:ss"),
        (CLEAN.replace("2024-03-02", "9999"), r"'Sold', row 2 .*'9999'"),
        (CLEAN.replace("2024-03-02", "today"), r"'Sold', row 2 .*'today'"),
        (csv(date_format="%Y%m%d").replace("20240302", "0"), r"'Sold', row 2 .*'0'"),
        (CLEAN.replace(",Oslo", ',"Oslo', 1), "quotation mark .* line 2"),
        (CLEAN.replace(",Oslo", ',"Oslo', 2), "quotation mark .* line 2"),
        (CLEAN.replace("\n61", '\n"61').replace("1675", '1675"'), "quotation mark .* line 3"),
        (CLEAN.replace("980.5", '"980.5').replace("Bergen,2024-04", 'Bergen",2024-04'), "quot"),
        (csv(sep=" ").replace("Oslo", "", 1), "line 2 has 3 cells for 4 columns"),
        (CLEAN + "1,Oslo,2024-01-01,1\n" * 100 + "1,2,3,4,5,6,7\n", "line 109 has more cells"),
        ("name\tx\tPrice\na\t1\t2\t3\nb\t2\t3\t5\n", "line 2 has more cells"),
        ("week;Price\n1;10;3\n2;20;1\n", "line 2 has more cells"),
        ('"name","x","Price"\n"a",2,5,1\n"b",4,9,0\n', "line 2 has more cells"),
        ("x,Price\n1,2,5\n2,3,5\n3,4,7\n", "line 2 has more cells"),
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
        (CLEAN + "\nSource: finance,,,\n", "line 10.*'Source: finance'"),
        (CLEAN + "475,Summe,,9186.25\n,Checked,,\n", "line 9.*totals"),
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


ANSWERS = json.loads((CASES_FOLDER / "files" / "answers.json").read_text("utf-8"))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", ANSWERS)
def test_files_as_people_save_them(name, stream):
    answer = ANSWERS[name]
    model = fit(CASES_FOLDER / "files" / name, answer["target"], **answer["options"], stream=stream)
    assert model.n_rows == answer["n_rows"]
    assert model.r_squared == pytest.approx(answer["r_squared"], rel=1e-9)


@pytest.mark.parametrize("suffix", ["gz", "GZ", "bz2", "xz", "zip", "tar.gz"])
def test_compressed_files(tmp_path, suffix):
    TABLE.to_csv(path := tmp_path / f"table.csv.{suffix}", index=False, sep=";", decimal=",")
    for stream in (False, True):
        np.testing.assert_allclose(flat(fit(path, "Price", stream=stream)), EXPECTED, rtol=1e-10)
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(JaxregError, match="cannot read"):
        fit(path, "Price")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes here")
def test_a_pipe_loses_no_rows(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_text, args=[CLEAN]).start()
    np.testing.assert_allclose(flat(fit(path, "Price")), EXPECTED, rtol=1e-10)


@pytest.mark.parametrize("target", ["Price", "1210.25", "980.5"])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_first_row_of_data_is_never_the_header(tmp_path, suffix, target):
    need_a_reader(suffix)
    path = tmp_path / f"table.{suffix}"
    (TABLE.to_csv if suffix == "csv" else TABLE.to_excel)(path, header=False, index=False)
    with pytest.raises(JaxregError, match=r"header=False \(--no-header\)"):
        fit(path, target)
    model = fit(path, "column 4", header=False)
    np.testing.assert_allclose(flat(model), EXPECTED, rtol=1e-10)


def test_years_and_names_that_start_with_a_number_are_a_header(saved):
    assert fit(saved("2019,2020\n1,3\n2,5\n"), "2020").coef["2019"] == pytest.approx(2)
    assert fit(saved("100m,400m\n1,3\n2,5\n"), "400m").coef["100m"] == pytest.approx(2)
    assert fit(saved("size,rent\n2000,1950\n800,750\n"), "rent").n_rows == 2
    assert fit(saved("5 yr,y\n1,3\n2,5\n"), "y").coef["5 yr"] == pytest.approx(2)
    with pytest.raises(JaxregError, match="header"):
        fit(saved("2019,2020\n2001,2003\n2002,2005\n"), "2020")


def test_a_value_in_an_unnamed_column_stays_there(saved):
    model = fit(saved("x\t\ty\n1\t\t5\n2\t\t7\n3\t70\t\n4\t\t11\n"), "y")
    assert (model.coef["x"], model.n_missing) == (pytest.approx(2), 1)


@pytest.mark.parametrize("mark", [",", " "])
def test_new_rows_with_no_header_have_all_the_columns_or_the_features_alone(saved, mark):
    path = saved("Runs\n3,1,0\n15,2,1\n7,3,0\n19,4,1\n".replace(",", mark))
    model = fit(path, "column 1", header=False)
    for text in ("0,5,1\n", ",5,1\n", "5,1\n", "0 5 1\n", "5 1\n"):
        assert model.predict(saved(text)).tolist() == pytest.approx([21])
    assert model.predict(model.design).tolist() == pytest.approx([3, 15, 7, 19])
    with pytest.raises(JaxregError, match="3 columns, or its 2 features"):
        model.predict(saved("5\n"))


def edited_workbook(folder, edit):
    book = need("openpyxl").Workbook()
    for row in [list(TABLE), *TABLE.sort_values("City").itertuples(index=False)]:
        book.active.append(list(row))
    edit(book.active)
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    def merge(sheet):
        sheet.insert_rows(1)
        sheet["A1"] = "Flats"
        for cells in ("A1:D1", "B3:B6", "B7:B9"):
            sheet.merge_cells(cells)

    np.testing.assert_allclose(flat(fit(edited_workbook(tmp_path, merge), "Price")), EXPECTED)


def test_a_header_of_two_rows_with_merged_cells_gives_the_lower_names(tmp_path):
    def merge(sheet):
        sheet.insert_rows(1)
        sheet["A1"], sheet["C1"], sheet["D1"] = "The flat", "Sold", "Price"
        for cells in ("A1:B1", "C1:C2", "D1:D2"):
            sheet.merge_cells(cells)

    model = fit(edited_workbook(tmp_path, merge), "Price")
    assert list(model.coef.index) == ["Area m2", "City[Oslo]", "Sold"]


@pytest.mark.parametrize("cells", ["A3:A3", "A2:A8", "B4:B4", "D2:D8"])
@pytest.mark.parametrize(
    ("content", "words"),
    [("=1+1", "formula that has no saved value"), ("#DIV/0!", "'#DIV/0!' is a")],
)
def test_a_cell_that_a_workbook_has_no_value_for_is_named(tmp_path, cells, content, words):
    def write(sheet):
        for (cell,) in sheet[cells]:
            cell.value = content

    with pytest.raises(JaxregError, match=f"line {cells[1]} .*{words}"):
        fit(edited_workbook(tmp_path, write), "Price")


def test_a_formula_gives_the_value_that_was_saved_with_it(tmp_path):
    def write(sheet):
        sheet["A2"], sheet["E1"], sheet["E3"] = "=60+1", "Note", '=""'

    saved_values = {b"<f>60+1</f><v />": b"<f>60+1</f><v>61</v>", b'"E3"': b'"E3" t="str"'}
    with ZipFile(edited_workbook(tmp_path, write)) as old, ZipFile(tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b"<v></v>", b"<v />").replace(b"<v/>", b"<v />")
            for without, with_value in saved_values.items():
                content = content.replace(without, with_value)
            new.writestr(name, content)
    np.testing.assert_allclose(flat(fit(tmp_path / "b.xlsx", "Price")), EXPECTED)


def test_stata_is_read_and_other_programs_files_are_named(tmp_path):
    table = TABLE.rename(columns={"Area m2": "Area"}).astype({"Sold": "datetime64[ns]"})
    table, labels = table.astype({"City": "category"}), {"Area": {98: "refused"}}
    table.to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels)
    np.testing.assert_allclose(flat(fit(tmp_path / "a.dta", "Price")), EXPECTED)
    for name, program in {"a.SAV": "SPSS", "a.sas7bdat": "SAS", "a.arff.gz": "ARFF"}.items():
        (tmp_path / name).write_bytes(b"\xff\x00")
        with pytest.raises(JaxregError, match=f"{program} file; .* as CSV"):
            fit(tmp_path / name, "Price")


def test_a_hidden_first_sheet_is_passed_over(tmp_path):
    need("openpyxl")
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        TABLE.assign(Price=-TABLE.Price).to_excel(book, sheet_name="old")
        TABLE.to_excel(book, sheet_name="new")
        book.book.active, book.sheets["old"].sheet_state = 1, "hidden"
    np.testing.assert_allclose(flat(fit(path, "Price")), EXPECTED)
    np.testing.assert_allclose(flat(fit(path, "Price", sheet="OLD")), -EXPECTED)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("index", [pd.Index([5, 1, 4, 2, 3]), pd.RangeIndex(10, 20, 2)])
def test_a_named_index_is_a_column_of_a_parquet_file(tmp_path, monkeypatch, index, stream):
    monkeypatch.setattr("jaxreg.tables.reading.table.CHUNK_CELLS", 3)
    table = pd.DataFrame({"y": 1 + 2 * index.to_numpy(), "raw": b"\xff"}, index.rename("x"))
    table.to_parquet(path := tmp_path / "a.parquet")
    assert flat(fit(path, "y", stream=stream)) == pytest.approx([1, 2])
    assert flat(fit(table, "y", ["x"])) == pytest.approx([1, 2])


@pytest.mark.parametrize(
    "cells",
    [
        ["a", "b", "c", "d"] * 5 + ["01", "1.50"] * 6,
        ["01", "02"] * 6 + ["a", "b", "c", "d"] * 4 + ["a", "b", "NA", "NA"],
        ["a", "b", "d", "c"] * 5 + ["TRUE"] * 12,
        ["0.5", "2.25"] * 14 + ["1 200", "NA"] * 2,
    ],
)
def test_a_chunk_whose_cells_all_look_like_numbers_changes_nothing(saved, monkeypatch, cells):
    monkeypatch.setattr("jaxreg.tables.reading.table.CHUNK_CELLS", 12)
    table = pd.DataFrame({"g": cells, "x": ["NA", *range(31)], "y": np.cos(np.arange(32))})
    streamed, whole = (fit(saved(csv(table)), "y", stream=stream) for stream in (True, False))
    pd.testing.assert_frame_equal(streamed.table(), whole.table())
    assert streamed.notes == whole.notes


def test_every_digit_of_a_small_number_is_read(saved):
    cells = ["0.00000000000000001234", "0.00000000000000005678", "0.30000000000000004"]
    model = fit(saved("x,y\n" + "".join(f"{cell},1\n" for cell in cells)), "y")
    assert model.design.x.tolist() == [float(cell) for cell in cells]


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
    need("openpyxl")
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
    for limit in ("text.STREAM_BYTES", "parquet.STREAM_CELLS", "table.CHUNK_CELLS"):
        monkeypatch.setattr(f"jaxreg.tables.reading.{limit}", 500)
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
    need_a_reader(name)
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
