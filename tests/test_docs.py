"""Every Python example in the README, the docs and the docstrings prints what it shows."""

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
    """Each block of code, and the block of text right after it, if there is one."""
    pattern = r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
@pytest.mark.slow
@pytest.mark.as_users_compile
def test_the_examples_of_a_page_print_what_it_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code, shown in examples(page):
        exec(compile(code, page.name, "exec"), names)
        assert capsys.readouterr().out.split() == shown.split(), code
    plt.close("all")


def test_the_examples_in_docstrings_print_what_they_show():
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 15


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
