import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # test processes share one GPU
matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def few_programs_are_kept():
    """Each compiled program holds memory maps, and Linux allows a process 65,530."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        import jax

        jax.clear_caches()


@pytest.fixture(scope="session")
def reference():
    """The folder of data sets that may not be redistributed."""
    folder = os.environ.get("JAXREG_REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("JAXREG_REFERENCE_DATA does not name the folder of reference data")
    return Path(folder).resolve()


@pytest.fixture
def strict_promotion():
    import jax

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture
def x64():
    import jax

    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    from tests.browser import launch

    with sync_playwright() as playwright:
        chromium = launch(playwright)
        if chromium is None:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up("no Chromium: put one on PATH, or run `playwright install chromium`")
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser):
    """Open a file. The test fails if the page writes to the console or asks for anything else."""
    from tests.browser import Reader

    contexts, complaints = [], []

    def visit(path, width=1200, **options):
        viewport = {"width": width, "height": 800}
        contexts.append(browser.new_context(viewport=viewport, offline=True, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda r: r.url == path.as_uri() or complaints.append(r.url))
        page.goto(path.as_uri())
        return Reader(page)

    yield visit
    for context in contexts:
        context.close()
    assert complaints == []
