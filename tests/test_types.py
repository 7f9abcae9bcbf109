import subprocess
import sys

import pytest

from tests.needs import need
from tests.oracles import ROOT

# mypy reports an `ignore` that it did not need, so each of those lines must be an error.
PROGRAM = """
from typing import NamedTuple
import jax, numpy as np, jaxreg

class Plain(NamedTuple):
    step_size: float
    def init(self, loss, params): return None
    def step(self, loss, params, state): return params, state

X, y, key = np.ones((3, 2)), [1, 2, 3], jax.random.key(0)
fit = jaxreg.gradient_descent(X, y, step_size=jax.numpy.ones(()), ridge=1, history="steps")
print(fit.status.name, float(fit.rss), fit.coef[0], jaxreg.predict(fit.params, X).shape)
jaxreg.sgd(X, y, key=key, step_size=lambda count: 1 / (count + 1), loss=jaxreg.huber)
jaxreg.plot.contours(y, y, {"mine": X, "theirs": jaxreg.minimise(Plain(0.1), X, y)})
jaxreg.theory.analyse(X, y).excess(10, 0.1)

jaxreg.gradient_descent(X, y, step_size="fast")  # type: ignore[arg-type]
jaxreg.sgd(X, y, key=key, step_size="fast")  # type: ignore[arg-type]
jaxreg.gradient_descent(X, y, history="step")  # type: ignore[arg-type]
jaxreg.least_squares("data.csv", y)  # type: ignore[arg-type]
jaxreg.minimise(0.1, X, y)  # type: ignore[arg-type]
jaxreg.gradient_decent(X, y)  # type: ignore[attr-defined]
jaxreg.plot.contour(y, y)  # type: ignore[attr-defined]
"""


@pytest.mark.slow
def test_mypy_takes_right_calls_and_rejects_wrong_ones(tmp_path):
    need("mypy")
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--allow-untyped-defs", "--follow-imports=silent"]
    command += [f"--cache-dir={tmp_path}", program]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
