import os
import re
import subprocess
import sys

import jupytext
import pytest

from tests.oracles import ROOT

LESSONS = sorted((ROOT / "tutorials").glob("[0-9]*.py"))


@pytest.mark.parametrize(
    "script",
    [pytest.param(path, marks=[pytest.mark.slow] if path.stem >= "05" else []) for path in LESSONS],
    ids=lambda path: path.stem,
)
def test_the_lesson_and_its_solutions_run(script, tmp_path):
    prose = "\n".join(c.source for c in jupytext.read(script).cells if c.cell_type == "markdown")
    solutions = re.findall(r"<details>.*?```python\n(.*?)```", prose, re.DOTALL)
    assert len(solutions) >= 2
    program = tmp_path / script.name
    program.write_text("\n".join([script.read_text("utf-8"), *solutions]), "utf-8")
    env = {**os.environ, "MPLBACKEND": "agg", "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-W", "error", program]
    run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("script", LESSONS, ids=lambda path: path.stem)
def test_the_notebook_is_its_script_executed(script):
    source, built = (jupytext.read(path).cells for path in (script, script.with_suffix(".ipynb")))
    assert [(c.cell_type, c.source) for c in built] == [(c.cell_type, c.source) for c in source]
    assert all(cell.execution_count for cell in built if cell.cell_type == "code")
    assert any("image/png" in o.get("data", ()) for c in built for o in c.get("outputs", ()))
    assert "assert " in source[-1].source
