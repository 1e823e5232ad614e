"""Sweep the solver's whole space on a given kernel, and print the figures of throughput.py.

whole_sweep.py KERNEL CACHE [--small]
"""

import json
import os
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path

import autotune
from autotune.devices import host

BINARIES = Path(os.environ["AUTOTUNE_BINARY_CACHE"])
small = "--small" in sys.argv
jobs = 1 if small else host.cores()
problem = replace(autotune.load_problem("tridiagonal"), source=Path(sys.argv[1]))
if small:
    few = [
        "algorithm == 'thomas'",
        "unroll_levels == 1",
        "resident_threads == fast_division == streaming == 0",
    ]
    problem = replace(problem, restrictions=[*problem.restrictions, *few])
marks = []


def progress(now):
    """Note the time and the binaries so far, at the first result and at the last."""
    if (not marks and now.done) or (len(marks) == 1 and now.done == now.total):
        marks.append((time.perf_counter(), len(list(BINARIES.glob("*.binary")))))


started = time.perf_counter()
sweep = autotune.tune(
    problem, strategy="brute_force", cache=sys.argv[2], jobs=jobs, progress=progress
)
whole_s = time.perf_counter() - started
(first_s, early), (last_s, binaries) = marks
# One binary holds the tuner's own kernels.
if sweep.failed or not binaries - 1 == sweep.measured == sweep.space_size:
    raise SystemExit(
        f"Not every configuration was a sound, distinct binary, measured anew: {sweep.measured} of "
        f"{sweep.space_size} measured, {binaries - 1} binaries, failures {sweep.failures[:3]}."
    )
if (counted := binaries - early - jobs) < 1:
    raise SystemExit("Nearly all was compiled before the first result, so there is no rate.")
results = sweep.results
figures = {
    "device": sweep.device.name,
    "limits": asdict(sweep.case.limits),
    "configurations": sorted(repr(results.config(row)) for row in range(len(results))),
    "binaries": sweep.measured,
    "counted": counted,
    "rate": counted / (last_s - first_s),
    "startup_s": sweep.startup_s,
    "final_s": sweep.final_s,
    "whole_s": whole_s,
}
print(json.dumps(figures))
