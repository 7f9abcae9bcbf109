import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from jaxreg import explore, fit
from jaxreg.cli import app
from jaxreg.tables.progress import progress_bar
from tests.marks import slow
from tests.needs import give_up
from tests.oracles import CASES, CASES_FOLDER, ROOT

CATEGORIES, EXPECTED = CASES_FOLDER / "categories.csv", CASES["categories"]["expected"]


def run(*arguments):
    return CliRunner().invoke(app, [str(a) for a in arguments], catch_exceptions=False)


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.mark.slow
@pytest.mark.as_users_compile
def test_the_demo_prints_every_solver_and_saves_its_figures(tmp_path):
    command = ["-m", "jaxreg", "demo", "--out", tmp_path]
    out = in_a_new_process(*command, folder=tmp_path, backend=NOTEBOOKS_BACKEND)
    for words in (
        "gradient is right",
        "0.6221874",
        "1,490",
        "0.0197",
        "SGD",
        "optax",
        str(tmp_path),
    ):
        assert words in out
    assert out.count("49032.899") == 3
    assert len(list(tmp_path.glob("*.png"))) == 4
    assert "data-jaxreg-explorer" in (tmp_path / "explorer.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "rtol"),
    [
        ([], 1e-12),
        (["--solver", "gradient_descent", "--momentum", 0.5], 1e-8),
        (["--solver", "sgd", "--seed", 3], 1e-2),
        slow(["--solver", "conjugate-gradient", "--max-steps", 10], 1e-8),
    ],
)
def test_fit_prints_json(options, rtol):
    result = strict_json(run("fit", CATEGORIES, "--target", "y", "--json", *options).stdout)
    assert result["coef"] == pytest.approx(EXPECTED["coef"], rel=rtol)
    assert [result["rss"], result["r_squared"]] == pytest.approx(
        [EXPECTED["rss"], EXPECTED["r2"]], rel=rtol
    )
    assert result["n_rows"] == 18


def test_json_has_the_tests_and_intervals_of_a_formula_with_clusters():
    command = ["fit", CATEGORIES, "--formula", "y ~ x + I(x**2)", "--cluster", "region", "--json"]
    result = strict_json(run(*command).stdout)
    model = fit(CATEGORIES, formula="y ~ x + I(x**2)", cluster="region")
    table = model.table()
    for name in ("t", "p"):
        assert [result[f"intercept_{name}"], *result[name].values()] == table[name].tolist()
    intervals = [result["intercept_interval"], *result["interval"].values()]
    assert intervals == table[["lower", "upper"]].to_numpy().tolist()
    assert (result["f_p_value"], result["aic"]) == (model.f_p_value, model.aic)
    assert run("fit", CATEGORIES).exit_code == 2


def test_compare_prints_whole_steps_and_the_notes():
    out = run("compare", CATEGORIES, "-t", "y").stdout
    assert re.search(r"^steps( +[\d,]+){4}$", out, re.MULTILINE)
    assert "Base levels: 'region[APAC]'." in out


def test_the_plot_of_a_fit_on_dates_shows_dates(tmp_path):
    (path := tmp_path / "a.csv").write_text("day,y\n2020-01-01,1\n2022-01-01,4\n2025-01-01,5\n")
    run("fit", path, "-t", "y", "--plot", tmp_path / "a.svg")
    assert "<!-- 2023 -->" in (tmp_path / "a.svg").read_text("utf-8")


def test_undefined_figures_are_null_in_json():
    path = CASES_FOLDER / "ridge_repeats.csv"
    result = strict_json(
        run("fit", path, "-t", "y", "--weights", "w", "--ridge", 3, "--json").stdout
    )
    assert result["stderr"] == {"a": None, "b": None}
    assert result["intercept"] == pytest.approx(CASES["ridge_repeats"]["expected"]["intercept"])


