import re
from functools import partial

import jax
import numpy as np
import pytest

from jaxreg import JaxregError, Params, check_gradient, huber, least_squares, rss_gradient
from tests.oracles import startups, tame

X, Y, W = tame()
AT = Params(0.5, np.array([1.0, -1.0, 2.0]))


def derivation(factor=-2.0, intercept=1.0):
    def gradient(params, X, y):
        r = y - intercept * params.intercept - X @ params.coef
        return Params(factor * r.sum(), factor * X.T @ r)

    return gradient


@pytest.mark.parametrize(
    ("params", "data"),
    [
        (AT, (X, Y, W)),
        (Params(0.0, 0.0), startups()),
        (Params(np.ones(2), np.ones((3, 2))), (X * [1e-9, 1, 1e9], np.c_[Y, -Y])),
    ],
)
def test_a_right_gradient_passes_in_any_units(params, data):
    check = check_gradient(rss_gradient, params, *data)
    assert check
    assert max(check.error, check.finite_difference_error) < 1e-10
    assert "right" in str(check)


@pytest.mark.parametrize(
    ("gradient", "words"),
    [
        (derivation(2), "sign"),
        (derivation(-1), "factor of 2 is missing"),
        (derivation(-4), "factor of 2 too many"),
        (derivation(-2 / 40), "mean"),
        (derivation(1 / 40), "sign.*factor of 2.*mean"),
        (derivation(intercept=0), "intercept is forgotten in the residual"),
        (lambda *a: derivation()(*a)._replace(intercept=0.0), "intercept is forgotten"),
        (lambda *a: derivation()(*a).coef, "intercept is forgotten"),
        (lambda *a: Params(1.0, np.ones((3, 1))), r"shape is wrong.*\(3, 1\)"),
        (lambda *a: derivation()(*a)._replace(coef=np.full(3, np.nan)), "in the coefficients is"),
    ],
)
def test_each_slip_is_named(gradient, words):
    check = check_gradient(gradient, AT, X, Y)
    assert not check
    assert re.search(words, check.diagnosis)


def test_the_optimum_is_no_place_to_check():
    with pytest.raises(JaxregError, match="zero at these params"):
        check_gradient(derivation(2), least_squares(X, Y).params, X, Y)


def huber_by_hand(params, X, y, weights=1.0, factor=-2):
    clipped = weights * np.clip(y - params.intercept - X @ params.coef, -1, 1)
    return Params(factor * clipped.sum(), factor * X.T @ clipped)


@pytest.mark.parametrize("gradient", [huber_by_hand, jax.grad(huber)])
def test_the_right_gradient_of_another_loss_passes(gradient):
    check = check_gradient(gradient, AT, X, Y, W, loss=huber)
    assert check
    assert check.finite_difference_error < 1e-6
    assert check_gradient(gradient, AT, X, np.r_[1e12, Y[1:]], loss=huber)


def test_slips_in_the_gradient_of_another_loss_are_named():
    halved = check_gradient(partial(huber_by_hand, factor=-1), AT, X, Y, loss=huber)
    assert "factor of 2 is missing" in halved.diagnosis
    unweighted = check_gradient(lambda p, X, y, _: huber_by_hand(p, X, y), AT, X, Y, W, loss=huber)
    assert "weights are forgotten" in unweighted.diagnosis
    assert not check_gradient(rss_gradient, AT, X, Y, loss=huber)
