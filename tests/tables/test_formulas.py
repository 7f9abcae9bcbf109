import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from jaxreg import JaxregError, compare, fit
from tests.marks import slow
from tests.oracles import exact_fit, flat

RNG = np.random.default_rng(0)
A, B, C = RNG.uniform(1, 3, (3, 36))
G, K = np.array([*"uvw"] * 12), np.arange(36) // 12
Y = np.exp(A * B / 4 + C**2 / 9 + (G == "v") + RNG.normal(size=36) / 10)
TABLE = pd.DataFrame({"a": A, "b": B, "c": C, "g": G, "k": K, "y": Y})
RICH = "np.log(y) ~ a * b + poly(c, 2) + C(g, Treatment('w'))"
RICH_COLUMNS = np.c_[A, B, A * B, C, C**2, G == "u", G == "v"]


@pytest.mark.parametrize(
    ("formula", "columns", "terms"),
    [
        ("y ~ a * b", [A, B, A * B], ["a", "b", "a:b"]),
        ("Y ~ log(A) + I(b**2)", [np.log(A), B**2], ["log(A)", "I(b ** 2)"]),
        ("y ~ a * b - a", [B, A * B], ["b", "a:b"]),
        ("y ~ C(k)", [K == 1, K == 2], ["C(k)[T.1]", "C(k)[T.2]"]),
        ("y ~ a:g", [A * (level == G) for level in "uvw"], ["a:g[u]", "a:g[v]", "a:g[w]"]),
        ("y ~ . - G - k", [A, B, C], [*"abc"]),
        ("y ~ I(g == 'u')", [G == "u"], ["I(g == 'u')"]),
    ],
)
def test_terms(formula, columns, terms):
    model = fit(TABLE, formula=formula)
    assert list(model.coef.index) == terms
    np.testing.assert_allclose(flat(model), exact_fit(np.column_stack(columns) * 1.0, Y))


@pytest.mark.parametrize(
    ("solver", "rtol"),
    [
        ("least_squares", 1e-12),
        ("gradient_descent", 1e-6),
        slow("conjugate_gradient", 1e-6),
        slow("sgd", 1e-2),
    ],
)
def test_every_solver_fits_and_predicts_with_the_fitted_transforms(solver, rtol):
    model = fit(TABLE, formula=RICH, solver=solver)
    expected = sm.OLS(np.log(Y), sm.add_constant(RICH_COLUMNS)).fit().fittedvalues
    assert model.target == "np.log(y)"
    new = TABLE[3:6].drop(columns=["y", "k"])
    np.testing.assert_allclose(model.predict(new), expected[3:6], rtol=rtol)


@pytest.mark.slow
def test_compare_takes_a_formula():
    table = compare(TABLE, formula="y ~ a * b")
    expected = exact_fit(np.c_[A, B, A * B], Y)[-1]
    np.testing.assert_allclose(table["a:b"].drop("sgd"), expected, rtol=1e-5)
    assert set(table.status) == {"converged"}


def test_the_intercept_can_be_left_out_or_left_alone():
    for model in (fit(TABLE, formula="y ~ 0 + g"), fit(TABLE, formula="y ~ g", intercept=False)):
        np.testing.assert_allclose(flat(model), [0, *TABLE.groupby("g").y.mean()])
    model = fit(TABLE, formula="y ~ 1", weights="a", errors="HC1")
    theirs = sm.WLS(Y, np.ones(36), A).fit(cov_type="HC1")
    np.testing.assert_allclose(model.table().iloc[0, :2], [theirs.params[0], theirs.bse[0]])
    np.testing.assert_allclose(model.predict(TABLE[:2]), [theirs.params[0]] * 2)
    assert "No F test" in model.summary()


def test_a_file_is_read_as_without_a_formula(saved):
    table = TABLE.round(2).rename(columns={"a": "R&D spend", "b": "Solar.R", "c": "C"})
    table["Solar.R"] = table["Solar.R"].map("{} kg".format).str.replace(".", ",")
    table.loc[0, "C"] = -200
    path = saved("Title\n" + table.assign(junk=[1, "x", *range(34)]).to_csv(sep=";", decimal=","))
    model = fit(path, formula="y ~ log(`r&d spend`) + Solar.R + I(C**2)", missing=-200)
    a, b, c, y = (column[1:].round(2) for column in (A, B, C, Y))
    np.testing.assert_allclose(flat(model), exact_fit(np.c_[np.log(a), b, c**2], y))
    assert model.missing_in == {"C": 1}
    np.testing.assert_allclose(model.predict(path), [np.nan, *model.fitted])


