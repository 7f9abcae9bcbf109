"""No way to the fit is wrong while it says `ok`, or refuses a sound problem. See trials.py."""

import collections

import pytest

from tests.marks import slow
from tests.solvers.trials import FAMILIES, INPUTS, SHAPES, judge, repeated_income

QUICK = [("tall", "numpy32"), ("wide", "jax32")]
CASES = [(shape, kind) for shape in SHAPES for kind in INPUTS]


@pytest.mark.parametrize(("shape", "kind"), [c if c in QUICK else slow(*c) for c in CASES])
@pytest.mark.as_users_compile
def test_every_route_is_right_on_every_family(shape, kind):
    labels = collections.defaultdict(list)
    for family in FAMILIES:
        for _, verdict, label in judge(family, shape, kind, seed=0):
            labels[verdict].append(label)
    assert labels["WRONG"] + labels["REFUSED"] == []
    assert len(labels["right"]) > 5 * len(labels["unsure"]) + 100  # giving up is no way to pass


@pytest.mark.slow
@pytest.mark.as_users_compile
def test_a_large_repeated_column_beside_ones_that_the_ridge_shrinks_is_right_at_any_seed():
    results = [r for seed in range(16) for r in judge(repeated_income, "tall", "jax32", seed)]
    assert [label for _, verdict, label in results if verdict.isupper()] == []
