"""What the benchmarks share. Import it before NumPy."""

import os
import platform
import re
import statistics
import time
from importlib.metadata import version
from pathlib import Path

# Where these are set, they hold OpenBLAS to an old kernel, which would be unfair to the peers.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)


def describe_machine(*packages):
    import jax
    from threadpoolctl import threadpool_info

    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print(f"Device: {jax.devices()[0].device_kind}; {os.cpu_count()} cores; BLAS kernel {kernels}")
    print(f"Python {platform.python_version()};", ", ".join(f"{p} {version(p)}" for p in packages))


def timed(call, budget=2.0):
    """The result, the first call's seconds, and the median of 3 to 200 more within the budget."""
    import jax

    time.sleep(0.3)  # let the last library's threads stop spinning
    seconds = []
    while len(seconds) < 4 or (sum(seconds[1:]) < budget and len(seconds) <= 200):
        start = time.perf_counter()
        result = jax.block_until_ready(call())
        seconds.append(time.perf_counter() - start)
    return result, seconds[0], statistics.median(seconds[1:])


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def forget_peak():
    """Return the megabytes that are in use now."""
    Path("/proc/self/clear_refs").write_text("5")
    return peak_megabytes()


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
