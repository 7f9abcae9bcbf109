import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from jaxreg import JaxregError, Params, fit, gradient_descent, least_squares, plot, theory
from tests.oracles import by_length, startups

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


def test_lines_draws_each_fit_on_the_axes_given_and_keeps_names_as_text():
    ax = plt.subplot()
    assert plot.lines(pd.Series(X, name="$\\no{$"), Y, {"_$x^$": Params(1.0, [2e9])}, ax=ax) is ax
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, 1 + 2e9 * x)
    assert (labels(ax), ax.get_xlabel()) == (["_$x^$"], "$\\no{$")
    assert ax.get_ylim()[1] < 1


@pytest.mark.parametrize("draw", [plot.contours, plot.surface])
def test_a_diverging_path_is_clipped_and_marked(runs, draw):
    ax, calm = draw(X, Y, runs), draw(X, Y, {"a": runs["step 0.01"]})
    assert (ax.get_xlim(), ax.get_ylim()) == (calm.get_xlim(), calm.get_ylim())
    assert labels(ax) == ["step 0.01", "step 0.1 (diverges)", "minimum"]
    assert [line.get_marker() for line in ax.lines].count("X") == 1


def test_convergence_lays_the_prediction_over_the_run(runs):
    predicted = theory.analyse(X, Y, scale=False).excess(np.arange(2000), 0.01)
    ax = plot.convergence(runs, minimum=least_squares(X, Y).rss, predicted={"step 0.01": predicted})
    np.testing.assert_allclose(ax.lines[0].get_ydata(), ax.lines[-1].get_ydata(), rtol=1e-6)
    assert ax.get_ylim()[1] < 1e5
    with pytest.raises(JaxregError, match="history=True"):
        plot.convergence({"closed form": least_squares(X, Y)})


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


def test_the_animation_saves_as_a_gif_and_plays_in_a_notebook(runs, tmp_path):
    animation = plot.animate(X, Y, runs["step 0.01"], frames=3)
    animation.save(tmp_path / "a.gif", dpi=40)
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 3
    assert animation.axes[0].get_title() == "step 1490"
    assert "data:image/gif" in animation._repr_html_()
