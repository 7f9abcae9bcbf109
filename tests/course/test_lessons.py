import json
import os
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

from jaxreg.explorer.page import script as explorer_script
from tests.marks import slow
from tests.needs import need
from tests.oracles import ROOT

LESSONS = sorted((ROOT / "tutorials").glob("[0-9]*.py"))
ABOUT_THEIR_TABLE = [path for path in LESSONS if path.stem[:2] != "11"]  # it races on made-up data
IN_THE_QUICK_SUITE = ("01",)
ON_ANOTHER_DEVICE = """
import jax
jax.config.update("jax_default_device", jax.devices("{0.platform}")[{0.id}])
"""
# Few rows, sorted, with a row number, text, gaps, a rare indicator and a feature far from zero.
AWKWARD_TABLE = """
import pandas as pd
X, y, _ = jaxreg.datasets.make_problem(33, 9, noise=0.5, condition_number=100, seed=1)
table = pd.DataFrame(X).assign(year=2000 + 5 * X[:, 0].round(1), y=y + 5 * X[:, 0] + 30)
table = table.drop(columns=0).sort_values("year")
table.insert(0, "rare", np.arange(33) % 16 == 0)
table.insert(0, "town", "Leeds")
table.insert(0, "row", np.arange(33))
table.loc[3, ["y", 1]] = np.nan
feature, target = "year", "y"
"""


def cells_of(script):
    """Those of its notebook, which needs no package to be read. A test holds the two equal."""
    cells = json.loads(script.with_suffix(".ipynb").read_text("utf-8"))["cells"]
    return [cell | {"source": "".join(cell["source"])} for cell in cells]


def run_with_solutions(cells, folder):
    code = [cell["source"] for cell in cells if cell["cell_type"] == "code"]
    prose = "\n".join(cell["source"] for cell in cells if cell["cell_type"] == "markdown")
    solutions = re.findall(r"<details>.*?```python\n(.*?)```", prose, re.DOTALL)
    assert len(solutions) == prose.count("<details>")
    if (device := jnp.zeros(()).device) != jax.devices()[0]:  # by `--device`
        code.insert(0, ON_ANOTHER_DEVICE.format(device))
    (program := folder / "lesson.py").write_text("\n".join(code + solutions), "utf-8")
    # A lesson's loops run for longer than they compile, so it keeps the optimiser.
    flags = os.environ["XLA_FLAGS"].replace("--xla_backend_optimization_level=0", "")
    env = {**os.environ, "PYTHONPATH": str(ROOT), "XLA_FLAGS": flags}
    command = [sys.executable, "-W", "error", program]
    run = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    "script",
    [path if path.stem[:2] in IN_THE_QUICK_SUITE else slow(path) for path in LESSONS],
    ids=lambda path: path.stem,
)
@pytest.mark.as_users_compile
def test_the_lesson_and_its_solutions_run(script, tmp_path):
    run_with_solutions(cells_of(script), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("script", ABOUT_THEIR_TABLE, ids=lambda path: path.stem)
def test_the_lesson_holds_on_another_table(script, tmp_path):
    cells = cells_of(script)
    (data,) = (cell for cell in cells if "data" in cell["metadata"].get("tags", ()))
    assert [cell for cell in cells if re.search(r"load_\w+\(", cell["source"])] == [data]
    data["source"] = AWKWARD_TABLE
    run_with_solutions(cells, tmp_path)


@pytest.mark.parametrize("script", LESSONS, ids=lambda path: path.stem)
def test_the_notebook_is_its_script_executed(script):
    jupytext = need("jupytext")
    source, built = (jupytext.read(path).cells for path in (script, script.with_suffix(".ipynb")))
    assert [(c.cell_type, c.source) for c in built] == [(c.cell_type, c.source) for c in source]
    assert all(cell.execution_count for cell in built if cell.cell_type == "code")
    assert any("image/png" in o.get("data", ()) for c in built for o in c.get("outputs", ()))
    assert "assert " in source[-1].source
    for cell in built:
        if cell.source.startswith("jaxreg.explore("):
            assert explorer_script() in cell.outputs[0].data["text/html"], "rebuild the notebook"
