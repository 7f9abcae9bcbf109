import os
from importlib.metadata import version
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # test processes share one GPU
if version("jaxlib").startswith("0.10."):
    # The tests are mostly compiling, which this halves. CI repeats those of accuracy without it.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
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
