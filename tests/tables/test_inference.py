import pickle
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from jaxreg import fit
from tests.oracles import CASES, CASES_FOLDER, NIST, digits, exact_fit, nist, tame

X, Y, W = tame()
TABLE = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=Y, w=W)
A = np.c_[np.ones(40), X]


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)


def case(name):
    return fit(CASES_FOLDER / CASES[name]["file"], "y", **CASES[name]["options"])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("errors", ["classical", "HC0", "HC1", "HC2", "HC3"])
def test_tables_and_intervals_agree_with_statsmodels(errors, intercept):
    model = fit(TABLE, "y", weights="w", errors=errors, intercept=intercept)
    design = A[:, 1 - intercept :]
    theirs = sm.WLS(Y, design, W).fit("qr", errors.replace("classical", "nonrobust"), use_t=True)
    close(
        model.table(0.9),
        np.c_[theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int(0.1)],
    )
    close(
        [model.r_squared, model.adjusted_r_squared, model.residual_sd**2],
        [theirs.rsquared, theirs.rsquared_adj, theirs.scale],
    )
    expected = theirs.get_prediction(design[:5], weights=np.ones(5))
    for interval in ("confidence", "prediction"):
        bounds = expected.conf_int(obs=interval == "prediction")
        close(model.predict(TABLE[:5], interval), np.c_[expected.predicted_mean, bounds])


def test_leverage_and_influence_agree_with_statsmodels_and_with_refitting():
    model = fit(TABLE, "y", weights="w")
    theirs = sm.OLS(Y * W**0.5, A * W[:, None] ** 0.5).fit("qr").get_influence()
    close(model.leverage, theirs.hat_matrix_diag)
    close(model.cooks_distance, theirs.cooks_distance[0])
    close(model.influence.iloc[0], exact_fit(X, Y, W) - exact_fit(X[1:], Y[1:], W[1:]))


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_standard_errors(reference, name):
    X, y, certified = nist(reference, name)
    model = fit(pd.DataFrame(X).assign(y=y), "y", intercept=certified["intercept"])
    if certified["residual_sd"] == 0:
        assert (model.table().stderr < 1e-13 * abs(model.table().coef)).all()
        assert model.table().p.isna().all()
    else:
        assert digits(model.table().stderr, certified["stderr"]) >= (7 if name == "Filip" else 11)
    assert model.r_squared == pytest.approx(certified["r_squared"], rel=1e-10)


@pytest.mark.parametrize(
    "name", [name for name, c in CASES.items() if "se" in c.get("expected", {})]
)
def test_standard_errors_of_the_awkward_cases(name):
    model, expected = case(name), CASES[name]["expected"]
    assert model.stderr.to_dict() == pytest.approx(expected["se"], rel=1e-9)
    close(model.intercept_stderr, expected.get("se_intercept", np.nan))
    close(model.r_squared, expected.get("r2", expected.get("r2_uncentred")))
    assert f"degrees of freedom: {expected['df_resid']}" in model.summary()
    assert ("uncentred" in model.summary()) == (name == "r2_no_intercept")


def test_collinear_columns_are_named_and_have_no_standard_error():
    model, without = case("celsius_kelvin"), CASES["celsius_kelvin"]["expected"]["without_kelvin"]
    close(model.table().stderr, [np.nan, np.nan, np.nan, without["se"]["wind"]])
    close(model.coef["celsius"] + model.coef["kelvin"], without["coef"]["celsius"])
    assert "Collinear, so given no standard error: 'celsius', 'kelvin'" in model.summary()
    new = pd.DataFrame({"celsius": [20, 20], "kelvin": [293.15, 100], "wind": 3})
    assert model.predict(new, "confidence").isna().to_numpy().tolist() == [[False] * 3, [True] * 3]


