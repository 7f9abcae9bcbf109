"""The page's runs and predictions are those of jaxreg."""

import itertools

import jax
import numpy as np
import pytest

from jaxreg import Params, gradient_descent, least_squares, sgd, theory
from jaxreg.engine.descent.shuffle import shuffle
from tests.marks import slow
from tests.oracles import by_length, startups

X, Y = (np.asarray(column) for column in startups())
SCALED = {
    "raw": (X, Y),
    "length": by_length(X, Y),
    "standard": ((X - X.mean()) / X.std(), (Y - Y.mean()) / Y.std()),
}


def library_path(x, y, steps, **options):
    fixed = dict(scale=False, rtol=0, history=True, throw=False)
    return np.column_stack(
        gradient_descent(x, y, max_steps=steps, **fixed, **options).history.params
    )


@pytest.mark.parametrize(
    ("scaling", "momentum"), [("length", 0.6), slow("raw", 0.0), slow("standard", 0.6)]
)
def test_the_limit_the_path_and_the_prediction_are_the_librarys(reader, scaling, momentum):
    problem = theory.analyse(*SCALED[scaling], scale=False)
    step_size = 0.9 * problem.max_step
    reader.choose(scaling=scaling, momentum=momentum, step_size=step_size)
    assert reader.read("state.limit") == pytest.approx((1 + momentum) * problem.max_step, rel=1e-12)
    assert reader.read("state.problem.eigenvalues") == pytest.approx(problem.eigenvalues, rel=1e-5)

    path = reader.path()
    expected = library_path(*SCALED[scaling], len(path) - 1, step_size=step_size, momentum=momentum)
    assert len(path) > 20
    np.testing.assert_allclose(path, expected, rtol=1e-9, atol=1e-13)
    excess = problem.excess(np.arange(len(path)), step_size, momentum)
    np.testing.assert_allclose(reader.path("excess"), excess, rtol=1e-6)
    predicted = reader.read("Array.from(state.predicted.excess)")
    np.testing.assert_allclose(predicted[: len(path)], excess, rtol=1e-6)


def test_the_error_along_each_eigenvector_shrinks_by_its_own_factor(reader):
    x, y = SCALED["length"]
    values, vectors = np.linalg.eigh(theory.analyse(x, y, scale=False).hessian)
    first = -np.hstack(least_squares(x, y).params) @ vectors
    shown = reader.read("[0, 1, 2].map((k) => [errors.error(0, k), errors.error(1, k)])")
    expected = (
        first * (1 - 0.01 * values) ** np.arange(3)[:, None]
    )  # e_k = (1 - step * value)^k e_0
    np.testing.assert_allclose(np.sign(shown[0]) * shown, np.sign(first) * expected)


@pytest.mark.slow
def test_standardised_columns_are_what_the_solvers_descend_by_default(reader):
    reader.choose(scaling="standard", step_size=0.002)
    run = gradient_descent(X, Y, step_size=0.002, max_steps=5, rtol=0, throw=False)
    line = reader.read("state.problem.inDataUnits(state.run.steps[5].theta)")
    np.testing.assert_allclose(line, np.hstack(run.params), rtol=1e-10)


def test_the_presets_show_the_exercise(reader):
    reader.choose(scaling="raw", momentum=0.5)
    reader.page.get_by_role("button", name="Step 0.01").click()
    run = gradient_descent(*SCALED["length"], step_size=0.01, atol=1e-4, scale=False)
    assert f"under 0.0001 at step {run.steps:,}" in reader.text("#verdict")
    assert reader.text("#limit") == "limit 0.0197"

    reader.page.get_by_role("button", name="Step 0.1").click()
    assert "diverges, and is cut at step" in reader.text("#verdict")
    assert len(reader.path()) < 10
    assert reader.read("bowl.chart.ranges.flat()") == pytest.approx([0] * 4, abs=1)


def test_the_best_momentum_is_the_librarys(reader):
    reader.page.get_by_role("button", name="Best momentum").click()
    problem, settings = (
        theory.analyse(*SCALED["length"], scale=False),
        reader.read("state.settings"),
    )
    assert settings["momentum"] == pytest.approx(problem.best_momentum)
    assert settings["stepSize"] == pytest.approx(problem.best_step_with_momentum)


