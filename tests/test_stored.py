"""What a released version stored still opens, whole. Each file was written by that version."""

import dataclasses
import pickle

import jax
import numpy as np
import pytest

from jaxreg import Params, RunningFit, Solution, Status, predict
from tests.oracles import ROOT, flat

X = np.array([[0.0, 1], [1, 0], [2, 2], [3, 1]])
Y = 1 + X @ [2, 3]
LEAVES = ["origin", "triangle", "recent", "updates", "count", "precision", "tangent"]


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
    with pytest.raises(ValueError, match="no summary of its rows"):
        regressor.partial_fit(X, Y)
    np.testing.assert_allclose(regressor.fit(X, -Y).coef_, [-2, -3])


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_the_leaves_of_a_running_fit_give_the_same_fit_and_take_more_rows(precision):
    """They are of `X` and `Y`, each row 20 times, a row at a time, so both triangles hold some."""
    with np.load(ROOT / "tests" / "stored" / f"running_fit_{precision}.npz") as leaves:
        fit = dataclasses.replace(RunningFit.empty(2), **leaves)
        in_order = [leaves[name] for name in LEAVES]
    np.testing.assert_equal(jax.tree.leaves(fit), in_order)
    np.testing.assert_allclose(flat(fit.solve()), [1, 2, 3], rtol=1e-5)
    more = fit.update(X, Y + 21, weights=np.ones(4)).solve()
    np.testing.assert_allclose(flat(more), [2, 2, 3], rtol=1e-5)
    assert more.coef.dtype == precision
