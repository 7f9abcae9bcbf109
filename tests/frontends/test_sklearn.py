import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from jaxreg.sklearn import JaxRegressor
from tests.marks import slow
from tests.oracles import tame

BEYOND_SGD = {
    "check_sample_weight_equivalence_on_dense_data": "repeated rows are visited in another order",
}


@pytest.mark.parametrize(
    "solver", ["least_squares", *map(slow, ["gradient_descent", "sgd", "conjugate_gradient"])]
)
def test_it_passes_scikit_learns_checks(solver):
    excused = BEYOND_SGD if solver == "sgd" else {}
    results = check_estimator(JaxRegressor(solver), expected_failed_checks=excused, on_skip=None)
    assert {r["check_name"] for r in results if r["status"] == "xfail"} == set(excused)
    assert any("sample_weight" in r["check_name"] and r["status"] == "passed" for r in results)


def test_a_grid_search_over_a_pipeline_matches_ridge():
    X, y, w = tame()

    def search(model, name):
        grid = {f"{type(model).__name__.lower()}__{name}": [0.1, 3, 100]}
        return GridSearchCV(make_pipeline(StandardScaler(), model), grid).fit(X, np.c_[y, w])

    ours, theirs = search(JaxRegressor(), "ridge"), search(Ridge(), "alpha")
    np.testing.assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)))
    np.testing.assert_allclose(ours.best_estimator_[-1].coef_, theirs.best_estimator_[-1].coef_)


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_partial_fit_goes_on_from_all_the_earlier_rows(first):
    X, y, w = tame()
    Y, ours = np.c_[y, y**2], JaxRegressor(ridge=2.0)
    getattr(ours, first)(X[:2], Y[:2], w[:2])
    for rows in (np.s_[2:3], np.s_[3:]):
        ours = pickle.loads(pickle.dumps(ours)).partial_fit(X[rows], Y[rows], w[rows])
    theirs = Ridge(2.0).fit(X, Y, w)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(ours.fit(X[:9], y[:9]).coef_, theirs.fit(X[:9], y[:9]).coef_)


def test_with_many_columns_fit_keeps_no_summary_and_partial_fit_says_so():
    X, y, _ = tame(20, 3000)
    fitted = JaxRegressor().fit(X, y)
    assert len(pickle.dumps(fitted)) < X.nbytes / 5
    with pytest.raises(ValueError, match="from the first batch"):
        fitted.partial_fit(X, y)
    in_parts = JaxRegressor().partial_fit(X[:9], y[:9]).partial_fit(X[9:], y[9:])
    np.testing.assert_allclose(in_parts.coef_, fitted.coef_, atol=1e-12)


def test_a_failed_partial_fit_changes_nothing_and_descents_have_none():
    X, y, _ = tame()
    ours = JaxRegressor().partial_fit(X[:20], y[:20])
    with pytest.raises(ValueError, match="weights"):
        ours.partial_fit(X[:2], y[:2], [1, np.nan])
    np.testing.assert_allclose(ours.partial_fit(X[20:], y[20:]).coef_, Ridge(0).fit(X, y).coef_)
    assert not hasattr(JaxRegressor("sgd"), "partial_fit")


def test_rows_with_different_indexes_are_not_paired():
    X = pd.DataFrame({"x": [0.0, 1, 2, 3]})
    y = 1 + 2 * X.x
    fitted = JaxRegressor().fit(X, y)
    for call in (JaxRegressor().fit, fitted.score):
        with pytest.raises(ValueError, match="different indexes"):
            call(X, y[::-1])
        with pytest.raises(ValueError, match="different indexes"):
            call(X, y, sample_weight=y[::-1])


def test_values_behind_a_mask_are_not_used():
    X, y, w = tame()
    fitted = JaxRegressor().fit(X, y)
    masked_X, masked_y, masked_w = (np.ma.masked_equal(a, a.flat[0]) for a in (X, y, w))
    for call in (
        lambda: JaxRegressor().fit(masked_X, y),
        lambda: JaxRegressor().fit(X, masked_y),
        lambda: JaxRegressor().fit(X, y, masked_w),
        lambda: fitted.predict(masked_X),
        lambda: fitted.score(X, masked_y),
    ):
        with pytest.raises(ValueError, match=r"NaN|finite"):
            call()


def test_a_ridge_or_intercept_in_the_solver_options_is_used_or_refused():
    X, y, _ = tame()
    ours = JaxRegressor(solver_options={"ridge": 5.0, "intercept": False}).fit(X, y)
    np.testing.assert_allclose(ours.coef_, Ridge(5.0, fit_intercept=False).fit(X, y).coef_)
    with pytest.raises(ValueError, match="ridge is set both"):
        JaxRegressor(ridge=1.0, solver_options={"ridge": 5.0}).fit(X, y)
