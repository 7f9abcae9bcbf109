import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from jaxreg.sklearn import JaxRegressor
from tests.oracles import tame

BEYOND_SGD = {
    "check_sample_weight_equivalence_on_dense_data": "repeated rows are visited in another order",
}


@pytest.mark.parametrize("solver", ["least_squares", "gradient_descent", "sgd"])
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
