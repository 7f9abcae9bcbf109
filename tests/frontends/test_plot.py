import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from statsmodels.nonparametric.smoothers_lowess import lowess

from jaxreg import (
    JaxregError,
    Params,
    datasets,
    fit,
    gradient_descent,
    huber,
    least_squares,
    plot,
    ridge_path,
    theory,
)
from tests.oracles import by_length, sgd, startups

X, Y = by_length(*startups())


@pytest.fixture(scope="module")
def runs():
    options = dict(atol=1e-4, scale=False, history=True, throw=False, max_steps=10_000)
    return {f"step {s}": gradient_descent(X, Y, step_size=s, **options) for s in (0.01, 0.1)}


@pytest.fixture(autouse=True)
def style_is_untouched():
    before = dict(plt.rcParams)
    yield
    assert dict(plt.rcParams) == before
    plt.close("all")


def labels(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_ridge_path_shows_each_coefficient_and_marks_the_best_ridge():
    X, y, _ = datasets.make_problem(30, 9, noise=3)
    path = ridge_path(X, np.c_[-y, y], [10, 0, 1, 100])
    left, right = plot.ridge_path(path, [f"${j}$" for j in range(9)], target=1)
    drawn = sorted(line.get_ydata()[0] for line in left.lines[:-1])
    np.testing.assert_allclose(drawn, np.sort(least_squares(X, y).coef))
    np.testing.assert_allclose(right.lines[0].get_ydata(), path.leave_one_out[[1, 2, 0, 3], 1])
    assert right.lines[1].get_xdata()[0] == path.best_ridge[1]
    assert not any(text.get_parse_math() for text in left.get_legend().get_texts())
    with pytest.raises(JaxregError, match="names has 1 entries"):
        plot.ridge_path(path, ["a"])


def test_lines_draws_each_fit_on_the_axes_given_and_keeps_names_as_text():
    ax = plt.subplot()
    assert plot.lines(pd.Series(X, name="$\\no{$"), Y, {"_$x^$": Params(1.0, [2e9])}, ax=ax) is ax
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, 1 + 2e9 * x)
    assert (labels(ax), ax.get_xlabel()) == (["_$x^$"], "$\\no{$")
    assert ax.get_ylim()[1] < 1


def test_names_are_not_handed_to_tex():
    with plt.rc_context({"text.usetex": True}):
        ax = plot.lines(pd.Series(X, name="R&D"), Y, {"50%": Params(1.0, [2.0])})
    assert not any(text.get_usetex() for text in (ax.xaxis.label, *ax.get_legend().get_texts()))


@pytest.mark.parametrize("draw", [plot.contours, plot.surface])
def test_a_diverging_path_is_clipped_and_marked(runs, draw):
    ax, calm = draw(X, Y, runs), draw(X, Y, {"a": runs["step 0.01"]})
    assert (ax.get_xlim(), ax.get_ylim()) == (calm.get_xlim(), calm.get_ylim())
    assert labels(ax) == ["step 0.01", "step 0.1 (diverges)", "minimum"]
    assert [line.get_marker() for line in ax.lines].count("X") == 1


def test_a_diverging_path_leaves_the_surface_by_the_top(runs):
    ax = plot.surface(X, Y, runs)
    heights = ax.lines[1].get_data_3d()[2]
    assert heights[-1] == pytest.approx(ax.get_zlim()[1])
    assert heights[-1] > heights[0]


def test_convergence_lays_the_prediction_over_the_run(runs):
    predicted = theory.analyse(X, Y, scale=False).excess(np.arange(2000), 0.01)
    ax = plot.convergence(runs, minimum=least_squares(X, Y).rss, predicted={"step 0.01": predicted})
    np.testing.assert_allclose(ax.lines[0].get_ydata(), ax.lines[-1].get_ydata(), rtol=1e-6)
    assert ax.get_ylim()[1] < 1e5
    with pytest.raises(JaxregError, match="history=True"):
        plot.convergence({"closed form": least_squares(X, Y)})