def test_a_fitted_formula_can_be_sent_to_another_process():
    model = fit(TABLE, formula=RICH + " + bs(a, df=4) + scale(k)")
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(TABLE), model.fitted)


def test_names_and_cells_are_never_run(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    table = pd.DataFrame({code: A, "g": [code, "I(1/0)"] * 18, "y": Y})
    model = fit(table, formula="y ~ (.)**2")
    assert list(model.coef.index)[:2] == [code, f"g[T.{code}]"]
    np.testing.assert_allclose(model.predict(table), model.fitted)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "new", "words"),
    [
        ("y ~ a * g", {"g": "z"}, "level 'z' was not in the fitted rows"),
        ("y ~ C(k)", {"k": 7}, "level that was not in the fitted rows.*7"),
        ("y ~ log(a)", {"a": [-1, *A[1:]]}, r"log\(a\) is not finite in row 0, where 'a' is -1"),
        ("y ~ I(a - a.mean())", {}, "depends on other rows"),
    ],
)
def test_what_cannot_be_predicted_is_named(formula, new, words):
    model = fit(TABLE, formula=formula)
    with pytest.raises(JaxregError, match=words):
        model.predict(TABLE.assign(**new))


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ log(k)", r"log\(k\) is not finite in row 0, where 'k' is 0"),
        ("log(k) ~ a", r"log\(k\) is not finite in row 0"),
        ("y ~ np.sqrt(a - 2)", r"is not finite in row 1, where 'a' is 1.5"),
        ("y ~ log(aa)", "no column 'aa'; did you mean 'a'"),
        ("y ~ . - aa", "no column 'aa'"),
        ("y ~ lag2(a)", "lag2"),
        ("y ~ a +", "in the formula"),
        ("a + b", "one target"),
        ("y + a ~ b", "one target"),
        ("y ~ a | b", "one target"),
        ("g ~ a", "must hold numbers"),
        ("y ~ a + a^2", r"write I\(x"),
        ("y ~ log(a)**2", r"write I\(x"),
        ("y ~ a + a*a", r"write I\(x\*\*2"),
        ("y ~ (a + b):a", r"write I\(x\*\*2"),
        ("y ~ a + I(k^2)", r"\*\* is"),
        ("y - a ~ b", r"I\(a - b\)"),
        ("y - a ~ .", r"I\(a - b\)"),
        ("y ~ a - b", r"I\(a - b\)"),
        ("y * a ~ b", "one target"),
        ("y:a ~ b", "one target"),
        ("y ~ y + a", "cannot also be"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ C(g, Treatment('z'))", "z"),
        ("y ~ C(a):C(b):C(c)", "46,656 levels"),
    ],
)
def test_a_mistake_in_a_formula_is_named(formula, words):
    with pytest.raises(JaxregError, match=words):
        fit(TABLE, formula=formula)


def test_the_way_to_a_formula_is_pointed_out(monkeypatch):
    for name in ("log(y)", "a:b", "a^2"):
        with pytest.raises(JaxregError, match="formula option"):
            fit(TABLE, "c", [name])
    with pytest.raises(JaxregError, match="give it alone"):
        fit(TABLE, "y", formula="y ~ a")
    monkeypatch.setitem(sys.modules, "formulaic", None)
    with pytest.raises(JaxregError, match=r"\[formulas\]"):
        fit(TABLE, formula="y ~ a")


GAPS = TABLE.assign(a=TABLE.a.mask(TABLE.index % 5 == 1), y=TABLE.y.mask(TABLE.index % 7 == 3))
MONTHS = np.array([202201, 202202, 202301, 202302] * 9)
DATES = pd.date_range("2024-01-20", periods=36)


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("I(a > 2)", (GAPS.a > 2).where(GAPS.a.notna())),
        ("a.fillna(0)", GAPS.a.fillna(0)),
        ("a.isna()", GAPS.a.isna()),
        ("center(a)", GAPS.a - GAPS.a.mean()),
        ("lag(a, 1)", GAPS.a.shift(1)),
        ("I(b.shift(1, fill_value=0))", GAPS.b.shift(1, fill_value=0)),
        ("I(lag(a) > 2)", (GAPS.a.shift() > 2).where(GAPS.a.shift().notna())),
        ("center(a.diff())", GAPS.a.diff() - GAPS.a.diff().mean()),
        ("I((a > 2) * b.fillna(0))", ((GAPS.a > 2) * GAPS.b).where(GAPS.a.notna())),
        ("np.where(a.isna(), b, a)", GAPS.a.fillna(GAPS.b)),
        ("I(b.rolling(3).mean())", GAPS.b.rolling(3).mean()),
        ("I(~flag)", G != "u"),
        ("b.cumsum()", GAPS.b.cumsum()),
        ("I(ym % 100)", MONTHS % 100),
        ("when.dt.day", DATES.day),
        ("days(when)", 19742 + np.arange(36)),
        ("I(small * small)", (100 * K) ** 2),
    ],
)
@pytest.mark.parametrize("in_a_file", [False, True])
def test_terms_see_all_rows_as_the_user_has_them_and_then_gaps_go(saved, term, column, in_a_file):
    table = GAPS.assign(ym=MONTHS, when=DATES, flag=G == "u", small=np.uint8(100 * K))
    data = saved(table.to_csv(index=False)) if in_a_file else table
    model = fit(data, formula=f"y ~ {term if term.endswith(')') else f'I({term})'}")
    expected = pd.DataFrame({"x": np.asarray(column, float), "y": GAPS.y}).dropna()
    np.testing.assert_allclose(model.design.iloc[:, 0], expected.x, atol=1e-12)
    assert model.n_missing == 36 - len(expected)


