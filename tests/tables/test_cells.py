"""The number that each kind of cell stands for."""

import datetime as dt
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from jaxreg import JaxregError, fit
from tests.needs import need

DATES = [dt.date(2023, 12, 30), dt.date(2023, 12, 31), dt.date(2024, 1, 2)]
DAYS = [19721, 19722, 19724]
DECIMALS = [Decimal("1.500"), Decimal("12"), Decimal("2.250")]


def table_with(cells):
    return pd.DataFrame({"x": cells, "y": np.cos(np.arange(len(cells)))})


@pytest.mark.parametrize(
    ("cells", "numbers", "options"),
    [
        (["$8,791", "-$950", "$-3", "($1,200)"], [8791, -950, -3, -1200], {}),
        (["$3.459", "$3.299", "$2.999"], [3.459, 3.299, 2.999], {}),
        (["R$ 1.200,50", "R$ 3,25"], [1200.5, 3.25], {}),
        (["₹1,20,000", "₹950"], [120000, 950], {}),
        (["kr 5", "kr 7"], [5, 7], {}),
        (["5%", "-6.5 %", "1e2%"], [5, -6.5, 100], {}),
        (["1 year", "2 years"], [1, 2], {}),
        (["54 m²", "61m²", "NA"], [54, 61], {}),
        (["−3 °C", "4 °C"], [-3, 4], {}),
        ([f"{i}00cc" for i in range(1, 8)], np.arange(1, 8) * 100, {}),
        (["5 kg", "-1", "-1.0 kg", "7 kg"], [5, 7], {"missing": -1}),
        (["1,5", "-200", "-200,0", "2,5"], [1.5, 2.5], {"missing": [-200]}),
        ([1.5, -200.0, 999, 2.5], [1.5, 2.5], {"missing": ["-200", 999]}),
        ([0, 1, 2], [1, 2], {"missing": {"X": 0, "y": 7}}),
        (["06:30", "18:00", "0:15"], [6.5, 18, 0.25], {}),
        (["06.30.00", "18.00.00", "12.01.12"], [6.5, 18, 12.02], {}),
        (["06.03.00", "12.01.12"], [6.05, 12.02], {"date_format": "%H.%M.%S"}),
        (["12:30 AM", "12:30 PM", "6 pm"], [0.5, 12.5, 18], {}),
        (["1:30:00", "26:15:00"], [1.5, 26.25], {}),
        ([20231230, 20231231, 20240102], DAYS, {}),
        ([20231230, 0, 20231231, 20240102], DAYS, {"missing": 0}),
        (["20231230 1200", "20231231 0600"], [19721.5, 19722.25], {}),
        ([202312, 202401, 202402], [19692, 19723, 19754], {}),
        ([231230, 231231, 240102], DAYS, {"date_format": "%y%m%d"}),
        ([30122023, 2012024], DAYS[::2], {"date_format": "%d%m%Y"}),
        (["2023_12_30", "2024_01_02"], DAYS[::2], {"date_format": "%Y_%m_%d"}),
        (["30/12/2023", "02/01/2024"], DAYS[::2], {"date_format": "%Y%m%d"}),
        (["12/30/2023 12:00:00 AM", "01/02/2024 12:00:00 AM"], DAYS[::2], {}),
        (["12/30/2023 6:00 PM", "1/2/2024 6:00 PM"], [19721.75, 19724.75], {}),
        (["30DEC2023", "02JAN2024"], DAYS[::2], {}),
        (np.float16([1.5, -99, 2]), [1.5, 2], {"missing": -99}),
        # These only resemble dates.
        *(
            (numbers, numbers, {})
            for numbers in (
                [20100000, 20230512, 19875431, 20456789],
                [*range(20230001, 20230200)],
                [*range(1011901, 1011950)],
                [*range(202301, 202315)],
                [199000, 201000, 205000],
                [1.2, 2.2, 3.2],
                [1701010100, 1701010400, 1701010700],
            )
        ),
    ],
)
def test_a_file_and_a_frame_give_the_same_numbers(saved, cells, numbers, options):
    table = table_with(cells)
    for data in (table, saved(table.to_csv(index=False))):
        model = fit(data, "y", **options)
        np.testing.assert_allclose(model.design.x, numbers, rtol=1e-14)
        np.testing.assert_allclose(model.predict(data).dropna(), model.fitted, atol=1e-6)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (DECIMALS, [1.5, 12, 2.25]),
        ([*DECIMALS, None, "NA", "0,5"], [1.5, 12, 2.25, 0.5]),
        ([1.234, 12, "0,5"], [1.234, 12, 0.5]),
        ([Fraction(1, 2), Fraction(1, 4)], [0.5, 0.25]),
        (pd.arrays.ArrowExtensionArray(pa.array(DECIMALS)), [1.5, 12, 2.25]),
        (pd.arrays.ArrowExtensionArray(pa.array(DATES)), DAYS),
        (pd.arrays.SparseArray([0, 0, 2.5]), [0, 0, 2.5]),
        (DATES, DAYS),
        (pd.period_range("1970Q1", periods=2, freq="Q"), [0, 90]),
        ([dt.time(6, 30), dt.time(18)], [6.5, 18]),
        (pd.Series([dt.timedelta(hours=6), dt.timedelta(2)], dtype=object), [0.25, 2]),
        ([True, None, False], [1, 0]),
    ],
)
def test_typed_cells_are_not_read_as_text(cells, numbers):
    table = table_with(cells)
    model = fit(table, "y", decimal=",")
    assert model.design.x.tolist() == numbers
    np.testing.assert_allclose(model.predict(table).dropna(), model.fitted)


