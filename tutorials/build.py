"""Write the notebooks, running those of the lessons: python tutorials/build.py [SCRIPT.py ...]"""

import sys
from pathlib import Path

import jupytext
import nbformat
from nbclient import NotebookClient

HERE = Path(__file__).parent
SCRIPTS = sorted([*HERE.glob("[0-9]*.py"), *HERE.glob("assignments/[0-9]*.py")])

for script in map(Path, sys.argv[1:] or SCRIPTS):
    notebook = jupytext.read(script)
    if script.resolve().parent.name != "assignments":  # those are for the student to run
        NotebookClient(
            notebook, kernel_name="python3", record_timing=False, coalesce_streams=True
        ).execute()
    notebook.metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python"},
    }
    for number, cell in enumerate(notebook.cells):
        cell.id = str(number)  # random ids would change at every build
        cell.metadata = {"tags": cell.metadata.tags} if "tags" in cell.metadata else {}
    nbformat.write(notebook, script.with_suffix(".ipynb"))
    print("wrote", script.with_suffix(".ipynb").name)
