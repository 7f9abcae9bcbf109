import numpy as np
import pandas as pd
import pytest

from jaxreg import JaxregError, fit
from tests.oracles import exact_fit, flat

RNG = np.random.default_rng(0)
EXACT = pd.DataFrame({"x": RNG.uniform(10, 90, 24), "z": RNG.normal(size=24)})
EXACT["y"] = 5 + 2 * EXACT.x + 9 * RNG.normal(size=24)
TABLE = EXACT.round(1).assign(shop=[f"shop {i}" for i in range(24)])
X, Y = TABLE[["x", "z"]].to_numpy(), TABLE.y.to_numpy()
EXPECTED = exact_fit(X, Y)


def total(label, rows=EXACT, digits=1, **cells):
    return pd.DataFrame([{**rows.sum().round(digits), "shop": label, **cells}])


def with_subtotals(first, second):
    return [TABLE[:10], total(first, EXACT[:10]), TABLE[10:], total(second, EXACT[10:])]


STATISTICS = [total(name, EXACT.agg([name])) for name in ("median", "min", "max", "count", "std")]
LAYOUTS = {
    "rounded": [TABLE, total("Sum")],
    "rounded to tens": [TABLE, total("Alle Läden", digits=-1)],
    "with no label": [TABLE, total("")],
    "first": [total("Norway"), TABLE],
    "in the middle": [TABLE[:7], total("Norway"), TABLE[7:]],
    "of the target alone": [TABLE, total("Norway", x=50, z=0)],
    "of the features alone": [TABLE, total("Overall", y=100)],
    "that do not add up": [TABLE, total("TOTAL:", x=50, y=100, z=0)],
    "above an average": [TABLE, total("Sum"), total("Average", EXACT / 24)],
    "above an average, unlabelled": [TABLE, total(""), total("", EXACT / 24)],
    "above statistics": [TABLE, total("Total"), *STATISTICS],
    "below statistics": [TABLE, *STATISTICS[:3], total("Yhteensä")],
    "of groups, with no label": with_subtotals("", ""),
    "of groups, by name": with_subtotals("Total: North", "Итого: Юг"),
    "over their groups": [
        total("Oslo", EXACT[:10]),
        TABLE[:10],
        total("Bergen", EXACT[10:]),
        TABLE[10:],
    ],
    "over their groups, and one under all": [
        total("a", EXACT[:10]),
        TABLE[:10],
        total("b", EXACT[10:]),
        TABLE[10:],
        total("Kaikki"),
    ],
    "under their groups, and one over all": [total("Kaikki"), *with_subtotals("a", "b")],
    "exactly, beside a figure that is no average": [TABLE, total("US", TABLE[["y"]], x=90, z=3)],
    "below a maximum": [TABLE, STATISTICS[2], total("Total")],
    "of a ROLLUP, put last": [
        TABLE,
        total("", TABLE[::2][[*"xzy"]]),
        total("", TABLE[1::2][[*"xzy"]]),
        total("", TABLE[[*"xzy"]]),
    ],
    "of groups of one": [
        TABLE[:1],
        total("a", EXACT[:1]),
        TABLE[1:10],
        total("b", EXACT[1:10]),
        TABLE[10:],
        total("c", EXACT[10:]),
    ],
    "in three tiers": [
        *(
            TABLE[:6],
            total("a", EXACT[:6]),
            TABLE[6:12],
            total("b", EXACT[6:12]),
            total("ab", EXACT[:12]),
        ),
        *(
            TABLE[12:18],
            total("c", EXACT[12:18]),
            TABLE[18:],
            total("d", EXACT[18:]),
            total("cd", EXACT[12:]),
        ),
        total("abcd"),
    ],
    "of groups, sorted apart": [
        TABLE[:3],
        total("both", EXACT[::2], 3),
        TABLE[3:],
        total("both", EXACT[1::2], 3),
    ],
    "of groups": with_subtotals("Subtotal", "Subtotal"),
    "of groups and of all": [*with_subtotals("East Total", "West Total"), total("Grand Total")],
    "labelled among numbers": [TABLE, total("", x="Total")],
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_totals_are_refused_and_then_dropped(saved, monkeypatch, layout, stream):
    monkeypatch.setattr("jaxreg.tables.reading.table.CHUNK_CELLS", 40)
    table = pd.concat(LAYOUTS[layout])
    path = saved(table.to_csv(index=False))
    with pytest.raises(JaxregError, match="totals option to 'drop'"):
        fit(path, "y", stream=stream)
    model = fit(path, "y", stream=stream, totals="drop")
    np.testing.assert_allclose(flat(model), EXPECTED, rtol=1e-10)
    assert f"dropped as totals: {len(table) - 24}," in model.summary()


def test_a_frame_loses_its_margins_by_position_with_their_weights():
    table, weights = pd.concat([TABLE, total("Norway")]), RNG.uniform(1, 2, 25)
    model = fit(table, "y", weights=weights, totals="drop")  # its index has 0 twice
    np.testing.assert_allclose(flat(model), exact_fit(X, Y, weights[:24]))


def test_subtotals_are_found_after_the_table_was_sorted():
    rows = TABLE.assign(shop=["North"] * 10 + ["South"] * 14)
    subtotals = [
        total("North Total", TABLE[["x", "z", "y"]][:10]),
        total("South Total", TABLE[["x", "z", "y"]][10:]),
    ]
    table = pd.concat([rows, *subtotals], ignore_index=True).sort_values("z")
    with pytest.raises(JaxregError, match="totals"):
        fit(table, "y", ["x", "z"])
    np.testing.assert_allclose(flat(fit(table, "y", ["x", "z"], totals="drop")), EXPECTED)


def test_a_row_that_only_looks_like_totals_can_be_kept(saved):
    path = saved(TABLE.replace("shop 23", "Total").to_csv(index=False))
    with pytest.raises(JaxregError, match=r"line 25.*'keep'"):
        fit(path, "y")
    np.testing.assert_allclose(flat(fit(path, "y", totals="keep")), EXPECTED)


ORDINARY = {
    "doubling": pd.DataFrame({"x": 2.0 ** np.arange(12), "y": 3 * 2.0 ** np.arange(12)}),
    "repeated": TABLE.loc[TABLE.index.repeat(2)],
    "a giant at the top": pd.concat([total("Texas", x=88, z=0), TABLE]),
    "centred": EXACT - EXACT.mean(),
    "an outlier": TABLE.assign(y=[*TABLE.y[:-1], 1e5]),
    "a level called total": TABLE.assign(shop=["direct", "total"] * 12),
    "a level called average": TABLE.assign(shop=["good", "poor", "average"] * 8),
    "a man": TABLE.replace("shop 23", "Max"),
    "a film": TABLE.replace("shop 23", "Total Recall"),
    "indicators": pd.DataFrame({"a": [1, 1, *[0] * 22], "b": [1, 0, 1, *[0] * 21], "y": TABLE.y}),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_rows_are_not_totals(saved, name):
    table = ORDINARY[name]
    assert fit(saved(table.to_csv(index=False)), "y").n_rows == len(table)


def rare_events(rows):
    """Two columns of zeros, but that in each the last of the three `rows` is the others' sum."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.normal(9, size=100), "a": 0, "b": 0, "shop": [*"pqrs"] * 25})
    table.loc[rows, ["a", "b"]] = [[3, 10], [4, 2], [7, 12]]
    return table


@pytest.mark.parametrize("rows", [[0, 1, 99], [10, 31, 48]])
def test_a_few_numbers_among_zeros_make_no_total_and_hide_none(rows):
    table = rare_events(rows)
    assert fit(table, "y").n_rows == 100
    with pytest.raises(JaxregError, match="totals"):
        fit(pd.concat([table, total("All", table[["y", "a", "b"]])], ignore_index=True), "y")


@pytest.mark.parametrize(("n_rows", "codes"), [(30, [0, 0, 0, 1]), (400, [-1, 1])])
def test_no_level_of_a_category_is_the_total_of_indicators(n_rows, codes):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.choice(codes, (n_rows, 7))).add_prefix("x")
        table = table.assign(y=rng.normal(size=n_rows), shop=rng.choice([*"pqrs"], n_rows))
        assert fit(table, "y").n_rows == n_rows


def test_ratings_that_add_up_by_chance_are_not_dropped_with_the_total():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(1, 6, (240, 2)), columns=["a", "b"])
    table["y"] = rng.normal(20, size=240)
    table.iloc[:3] = [[1, 2, 20.1], [3, 3, 19.9], [4, 5, 23.2]]
    with_total = pd.concat([table, total("All", table)])
    assert fit(with_total, "y", ["a", "b"], totals="drop").n_rows == 240


@pytest.mark.parametrize("stale", [1, 3, 7])
def test_subtotals_that_stop_adding_up_are_not_dropped_in_part(stale):
    ends = range(4, 25, 4)
    blocks = [
        part for end in ends for part in (TABLE[end - 4 : end], total("", EXACT[end - 4 : end]))
    ]
    blocks[stale] = blocks[stale] * 2
    with pytest.raises(JaxregError, match=r"do not add up.*skip option"):
        fit(pd.concat(blocks), "y", totals="drop")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("layout", ["with no label", "first", "in the middle", "in three tiers"])
def test_totals_are_found_past_the_rows_that_are_kept(saved, monkeypatch, layout, stream):
    monkeypatch.setattr("jaxreg.tables.reading.table.CHUNK_CELLS", 40)
    monkeypatch.setattr("jaxreg.tables.reading.totals.MAX_ROWS", 16)
    path = saved(pd.concat(LAYOUTS[layout]).to_csv(index=False))
    np.testing.assert_allclose(flat(fit(path, "y", stream=stream, totals="drop")), EXPECTED)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("n_groups", "is_skewed"), [(6, True), (20, True), (200, False)])
def test_random_groups_lose_their_subtotals_and_no_other_row(seed, n_groups, is_skewed):
    rng, shape = np.random.default_rng(seed), (n_groups, 5, 2)
    parts = rng.lognormal(4, 1, shape).round() if is_skewed else rng.integers(50, 150, shape)
    rows = np.concatenate([parts, parts.sum(1, keepdims=True)], axis=1).reshape(-1, 2)
    table = pd.DataFrame([*rows, parts.sum((0, 1))], columns=["x", "y"])
    assert fit(table, "y", totals="drop").design.x.tolist() == parts[..., 0].ravel().tolist()


def test_a_long_group_that_the_kept_rows_cut_short_is_no_broken_subtotal(monkeypatch):
    monkeypatch.setattr("jaxreg.tables.reading.totals.MAX_ROWS", 25)
    groups = [EXACT[:3], EXACT[3:6], EXACT[6:9], EXACT[9:]]
    table = pd.concat(part for rows in groups for part in (rows, total("", rows, digits=9)))
    assert fit(table, "y", ["x", "z"], totals="drop").n_rows == 24
