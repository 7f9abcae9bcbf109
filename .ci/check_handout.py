"""Run notebooks from `jaxreg lessons`, each alone in a folder, where only Jupyter is installed."""

import importlib.util
import sys
import tempfile

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError


def run(path):
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(nbformat.read(path, as_version=4)).execute(cwd=folder)


assert not importlib.util.find_spec("jaxreg")
assert not importlib.util.find_spec("jax")
run(f"{sys.argv[1]}/00_in_one_page.ipynb")
try:
    run(f"{sys.argv[1]}/assignments/1_a_new_loss.ipynb")
    message = "no error"
except CellExecutionError as error:
    message = error.evalue
assert message == "row_loss is still blank.", message
print("A lesson installs jaxreg and runs, and the homework marks itself.")
