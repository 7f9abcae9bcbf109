"""The site. From the checkout's root: sphinx-build -W -c docs . build/site"""

import shutil
from pathlib import Path

import jaxreg

project, release = "jaxreg", jaxreg.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx.ext.viewcode"]
html_theme = "furo"
html_show_copyright = False

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "data/*.md", "docs/*.md", "docs/*.rst"]
include_patterns += ["tutorials/**.md", "tutorials/**.ipynb"]
exclude_patterns = ["**/.ipynb_checkpoints"]

nb_execution_mode = "off"  # tutorials/build.py has run them, and the tests check that it has
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "literal"  # docstrings put code in single backticks
napoleon_use_ivar = True
napoleon_attr_annotations = False
napoleon_use_param = False  # so arguments that share a line of the docstring share one here
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True

# These are added here, so that the pages stay plain Markdown for those who read them in a clone.
MANUAL = ["explorer", "api", "solvers", "research", "tables", "statistics"]
MANUAL += ["accuracy", "speed", "reference"]
CONTENTS = {
    "README": {
        "Course": ["tutorials/README", "tutorials/assignments/README", "tutorials/teaching"],
        "Manual": [f"docs/{page}" for page in MANUAL],
        "Project": ["docs/architecture", "data/README", "CHANGELOG"],
    },
    "tutorials/README": {"Lessons": ["[0-9]*"]},
    "tutorials/assignments/README": {"Assignments": ["[0-9]*"]},
}


def add_contents(app, page, source):
    for caption, pages in CONTENTS.get(page, {}).items():
        lines = ["```{toctree}", ":hidden:", ":glob:", f":caption: {caption}", *pages, "```"]
        source[0] += "\n\n" + "\n".join(lines)


def skip_fields(app, what, name, member, skip, options):
    """Their class lists them already."""
    return True if type(member) is type(jaxreg.Params.coef) else None


def add_index(app, error):
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("autodoc-skip-member", skip_fields)
    app.connect("build-finished", add_index)