@pytest.mark.slow
def test_the_sweep_measures_what_theory_predicts():
    ax = plot.step_size_sweep(X, Y, [0.005, 0.015, 0.03], scale=False)
    expected = [theory.analyse(X, Y, scale=False).excess(100, s) for s in (0.005, 0.015)]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected, rtol=1e-8)
    assert labels(ax)[-2:] == ["limit, 0.0197", "diverges"]


def test_diagnostics_keep_the_outlier_among_many_rows():
    y = np.sin(np.arange(20_000)) + 99 * (np.arange(20_000) == 7)
    for ax in plot.diagnostics(fit(pd.DataFrame({"x": np.arange(20_000), "y": y}), "y")):
        points = ax.collections[0].get_offsets()
        assert len(points) < 6000
        assert points[:, 1].max() > 90


def test_diagnostics_of_a_weighted_fit_show_weighted_residuals():
    table = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [1, 3, 2, 9, 4], "w": [1, 4, 9, 0.25, 1]})
    line = np.polyfit(table.x, table.y, 1, w=table.w**0.5)
    ax = plot.diagnostics(fit(table, "y", weights="w"))[0]
    expected = (table.y - np.polyval(line, table.x)) * table.w**0.5
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 1], expected)
    assert "weighted" in ax.get_ylabel()


def influential():
    x = np.r_[np.linspace(0, 1, 20), 3]
    y = x + np.cos(40 * x) / 5 - 2 * (x == 3)
    return fit(pd.DataFrame({"x": x, "y": y}, [*range(20), "$odd\\one$"]), "y")


def test_diagnostics_label_the_most_influential_rows_as_text():
    model = influential()
    for ax in plot.diagnostics(model):
        names = [text.get_text() for text in ax.texts]
        assert set(names) == set(map(str, model.cooks_distance.nlargest(3).index))
        ax.figure.canvas.draw()
    assert "$odd\\one$" in names


def test_a_row_on_a_contour_has_that_cooks_distance(monkeypatch):
    model = influential()
    monkeypatch.setattr("jaxreg.plot.residuals.COOKS_CONTOURS", [model.cooks_distance.iloc[-1]])
    ax = plot.diagnostics(model)[2]
    height = np.interp(model.leverage.iloc[-1], *ax.lines[-1].get_data())
    assert height == pytest.approx(model.studentised_residuals.iloc[-1], rel=1e-2)
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 1], model.studentised_residuals)


def test_the_smoother_is_that_of_statsmodels():
    x = np.random.default_rng(0).normal(size=45)
    model = fit(pd.DataFrame({"x": x, "y": np.exp(x)}), "y")
    expected = lowess(model.residuals, model.fitted, frac=2 / 3, it=0)
    np.testing.assert_allclose(plot.diagnostics(model)[0].lines[-1].get_xydata(), expected)


@pytest.mark.parametrize("options", [{"ridge": 1}, {"formula": "y ~ 1"}, {"formula": "y ~ C(x)"}])
def test_diagnostics_draw_every_row_of_a_degenerate_fit(options):
    table = pd.DataFrame({"x": [1, 2, 3, 4], "y": [1, 3, 2, 9]})
    model = fit(table, None if "formula" in options else "y", **options)
    for ax in plot.diagnostics(model):
        assert np.isfinite(ax.collections[0].get_offsets()).all(axis=1).sum() == 4


def test_an_axis_of_dates_shows_dates():
    table = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=5, freq="YS"), "y": range(5)})
    ax = plot.lines(table.day, table.y, {"fit": fit(table, "y")})
    for each in (ax, plot.diagnostics(fit(table, "day"))[0]):
        each.figure.canvas.draw()
        assert "2022" in [label.get_text() for label in each.get_xticklabels()]
    assert np.interp(18993, *ax.lines[0].get_data()) == pytest.approx(2, abs=0.01)  # 2022-01-01


