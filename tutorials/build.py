"""Run the lessons and write their notebooks: python tutorials/build.py [LESSON.py ...]"""

import sys
from pathlib import Path

import jupytext
import nbformat
from nbclient import NotebookClient

for script in map(Path, sys.argv[1:] or sorted(Path(__file__).parent.glob("[0-9]*.py"))):
    notebook = jupytext.read(script)
    NotebookClient(
        notebook, kernel_name="python3", record_timing=False, coalesce_streams=True
    ).execute()
    notebook.metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python"},
    }
    for number, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = str(number), {}  # random ids would change at every build
    nbformat.write(notebook, script.with_suffix(".ipynb"))
    print("wrote", script.with_suffix(".ipynb").name)
