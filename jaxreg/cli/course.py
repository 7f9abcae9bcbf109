"""What `jaxreg lessons` and `jaxreg grade` print."""

import sys
from pathlib import Path
from urllib.parse import urlsplit

from jaxreg.course.grading import grade_folder
from jaxreg.course.handout import source_url, write_notebooks
from jaxreg.tables.names import printable


def hand_out(folder: Path, given_source: str | None) -> None:
    source = source_url(given_source)
    is_written = dict(write_notebooks(folder, source))
    for path in (path for path, written in is_written.items() if not written):
        _say(f"Kept {path}, which was there already.")
    _say(f"Notebooks written to {folder}: {sum(is_written.values())}.")
    if any(is_written.values()):
        _say(f"Where jaxreg is missing, they install it from {source}")
        if urlsplit(source).scheme.endswith("file"):
            _say("Students on other machines, or in Colab, need a URL there: set it with --source.")


def grade_all(folder: Path, out: Path, seconds: float) -> None:
    for row in grade_folder(folder, out, seconds):
        _say(f"{row['percent']:5.1f}%  {row['file']}")
    _say(f"Saved {out}.")


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)
