"""How the tests are run, and the fixtures that they share."""

import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.compiling import QUICK_FLAGS, compilations

OBJECTS_BETWEEN_COLLECTIONS = 100_000  # tracing makes many; at Python's 700 it is a tenth slower
MAX_MEMORY_MAPS = 40_000  # Linux allows a process 65,530

# Before JAX and NumPy read them. The programs that tests start inherit them.
os.environ.setdefault("XLA_FLAGS", QUICK_FLAGS)  # with `XLA_FLAGS=` they compile as users do
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # test processes share one GPU
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # and the cores, where idle threads would spin
os.environ["MPLBACKEND"] = "agg"

import jax  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)


def pytest_addoption(parser):
    parser.addoption("--device", help="fit all data, NumPy's too, on this one: gpu, say, or cpu:1")


def chosen_device(config):
    if name := config.getoption("device"):
        platform, _, index = name.partition(":")
        return jax.devices(platform)[int(index or 0)]
    return None


def pytest_configure(config):
    if device := chosen_device(config):
        jax.config.update("jax_default_device", device)


def pytest_terminal_summary(terminalreporter, config):
    if device := chosen_device(config):
        terminalreporter.write_line(f"Data were fitted on {device.device_kind}:{device.id}.")


@pytest.fixture(scope="session")
def compiled_since_last_count():
    with compilations() as names:
        yield names


@pytest.fixture(autouse=True)
def few_programs_are_kept(compiled_since_last_count):
    """Each compiled program holds memory maps, and counting those takes a while."""
    yield
    maps = Path("/proc/self/maps")
    if compiled_since_last_count and maps.exists():
        compiled_since_last_count.clear()
        if maps.read_bytes().count(b"\n") > MAX_MEMORY_MAPS:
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
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def on_the_host():
    """Fit NumPy data as users do, whatever `--device` says."""
    with jax.default_device(None):
        yield


# This is part of the key of JAX's caches, so no program serves on both sides of the fixture.
AS_AN_ACCELERATOR = jax.make_user_context(False)


@pytest.fixture
def accelerator_branches(monkeypatch):
    """Wherever the library has one way for a CPU and one for other devices, take the other."""
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, default, **_: default(*args))
    with AS_AN_ACCELERATOR(True):
        yield


@pytest.fixture
def takes_cpu_branches(request):
    return jax.default_backend() == "cpu" and "accelerator_branches" not in request.fixturenames


@pytest.fixture(scope="module")
def browser():
    from tests.browser import launch
    from tests.needs import give_up, need

    with need("playwright.sync_api").sync_playwright() as playwright:
        chromium = launch(playwright)
        if chromium is None:
            give_up("no Chromium: put one on PATH, or run `playwright install chromium`")
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser):
    """Open a file. The test fails if the page writes to the console or asks for anything else."""
    from tests.browser import Reader

    contexts, complaints = [], []

    def visit(path, width=1200, height=800, address="", **options):
        viewport = {"width": width, "height": height}
        contexts.append(browser.new_context(viewport=viewport, offline=True, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda r: r.url == path.as_uri() or complaints.append(r.url))
        page.goto(path.as_uri() + address)
        return Reader(page)

    yield visit
    for context in contexts:
        context.close()
    assert complaints == []