@pytest.mark.parametrize(("batch_size", "step_size"), [(1, 0.5), (7, 0.05)])
@pytest.mark.slow
def test_sgd_takes_the_librarys_steps_on_the_same_order_of_rows(reader, batch_size, step_size):
    reader.page.get_by_role("button", name="SGD").click()
    reader.choose(batch_size=batch_size, step_size=step_size)
    per_pass, key = -(-len(X) // batch_size), jax.random.key(0)
    visited = reader.read(f"state.run.steps.slice(1, {per_pass + 1}).flatMap((step) => step.rows)")
    # Lay the rows out so that the library's shuffle comes to them in the page's order.
    layout = np.empty(len(X), int)
    layout[np.asarray(shuffle(key, len(X), room=len(X)))] = visited
    x, y = (column[layout] for column in SCALED["length"])

    options = dict(key=key, step_size=step_size, batch_size=batch_size, sampling="once")
    options |= dict(scale=False, rtol=0, max_passes=40, history="steps", throw=False)
    for field, averaging in (("theta", dict(average=False)), ("average", dict(burn_in=200))):
        expected = np.column_stack(sgd(x, y, **options, **averaging).history.params)
        np.testing.assert_allclose(reader.path(field)[: len(expected)], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("sampling", "whole", "repeats"),
    [
        ("once", True, True),
        ("in_order", True, True),
        ("reshuffle", True, False),
        ("replacement", False, False),
    ],
)
@pytest.mark.slow
def test_each_sampling_visits_the_rows_as_it_says(reader, sampling, whole, repeats):
    reader.choose(batch_size=5, sampling=sampling)
    passes = np.reshape(reader.read("state.run.steps.slice(1).map((s) => s.rows)"), (-1, len(X)))
    assert (np.sort(passes) == np.arange(len(X))).all() == whole
    assert (passes == passes[0]).all() == repeats
    np.testing.assert_allclose(np.bincount(passes.ravel()), len(passes), rtol=0.15)


@pytest.mark.parametrize(("scaling", "batch_size"), [("length", 1), slow("standard", 8)])
def test_the_noise_floor_and_its_limit_are_the_librarys(reader, scaling, batch_size):
    problem = theory.analyse(*SCALED[scaling], scale=False)
    reader.choose(scaling=scaling, batch_size=batch_size)
    limit = reader.read("state.limit")
    assert problem.noise_floor(0.99 * limit, batch_size) < np.inf
    assert problem.noise_floor(1.01 * limit, batch_size) == np.inf

    reader.choose(step_size=0.4 * limit)
    floor = problem.noise_floor(0.4 * limit, batch_size)
    assert reader.read("state.predicted.floor") == pytest.approx(floor, rel=1e-7)
    assert reader.read("state.predicted.excess.at(-1)") == pytest.approx(floor, rel=1e-7)


@pytest.mark.slow
def test_the_prediction_for_minibatches_is_the_mean_of_every_possible_run(explore):
    x, y, step_size, momentum, steps = np.array([0.0, 1, 3]), np.array([1.0, 4, 2]), 0.02, 0.5, 5
    reader = explore(x, y)
    reader.choose(scaling="raw", batch_size=2, momentum=momentum, step_size=step_size)
    reader.choose(average=True, burn_in=2)

    A, best = np.c_[np.ones(3), x], least_squares(x, y)
    draws = np.reshape(list(itertools.product(range(3), repeat=2 * steps)), (-1, steps, 2))
    theta, velocity, iterates = np.zeros((len(draws), 2)), 0, []
    for rows in draws.swapaxes(0, 1):
        residual = y[rows] - np.einsum("rbj,rj->rb", A[rows], theta)
        velocity = momentum * velocity - 2 * np.einsum("rbj,rb->rj", A[rows], residual)
        iterates.append(theta := theta - step_size * velocity)
    average = np.mean(iterates[2:], axis=0)
    excess = ((y - average @ A.T) ** 2).sum(1).mean() - best.rss
    assert reader.read(f"state.predicted.excess[{steps}]") == pytest.approx(excess, rel=1e-10)

    reader.choose(average=False)
    settled = reader.read("state.predicted.excess.at(-1)")
    assert reader.read("state.predicted.floor") == pytest.approx(settled, rel=1e-9)


def test_everything_follows_the_start_while_it_is_dragged(reader):
    before = reader.canvases()
    reader.drag("bowl", (0, 0), (0.3, 0.4))
    path = reader.path()
    assert path[0] == pytest.approx([0.3, 0.4], abs=0.01)
    start = Params(path[0, 0], path[0, 1:])
    expected = library_path(*SCALED["length"], len(path) - 1, step_size=0.01, init=start)
    np.testing.assert_allclose(path, expected, atol=1e-12)
    assert reader.canvases()[1:] != before[1:]


def test_everything_follows_a_point_while_it_is_dragged(reader):
    row, before = X.argmax(), reader.canvases()
    reader.drag("points", (X[row], Y[row]), (20_000, 190_000))
    x, y = np.array(reader.read("[Array.from(state.x), Array.from(state.y)]"))
    assert np.flatnonzero(x != X).tolist() == [row]
    assert [x[row], y[row]] == pytest.approx([20_000, 190_000], abs=1000)

    problem, path = theory.analyse(*by_length(x, y), scale=False), reader.path()
    assert reader.read("state.limit") == pytest.approx(problem.max_step, rel=1e-12)
    expected = library_path(*by_length(x, y), len(path) - 1, step_size=0.01)
    np.testing.assert_allclose(path, expected, atol=1e-12)
    assert all(now != then for now, then in zip(reader.canvases(), before))

    reader.page.mouse.up()
    reader.page.get_by_role("button", name="Reset").click()
    assert reader.canvases() == before


AWKWARD = {
    "two rows": ([1, 2], [3, 5]),
    "a constant target": ([1, 2, 4], [7, 7, 7]),
    "a target of zeros": ([1, 2, 4], [0, 0, 0]),
    "a centred feature": ([-1, 0, 1], [1, 5, 2]),
    "epoch seconds": (1.7e9 + 60 * np.arange(30.0), np.cos(np.arange(30.0))),
    "extreme sizes": (1e45 * np.array([1, 2, 4.0]), 1e-45 * np.array([3, 1, 2.0])),
}


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.slow
def test_awkward_columns_have_their_least_squares_line_in_every_setting(explore, name):
    reader, best = explore(*AWKWARD[name]), np.hstack(least_squares(*AWKWARD[name]).params)
    for scaling, batch_size in itertools.product(SCALED, (1, len(AWKWARD[name][0]))):
        reader.choose(scaling=scaling, batch_size=batch_size)
        line = reader.read("state.problem.inDataUnits(state.problem.optimum)")
        np.testing.assert_allclose(line, best, rtol=1e-8, atol=1e-14 * abs(best).max())
        assert reader.read("state.run.outcome") != "diverged"
        assert not {"NaN", "∞"} & set(reader.text(".explorer").replace(".", " ").split())
