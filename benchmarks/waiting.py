"""The waiting around a search, in whole processes with empty caches. Needs an NVIDIA GPU.

    python -m benchmarks.waiting [command] [script] [--baseline CHECKOUT]

`command` is the wall time of `autotune tune` over the time of its search. `script` is the wall time
of programs/variants.py, which calls tune_kernel twelve times, also under stock Kernel Tuner.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from autotune.devices import host
from benchmarks.checkouts import OURS, PROGRAMS, Checkout, add_baseline, print_head, print_row

PARTS = ("command", "script")
CONTENDERS = ("stock", "baseline", "ours")
# Or whoever runs first would pay for reading the libraries from disk.
WARM_UP = """
import contextlib, autotune, kernel_tuner
autotune.tune, autotune.tune_kernel
with contextlib.suppress(ImportError):
    import cupy
"""


def timed(checkout: Checkout, device: str, *arguments: object) -> tuple[float, Any] | None:
    """A process's wall time and the JSON that it printed. A failure is shown, and gives None."""
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        try:
            printed = checkout.run(Path(scratch), *arguments, device=device)
        except subprocess.CalledProcessError as error:
            print(error, error.stderr[-2000:], sep="\n", file=sys.stderr)
            return None
        return time.perf_counter() - started, json.loads(printed)


def command(contenders: Mapping[str, Checkout], problems: Sequence[str], small: bool) -> bool:
    """Whether every run succeeded."""
    stages = ("startup_s", "search_s", "final_s")
    print_head(
        *("problem", "tuner", "device", "measured", "start-up, s", "search, s", "final, s"),
        *("whole, s", "whole over search"),
    )
    succeeded = True
    for problem in problems:
        for name, checkout in contenders.items():
            arguments = ["-m", "autotune", "tune", problem, "--json", *["--budget=2"] * small]
            if not (run := timed(checkout, "cpu" if small else "cuda", *arguments)):
                print_row(problem, name, "failed", *[""] * 6)
                succeeded = False
                continue
            whole_s, sweep = run
            seconds = [f"{value:.1f}" for value in (*(sweep[stage] for stage in stages), whole_s)]
            ratio = f"{whole_s / sweep['search_s']:.2f}×"
            print_row(problem, name, sweep["device"], sweep["measured"], *seconds, ratio)
    return succeeded


def script(contenders: Mapping[str, Checkout], calls: int, small: bool) -> bool:
    """Whether every run succeeded. Stock, if it runs, comes first."""
    print_head("tuner", "calls", "first call, s", "later calls, s", "whole, s", "over stock")
    whole_s = {}
    for name, checkout in contenders.items():
        module = "kernel_tuner" if name == "stock" else "autotune"
        arguments = [PROGRAMS / "variants.py", module, calls, *["--small"] * small]
        if not (run := timed(checkout, "cpu" if small else "cuda", *arguments)):
            print_row(name, "failed", *[""] * 4)
            continue
        whole_s[name], (first_s, *later_s) = run
        later = f"{median(later_s):.2f}" if later_s else ""
        ratio = f"{whole_s[name] / whole_s['stock']:.2f}×" if "stock" in whole_s else ""
        print_row(name, calls, f"{first_s:.2f}", later, f"{whole_s[name]:.1f}", ratio)
    return len(whole_s) == len(contenders)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="command, script, or by default both")
    add_baseline(parser)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, help="by default, all")
    parser.add_argument("--problems", nargs="+", default=["tridiagonal", "w_solver"])
    parser.add_argument("--calls", type=int, default=12, help="of tune_kernel, in the script")
    parser.add_argument("--small", action="store_true", help="tiny, on the CPU device, no stock")
    options = parser.parse_args(arguments)
    if set(options.parts) - set(PARTS) or options.calls < 1:
        parser.error("the parts are command and script, and --calls is 1 or more")
    able = {"stock": None if options.small else OURS, "baseline": options.baseline, "ours": OURS}
    if not all(able[name] for name in options.contenders or ()):
        parser.error("baseline needs --baseline, and stock does not run with --small")
    wanted = options.contenders or CONTENDERS
    contenders = {name: each for name, each in able.items() if each and name in wanted}

    print(f"{host.cores()} cores")
    with tempfile.TemporaryDirectory() as scratch:
        for checkout in set(contenders.values()):
            checkout.run(Path(scratch), "-c", WARM_UP)
    succeeded = True
    if "command" in (options.parts or PARTS):
        with_command = {name: each for name, each in contenders.items() if name != "stock"}
        succeeded &= command(with_command, options.problems, options.small)
    if "script" in (options.parts or PARTS):
        succeeded &= script(contenders, options.calls, options.small)
    if not succeeded:
        raise SystemExit("A run failed.")


if __name__ == "__main__":
    main()
