"""Distinct binaries measured a second: this tuner against stock Kernel Tuner. Needs an NVIDIA GPU.

    python -m benchmarks.throughput [--baseline CHECKOUT] [--kernel FILE]

All tune the solver at 327,680 x 80 in float64, column fastest, with empty compile caches. Ours
sweeps the whole space and verifies; stock gets random samples of the same space. The baseline
sweeps its own problem file with this checkout's kernel, so that only the engine differs. With
--kernel, all run again on that file, such as another checkout's kernels/tridiagonal.cu.

A rate counts the binaries that were both compiled and measured between the first result and the
last. So compiling while the test data is made earns nothing: what is compiled by the first result
is left out, and so is one more for each compiler that may be at work then. Stock compiles nothing
ahead, so all but its first count.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

import autotune
from autotune.devices import host
from autotune.paths import bundled
from autotune.problem.arrays import make_workload
from autotune.problem.case import Limits
from autotune.problem.planner import Planner
from autotune.problem.workload import Buffer
from benchmarks import drop_in
from benchmarks.checkouts import OURS, PROGRAMS, Checkout, add_baseline, print_head, print_row

STOCK_SHARED_BYTES = 48 * 1024  # stock Kernel Tuner cannot ask for more
PROBLEM = autotune.load_problem("tridiagonal")


def swept(checkout: Checkout, kernel: Path, small: bool, cache: Path | None) -> dict[str, Any]:
    """The figures of a whole sweep under this checkout's engine, in a process of its own."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [PROGRAMS / "whole_sweep.py", kernel, cache or Path(scratch, "results")]
        try:
            printed = checkout.run(
                Path(scratch), *command, *["--small"] * small, device="cpu" if small else "cuda"
            )
        except subprocess.CalledProcessError as error:
            raise SystemExit(f"{error}\n{error.stderr}") from None
    return json.loads(printed)


def stock(
    planner: Planner,
    buffers: Sequence[Buffer],
    sample: set[Any],
    verify: bool,
    backend: str,
) -> tuple[float, float]:
    """Its rate from the first result to the last, and its start-up in seconds."""
    import kernel_tuner
    from constraint import FunctionConstraint

    space, kernel = planner.space, Path(planner.problem.source)
    tune_kernel = drop_in.stock if backend == "cupy" else kernel_tuner.tune_kernel
    by_name = {buffer.name: buffer for buffer in buffers}
    arrays = {name: buffer.initial for name, buffer in by_name.items()}
    x = by_name["x"]
    arrays.update(x=np.zeros_like(x.model), scratch=np.zeros(x.model.size, x.model.dtype))
    assert PROBLEM.defines
    macros = PROBLEM.defines(planner.case, space.default)
    flags = [f"-D{name}={int(v) if isinstance(v, bool) else v}" for name, v in macros.items()]
    started = time.time()
    results, _ = tune_kernel(
        "tridiagonal",
        kernel.read_text(),
        planner.case.size["columns"],
        [arrays.get(name, argument) for name, argument in planner.arguments.items()],
        {name: list(values) for name, values in space.parameters.items()},
        block_size_names=["block_size_x", "threads_per_column"],
        restrictions=[FunctionConstraint(lambda *point: point in sample)],
        smem_args={"size": lambda config: planner.steps(config)[0].shared_bytes},
        compiler_options=["--std=c++17", f"-I{kernel.parent}", *flags],
        answer=[x.expected if name == "x" else None for name in planner.arguments]
        if verify
        else None,
        atol=x.tolerance.atol,
        lang=backend,
        quiet=True,
    )
    if len(results) != len(sample) or any("__error__" in result for result in results):
        raise SystemExit("Kernel Tuner did not measure every configuration of its sample.")
    ends = sorted(datetime.fromisoformat(result["timestamp"]).timestamp() for result in results)
    rate = (len(ends) - 1) / (ends[-1] - ends[0])
    return rate, ends[0] - started - 1 / rate


