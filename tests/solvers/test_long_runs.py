import io
import itertools
import os
import select
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from jaxreg import gradient_descent
from jaxreg.engine.descent import progress
from tests.oracles import ROOT, tame

ENDLESS = """
import sys, jax, jax.numpy as jnp, numpy as np, jaxreg
X, y, _ = jaxreg.datasets.make_problem(2000, 5)
for run in (
    lambda count: jaxreg.gradient_descent(X, y, max_steps=count, rtol=0, throw=False),
    lambda count: jaxreg.sgd(
        jnp.asarray(X), y, key=jax.random.key(0), max_passes=count, rtol=0, throw=False
    ),
):
    run(1)
    try:
        print("running", flush=True)
        run(10**9)
    except KeyboardInterrupt:
        print("interrupted", flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGINT to send")
@pytest.mark.slow
@pytest.mark.as_users_compile
def test_ctrl_c_ends_a_run_that_would_take_hours():
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    prelude = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", prelude + ENDLESS]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            for _ in range(2):
                assert process.stdout.readline() == b"running\n"
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(1)  # so that the signal lands in the loop
                process.send_signal(signal.SIGINT)
                assert select.select([process.stdout], [], [], 60)[0], "Ctrl-C was ignored"
                assert process.stdout.readline() == b"interrupted\n"
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("terminal", "tick", "shown"), [(True, 1, True), (False, 1, False), (True, 0, False)]
)
def test_only_a_run_that_lasts_shows_progress_and_only_on_a_terminal(
    monkeypatch, terminal, tick, shown
):
    screen, clock = io.StringIO(), itertools.count(0, 2 * tick)
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    gradient_descent(*tame()[:2], max_steps=5000, rtol=0, throw=False)
    text = screen.getvalue()
    assert ("step 2,048 of 5,000, gradient" in text) == bool(text) == shown
    assert text.endswith(" \r") == shown  # the line is wiped
