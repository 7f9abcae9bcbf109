"""`jaxreg grade`: run each submitted notebook, and mark its functions on fresh cases."""

import contextlib
import csv
import json
import re
import secrets
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxreg.course.marking import Verdict, judge
from jaxreg.course.tasks import ASSIGNMENTS, TASKS
from jaxreg.errors import JaxregError, import_extra
from jaxreg.tables.names import printable

SHARE_OF_A_CELL = 1 / 3  # of the time limit, so that an endless cell leaves time for the others
SUBMITTED = {".ipynb", ".py", ".zip"}  # what is no notebook gets a row too, so that it is not lost
COLUMNS = ["file", "assignment", "percent", *TASKS, "remarks"]
FIRST_CELL = """
import os, sys, unittest.mock, jaxreg.course
sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8")  # nobody reads it
os.environ["MPLBACKEND"] = "agg"
# A line that fails would keep the rest of its cell from running.
jaxreg.course.mark = sys.modules["google.colab"] = exit = quit = unittest.mock.MagicMock()
get_ipython().system = lambda command: None  # so `!pip` and `%pip` change nothing here
"""
MARKING_CELL = """
from jaxreg.course.trying import record
record(get_ipython().user_ns, {name!r}, {seed}, {file!r})
"""


def grade_folder(folder: Path, out: Path, seconds: float) -> Iterator[dict[str, Any]]:
    """Write a row of `out` for each notebook, and yield it. All are tried on the same cases."""
    for module in ("nbclient", "ipykernel", "optax", "sklearn"):  # or a notebook would install them
        import_extra(module, "tutorials")
    found = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    shown = [name for name in found if not any(part.startswith(".") for part in name.parts)]
    names = [name for name in shown if SUBMITTED & {suffix.lower() for suffix in name.suffixes}]
    if not names:
        raise JaxregError(f"{str(folder)!r} must be a folder, and there is no notebook in it")
    if out.exists():
        raise JaxregError(f"{str(out)!r} exists already; move it, or name another file with --out")
    seed = secrets.randbits(32)
    with out.open("x", encoding="utf-8-sig", newline="", buffering=1) as file:
        writer = csv.DictWriter(file, COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        for name in names:
            # No spreadsheet takes what starts with "./" for a formula or a number.
            row = {
                "file": f"./{printable(name.as_posix())}",
                **_grade(folder / name, seed, seconds),
            }
            writer.writerow(row)
            yield row


def _grade(path: Path, seed: int, seconds: float) -> dict[str, Any]:
    try:
        cells = json.loads(path.read_bytes())["cells"]
        code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (OSError, ValueError, LookupError, TypeError):
        return {"percent": 0, "remarks": "It cannot be read as a notebook."}
    defined = set(re.findall(r"\bdef +(\w+)", "\n".join(code)))
    if not defined & set(TASKS):
        return {"percent": 0, "remarks": "It defines no function of the homework."}
    number = max(ASSIGNMENTS, key=lambda number: len(defined & set(ASSIGNMENTS[number])))

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        files = {name: Path(scratch, f"{name}.json") for name in ASSIGNMENTS[number]}
        marking = [MARKING_CELL.format(name=n, seed=seed, file=str(f)) for n, f in files.items()]
        errors = _run([FIRST_CELL, *code], marking, scratch, seconds)
        verdicts = {name: _verdict(name, file, seed) for name, file in files.items()}

    shares = {name: verdict.share for name, verdict in verdicts.items()}
    remarks = [f"{name} {v.fault} {v.slip}" for name, v in verdicts.items() if v.fault]
    if remarks and errors:
        remarks.append(f"The first cell that failed had {errors[0]:.100}.")
    if others := defined & set(TASKS) - set(shares):
        remarks.append(
            f"Not marked, as they are of another assignment: {', '.join(sorted(others))}."
        )
    return {
        "assignment": number,
        "percent": round(100 * sum(shares.values()) / len(shares), 1),
        **shares,
        "remarks": printable(" ".join(" ".join(remarks).split())),
    }


def _verdict(name: str, file: Path, seed: int) -> Verdict:
    try:
        saved = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return Verdict(0.0, "gave no answer: time ran out, or Python crashed.")
    return judge(name, [a if isinstance(a, str) else np.array(a, float) for a in saved], seed)


def _run(code: Sequence[str], marking: Sequence[str], folder: str, seconds: float) -> list[str]:
    """Run what fits in `seconds` of `code`, and then `marking`. Return the errors on the way."""
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient
    from nbclient.exceptions import DeadKernelError
    from nbformat.v4 import new_code_cell, new_notebook

    cells = [new_code_cell(source) for source in [*code, *marking]]
    client = NotebookClient(
        new_notebook(cells=cells),
        # With no folder of kernels to look in, it starts this very Python.
        km=AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[])),
        timeout=max(round(SHARE_OF_A_CELL * seconds), 1),
        interrupt_on_timeout=True,
        error_on_timeout={"ename": "Timeout", "evalue": "", "traceback": []},
        allow_errors=True,
        shutdown_kernel="immediate",
    )
    client.log.disabled = True  # the remarks say what went wrong
    quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    with (
        client.setup_kernel(cwd=folder, cleanup_kc=True, **quiet),
        contextlib.suppress(DeadKernelError),
    ):
        deadline = time.monotonic() + seconds
        for index, cell in enumerate(cells):
            if index >= len(code) or time.monotonic() < deadline:
                client.execute_cell(cell, index)
    outputs = [output for cell in cells for output in cell.outputs]
    return [f"{each.ename}: {each.evalue}" for each in outputs if each.output_type == "error"]