def stock_rows(kernel: Path, sweep: dict[str, Any], options: argparse.Namespace) -> None:
    problem = replace(PROBLEM, source=kernel)
    planner = Planner(problem, problem.case(limits=Limits(**sweep["limits"])))
    space, buffers = planner.space, make_workload(planner).buffers
    if len(space) != sweep["binaries"]:
        raise SystemExit("Stock would get samples of another space.")
    points = [
        point
        for point in space
        if planner.steps(space.config(point))[0].shared_bytes <= STOCK_SHARED_BYTES
    ]
    random.Random(0).shuffle(points)
    # The samples are disjoint, so that none finds a binary of another's in a cache.
    unused = iter(points)
    for verify, backend in product((True, False), options.backends):
        if sample := set(islice(unused, options.verified if verify else options.unverified)):
            rate, startup_s = stock(planner, buffers, sample, verify, backend)
            print_row(
                f"stock on {backend}, {'verifying' if verify else 'not verifying'}",
                *(len(sample), len(sample) - 1, f"{rate:.2f}", f"{sweep['rate'] / rate:.1f}×"),
                *(f"{startup_s:.1f}", "", ""),
            )


def contest(kernel: Path, cache: Path | None, options: argparse.Namespace) -> None:
    def print_sweep(name: str, sweep: dict[str, Any], ratio: str) -> None:
        seconds = (f"{sweep[stage]:.1f}" for stage in ("startup_s", "final_s", "whole_s"))
        counts = sweep["binaries"], sweep["counted"]
        print_row(f"{name}, verifying", *counts, f"{sweep['rate']:.1f}", ratio, *seconds)

    ours = swept(OURS, kernel, options.small, cache)
    print(f"\n{kernel} on {ours['device']}, {host.cores()} cores")
    print_head(
        *("tuner", "binaries", "counted", "a second", "ours over it"),
        *("start-up, s", "final, s", "whole, s"),
    )
    print_sweep("ours", ours, "")
    if options.baseline:
        theirs = swept(options.baseline, kernel, options.small, None)
        if theirs["configurations"] != ours["configurations"]:
            raise SystemExit("The baseline's problem file has another space.")
        print_sweep("baseline", theirs, f"{ours['rate'] / theirs['rate']:.2f}×")
    if options.backends and not options.small:
        stock_rows(kernel, ours, options)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_baseline(parser)
    parser.add_argument("--kernel", type=Path, metavar="FILE", help="another solver to run as well")
    parser.add_argument("--verified", type=int, default=20, help="stock's sample when it verifies")
    parser.add_argument("--unverified", type=int, default=80, help="and when it does not; 0 skips")
    parser.add_argument("--cache", type=Path, help="an empty folder in which to keep our sweep")
    parser.add_argument("--backends", nargs="*", default=["cupy", "nvcuda"], help="stock's, if any")
    parser.add_argument("--small", action="store_true", help="tiny, on the CPU device, no stock")
    options = parser.parse_args(arguments)
    if any(count < 0 or count == 1 for count in (options.verified, options.unverified)):
        parser.error("a rate needs a sample of 2 or more")
    if options.kernel and not options.kernel.is_file():
        parser.error(f"{options.kernel} is not a file")

    with tempfile.TemporaryDirectory() as folder:
        if options.backends and not options.small:
            os.environ["CUPY_CACHE_DIR"] = str(Path(folder, "cupy"))
            os.environ["CUDA_CACHE_PATH"] = str(Path(folder, "driver"))
            started = time.perf_counter()
            import kernel_tuner  # noqa: F401 (it is no part of stock's start-up)

            print(f"importing Kernel Tuner: {time.perf_counter() - started:.1f} s")
        contest(bundled("kernels") / "tridiagonal.cu", options.cache, options)
        if options.kernel:
            contest(options.kernel.resolve(), None, options)


if __name__ == "__main__":
    main()
