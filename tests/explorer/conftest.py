import pytest

import jaxreg


@pytest.fixture(scope="session")
def startups_page(tmp_path_factory):
    table, path = jaxreg.datasets.load_startups(), tmp_path_factory.mktemp("pages") / "a.html"
    jaxreg.explore(table["R&D Spend"], table["Profit"]).save(path)
    return path


@pytest.fixture
def reader(visit, startups_page):
    return visit(startups_page)


@pytest.fixture
def explore(visit, tmp_path):
    def explore(x, y, **set_up):
        jaxreg.explore(x, y, **set_up).save(path := tmp_path / "page.html")
        return visit(path)

    return explore
