"""Distinct binaries measured a second: this tuner against stock Kernel Tuner. Needs an NVIDIA GPU.

    python -m benchmarks.throughput

Both tune the solver at 327,680 x 80 in float64, column fastest, with empty compile caches. Ours
sweeps the whole space and verifies; stock gets random samples of the same space.
"""

import argparse
import os
import random
import tempfile
import time
from collections.abc import Sequence
from datetime import datetime
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

import autotune
from autotune.devices import host
from autotune.paths import bundled
from autotune.problem.planner import Planner
from autotune.problem.space import Space, build_space
from autotune.problem.workload import Buffer, make_buffers

STOCK_SHARED_BYTES = 48 * 1024  # stock Kernel Tuner cannot ask for more
PROBLEM = autotune.load_problem("tridiagonal")


def stock(
    planner: Planner,
    space: Space,
    buffers: Sequence[Buffer],
    sample: set[Any],
    verify: bool,
    backend: str,
) -> tuple[float, float]:
    """Its rate from the first result to the last, and its start-up in seconds."""
    import kernel_tuner
    from constraint import FunctionConstraint

    by_name = {buffer.name: buffer for buffer in buffers}
    arrays = {name: buffer.initial for name, buffer in by_name.items()}
    x = by_name["x"]
    arrays.update(x=np.zeros_like(x.model), scratch=np.zeros(x.model.size, x.model.dtype))
    assert PROBLEM.defines
    macros = PROBLEM.defines(planner.case, space.default)
    flags = [f"-D{name}={int(v) if isinstance(v, bool) else v}" for name, v in macros.items()]
    started = time.time()
    results, _ = kernel_tuner.tune_kernel(
        "tridiagonal",
        (bundled("kernels") / "tridiagonal.cu").read_text(),
        planner.case.size["columns"],
        [arrays.get(name, argument) for name, argument in planner.arguments.items()],
        {name: list(values) for name, values in space.parameters.items()},
        block_size_names=["block_size_x", "threads_per_column"],
        restrictions=[FunctionConstraint(lambda *point: point in sample)],
        smem_args={"size": lambda config: planner.steps(config)[0].shared_bytes},
        compiler_options=["--std=c++17", f"-I{bundled('kernels')}", *flags],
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verified", type=int, default=20, help="stock's sample when it verifies")
    parser.add_argument("--unverified", type=int, default=80, help="and when it does not")
    parser.add_argument("--cache", type=Path, help="an empty folder in which to keep our sweep")
    parser.add_argument("--backends", nargs="+", default=["cupy", "nvcuda"], help="stock's")
    options = parser.parse_args()

    started = time.perf_counter()
    import kernel_tuner  # noqa: F401 (both tuners pay for this, so it is reported apart)

    print(f"importing Kernel Tuner: {time.perf_counter() - started:.1f} s")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["AUTOTUNE_BINARY_CACHE"] = str(folder / "ours")
        os.environ["CUPY_CACHE_DIR"] = str(folder / "cupy")
        os.environ["CUDA_CACHE_PATH"] = str(folder / "driver")
        sweep = autotune.tune(PROBLEM, device="cuda", cache=options.cache or folder / "results")
        if sweep.failed or not sweep.compiled == sweep.measured == sweep.space_size:
            raise SystemExit("Not every configuration was a sound, distinct binary, measured anew.")
        ours = sweep.compiled / sweep.search_s
        print(f"{sweep.device.name}, {host.cores()} cores; our final took {sweep.final_s:.1f} s\n")
        print("| tuner | binaries | a second | ours over it | start-up |\n" + "| --- " * 5 + "|")
        print(f"| ours, verifying | {sweep.compiled} | {ours:.1f} | | {sweep.startup_s:.1f} s |")

        planner = Planner(PROBLEM, sweep.case)
        space, buffers = planner.space, make_workload(planner).buffers
        points = [
            point
            for point in space.points
            if planner.steps(space.config(point))[0].shared_bytes <= STOCK_SHARED_BYTES
        ]
        random.Random(0).shuffle(points)
        # The samples are disjoint, so that none finds a binary of another's in a cache.
        unused = iter(points)
        for verify, backend in product((True, False), options.backends):
            sample = set(islice(unused, options.verified if verify else options.unverified))
            rate, startup_s = stock(planner, space, buffers, sample, verify, backend)
            label = f"stock on {backend}, {'verifying' if verify else 'not verifying'}"
            print(
                f"| {label} | {len(sample)} | {rate:.2f} | {ours / rate:.1f}× | {startup_s:.1f} s |"
            )


if __name__ == "__main__":
    main()
