import runpy

import numpy as np
import pandas as pd
import pytest

from jaxreg import JaxregError, predict
from jaxreg.datasets import load_startups, make_problem
from tests.oracles import ROOT


def test_the_script_makes_the_shipped_table():
    made = runpy.run_path(ROOT / "data" / "make_startups.py")["make_startups"]()
    pd.testing.assert_frame_equal(made, load_startups(), rtol=0, atol=0.011)
    assert made.drop(columns="State").min().min() >= 0


def test_the_table_has_the_originals_summary_and_none_of_its_rows(reference):
    ours, real = load_startups(), pd.read_csv(reference / "50_Startups.csv")
    assert list(ours) == list(real)
    assert ours.State.value_counts().to_dict() == real.State.value_counts().to_dict()
    np.testing.assert_allclose(
        ours.groupby("State").mean(), real.groupby("State").mean(), atol=0.005
    )
    np.testing.assert_allclose(ours.cov(numeric_only=True), real.cov(numeric_only=True), rtol=1e-6)
    assert not set(ours.Profit) & set(real.Profit)


@pytest.mark.parametrize("condition_number", [1, 30, 1e6])
def test_a_made_problem_has_the_size_noise_and_condition_number_asked_for(condition_number):
    X, y, truth = make_problem(2000, 4, noise=3, condition_number=condition_number)
    A = np.c_[np.ones(2000), X]
    assert np.linalg.cond(A.T @ A) == pytest.approx(condition_number, rel=1e-6)
    assert np.std(y - predict(truth, X)) == pytest.approx(3, rel=0.05)


def test_an_impossible_condition_number_is_refused():
    with pytest.raises(JaxregError, match="condition_number"):
        make_problem(3, 5, condition_number=10)