def test_a_target_that_is_code_decides_its_own_gaps():
    model = fit(GAPS, formula="y.diff() ~ b")
    assert model.missing_in == {"y.diff()": GAPS.y.diff().isna().sum()}


def test_a_date_is_days_as_a_bare_name_and_a_date_in_code():
    table = TABLE.assign(when=DATES.tz_localize("Asia/Tokyo"))
    model = fit(table, formula="y ~ when + I(when.dt.day)")
    np.testing.assert_allclose(model.design.iloc[0], [19742 - 9 / 24, 20])
    np.testing.assert_allclose(model.predict(table), model.fitted)
    with pytest.raises(JaxregError, match=r"days\(x\)"):
        fit(table, formula="y ~ log(when)")


def test_a_category_keeps_its_own_values_and_order(saved):
    table = TABLE.assign(k=pd.Categorical(K, [2, 1, 0, 9]))
    assert fit(table, formula="y ~ I(k == 2)").design.iloc[:, 0].sum() == 12
    model = fit(table, formula="y ~ C(k)")
    assert list(model.coef.index) == ["C(k)[T.1]", "C(k)[T.0]"]
    np.testing.assert_allclose(model.predict(saved(table.to_csv())), model.fitted)


@pytest.mark.parametrize(
    "term",
    [
        "np.clip(a, np.quantile(a, 0.05), np.quantile(a, 0.95))",
        "np.maximum(a, a.median())",
        "a.fillna(a.mean())",
        "a.rank()",
        "lag(a)",
        "I(a - a[0])",
        "a.isin(b)",
        "I(a.groupby(g).transform('mean'))",
        "center(a / a.max())",
    ],
)
def test_no_term_is_computed_afresh_from_new_rows(term):
    with pytest.raises(JaxregError, match=r"depends on other rows.*make it a column"):
        fit(TABLE, formula=f"y ~ {term}").predict(TABLE[:5])


@pytest.mark.parametrize(
    "term",
    [
        "np.where(a > 2, np.sin(np.pi * a), abs(b - 2))",
        "a.clip(1.5, 2.5).round(1)",
        "C(g.str.upper().str[0])",
        "g.map({'u': 1, 'v': 5, 'w': 2})",
        "np.isin(k, [0, 2])",
        "bs(a, knots=np.quantile(a, [0.3, 0.6]))",
        "scale(a):C(k, contr.sum)",
    ],
)
def test_a_term_of_its_own_row_is_predicted(term):
    model = fit(TABLE, formula=f"y ~ {{{term}}}" if ")." in term else f"y ~ {term}")
    np.testing.assert_allclose(model.predict(TABLE[4:7]), model.fitted[4:7])


@pytest.mark.parametrize("term", ["C(flag)", "I(size > 'low')", "I(when.dt.hour)"])
def test_new_rows_from_a_file_get_the_types_of_the_fitted_frame(saved, term):
    size = pd.Categorical.from_codes(K, ["low", "mid", "high"], ordered=True)
    when = pd.date_range("2024-01-01", periods=36, freq="h", tz="Europe/Oslo")
    table = TABLE.assign(flag=G == "u", size=size, when=when)
    model = fit(table, formula=f"y ~ {term}")
    np.testing.assert_allclose(model.predict(saved(table.to_csv())), model.fitted)


def test_code_sees_the_text_of_a_column_that_is_named_as_categorical(saved):
    path = saved(TABLE.assign(zip=[f"0{k}" for k in K]).to_csv())
    assert fit(path, formula="y ~ I(zip == '01')", categorical="zip").design.sum().item() == 12