def test_the_animation_saves_as_a_gif_and_plays_in_a_notebook(runs, tmp_path):
    animation = plot.animate(X, Y, runs["step 0.01"], frames=3)
    animation.save(tmp_path / "a.gif", dpi=40)
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 3
    assert animation.axes[0].get_title() == "step 1490"
    assert "data:image/gif" in animation._repr_html_()


def by_hand(step_size, steps):
    A, path = np.c_[np.ones(50), X], [np.zeros(2)]
    for _ in range(steps):
        path.append(path[-1] - step_size * 2 * A.T @ (A @ path[-1] - Y))
    return path


@pytest.mark.parametrize("draw", [plot.contours, plot.surface])
def test_a_plain_array_of_iterates_is_drawn_as_its_solution_is(runs, draw):
    ours = draw(X, Y, {"step 0.01": np.array(by_hand(0.01, 1490)), "step 0.1": by_hand(0.1, 9)})
    theirs = draw(X, Y, runs)
    assert labels(ours) == labels(theirs)
    np.testing.assert_allclose(ours.lines[0].get_xydata(), theirs.lines[0].get_xydata(), atol=1e-9)


def test_the_other_plots_take_plain_iterates_too(runs):
    path, run = np.array(by_hand(0.01, 1490)), runs["step 0.01"]
    for minimum in (None, least_squares(X, Y).rss):
        ax = plot.convergence({"mine": path, "theirs": run}, minimum=minimum, X=X, y=Y)
        np.testing.assert_allclose(ax.lines[0].get_xydata(), ax.lines[1].get_xydata(), rtol=1e-6)
    with pytest.raises(JaxregError, match="give X= and y="):
        plot.convergence({"mine": path})
    x, y = plot.lines(X, Y, {"mine": path}).lines[0].get_data()
    np.testing.assert_allclose(y, path[-1, 0] + path[-1, 1] * x)
    assert labels(plot.animate(X, Y, path).axes[1]) == ["path", "minimum"]
    with pytest.raises(JaxregError, match="one slope, not 3 parameters"):
        plot.contours(X, Y, {"mine": np.zeros((5, 3))})


@pytest.mark.slow
def test_a_huber_run_lands_on_the_minimum_of_its_own_loss():
    x = np.linspace(0, 4, 30)
    y = np.r_[1 + 2 * x[:-1] + np.sin(9 * x[:-1]), 999_999]
    run = gradient_descent(x, y, loss=huber, history=True)
    for draw in (plot.contours, plot.surface):
        ax = draw(x, y, {"Huber": run}, loss=huber)
        star = ax.lines[-1].get_data_3d()[:2] if ax.name == "3d" else ax.lines[-1].get_data()
        np.testing.assert_allclose(np.ravel(star), np.hstack(run.params), rtol=1e-6)
        assert np.ptp(ax.get_ylim()) < 10
    least = huber(run.params, x, y)
    ax = plot.convergence({"Huber": run}, minimum=least, X=x, y=y, loss=huber)
    first = huber(jax.tree.map(lambda a: a[0], run.history.params), x, y)
    assert ax.lines[0].get_ydata()[0] == pytest.approx(first - least)
    assert ax.get_ylabel() == "loss above the minimum"


@pytest.mark.slow
def test_a_history_of_steps_is_drawn_on_the_same_axis_as_one_of_passes():
    options = dict(batch_size=5, max_passes=3, rtol=0, throw=False)
    steps, passes = (sgd(X, Y, history=history, **options) for history in ("steps", True))
    alone, both = plot.convergence({"a": steps}), plot.convergence({"a": steps, "b": passes})
    assert (alone.get_xlabel(), alone.lines[0].get_xdata()[-1]) == ("steps", 30)
    np.testing.assert_allclose(both.lines[0].get_xydata()[::10], both.lines[1].get_xydata())


def test_plots_do_not_pair_series_with_different_indexes():
    for draw in (plot.lines, plot.contours, plot.step_size_sweep):
        with pytest.raises(JaxregError, match="different indexes"):
            draw(pd.Series(X), pd.Series(Y)[::-1])
