"""Does `compare` stay silent on unchanged code, and find a planted 5% slowdown every time?

    python -m benchmarks.regression [--device D]

A streaming kernel is measured as `nightly` measures a winner: each time in a fresh worker, into a
file of its own. Every repeat measures it unchanged, and with 5% more blocks of the same work.
`autotune compare` then holds both against the previous repeat's unchanged file. Workers start
side by side to save time, but the device is otherwise idle while one of them measures.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import numpy as np
from typer.testing import CliRunner

from autotune import Input, Launch, Output, Problem
from autotune.cli.main import app
from autotune.devices import host
from autotune.frontends.problem import remeasuring
from autotune.sweep.run import OpenSweep, remeasure

SOURCE = """
#include "portable.cuh"

// y = 2 x. Blocks past the end of the arrays start again at the beginning.
extern "C" __global__ void twice(const float* x, float* y, int n) {
  using Four = portable::Vector<float, 4>;
  const unsigned i = (blockIdx.x * blockDim.x + threadIdx.x) & (n / 4 - 1);
  Four values = reinterpret_cast<const Four*>(x)[i];
  for (int k = 0; k < 4; ++k) values.item[k] *= 2;
  reinterpret_cast<Four*>(y)[i] = values;
}
"""
BLOCK = 256
# Each pass moves 256 MiB, which no L2 holds; four take about as long as the tridiagonal solver.
PASSES = 4
PLANTED = 0.05


def streaming(extra: float) -> Problem:
    return Problem(
        name="twice",
        source=SOURCE,
        size={"n": 2**25},
        cpu_size={"n": 2**15},
        precisions=["float32"],
        parameters={"block": [BLOCK]},
        arguments=lambda case: {
            "x": Input(case.size["n"]),
            "y": Output(case.size["n"]),
            "n": np.int32(case.size["n"]),
        },
        inputs=lambda case, rng: {"x": 1 + rng.random(case.size["n"], np.float32)},
        launches=lambda case, config: Launch(
            "twice", round((1 + extra) * PASSES * case.size["n"] / (4 * BLOCK)), BLOCK
        ),
        reference=lambda case, inputs: {"y": 2 * inputs["x"]},
    )


def measured(extras: list[float], device: str, together: int, folder: Path) -> Iterator[Path]:
    """A file of results for each share of extra work, in order."""

    def start(stack: ExitStack, number: int) -> OpenSweep:
        problem = streaming(extras[number])
        place = folder / f"{number:02}"
        return stack.enter_context(remeasuring(problem, problem.case, device, "cold", place))

    for first in range(0, len(extras), together):
        numbers = range(len(extras))[first : first + together]
        with ExitStack() as all_of_them:
            stacks = [all_of_them.enter_context(ExitStack()) for _ in numbers]
            with ThreadPoolExecutor(together) as threads:
                sweeps = list(threads.map(start, stacks, numbers))
            if not first:
                info = sweeps[0].loop.executor.device
                print(f"{info.name}, driver {info.driver}", flush=True)
                if info.emulated:
                    print("CPU emulation: this checks the script, and says nothing of a GPU.")
            for sweep in sweeps:
                yield remeasure(sweep, {"block": BLOCK})
            with ThreadPoolExecutor(together) as threads:
                list(threads.map(ExitStack.close, stacks))


def compared(old: Path, new: Path) -> dict:
    answer = CliRunner().invoke(
        app, ["compare", str(old), str(new), "--json"], catch_exceptions=False
    )
    document, _ = json.JSONDecoder().raw_decode(answer.stdout, answer.stdout.index("{"))
    (comparison,) = document["comparisons"]
    if comparison["interval"] is None:
        raise SystemExit(" ".join(comparison["warnings"]))
    return {**comparison, "exit": answer.exit_code}


def cell(comparison: dict) -> str:
    low, high = comparison["interval"]
    return (
        f"{1000 * comparison['new']['time_ms']:.1f} | {comparison['change']:+.2%} "
        f"({low:+.1%} to {high:+.1%}) | {comparison['verdict']}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--together", type=int, help="workers alive at once, 1.5 GB of GPU each")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="where to leave the results")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be 1 or more")
    together = options.together or min(host.cores(), options.repeats + 1)

    started = time.monotonic()
    unchanged, planted = [], []
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        # Always a new folder: a stored measurement would be reused.
        folder = Path(tempfile.mkdtemp(prefix="regression-", dir=options.keep or scratch))
        files = measured([0, *[PLANTED, 0] * options.repeats], options.device, together, folder)
        old = next(files)
        print("| repeat | unchanged, µs | change | verdict | planted, µs | change | verdict |")
        print("| --- " * 7 + "|", flush=True)
        for repeat, (slowed, same) in enumerate(zip(files, files, strict=True), start=1):
            unchanged.append(compared(old, same))
            planted.append(compared(old, slowed))
            print(f"| {repeat} | {cell(unchanged[-1])} | {cell(planted[-1])} |", flush=True)
            old = same

    for name, found in (("unchanged", unchanged), ("planted", planted)):
        changes = [comparison["change"] for comparison in found]
        print(
            f"{name}: exit 1 in {sum(c['exit'] == 1 for c in found)} of {len(found)}, "
            f"{dict(Counter(c['verdict'] for c in found))}; measured {median(changes):+.2%} "
            f"({min(changes):+.2%} to {max(changes):+.2%})"
        )
    print(f"{time.monotonic() - started:.1f} s")
    right = not any(c["exit"] for c in unchanged) and all(c["exit"] == 1 for c in planted)
    if not (right or planted[0]["emulated"]):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
