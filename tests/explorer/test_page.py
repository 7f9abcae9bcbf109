"""The explorer as a page: its controls, its text, and where it is shown."""

import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg import JaxregError, Params, rss_gradient
from tests.browser import EXPLORER
from tests.oracles import by_length, startups


def numbers(reader, row):
    cells = reader.text(f"#{row}").replace("−", "-").replace(",", "").split("\t")
    return [float(cell) for cell in cells[1:]]


def test_one_step_shows_its_gradient_and_update(reader):
    x, y = by_length(*startups())
    reader.choose(momentum=0.5)
    theta, velocity = np.zeros(2), 0
    for step in (1, 2, 3):
        reader.page.get_by_role("button", name="One step").click()
        gradient = np.hstack(rss_gradient(Params(theta[0], theta[1:]), x, y))
        velocity = 0.5 * velocity + gradient
        shown = dict(before=theta, gradient=gradient, velocity=velocity, update=-0.01 * velocity)
        theta = theta - 0.01 * velocity
        assert reader.text("#step-name") == f"Step {step}"
        for row, expected in {**shown, "after": theta}.items():
            assert numbers(reader, row) == pytest.approx(expected, rel=1e-3)


def test_play_starts_from_the_beginning_and_pause_holds(reader):
    reader.page.get_by_role("button", name="Play").click()
    reader.page.wait_for_function(f"{EXPLORER}.state.step >= 1")
    reader.page.get_by_role("button", name="Pause").click()
    step = reader.read("state.step")
    assert 1 <= step < reader.read("state.run.last")
    assert not reader.read("state.isBusy")
    assert reader.text("#step-name") == f"Step {step:,}"


def test_the_limit_is_marked_where_the_slider_starts_to_diverge(reader):
    for momentum in (0.0, 0.9):
        reader.choose(momentum=momentum)
        reader.wait()
        mark, track = (reader.page.locator(s).bounding_box() for s in ("#limit", "#step-slider"))
        tick = reader.page.locator("#limit").evaluate(
            "(label) => parseFloat(getComputedStyle(label, '::before').left)"
        )
        for pixels, outcome in ((-3, "arrived"), (3, "diverged")):
            for x in (track["x"] + 20, mark["x"] + tick + pixels):  # off the thumb
                reader.page.mouse.click(x, track["y"] + track["height"] / 2)
            assert reader.read("state.run.outcome") == outcome


def test_a_step_just_over_the_limit_is_not_said_to_be_at_it(reader):
    reader.choose(step_size=1.0002 * reader.read("state.limit"))
    assert "1.0002 times the limit" in reader.text("#verdict")


def test_every_step_under_the_limit_that_is_shown_is_stable(reader):
    reader.choose(momentum=0.9)
    assert 0.03745 < reader.read("state.limit") < 0.0375
    assert reader.text("#limit") == "limit 0.0374"
    reader.choose(momentum=0, scaling="standard")
    assert reader.text("#limit") == "limit 0.02"  # 1 / n, whatever rounding made of it


def test_passes_count_the_rows_that_were_seen(reader):
    reader.choose(batch_size=32, sampling="reshuffle")
    for words in ("Step 1, after 0.64 passes", "Step 2, after 1 pass", "Step 3, after 1.64 passes"):
        reader.page.get_by_role("button", name="One step").click()
        assert reader.text("#step-name") == words
    reader.choose(sampling="replacement")
    assert reader.text("#step-name") == "Step 3, after 96 draws"


def test_no_floor_is_promised_that_the_run_does_not_reach(reader):
    reader.choose(batch_size=1)
    assert "settle on a noise floor" in reader.text("#verdict")
    reader.choose(scaling="raw")
    assert "have not settled after 10,000 steps" in reader.text("#verdict")
    measured = reader.path("excess")[-1000:].mean()
    assert reader.read("state.predicted.lastIterate") == pytest.approx(measured, rel=0.05)


def test_the_best_momentum_says_that_it_swings_or_is_out_of_reach(reader):
    reader.page.get_by_role("button", name="Best momentum").click()
    excess = reader.path("excess")
    assert f"swings the RSS to {excess.max() / excess[0]:.0f} times" in reader.text("#verdict")
    reader.choose(scaling="raw")
    reader.page.get_by_role("button", name="Best momentum").click()
    assert "nearer to 1 than this page's 0.999" in reader.text("#verdict")
    assert reader.path("excess").argmax() == 0


