"""What the solver's safety costs, and its speed where columns need pivoting. Needs an NVIDIA GPU.

    python -m benchmarks.pivoting [--cache DIR] [--baseline CHECKOUT]

The best known configuration runs at 327,680 x 80 on dominant systems, and with a zero on top of the
diagonal in 1% and in all of the columns. cuSPARSE's pivoting solvers get the last of these. With
--baseline, the kernel of another checkout runs too, in that checkout's best configuration.
"""

import argparse
import dataclasses
import itertools
import json
from functools import partial
from pathlib import Path
from typing import Any

import cupy
from cupy_backends.cuda.libs import cusparse

import autotune
from benchmarks.arena import SAMPLES_A_TURN, Arena, in_turns, micro, print_head, print_row

PROBLEM = autotune.load_problem("tridiagonal")
COLUMNS, LEVELS = 327_680, 80
PERCENTS = (0, 1, 100)
INTERLEAVED = {"LU": 1, "QR": 2}


def systems(layout: str, precision: str, percent: int) -> tuple[dict[str, Any], Any]:
    """The solver's arguments, and the solution."""
    random = cupy.random.default_rng(0)
    a, c, x = random.uniform(0.5, 1, (3, LEVELS, COLUMNS))
    b = cupy.full_like(a, 3)
    a[0] = c[-1] = 0
    b[0, random.uniform(0, 100, COLUMNS) < percent] = 0
    d = a * cupy.roll(x, 1, 0) + b * x + c * cupy.roll(x, -1, 0)
    *arrays, x = (
        cupy.ascontiguousarray(v.T if layout == "level" else v, precision) for v in (a, b, c, d, x)
    )
    return dict(zip("abcd", arrays, strict=True)), x


def check(name: str, got: Any, wanted: Any) -> None:
    if not (error := float(abs(got - wanted).max())) < 1000 * cupy.finfo(got.dtype).eps:
        raise SystemExit(f"{name} is wrong by {error}")


def library_solvers(layout: str, letter: str, pointers: list[int]) -> dict[str, Any]:
    """With the level fastest it has no batched one that pivots, so all columns form one system."""
    rows = COLUMNS * LEVELS
    calls = {"gtsv2": ("gtsv2", (rows, 1, *pointers, rows))}
    if layout == "column":
        calls = {
            name: ("gtsvInterleavedBatch", (number, LEVELS, *pointers, COLUMNS))
            for name, number in INTERLEAVED.items()
        }
    handle, solvers = cupy.cuda.device.get_cusparse_handle(), {}
    for name, (function, arguments) in calls.items():
        nbytes = getattr(cusparse, f"{letter}{function}_bufferSizeExt")(handle, *arguments)
        solve = partial(getattr(cusparse, letter + function), handle, *arguments)
        workspace = cupy.empty(nbytes, "u1")
        solvers[name] = lambda solve=solve, workspace=workspace: solve(workspace.data.ptr)
    return solvers


def baseline_solver(checkout: Path, device: str, layout: str, precision: str) -> Any:
    wanted = ["tridiagonal", device, layout, precision, PROBLEM.case().size]
    config = next(
        winner["config"]
        for winner in json.loads((checkout / "cache/winners.json").read_text())["winners"]
        if [winner[key] for key in ("problem", "device", "layout", "precision", "size")] == wanted
    )
    problem = dataclasses.replace(PROBLEM, source=checkout.resolve() / "kernels/tridiagonal.cu")
    return autotune.kernel(problem, layout=layout, config=config)


def contest(
    arena: Arena, ours: Any, baseline: Any, layout: str, precision: str
) -> dict[str, float]:
    contenders = {}
    for percent in PERCENTS:
        arrays, wanted = systems(layout, precision, percent)
        x = cupy.empty_like(wanted)
        solvers = {f"{percent}%": ours} | (
            {"baseline": baseline} if baseline and not percent else {}
        )
        for name, solver in solvers.items():
            x.fill(0)
            contenders[name] = arena.work(partial(solver, **arrays, x=x))
            check(name, x, wanted)

    copies = {name: array.copy() for name, array in arrays.items()}

    def restore() -> None:
        for name, copy in copies.items():
            cupy.copyto(copy, arrays[name])

    letter = {"float32": "s", "float64": "d"}[precision]
    pointers = [copy.data.ptr for copy in copies.values()]
    for name, solve in library_solvers(layout, letter, pointers).items():
        restore()
        solve()
        check(f"cuSPARSE's {name}", copies["d"], wanted)
        contenders[name] = partial(arena.timer.cold, solve, SAMPLES_A_TURN, restore)
    return in_turns(contenders)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="sweeps to take the configurations from")
    parser.add_argument("--baseline", type=Path, help="another checkout of this project")
    options = parser.parse_args()
    arena = Arena("cuda")
    print(arena.describe())
    shares = (f"{percent}% pivot" for percent in PERCENTS)
    print_head("layout", "precision", "baseline", *shares, "0% over the baseline", "cuSPARSE")
    for layout, precision in itertools.product(PROBLEM.layouts, PROBLEM.precisions):
        ours = autotune.kernel(PROBLEM, layout=layout, cache=options.cache)
        baseline = options.baseline and baseline_solver(
            options.baseline, arena.device.info.name, layout, precision
        )
        times = contest(arena, ours, baseline, layout, precision)
        base_ms = times.pop("baseline", None)
        own_ms = [times.pop(f"{percent}%") for percent in PERCENTS]
        print_row(
            *(layout, precision, micro(base_ms) if base_ms else "", *map(micro, own_ms)),
            f"{own_ms[0] / base_ms:.3f}×" if base_ms else "",
            ", ".join(f"{name} {micro(time_ms)}" for name, time_ms in times.items()),
        )
        cupy.get_default_memory_pool().free_all_blocks()


if __name__ == "__main__":
    main()
