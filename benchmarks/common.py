"""What the benchmarks share. Import it before NumPy."""

import os
import platform
import statistics
import time
from importlib.metadata import version

# Where these are set, they hold OpenBLAS to an old kernel, which would be unfair to the peers.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)
# With this set, a fit could return NumPy arrays from a GPU, and `device_of` would be wrong.
os.environ.pop("JAX_DEFAULT_DEVICE", None)


def describe_machine(*packages):
    from threadpoolctl import threadpool_info

    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print(f"Host: {os.cpu_count()} CPU cores; BLAS kernel {kernels}")
    print(f"Python {platform.python_version()};", ", ".join(f"{p} {version(p)}" for p in packages))


def device_of(result):
    """Where a result was computed. What is not a JAX array comes from the host."""
    import jax

    arrays = [leaf for leaf in jax.tree.leaves(result) if isinstance(leaf, jax.Array)]
    names = {f"{device.device_kind}:{device.id}" for array in arrays for device in array.devices()}
    return ", ".join(sorted(names)) or "cpu"


def timed(call, budget=2.0, least=3):
    """The result, the first call's seconds, and the median of `least` to 200 more in the budget."""
    import jax

    time.sleep(0.3)  # let the last library's threads stop spinning
    seconds = []
    while len(seconds) <= least or (sum(seconds[1:]) < budget and len(seconds) <= 200):
        start = time.perf_counter()
        result = jax.block_until_ready(call())
        seconds.append(time.perf_counter() - start)
    return result, seconds[0], statistics.median(seconds[1:])


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
