"""F tests, information criteria, VIF, studentised residuals and clusters, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.outliers_influence import variance_inflation_factor

from jaxreg import JaxregError, anova, fit
from tests.oracles import tame

X, Y, W = tame()
GROUPS = np.arange(40) % 7
TABLE = pd.DataFrame(X, columns=[*"abc"]).assign(y=Y + 9 * np.cos(np.arange(40)), w=W, g=GROUPS)
each_weighting = pytest.mark.parametrize("weights", [None, "w"])
ERRORS = {
    "classical": ({}, {}),
    "HC1": ({"errors": "HC1"}, {"cov_type": "HC1"}),
    "HC3": ({"errors": "HC3"}, {"cov_type": "HC3"}),
    "clustered": ({"cluster": "g"}, {"cov_type": "cluster", "cov_kwds": {"groups": GROUPS}}),
}


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)


def both(features, weights=None, errors="classical", intercept=True):
    ours, theirs = ERRORS[errors]
    A = sm.add_constant(TABLE[[*features]]) if intercept else TABLE[[*features]]
    return (
        fit(TABLE, "y", [*features], weights=weights, intercept=intercept, **ours),
        sm.WLS(TABLE.y, A, W if weights else 1.0).fit(use_t=True, **theirs),
    )


@each_weighting
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("errors", ERRORS)
def test_the_summarys_figures(errors, intercept, weights):
    model, theirs = both("abc", weights, errors, intercept)
    close(
        model.table(),
        np.c_[theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int()],
    )
    close([model.f_statistic, model.f_p_value], [theirs.fvalue, theirs.f_pvalue])
    close([model.aic, model.bic], [theirs.aic, theirs.bic])
    assert f": {model.f_statistic:.6g}\np of F" in model.summary()


def test_a_streamed_fit_has_them_too(saved):
    streamed = fit(saved(TABLE.to_csv(index=False)), "y", weights="w", stream=True)
    whole = fit(TABLE, "y", weights="w")
    for figure in ("f_statistic", "f_p_value", "aic", "bic", "vif"):
        close(getattr(streamed, figure), getattr(whole, figure))


@each_weighting
def test_studentised_residuals(weights):
    roots = W**0.5 if weights else np.ones(40)
    theirs = sm.OLS(TABLE.y * roots, sm.add_constant(X) * roots[:, None]).fit().get_influence()
    close(both("abc", weights)[0].studentised_residuals, theirs.resid_studentized_external)


def test_variance_inflation_factors():
    close(both("abc")[0].vif, [variance_inflation_factor(sm.add_constant(X), j) for j in (1, 2, 3)])
    on_others = [sm.WLS(X[:, j], sm.add_constant(np.delete(X, j, 1)), W).fit() for j in range(3)]
    close(both("abc", "w")[0].vif, [1 / (1 - each.rsquared) for each in on_others])


@pytest.mark.parametrize("options", [{"errors": "HC1"}, {"cluster": "g"}])
def test_a_constant_column_changes_no_robust_f_test(options):
    table = TABLE.assign(b=TABLE.a + TABLE.b / 3, c=5.0)
    with_it, without = (fit(table, "y", [*columns], **options) for columns in ("abc", "ab"))
    assert with_it.f_statistic == pytest.approx(without.f_statistic)


def test_a_redundant_column_changes_no_test_and_has_no_vif():
    for options in ({}, {"errors": "HC3"}, {"cluster": "g"}):
        plain = fit(TABLE, "y", [*"abc"], **options)
        padded = fit(TABLE.assign(d=2 * TABLE.a, e=1), "y", [*"abcde"], **options)
        close([padded.f_statistic, padded.aic], [plain.f_statistic, plain.aic])
    close(padded.vif, [np.nan, *plain.vif.iloc[1:], np.nan, np.nan])
    assert "VIF" in padded.summary()


@pytest.mark.parametrize(
    ("table", "options", "figures", "words"),
    [
        (TABLE, {"ridge": 1}, "f_statistic aic bic vif studentised_residuals", "Ridge"),
        (TABLE[:4], {}, "f_p_value aic studentised_residuals", "No degrees of freedom"),
        (TABLE[:5], {}, "studentised_residuals", "One degree of freedom"),
        (TABLE.assign(y=TABLE.a), {}, "f_statistic aic studentised_residuals", "exact"),
        (TABLE.assign(g=GROUPS % 3), {"cluster": "g"}, "f_statistic", "too few clusters"),
        (TABLE.assign(g="x"), {"cluster": "g"}, "f_statistic stderr", "one cluster"),
        (TABLE.assign(c=np.arange(40) == 0), {"errors": "HC3"}, "f_statistic", "No F test"),
        (TABLE, {"solver": "gradient_descent", "rtol": 0.5}, "f_statistic aic", "stopped too far"),
    ],
)
def test_what_is_undefined_is_nan_with_a_note(table, options, figures, words):
    model = fit(table, "y", [*"abc"], **options)
    for figure in figures.split():
        assert np.isnan(getattr(model, figure)).all()
    assert words in " ".join(model.notes)


def test_clusters_are_a_column_or_a_series_and_no_feature(saved):
    expected = fit(TABLE[2:], "y", cluster="g").table()
    labels = TABLE.g.map("firm {}".format).where(TABLE.index > 1)
    path = saved(TABLE.assign(g=TABLE.g.where(TABLE.index > 1)).to_csv(index=False, na_rep="NA"))
    for data, cluster in ((path, "G"), (TABLE.drop(columns="g"), labels[::-1])):
        model = fit(data, "y", cluster=cluster)
        close(model.table(), expected)
        assert (model.n_missing, list(model.coef.index)) == (2, [*"abcw"])
    with pytest.raises(JaxregError, match="robust already"):
        fit(TABLE, "y", cluster="g", errors="HC3")


@each_weighting
def test_anova(weights):
    ours, theirs = zip(*(both(features, weights) for features in ("a", "ab", "abcg")))
    close(anova(*ours[::2]), sm.stats.anova_lm(*theirs[::2]))
    table, expected = anova(*ours), sm.stats.anova_lm(*theirs)
    close(table.drop(columns="p"), expected.iloc[:, :-1])
    # Each F is divided by the largest model's variance, so its distribution has that model's 35.
    close(table.p, stats.f.sf(expected.F, expected.df_diff, 35))


@each_weighting
@pytest.mark.parametrize("errors", ["HC3", "clustered"])
def test_anova_under_robust_errors_is_walds_test(errors, weights):
    (smaller, _), (larger, theirs) = (both(each, weights, errors) for each in ("a", "abc"))
    expected = theirs.f_test("b = 0, c = 0")
    close(anova(smaller, larger)[["F", "p"]].iloc[1], [expected.fvalue, expected.pvalue])


def test_anova_knows_nested_models_by_their_span():
    line, curve = fit(TABLE, formula="y ~ a"), fit(TABLE, formula="y ~ poly(a, 2)")
    close(anova(line, curve).F[1], curve.table().t.iloc[-1] ** 2)
    close(anova(fit(TABLE, formula="y ~ 1"), curve).F[1], curve.f_statistic)
    close(anova(fit(TABLE, formula="y ~ a - 1"), line).F[1], line.table().t.iloc[0] ** 2)
    assert "no term to test" in anova(line, line).attrs["notes"][0]


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (TABLE.assign(a=TABLE.a.where(TABLE.index > 0)), {}, r"different rows \(39 and 40\)"),
        (TABLE.assign(y=-TABLE.y), {}, "different targets"),
        (TABLE, {"weights": "w"}, "different weights"),
        (TABLE.assign(a=TABLE.c), {}, "not nested"),
        (TABLE, {"ridge": 1}, "ridge"),
    ],
)
def test_anova_refuses_models_that_cannot_be_compared(table, options, words):
    with pytest.raises(JaxregError, match=words):
        anova(fit(table, "y", ["a"], **options), fit(TABLE, "y", ["a", "b"]))


def test_an_error_that_two_clusters_cancel_is_blank_and_blamed_on_them():
    table = TABLE.assign(state=np.repeat(["p", "q"], 20), month=np.tile(np.arange(20), 2))
    model = fit(table, formula="y ~ a + state + C(month)", cluster="state")
    assert model.table().loc["a"].drop("coef").isna().all()
    assert "as the clusters are too few: 'a'" in model.summary()
    assert "exactly" not in model.summary()
