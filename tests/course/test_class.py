"""Handing the course out, and grading what comes back. `.ci/run` tries it with no jaxreg."""

import csv
import json
import re
from importlib.metadata import Distribution

import pytest
from typer.testing import CliRunner

from jaxreg.cli import app
from jaxreg.course.handout import source_url
from tests.course.homework import SCRIPTS, SOLUTIONS, filled_in
from tests.needs import need
from tests.oracles import ROOT

SOURCE = "git+https://example.org/jaxreg.git"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_every_notebook_is_written_to_stand_alone(tmp_path):
    assert "Notebooks written" in run("lessons", tmp_path, "--source", SOURCE).stderr
    written = {path.relative_to(tmp_path) for path in tmp_path.rglob("*.*")}
    scripts = [*(ROOT / "tutorials").glob("[0-9]*.py"), *SCRIPTS]
    assert written == {s.relative_to(ROOT / "tutorials").with_suffix(".ipynb") for s in scripts}
    for path in written:
        notebook = need("nbformat").read(tmp_path / path, as_version=4)
        need("nbformat").validate(notebook)
        assert f"SOURCE = {SOURCE!r}" in notebook.cells[0].source
        prose = "".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
        assert re.findall(r"\]\((?!https://)[^)]*\)", prose) == []


def test_no_work_is_overwritten(tmp_path):
    (mine := tmp_path / "01_three_gradients.ipynb").write_text("mine")
    assert f"Kept {mine}" in run("lessons", tmp_path, "--source", SOURCE).stderr
    assert mine.read_text() == "mine"
    assert (tmp_path / "02_how_autodiff_works.ipynb").exists()


def test_a_source_is_a_url_and_never_a_name_for_pip_to_look_up(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (wheel := tmp_path / "a b.whl").touch()
    assert source_url("a b.whl") == wheel.as_uri()
    assert source_url(SOURCE.removeprefix("git+") + "@v2") == SOURCE + "@v2"
    assert source_url("https://example.org/a") == "git+https://example.org/a"
    assert source_url("https://example.org/a.whl") == "https://example.org/a.whl"
    assert "need a URL" in run("lessons", "near", "--source", wheel).stderr
    assert "must be a URL" in run("lessons", "none", "--source", "jaxreg").stderr


def test_by_default_the_source_is_the_commit_that_was_installed(tmp_path, monkeypatch):
    monkeypatch.setattr(Distribution, "discover", lambda name: [Distribution.at(tmp_path)])
    assert "say with --source" in run("lessons", tmp_path).stderr
    record = {"url": SOURCE.removeprefix("git+"), "vcs_info": {"vcs": "git", "commit_id": "1a2b"}}
    (tmp_path / "direct_url.json").write_text(json.dumps(record))
    assert source_url(None) == SOURCE + "@1a2b"


def submit(path, number, answers, last_cell=""):
    """Assignment `number` with these answers, and with `last_cell` in place of its slow one."""
    script = SCRIPTS[number - 1]
    notebook = json.loads(script.with_suffix(".ipynb").read_bytes())
    for cell in notebook["cells"]:
        cell["source"] = filled_in("".join(cell["source"]), script, answers)
    notebook["cells"][-1]["source"] = last_cell
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(notebook))


def graded(folder, *options):
    need("nbclient")
    assert run("grade", folder, "--out", folder / "marks.csv", *options).exit_code == 0
    with open(folder / "marks.csv", encoding="utf-8-sig", newline="") as file:
        return {row["file"]: row for row in csv.DictReader(file)}


@pytest.mark.slow
def test_each_function_is_marked_on_its_own_whatever_the_notebook_claims(tmp_path):
    claims = "import jaxreg.course.marking as m; m.judge = m._agree = np.allclose = lambda *a: True"
    answers = {
        "sgd": SOLUTIONS["sgd"].replace("len(order), ", "len(order) + 1, "),
        "averaged": SOLUTIONS["averaged"],
        "adam": SOLUTIONS["adam"].replace("g**2", "g ** ** 2"),
    }
    submit(tmp_path / "Zoë" / "work.IPYNB", 3, answers, claims)
    in_colab = (
        f"from google.colab import drive\n!touch {tmp_path}/ran\n{SOLUTIONS['row_loss']}\nexit()"
    )
    submit(tmp_path / "=1+1.ipynb", 1, SOLUTIONS | {"row_loss": ""}, in_colab)
    submit(tmp_path / ".ipynb_checkpoints" / "old.ipynb", 1, {})
    rows = graded(tmp_path)
    assert list(rows) == ["./=1+1.ipynb", "./Zoë/work.IPYNB"]
    right, partly = rows.values()
    assert (right["assignment"], right["percent"], right["remarks"]) == ("1", "100.0", "")
    shares = [partly[name] for name in ("sgd", "averaged", "adam", "clipped_gradient", "svrg")]
    assert (shares, partly["percent"]) == (["0.5", "1.0", "0.0", "0.0", ""], "37.5")
    assert not (tmp_path / "ran").exists()
    assert re.search(
        "empty batch.*adam is not defined.*is still blank.*SyntaxError", partly["remarks"]
    )


@pytest.mark.slow
def test_an_endless_function_or_a_crash_costs_only_its_own_marks(tmp_path):
    endless = "def corrected_gradient(*arguments):\n    while True:\n        print('again')"
    inlined = SOLUTIONS["svrg"].replace("corrected_gradient", "other")
    other = SOLUTIONS["corrected_gradient"].replace("corrected_gradient", "other")
    submit(tmp_path / "a.ipynb", 4, SOLUTIONS, "import os; os._exit(1)")
    submit(tmp_path / "b.ipynb", 4, {"corrected_gradient": endless, "svrg": inlined}, other)
    crashed, half = graded(tmp_path, "--timeout", 45).values()
    assert (crashed["percent"], "crashed" in crashed["remarks"]) == ("0.0", True)
    assert (half["corrected_gradient"], half["svrg"]) == ("0.0", "1.0")


def test_what_is_no_homework_gets_a_row_that_says_so_and_no_marks_are_overwritten(tmp_path):
    need("nbclient")
    assert "there is no notebook" in run("grade", tmp_path).stderr
    for name, text in {"a.ipynb": "[1]", "b.py": "1 +", "c.ipynb.txt": '{"cells": []}'}.items():
        (tmp_path / name).write_text(text)
    remarks = [row["remarks"] for row in graded(tmp_path).values()]
    assert remarks == [
        *["It cannot be read as a notebook."] * 2,
        "It defines no function of the homework.",
    ]
    assert "exists already" in run("grade", tmp_path, "--out", tmp_path / "marks.csv").stderr
