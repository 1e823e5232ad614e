"""How the tuned solver's time depends on where its five arrays lie.

    python -m benchmarks.placement [--device D]

The arrays follow each other in one allocation, with a gap after each. They hold noise, since only
addresses matter here.
"""

import argparse
from statistics import median

import numpy as np

import autotune
from autotune.problem.plan import Planner
from benchmarks.arena import Arena, micro, print_head, print_row

GAPS_KIB = (0, 4, 64, 512, 2048, 4096, 10_240)
SAMPLES = 9


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    arena = Arena(parser.parse_args(arguments).device)
    device, problem = arena.device, autotune.load_problem("tridiagonal")
    planner = Planner(problem, problem.case(limits=device.info.limits, small=device.info.emulated))
    plan = planner.plan(autotune.best(problem=problem, device=device.info).config)
    (step,) = plan.steps
    kernel = device.load(arena.compiler.compile(plan.unit))[step.kernel]
    nbytes = planner.arguments["a"].shape * planner.case.dtype.itemsize
    start = arena.instruments.noise(5 * (nbytes + 1024 * max(GAPS_KIB)))
    scratch = device.allocate(plan.scratch_bytes["scratch"])

    print(arena.describe())
    print_head("gap, KiB", "µs")
    for gap in GAPS_KIB:
        at = {name: start + n * (nbytes + 1024 * gap) for n, name in enumerate("abcdx")}
        values = [
            np.uint64(at.get(a, scratch)) if isinstance(a, str) else a for a in step.arguments
        ]
        solve = device.bind(kernel, step, values)
        solve()
        print_row(f"{gap:,}", micro(median(arena.timer.cold(solve, SAMPLES))))


if __name__ == "__main__":
    main()
