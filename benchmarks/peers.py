"""Part of speed.py and tables.py: find the fastest peer, race it, and print a row."""

import statistics
import sys

from common import device_of, header, row, timed  # isort: skip

import numpy as np

TURNS = 5
CONTENDER = 2  # times the fastest peer's seconds in the first round, within which a peer races on


def peers_header():
    header("Job", "Device", "Seconds", "Fastest peer", "Our time over its", "Error", "Its error")


def beside_the_fastest(job, ours, peers, error=None):
    """The calls take turns, since the speed of a shared machine changes within a minute."""
    first_round = {name: timed(call, budget=0.1, least=1)[2] for name, call in peers.items()}
    print(job, {name: f"{seconds:.2g}" for name, seconds in first_round.items()}, file=sys.stderr)
    limit = CONTENDER * min(first_round.values())
    calls = {"jaxreg": ours} | {name: peers[name] for name in peers if first_round[name] <= limit}
    results, turns = {}, {name: [] for name in calls}
    for _ in range(TURNS):
        for name, call in calls.items():
            results[name], _, seconds = timed(call, budget=0.3, least=1)
            turns[name].append(seconds)
    medians = {name: statistics.median(seconds) for name, seconds in turns.items()}
    own, fastest = medians.pop("jaxreg"), min(medians, key=medians.get)
    errors = [f"{error(np.asarray(results[n])):.0e}" if error else "" for n in ("jaxreg", fastest)]
    ratio = f"{own / medians[fastest]:.2f}×"
    row(job, device_of(results["jaxreg"]), f"{own:.2g}", fastest, ratio, *errors)