@pytest.mark.parametrize("solver", ["least_squares", "gradient_descent"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_only_predictions_that_the_data_leave_open_are_withheld(dtype, solver):
    shares = np.random.default_rng(0).dirichlet(np.ones(3), 40)
    table = pd.DataFrame(shares, columns=[*"abc"]).assign(dose=0.1).astype(dtype).assign(y=Y)
    model = fit(table, "y", solver=solver)
    close(model.predict(table), model.fitted)
    new = pd.DataFrame({"a": 0.2, "b": 0.3, "c": [0.5, 0.51, 0.5], "dose": [0.1, 0.1, 0.2]})
    assert model.predict(new).isna().tolist() == [False, True, True]
    assert fit(table, "y", ridge=1).predict(new).notna().all()
    assert fit(table[:3], "y").predict(new).notna().all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_identity_between_large_columns_has_no_tests(dtype):
    rng = np.random.default_rng(0)
    sales, profit = rng.integers(10**7, 2 * 10**7, 30), rng.integers(10**5, 10**6, 30)
    cents = pd.DataFrame({"sales": sales, "costs": sales - profit, "profit": profit})
    table = (cents / 100).astype(dtype).assign(staff=rng.integers(1, 50, 30))
    assert fit(table, "profit").table().p.isna().all()
    assert fit(table.assign(profit=table.profit.round()), "profit").table().p.notna().all()


GROUPS = pd.DataFrame({"g": [*"aabbccc"], "y": [0.1, 0.1, 0.7, 0.7, 1, 2, 4]})
BLANKS = {
    "leverage 1": (TABLE.assign(rare=np.arange(40) == 0), {"errors": "HC3"}),
    "Cook's distance": (TABLE.assign(rare=np.arange(40) == 0), {}),
    "fitted exactly: '.intercept.', 'g.b.'": (GROUPS, {"errors": "HC0"}),
    "intercept can trade": (TABLE.assign(d=TABLE.a + 1), {}),
    "No degrees of freedom": (TABLE[:5], {}),
    "exact up to rounding": (TABLE.assign(y=TABLE.a), {}),
}


@pytest.mark.parametrize("words", BLANKS)
def test_a_blank_figure_has_a_note(words):
    table, options = BLANKS[words]
    model = fit(table, "y", **options)
    assert model.table().isna().any(axis=None) or model.cooks_distance.hasnans
    assert re.search(words, " ".join(model.notes))
    assert fit(TABLE, "y").notes == []


def test_a_constant_column_is_named_and_has_no_standard_error():
    model = case("constant_column")
    assert (model.coef["dose"], model.stderr.isna().tolist()) == (0, [False, True])
    assert "no standard error: 'dose'" in model.summary()


@pytest.mark.parametrize(("name", "words"), [("wide", "not unique"), ("ridge_repeats", "Ridge 3")])
def test_wide_and_ridge_fits_show_no_inference(name, words):
    model = case(name)
    assert model.table().drop(columns="coef").isna().all(axis=None)
    assert words in model.summary()
    assert "stderr" not in model.summary()
    assert "nan" not in model.summary().lower()


def test_a_constant_target_has_no_r_squared_and_no_tests():
    model = fit(TABLE.assign(y=0.1), "y")
    assert np.isnan(model.r_squared)
    assert model.table().t.isna().all()
    assert "R²:" not in model.summary()


def test_a_descent_that_stops_short_shows_no_tests():
    rough, fine = (fit(TABLE, "y", solver="gradient_descent", rtol=r) for r in (0.3, 1e-9))
    assert rough.table()[["t", "p", "lower"]].isna().all(axis=None)
    assert "stopped too far" in rough.summary()
    np.testing.assert_allclose(fine.table(), fit(TABLE, "y").table(), rtol=1e-5)


def test_a_level_seen_once_has_no_hc3_error_and_spoils_no_other():
    model = fit(TABLE.assign(rare=np.arange(40) == 0), "y", ["a", "rare"], errors="HC3")
    close(model.stderr, [sm.OLS(Y[1:], A[1:, :2]).fit(cov_type="HC3").bse[1], np.nan])


def test_names_stay_text_in_a_terminal_and_a_notebook():
    summary = fit(TABLE.rename(columns={"a": "<b>\x1b[2J", "y": "<i>"}), "<i>").summary()
    assert "<b>\\x1b[2J" in summary
    assert "&lt;b&gt;\\x1b[2J" in summary._repr_html_()
    assert "<i>" not in summary._repr_html_()


def test_a_model_can_be_sent_to_another_process():
    model = fit(TABLE, "y")
    assert pickle.loads(pickle.dumps(model)).summary() == model.summary()


def test_many_levels_are_factored_once_and_by_cholesky(monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"group": np.arange(1500) % 500, "y": rng.normal(size=1500)})
    calls = []
    for name in ("cholesky", "qr", "svd"):
        real = getattr(np.linalg, name)
        spy = lambda *a, real=real, name=name, **k: calls.append(name) or real(*a, **k)  # noqa: E731
        monkeypatch.setattr(np.linalg, name, spy)
    model = fit(table, "y", categorical=["group"])
    # Each coefficient is the difference of two means of three rows.
    np.testing.assert_allclose(model.stderr, model.residual_sd * (2 / 3) ** 0.5, rtol=1e-11)
    assert calls == ["cholesky"]