@pytest.mark.parametrize(
    ("index", "words"),
    [([4, 5, 6], "rows 4, 5"), ([3, 89, 90], "rows 3, 89"), ([*"abc"], "rows a, b")],
)
def test_rows_go_by_their_own_labels(explore, index, words):
    reader = explore(pd.Series([1, 2, 4], index), [1, 3, 4], batch_size=2, sampling="in_order")
    reader.page.get_by_role("button", name="One step").click()
    assert reader.text("#step-name").endswith(words)


def test_edited_data_are_marked_and_a_preset_puts_them_back(explore):
    reader = explore([1, 2, 4], [1, 3, 4], moved={1: (3, 0)})
    assert reader.text("#edited") == "Edited: 1 point moved."
    assert numbers(reader, "best") == pytest.approx(np.polyfit([1, 3, 4], [1, 0, 4], 1)[::-1], 1e-3)
    for button in ("Step 0.17", "Reset", "Put back"):
        reader.page.get_by_role("button", name=button).click()
        is_edited = button == "Reset"
        assert bool(reader.text("#edited")) == is_edited
        assert reader.read("Array.from(state.y)") == [1, 0 if is_edited else 3, 4]


def test_a_pinned_run_stays_on_show_in_the_units_of_the_next(reader):
    steps = reader.read("state.run.last")
    reader.page.get_by_role("button", name="Pin this run").click()
    reader.choose(scaling="raw")
    assert reader.text("#pinned").startswith("Pinned: step size 0.01, all rows, length-scaled")
    assert reader.text("#pinned").endswith(f"arrived in {steps:,} steps.")
    best, (first, *_, last) = jaxreg.least_squares(*startups()), reader.read("state.pinnedSteps")
    assert last["theta"] == pytest.approx(np.hstack(best.params), rel=1e-3)
    assert first["excess"] == pytest.approx((startups()[1] ** 2).sum() - best.rss)

    pinned = reader.canvases()
    reader.page.get_by_role("button", name="Unpin").click()
    assert [now != then for now, then in zip(reader.canvases(), pinned)] == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("every", "tick"),
    [("200D", "2030"), ("20D", "2024-07"), ("1D", "2024-01-11"), ("20min", "2024-01-01 06:00")],
)
@pytest.mark.slow
def test_a_date_feature_shows_dates_and_a_slope_per_day(explore, every, tick):
    dates = pd.Series(pd.date_range("2024-01-01", periods=20, freq=every))
    reader = explore(dates, 3 * (dates - dates[0]) / pd.Timedelta(days=1))
    ticks = reader.read("points.chart.layOut(points.axes, 54)[0].ticks")
    assert tick in [label for _, label in ticks]
    for days, label in ticks:
        assert days == pytest.approx(pd.Timestamp(label).timestamp() / 86_400, rel=1e-12)
    assert numbers(reader, "best")[1] == 3
    assert "slope is per day" in reader.text("#units")


def test_a_box_ignores_what_is_out_of_range(reader):
    before = reader.read("state.settings")
    reader.choose(step_size=-1, momentum=1, batch_size=51)
    reader.choose(step_size=0, batch_size=2.5)
    reader.page.locator("#play").focus()
    assert reader.read("state.settings") == before
    assert reader.page.locator("#batch-size").input_value() == "50"


def test_the_boxes_take_arrow_keys_and_undo_what_was_typed_on_the_way_out_of_range(reader):
    reader.page.locator("#step-size").press("ArrowUp")
    reader.page.locator("#momentum").press("ArrowUp")
    reader.page.locator("#batch-size").select_text()
    reader.page.keyboard.type("60")
    reader.page.locator("#play").focus()
    expected = dict(stepSize=pytest.approx(0.011), momentum=0.01, batchSize=50)
    assert {name: reader.read(f"state.settings.{name}") for name in expected} == expected


def test_a_run_that_momentum_carries_through_the_minimum_has_not_arrived(reader):
    reader.choose(scaling="standard", step_size=0.01, momentum=0.9)
    assert reader.path("excess")[1] < 1e-20
    steps = reader.read("state.run.last")
    assert steps > 100
    assert f"arrives in {steps} steps, and theory says {steps}" in reader.text("#verdict")