def test_predictions_are_csv_on_standard_output():
    result = run("fit", CATEGORIES, "-t", "y", "--predict", CATEGORIES, "--interval", "confidence")
    table = pd.read_csv(io.StringIO(result.stdout))
    assert list(table) == ["row", "prediction", "lower", "upper"]
    np.testing.assert_allclose(table.prediction, EXPECTED["fitted"])


def test_compare_prints_a_table_or_json_and_plots(tmp_path):
    command = ("compare", CATEGORIES, "-t", "y", "-f", "x", "-f", "region")
    assert "region[NA]" in run(*command, "--plot", tmp_path / "a.png").stdout
    assert (tmp_path / "a.png").stat().st_size
    coef = strict_json(run(*command, "--json").stdout)["gradient_descent"]["coef"]
    assert coef == pytest.approx(EXPECTED["coef"])


def test_explore_writes_the_page_of_two_columns_and_spares_its_input(tmp_path):
    (path := tmp_path / "a.csv").write_text(text := "Größe;y\n1,5;2\n2,5;\n3,5;7\n4,5;8\n", "utf-8")
    result = run("explore", path, "-t", "Y", "--out", tmp_path / "a.html")
    lines = pd.Index([2, 4, 5], name="line")
    explore(pd.Series([1.5, 3.5, 4.5], lines, name="Größe"), [2, 7, 8]).save(tmp_path / "b.html")
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()
    assert "missing values: 1" in result.stderr
    assert run("explore", path, "-t", "y", "--out", path).exit_code == 1
    assert path.read_text("utf-8") == text


def test_explore_shows_the_startups_by_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("explore")
    assert "<title>Profit against R&amp;D Spend" in Path("jaxreg-explorer.html").read_text("utf-8")


@pytest.mark.parametrize("command", ["fit", "compare"])
def test_a_plot_never_overwrites_a_file_that_is_read(tmp_path, command):
    (path := tmp_path / "a.svg").write_bytes(CATEGORIES.read_bytes())
    try:
        (link := tmp_path / "b.svg").symlink_to(path)
    except OSError:
        give_up("this user may not make symbolic links")
    assert "being read" in run(command, path, "-t", "y", "--plot", link).stderr
    assert run("fit", CATEGORIES, "-t", "y", "--predict", path, "--plot", path).exit_code == 1
    assert path.read_bytes() == CATEGORIES.read_bytes()


@pytest.mark.parametrize("stream", ["--stream", "--no-stream"])
def test_a_table_comes_from_standard_input(stream):
    arguments = ["fit", "-", "-t", "y", "--json", stream]
    result = CliRunner().invoke(app, arguments, input=CATEGORIES.read_bytes())
    assert strict_json(result.stdout)["coef"] == pytest.approx(EXPECTED["coef"])


