"""The whole implicit steps against ICON4Py's. Needs an NVIDIA GPU, nvcc and ICON4Py 0.4.1.

    python -O -m benchmarks.implicit [--cells 327680 44528] [--cache DIR]

ICON4Py's programs are built with its own options, on both of its backends. Ours is autotune.kernel,
with the shipped winners and any sweeps in DIR. All run on the same GT4Py fields, in turns, and must
agree to 1e-11 of each field's largest value.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import autotune
from autotune.paths import bundled
from benchmarks.arena import Arena, print_head, print_row
from benchmarks.programs.icon_step import Model, compare, gtx, model_backends

STEPS, BACKENDS = ("predictor", "corrector"), ("dace_gpu", "gtfn_gpu")
TOLERANCE = 1e-11


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[327_680, 44_528])
    parser.add_argument("--cache", type=Path, default=bundled("cache") / "winners.json")
    parser.add_argument("--build-only", action="store_true", help="only fill GT4Py's cache")
    options = parser.parse_args()
    allocator = model_backends.get_allocator(model_backends.GPU)
    models = [Model(cells, 0, allocator) for cells in options.cells]
    theirs = {
        (model, step): [model.set_up(step, backend)[0] for backend in BACKENDS]
        for model, step in product(models, STEPS)
    }
    gtx.wait_for_compilation()
    if options.build_only:
        return

    arena = Arena("cuda")
    arena.device.stream.__exit__(None, None, None)  # GT4Py launches on the default stream.
    print(arena.describe())
    names = ("floor", "DaCe", "gtfn", "ours", "of the floor", "over DaCe", "over gtfn", "error")
    print_head("step", "cells", *names)
    for (model, step), calls in theirs.items():
        problem, (_, static, types) = (
            autotune.load_problem(f"implicit_{step}"),
            model.describe(step),
        )
        kernel = autotune.kernel(problem, device="cuda", cache=options.cache)
        ours = partial(kernel, **static, offset_provider=model.tables)
        (dace, gtfn, own), errors = compare([*calls, ours], model.arguments(types))
        if max(errors) > TOLERANCE:
            raise SystemExit(f"At the {step}, DaCe, gtfn and ours differ by {errors}.")
        case = problem.case(size={"cells": model.sizes["Cell"]})
        floor = 1000 * arena.floor_ms(problem.bytes_moved(case))
        figures = [f"{n:,.0f}" for n in (case.size["cells"], floor, dace, gtfn, own)]
        gains = (f"{floor / own:.1%}", f"{dace / own:.2f}×", f"{gtfn / own:.2f}×")
        print_row(step, *figures, *gains, f"{errors[-1]:.0e}")


if __name__ == "__main__":
    main()