def test_it_all_works_by_keyboard(reader):
    keyboard, x = reader.page.keyboard, np.asarray(startups()[0])
    reached = []

    def tab_to(name):
        while reached[-1:] != [name]:
            keyboard.press("Tab")
            reached.append(reader.read("points.chart.canvas.getRootNode().activeElement.id"))

    def press(name, *keys):
        tab_to(name)
        for key in keys:
            keyboard.press(key)
            reader.wait()

    press("sgd", "Enter")
    press("points", "n", "ArrowRight")
    moved = np.array(reader.read("Array.from(state.x)")) > x
    assert np.flatnonzero(moved).tolist() == [np.argsort(x)[1]]
    press("bowl", "ArrowUp")
    press("step-slider", "ArrowLeft")
    press("step", "Space")
    press("timeline", "ArrowRight", "ArrowRight")
    press("momentum-slider", "ArrowRight", "ArrowRight")
    settings = reader.read("state.settings")
    assert (settings["start"][1] > 0, settings["stepSize"] < 0.5) == (True, True)
    press("batch-slider", "ArrowRight")
    press("average", "Space")
    press("scaling", "ArrowDown")
    expected = dict(momentum=0.02, batchSize=2, average=False, scaling="standard")
    assert expected.items() <= reader.read("state.settings").items()
    assert reader.read("state.step") == 3


@pytest.mark.slow
def test_with_many_rows_it_fits_all_draws_few_and_spreads_a_run_over_frames(explore):
    x, y, _ = jaxreg.datasets.make_problem(100_000, 1)
    y[7] = 99
    reader = explore(x, y)
    line = reader.read("state.problem.inDataUnits(state.run.steps.at(-1).theta)")
    assert line == pytest.approx(np.hstack(jaxreg.least_squares(x, y).params), rel=1e-4)
    rows = reader.read("points.rows")
    assert (len(rows) < 1100, 7 in rows) == (True, True)

    reader.page.locator("#batch-size").fill("90000")
    steps = f"{EXPLORER}.state.run.last"
    reader.page.wait_for_function(f"{steps} > 0 && {EXPLORER}.state.run.outcome === 'running'")
    reader.page.get_by_role("button", name="Reset").click()
    assert "arrives" in reader.text("#verdict")


def test_names_stay_text(explore):
    feature, target = "</script><img src=x onerror=alert(1)>", '"{key}" $a^$ <!--<script> &amp;'
    reader = explore(pd.DataFrame({feature: [1, 2, 4]}), pd.Series([1, 3, 4], name=target))
    assert reader.text("#title") == f"{target} against {feature}, 3 rows"
    assert reader.page.title() == f"{target} against {feature}"
    assert reader.page.locator("img").get_attribute("alt").endswith(f"{target} against {feature}")


@pytest.mark.parametrize("scripts", [True, False])
def test_the_picture_shows_just_if_scripts_do_not_run(visit, startups_page, scripts):
    page = visit(startups_page, java_script_enabled=scripts).page
    assert page.locator("#bowl").is_visible() == scripts
    assert page.locator("img").is_visible() != scripts
    if not scripts:
        assert page.locator("img").evaluate("image => image.naturalWidth") > 500


@pytest.mark.slow
def test_a_notebook_can_hold_several_and_keeps_its_styles_to_itself(visit, tmp_path):
    one, other = (jaxreg.explore([1, 2, 4, 5][:n], [1, 3, 4, 4][:n]) for n in (3, 4))
    outputs = "".join(explorer._repr_html_() for explorer in (one, other, one))
    path = tmp_path / "notebook.html"
    path.write_text(
        f"<meta charset=utf-8><style>canvas {{display: none}}</style>{outputs}", "utf-8"
    )
    page = visit(path).page
    titles = [f"y against x, {n} rows" for n in (3, 4, 3)]
    assert page.locator("#title").all_inner_texts() == titles
    assert page.locator("canvas:visible").count() == 12
    page.get_by_role("button", name="SGD").first.click()
    page.wait_for_timeout(400)
    assert page.url == path.as_uri()  # the address is the notebook's
    assert one._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("x", "y", "words"),
    [
        (np.ones((3, 2)), [1, 2, 3], "one column for x"),
        ([1, 2, 3], [1, np.nan, 3], "y holds NaN or inf at row 1"),
        ([2, 2, 2], [1, 2, 3], "two different values"),
        ([], [], "two different values"),
        ([1, 2, 3], [1e200, 0, 1], "other units"),
        (np.arange(1_000_001), np.arange(1_000_001), "limit is 1,000,000 rows"),
    ],
)
def test_what_cannot_be_shown_is_refused(x, y, words):
    with pytest.raises(JaxregError, match=words):
        jaxreg.explore(x, y)
