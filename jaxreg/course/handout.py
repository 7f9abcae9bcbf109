"""`jaxreg lessons`: write the notebooks, each with a first cell that installs jaxreg."""

import json
from collections.abc import Iterator
from importlib.metadata import Distribution
from pathlib import Path
from urllib.parse import urlsplit

from jaxreg.errors import JaxregError

INSTALLING_CELL = """\
# This installs jaxreg, unless it is here already.
import importlib, subprocess, sys
from importlib.util import find_spec

SOURCE = {source!r}

if not all(map(find_spec, ["jaxreg", "optax", "sklearn"])):
    # If JAX is upgraded, its plugin for the GPU must be upgraded with it.
    gpu = [cuda for cuda in ["cuda12", "cuda13"] if find_spec(f"jax_{{cuda}}_plugin")]
    wanted = f"jaxreg[{{','.join(['optax', 'sklearn', *gpu])}}] @ {{SOURCE}}"
    pip = subprocess.run([sys.executable, "-m", "pip", "install", wanted], capture_output=True)
    if pip.returncode:
        raise RuntimeError(pip.stderr.decode(errors="replace"))
    importlib.invalidate_caches()"""


def source_url(given: str | None) -> str:
    """From where pip installs jaxreg: by default, from where it got this copy."""
    if given is None:
        return _origin()
    if Path(given).expanduser().exists():
        return Path(given).expanduser().resolve().as_uri()
    if "://" not in given:  # pip would look a bare name up, and might find a stranger's package
        raise JaxregError(
            f"--source must be a URL, or a path that exists, and {given!r} is neither"
        )
    is_archive = urlsplit(given).path.endswith((".whl", ".zip", ".tar.gz"))
    return given if is_archive or "+" in urlsplit(given).scheme else f"git+{given}"


def _origin() -> str:
    """As pip recorded it, by PEP 610. A repository is pinned to the commit that was installed."""
    records = (each.read_text("direct_url.json") for each in Distribution.discover(name="jaxreg"))
    if (record := next(filter(None, records), None)) is None:
        raise JaxregError("say with --source from where the students are to install jaxreg")
    origin = json.loads(record)
    if repository := origin.get("vcs_info"):
        return f"{repository['vcs']}+{origin['url']}@{repository['commit_id']}"
    return origin["url"]


def write_notebooks(folder: Path, source: str) -> Iterator[tuple[Path, bool]]:
    """Yield each path, and whether it was written. A file that is there already is left alone."""
    in_wheel, in_checkout = (
        Path(__file__).parent / "tutorials",
        Path(__file__).parents[2] / "tutorials",
    )
    home = in_wheel if in_wheel.exists() else in_checkout
    first_cell: dict[str, object] = {
        "cell_type": "code",
        "id": "install",
        "metadata": {},
        "execution_count": None,
        "source": INSTALLING_CELL.format(source=source),
        "outputs": [],
    }
    for original in sorted([*home.glob("[0-9]*.ipynb"), *home.glob("assignments/[0-9]*.ipynb")]):
        notebook, path = json.loads(original.read_bytes()), folder / original.relative_to(home)
        notebook["cells"].insert(0, first_cell)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("x", encoding="utf-8") as file:
                json.dump(notebook, file, indent=1)
            yield path, True
        except FileExistsError:
            yield path, False
