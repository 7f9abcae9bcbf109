"""What a released version stored still opens, whole. Each file was written by that version."""

import pickle

import numpy as np
import pytest

from jaxreg import Params, Solution, Status, predict
from tests.oracles import ROOT, flat

X = np.array([[0.0, 1], [1, 0], [2, 2], [3, 1]])
Y = 1 + X @ [2, 3]


@pytest.fixture(scope="module")
def stored():
    return pickle.loads((ROOT / "tests" / "stored" / "version_1.pickle").read_bytes())


def test_params(stored):
    assert type(stored["params"]) is Params
    np.testing.assert_array_equal(predict(stored["params"], X), Y)


def test_solutions_with_and_without_a_history(stored):
    for fit in (stored["closed_form"], stored["descent"]):
        assert (type(fit), fit.status, fit.ok, fit.rank) == (Solution, Status.CONVERGED, True, 3)
        np.testing.assert_allclose(flat(fit), [1, 2, 3])
    history = stored["descent"].history
    assert (stored["descent"].steps, len(history.gradient_norm)) == (2, 3)
    np.testing.assert_allclose(history.rss[0], ((Y - Y.mean()) ** 2).sum())


def test_a_fitted_regressor_predicts_and_fits_again(stored):
    regressor = stored["regressor"]
    np.testing.assert_allclose(regressor.predict(X), Y)
    assert regressor.solution_.ok
    np.testing.assert_allclose(regressor.fit(X, -Y).coef_, [-2, -3])
