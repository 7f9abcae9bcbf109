"""Every Python example in the README, the docs and the docstrings runs."""

import doctest
import importlib
import pkgutil
import re

import matplotlib.pyplot as plt
import pytest

import jaxreg
from tests.oracles import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("*/*.md"))]
MODULES = [m.name for m in pkgutil.walk_packages(jaxreg.__path__, "jaxreg.") if "__" not in m.name]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
@pytest.mark.slow
@pytest.mark.as_users_compile
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples(page)), page.name, "exec"), {})
    plt.close("all")


def test_the_examples_in_docstrings_print_what_they_show():
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 15


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
