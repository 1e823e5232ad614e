"""Large spaces: the time to list one, and to the first result in one that cannot be listed.

    python -m benchmarks.spaces [listing] [first] [--baseline CHECKOUT]

`listing` sets this tuner against Kernel Tuner's Searchspace, on 4.4 million points with
restrictions. `first` tunes 10^12 points and 100 points with a budget on the CPU device. Its time
counts from the start of the process, with empty caches. Its memory is the peak of the proportional
set sizes of all processes together, compilers included. Times are medians. It needs no GPU.
"""

import argparse
import json
import select
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil

from benchmarks.checkouts import (
    OURS,
    PROGRAMS,
    PYTHON,
    Checkout,
    add_baseline,
    print_head,
    print_row,
)

PARTS = ("listing", "first")
STRATEGIES = ("guided", "random_sample", "genetic_algorithm")
SAMPLE_INTERVAL_S = 0.05
TIMEOUT_S = 120


@dataclass(frozen=True)
class FirstResult:
    seconds: float
    peak_bytes: int


def listing(checkouts: Sequence[Checkout], repeats: int, small: bool) -> None:
    print_head("restrictions", "listed by", "valid", "seconds", "over Kernel Tuner")
    listers = {"stock": OURS} | {checkout.name: checkout for checkout in checkouts}
    digests = set()
    for form in ("text", "functions"):
        seconds = {}
        for name, checkout in listers.items():
            command = [PROGRAMS / "listing.py", name, form, *["--small"] * small]
            with tempfile.TemporaryDirectory() as scratch:
                runs = [json.loads(checkout.run(Path(scratch), *command)) for _ in range(repeats)]
            digests |= {run["digest"] for run in runs}
            if len(digests) > 1:
                raise SystemExit(f"With {form}, {name} lists another set than Kernel Tuner.")
            seconds[name] = median(run["seconds"] for run in runs)
            ratio = seconds[name] / seconds["stock"]
            label = "Kernel Tuner" if name == "stock" else name
            print_row(form, label, f"{runs[0]['count']:,}", f"{seconds[name]:.2f}", f"{ratio:.2f}×")


def memory_bytes(process: psutil.Process) -> int:
    total = 0
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):  # It has just ended.
            total += member.memory_full_info().pss
    return total


def first_result(checkout: Checkout, digits: int, strategy: str) -> FirstResult | None:
    """None if the space is refused."""
    command = [*PYTHON, str(PROGRAMS / "first_result.py"), str(digits), strategy]
    with tempfile.TemporaryDirectory() as scratch:
        environment = checkout.environment(Path(scratch))
        started, peak = time.perf_counter(), 0
        with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
            while not select.select([process.stdout], [], [], SAMPLE_INTERVAL_S)[0]:
                peak = max(peak, memory_bytes(process))
                if time.perf_counter() - started > TIMEOUT_S:
                    process.kill()
            seconds = time.perf_counter() - started
            printed = process.communicate()[0]
    if printed.startswith("refused"):
        return None
    if printed.strip() != "result":
        raise SystemExit(f"{checkout.name} gave no valid result: {strategy}, 10^{digits} points.")
    return FirstResult(seconds, peak)


def first(checkouts: Sequence[Checkout], strategies: Sequence[str], repeats: int) -> None:
    print_head("strategy", "tuner", "100 points", "10^12 points", "seconds more")
    for strategy in strategies:
        for checkout in checkouts:
            cells, seconds = [], []
            for digits in (2, 12):
                runs = [first_result(checkout, digits, strategy) for _ in range(repeats)]
                if None in runs:
                    cells.append("refused")
                    continue
                seconds.append(median(run.seconds for run in runs))
                peak_mb = max(run.peak_bytes for run in runs) / 1e6
                cells.append(f"{seconds[-1]:.2f} s, {peak_mb:.0f} MB")
            more = f"{seconds[1] - seconds[0]:+.2f}" if len(seconds) == 2 else ""
            print_row(strategy, checkout.name, *cells, more)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="listing, first, or by default both")
    add_baseline(parser)
    parser.add_argument("--strategies", nargs="+", default=STRATEGIES)
    parser.add_argument("--repeats", type=int, default=3, help="runs of each measurement")
    parser.add_argument("--small", action="store_true", help="list 36,000 points")
    options = parser.parse_args(arguments)
    if set(options.parts) - set(PARTS) or options.repeats < 1:
        parser.error("the parts are listing and first, and --repeats is 1 or more")
    checkouts = [*filter(None, [options.baseline]), OURS]
    try:
        if "listing" in (options.parts or PARTS):
            listing(checkouts, options.repeats, options.small)
        if "first" in (options.parts or PARTS):
            first(checkouts, options.strategies, options.repeats)
    except subprocess.CalledProcessError as error:
        raise SystemExit(f"{error}\n{error.stderr}") from None


if __name__ == "__main__":
    main()
