"""A set-up can be handed on: by the address, by `explore` and by the command."""

import pytest
from typer.testing import CliRunner

import jaxreg
from jaxreg.cli import app
from tests.oracles import startups

X, Y = startups()


def set_up_and_run(reader):
    return reader.read("[state.settings, Array.from(state.x), state.run.steps.at(-1).average]")


def test_the_address_the_call_and_the_command_each_give_the_same_run(
    reader, visit, startups_page, tmp_path
):
    reader.choose(scaling="standard", batch_size=7, momentum=0.3, sampling="once", average=True)
    reader.page.get_by_role("button", name="Draw again").click()
    for view, start, end in [("bowl", (0, 0), (-0.3, 0.4)), ("points", (X[3], Y[3]), (9e4, 5e4))]:
        reader.drag(view, start, end)
        reader.page.mouse.up()
    reader.page.get_by_text("Hand this set-up on").click()
    reader.page.wait_for_url(reader.text("#link"))
    expected = set_up_and_run(reader)
    assert (len(expected[0]["moved"]), expected[0]["start"][0] < 0) == (1, True)

    address = reader.page.url.removeprefix(startups_page.as_uri())
    assert set_up_and_run(visit(startups_page, address=address)) == expected

    eval(reader.text("#python"), {"jaxreg": jaxreg, "x": X, "y": Y}).save(tmp_path / "call.html")
    assert set_up_and_run(visit(tmp_path / "call.html")) == expected

    options = [*reader.text("#command").split(), "--out", str(tmp_path / "command.html")]
    assert CliRunner().invoke(app, ["explore", *options]).exit_code == 0
    assert set_up_and_run(visit(tmp_path / "command.html")) == expected


def test_an_address_that_is_typed_in_is_followed_and_what_is_wrong_in_it_is_named(reader):
    reader.page.evaluate("location.hash = 'momentum=0.5&start=1e21,0&batch_size=51&<b>=1&seed='")
    reader.page.get_by_text("Ignored in the address: batch_size, <b>, seed.").wait_for()
    expected = dict(momentum=0.5, start=[1e21, 0], batchSize=50, stepSize=0.01)
    assert expected.items() <= reader.read("state.settings").items()

    reader.choose(momentum=0.6)
    reader.page.wait_for_url("**momentum=0.6*")
    reader.page.reload()
    assert (reader.read("state.settings.start"), reader.text("#unread")) == ([1e21, 0], "")


@pytest.mark.parametrize("scaling", ["raw", "length", "standard"])
@pytest.mark.parametrize("batch_size", [1, 10, None])
@pytest.mark.slow
def test_the_default_step_is_stable(explore, scaling, batch_size):
    reader = explore(X, Y, scaling=scaling, batch_size=batch_size)
    assert 0.01 < reader.read("state.settings.stepSize / state.limit") < 0.8


def test_the_command_shows_dates_and_the_lines_of_the_file(visit, tmp_path):
    rows = ["A title", "day,y", "2024-01-01,1", "2024-01-02,", "", "2024-01-04,7", "2024-01-06,11"]
    (file := tmp_path / "a.csv").write_text("\n".join(rows))
    options = ["--batch-size=2", "--sampling=in_order", "--out", str(tmp_path / "a.html")]
    assert CliRunner().invoke(app, ["explore", str(file), "-t", "y", *options]).exit_code == 0
    reader = visit(tmp_path / "a.html")
    reader.page.get_by_role("button", name="One step").click()
    assert reader.text("#step-name").endswith("on lines 3, 6")
    assert reader.read("state.x[0]") == 19_723
    assert reader.text("#best").endswith("\t2")
    assert "per day" in reader.text("#units")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (dict(step_size=0), "step_size must be finite and positive"),
        (dict(momentum=0.9999), "momentum of up to 0.999"),
        (dict(batch_size=0), "batch_size must be a whole number"),
        (dict(sampling="twice"), "sampling must be one of"),
        (dict(scaling="unit"), "scaling must be one of raw, length, standard"),
        (dict(start=[1]), "start must be two numbers"),
        (dict(moved={3: (1, 1)}), "the rows are 0 to 2"),
        (dict(moved={0: (1, float("nan"))}), "must be two numbers"),
        (dict(moved={0: (4, 1), 1: (4, 2)}), "two different values"),
        (dict(moved=[(0, 1, 1)]), "must map"),
    ],
)
def test_an_impossible_set_up_is_refused(options, words):
    with pytest.raises(jaxreg.JaxregError, match=words):
        jaxreg.explore([1, 2, 4], [1, 3, 4], **options)