@pytest.mark.parametrize("cells", [[1j, 2j], [b"\xff", b"a"], [[1], [2]], [{"a": 1}, {}]])
def test_what_is_neither_number_nor_text_has_levels_only_on_request(cells):
    table = table_with(cells * 3).assign(z=range(6))
    assert "neither real numbers" in fit(table, "y").left_out["x"]
    with pytest.raises(JaxregError, match="neither real numbers"):
        fit(table, "y", ["x"])
    assert len(fit(table, "y", categorical="x").coef) == 2


def test_a_level_or_a_code_is_the_same_with_a_decimal_zero(saved):
    path = saved("g,y\n1.0,1\n2.0,3\n99.0,7\n")
    model = fit(path, "y", categorical="g", missing=99)
    assert model.n_rows == 2
    assert model.predict(pd.DataFrame({"g": [2.0]})).tolist() == pytest.approx([3])


def test_a_few_codes_that_end_alike_are_levels():
    assert list(fit(table_with(["3G", "4G", "5G"] * 2), "y").coef.index) == ["x[4G]", "x[5G]"]


def test_new_rows_may_leave_the_unit_off_but_not_change_it():
    model = fit(pd.DataFrame({"x": ["1 kg", "2 kg"], "y": ["$3", "$5"]}), "y")
    assert "Took 'kg' off the numbers of 'x'." in model.notes
    assert "Took '$' off the numbers of 'y'." in model.notes
    for cell in (3, "3", "3kg", Decimal("3.000")):
        assert model.predict(pd.DataFrame({"x": [cell]})).tolist() == pytest.approx([7])
    with pytest.raises(JaxregError, match="mixed units"):
        model.predict(pd.DataFrame({"x": ["3 g"]}))
    with pytest.raises(JaxregError, match="no unit"):
        fit(table_with([0.1, 0.2]), "y").predict(pd.DataFrame({"x": ["5%"]}))


def test_codes_are_missing_in_typed_columns():
    table = pd.DataFrame(
        {
            "a": np.float32([-999.9, 1, 2, 3, 4, 5]),
            "b": pd.Categorical(["u", "?", "u", "v", "u", "v"]),
            "c": pd.to_datetime(["2020-01-01", "2020-01-05", "1900-01-01"] + ["2020-01-03"] * 3),
            "y": range(6),
        }
    )
    model = fit(table, "y", missing=[-999.9, "?", "1900-01-01"])
    assert model.missing_in == {"a": 1, "b": 1, "c": 1}
    assert table.notna().all(axis=None)


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_polars_and_arrow_tables(library):
    make = need("polars").DataFrame if library == "polars" else pa.table
    columns = {"x": [*DECIMALS, None, Decimal(7)], "g": [*"abaab"], "y": [4.0, 35, 5.5, 0, 25]}
    model = fit(make(columns), "y")
    assert model.coef.to_dict() == pytest.approx({"x": 2, "g[b]": 10})
    assert model.predict(make({"x": [1], "g": ["b"]})).tolist() == pytest.approx([13])
