"""The most results a second that one driver can take from a Ray cluster. Needs Ray, and no GPU.

    python -m benchmarks.driver [--cards 4] [--copies 30]

The driver plans, sends, receives and journals the solver's configurations as in any sweep; the
executors answer at once. Ray runs in a network namespace that has only loopback.
"""

import argparse
import dataclasses
import os
import sys
import tempfile
import time
import warnings
from contextlib import closing
from functools import partial
from pathlib import Path

import autotune
from autotune.devices import host
from autotune.frontends.problem import ProblemTunable
from autotune.sweep.cluster.executor import cluster_executors
from autotune.sweep.cluster.ray_transport import RayTransport
from autotune.sweep.models import sweep_models
from autotune.sweep.options import TuneOptions
from autotune.sweep.outcome import Progress
from benchmarks.instant import InstantExecutor
from tests import loopback

JOBS = 16  # a card's cores in the sweep of benchmarks/throughput.py


def client_cpu_s() -> float:
    """Of the driver's one child, which talks to Ray."""
    (child,) = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    fields = Path("/proc", child, "stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cards", type=int, default=4)
    parser.add_argument("--copies", type=int, default=30, help="of the solver's space")
    options = parser.parse_args()
    if not loopback.is_inside():
        if reason := loopback.why_not():
            print(f"Skipped: {reason}")
            return
        command = loopback.isolated(sys.executable, "-m", "benchmarks.driver", *sys.argv[1:])
        os.execvp(command[0], command)

    warnings.filterwarnings("ignore", "The parameter copy")
    solver = autotune.load_problem("tridiagonal")
    problem = dataclasses.replace(
        solver, parameters=lambda case: {**solver.parameters(case), "copy": range(options.copies)}
    )
    marks: list[tuple[float, ...]] = []

    def mark(progress: Progress) -> None:
        if len(marks) == (progress.done == progress.total):
            marks.append((time.monotonic(), time.process_time(), client_cpu_s()))

    specs = ["cpu"] * options.cards
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(RayTransport("local", specs, JOBS, executor=InstantExecutor)) as transport,
    ):
        sweep = sweep_models(
            partial(ProblemTunable, problem, problem.case),
            TuneOptions(cache=Path(folder), device="cpu", strategy="brute_force", progress=mark),
            executors=cluster_executors(transport, specs),
        )
    print(f"{sweep.measured:,} results from {len(sweep.cards)} executors, on {host.cores()} cores")
    clocks = ("wall time", "the driver's CPU time", "its Ray client's CPU time")
    for clock, start, end in zip(clocks, *marks, strict=True):
        print(f"{sweep.measured / (end - start):8,.0f} a second of {clock}")


if __name__ == "__main__":
    main()