@pytest.mark.parametrize("command", ["fit", "compare", "explore"])
@pytest.mark.slow
def test_every_command_takes_the_reading_options(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text("a 1 3 7\nb 2 5 1\nc 3 7 4\nd -200 0 2\ne 4 9 2\nTotal 10 24 16\n")
    options = ["--no-header", "--missing", -200, "--exclude", "column 4", "--totals", "drop"]
    if command == "explore":
        assert "as totals: 1" in run(command, "a.txt", "-t", "column 3", *options).stderr
    else:
        result = strict_json(run(command, "a.txt", "-t", "column 3", "--json", *options).stdout)
        assert result.get("least_squares", result)["coef"] == {"column 2": pytest.approx(2)}


def test_names_that_look_like_markup_stay_text(tmp_path):
    feature, target = "[/bold]$\\oops{$", "=1+$x_$\x1b[31m"
    pd.DataFrame({feature: [1, 2, 3], target: [2, 5, 6]}).to_csv(
        path := tmp_path / "a.csv", index=False
    )
    out = run("fit", path, "-t", target, "--plot", tmp_path / "a.svg").stdout
    assert feature in out
    assert "=1+$x_$\\x1b[31m" in out
    assert feature in (tmp_path / "a.svg").read_text("utf-8")
    assert "=" not in run("fit", path, "-t", target, "--predict", path).stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fit", "nowhere.csv", "-t", "y"], "nowhere.csv"),
        (["fit", CATEGORIES, "-t", "y", "-f", "regoin"], "did you mean 'region'"),
        (["fit", CATEGORIES, "-t", "y", "--solver", "gradient_descent", "--step-size", 9], "limit"),
        (["fit", CATEGORIES, "-t", "y", "--plot", "a.docx"], "must end in"),
        (["fit", CATEGORIES, "-t", "y", "--plot", "no/folder/a.png"], "no/folder"),
        (["fit", CATEGORIES, "-t", "y", "--encoding", "klingon"], "klingon"),
        (["compare", CATEGORIES, "-t", "region"], "not a number"),
        (["demo", CATEGORIES], "no column 'Profit'"),
        (["explore", CATEGORIES], "with --target"),
        (["explore", "--start", "1"], "--start takes numbers as INTERCEPT,SLOPE"),
        (["explore", "--moved", "1,a,2"], "--moved takes numbers as ROW,X,Y"),
        (["explore", CATEGORIES, "-t", "y"], "name one column of numbers with --feature"),
        (["explore", CATEGORIES, "-t", "y", "-f", "x", "--out", "no/folder/a.html"], "no/folder"),
    ],
)
def test_a_mistake_gives_one_message_and_fails(arguments, words):
    result = run(*arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert words in result.stderr


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_goes_to_standard_error_only_on_a_terminal(monkeypatch, capsys, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar("Reading", True, 2) as show:
        show(1)
    out, err = capsys.readouterr()
    assert (out, "Reading" in err) == ("", terminal)


NOTEBOOKS_BACKEND = "module://matplotlib_inline.backend_inline"  # as a `!` cell exports it


def in_a_new_process(*arguments, folder, backend):
    """With settings that ask for a TeX that cannot be found."""
    (folder / "matplotlibrc").write_text("text.usetex: True", "utf-8")
    env = {**os.environ, "PYTHONPATH": str(ROOT), "MPLBACKEND": backend, "PATH": str(folder)}
    command = [sys.executable, *arguments]
    result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("arguments", "drawn"),
    [
        (["fit", CATEGORIES, "-t", "y", "--plot", "a.png"], "a.png"),
        slow(["compare", CATEGORIES, "-t", "y", "--plot", "a.svg"], "a.svg"),
        slow(["explore"], "jaxreg-explorer.html"),
    ],
)
def test_drawing_needs_neither_the_users_backend_nor_tex(tmp_path, arguments, drawn):
    in_a_new_process("-m", "jaxreg", *arguments, folder=tmp_path, backend=NOTEBOOKS_BACKEND)
    assert (tmp_path / drawn).stat().st_size > 10_000


EXPLORE_THEN_LOOK = """
import os, jaxreg
jaxreg.explore([1, 2, 4], [1, 3, 4])
import matplotlib
print(os.environ["MPLBACKEND"], matplotlib.rcParams["text.usetex"], matplotlib.get_backend())
"""


@pytest.mark.parametrize("backend", ["svg", "missing"])
@pytest.mark.slow
def test_nor_does_the_explorer_and_the_users_settings_stay(tmp_path, backend):
    out = in_a_new_process("-c", EXPLORE_THEN_LOOK, folder=tmp_path, backend=backend).split()
    assert out[:2] == [backend, "True"]
    assert (out[2] == backend) == (backend == "svg")


def loaded_by(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    log = subprocess.run(command, capture_output=True, text=True, check=True, env=env).stderr
    return {line.split("|")[-1].strip() for line in log.splitlines()}


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["fit", "--help"]])
def test_help_does_not_wait_for_jax(arguments):
    assert loaded_by("-m", "jaxreg", *arguments) & {"typer", "jax", "pandas"} == {"typer"}


def test_the_solvers_load_no_other_library():
    loaded = loaded_by("-c", "from jaxreg import least_squares, optax_descent, check_gradient")
    assert loaded & {"jax", "pandas", "matplotlib", "optax", "sklearn"} == {"jax"}
