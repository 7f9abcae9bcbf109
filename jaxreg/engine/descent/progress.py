"""Show a long descent's progress on a terminal."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

QUIET_SECONDS = 1.5  # a run shows no progress until it has lasted this long


@contextlib.contextmanager
def progress_line(max_steps: int) -> Iterator[Callable[[int, float], None]]:
    """Yield a function of the steps so far and the gradient's length. It needs a terminal."""
    began, width = time.monotonic(), 0

    def show(steps: int, gradient: float) -> None:
        nonlocal width
        seconds = time.monotonic() - began
        if seconds >= QUIET_SECONDS and sys.stderr is not None and sys.stderr.isatty():
            line = f"{seconds:.0f} s: step {steps:,} of {max_steps:,}, gradient {gradient:.1e}"
            width = max(width, len(line))
            print("\r" + line.ljust(width), end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if width:
            print("\r" + " " * width + "\r", end="", file=sys.stderr, flush=True)
