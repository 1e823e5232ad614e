"""The model kernels against the copy floor, GT4Py's launch shape and their rivals.

    python -m benchmarks.kernels --cache DIR [--only PROBLEM...]

Each case's whole space is swept first, unless DIR holds a finished sweep of it from this device.
Its winner and baselines are then timed in turns, all cases in this one process.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import autotune
from autotune.measure.ceiling import copy_kernels
from autotune.measure.support import CHUNK_BYTES, COPY
from autotune.measure.workspace import DeviceWorkspace
from autotune.problem.planner import Planner
from benchmarks.arena import Arena, in_turns, micro, print_head, print_row

REPEATS = 5
COPY_BLOCKS = (128, 256, 512)


@dataclass(frozen=True)
class Request:
    problem: str
    size: str = ""
    timing: str = "cold"
    precision: str = "float64"
    layout: str | None = None


CASES = [
    Request("w_solver"),
    Request("w_solver", "MeteoSwiss"),
    *(
        Request("block_tridiagonal", size, layout=layout)
        for layout in ("level", "column")
        for size in ("m=2", "m=3")
    ),
    *(
        Request(stencil, precision=precision)
        for stencil in ("divergence", "nabla2", "nabla4")
        for precision in ("float64", "float32")
    ),
    *map(Request, ("vertical_scan", "diffusion")),
    *map(Request, ("rayleigh_damping", "surface_extrapolation", "exner", "fused_map")),
    Request("halo_update"),
    Request("halo_update", timing="warm"),
]


def swept(request: Request, planner: Planner, arena: Arena, cache: Path) -> autotune.Results:
    info, case = arena.device.info, planner.case
    source = planner.source(planner.space.default).digest
    options = {"size": case.size, "precision": case.precision, "layout": case.layout}
    files = sorted(cache.glob(f"{request.problem}-{request.precision}-*.json*"))
    for results in map(autotune.load, files):
        facts = results.provenance
        same = (facts.device.name, facts.timing.mode) == (info.name, request.timing)
        same &= all(getattr(facts, name) == value for name, value in options.items())
        whole = facts.finals and len(results) >= facts.space_size
        if same and whole and source.startswith(facts.source_hash):
            return results
    options |= {"timing": request.timing, "cache": cache}
    return autotune.tune(planner.problem, device=info.spec, **options).results


def against_the_floor(
    request: Request,
    planner: Planner,
    results: autotune.Results,
    arena: Arena,
    workspace: DeviceWorkspace,
) -> None:
    default, tuned = results.provenance.default, results.config(results.ranking()[0])
    configs = {"default": default, "wide": {**default, "block_size_x": 256}, "tuned": tuned}
    if "block_size_y" in default:
        configs["wide"]["block_size_y"] = 1
    contenders = {name: arena.configuration(workspace, planner, c) for name, c in configs.items()}
    times = in_turns({**contenders, "warm": arena.configuration(workspace, planner, tuned, "warm")})
    least = planner.problem.bytes_moved(planner.case)
    floor = arena.floor_ms(least)
    extents = (
        n
        for name, n in planner.case.size.items()
        if "_" not in name and name not in ("padding", "nproma")
    )
    print_row(
        ", ".join(filter(None, (request.problem, request.layout, request.precision))),
        " × ".join(f"{extent:,}" for extent in extents),
        f"{least / 1e6:,.0f}",
        *map(micro, (floor, times["default"], times["wide"], times["tuned"])),
        f"{floor / times['tuned']:.1%}",
        micro(times["warm"]),
        f"{floor / times['warm']:.1%}",
    )


def merged_against_separate(
    mode: str, planner: Planner, results: autotune.Results, arena: Arena, workspace: DeviceWorkspace
) -> str:
    """The best of each kind, and the best copy kernel that moves no more bytes."""
    ranked = [results.config(row) for row in results.ranking()]
    contenders = {
        merge: arena.configuration(
            workspace, planner, next(c for c in ranked if c["merge"] == merge), mode
        )
        for merge in ("none", "by_cells", "all")
    }
    block_bytes = CHUNK_BYTES * max(COPY) * max(COPY_BLOCKS)
    nbytes = planner.problem.bytes_moved(planner.case) // (2 * block_bytes) * block_bytes
    both = arena.support.noise(2 * nbytes)
    copies = copy_kernels(arena.support, both, nbytes, COPY_BLOCKS)
    trial = in_turns({str(n): arena.work(copy, mode) for n, copy in enumerate(copies)})
    contenders["copy"] = arena.work(copies[int(min(trial, key=trial.get))], mode)
    times = in_turns(contenders)
    # The sweep's own measurement was in another process, and minutes earlier.
    stored = next(r for r in results.ranking() if results.config(r)["merge"] == "all")
    repeats = [times["all"], float(results.settled_time_ms[stored])]
    repeats += [in_turns({"all": contenders["all"]})["all"] for _ in range(REPEATS)]
    arena.device.free(both)
    return (
        f"halo_update, {mode}: five launches {micro(times['none'])} µs, "
        f"three {micro(times['by_cells'])}, one {micro(times['all'])}, "
        f"copy kernel {micro(times['copy'])}; one over it {times['all'] / times['copy']:.3f}×; "
        f"{len(repeats)} repeats lie within {max(repeats) / min(repeats) - 1:.2%}"
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--only", nargs="+", metavar="PROBLEM")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args(arguments)

    arena, remarks = Arena(options.device), []
    info = arena.device.info
    print(arena.describe())
    print_head(
        *("problem", "size", "MB", "floor", "default", "(256, 1, 1)", "tuned", "of the floor"),
        *("back to back", "of the floor"),
    )
    for request in CASES:
        if options.only and request.problem not in options.only:
            continue
        problem = autotune.load_problem(request.problem)
        kind = {"size": request.size, "precision": request.precision, "layout": request.layout}
        case = problem.case(**kind, limits=info.limits, small=info.emulated)
        planner = Planner(problem, case)
        results, workspace = swept(request, planner, arena, options.cache), arena.workspace(planner)
        if request.timing == "cold":
            against_the_floor(request, planner, results, arena, workspace)
        if request.problem == "halo_update":
            remarks.append(
                merged_against_separate(request.timing, planner, results, arena, workspace)
            )
        if request.problem == "fused_map" and info.kind == "cuda":
            from benchmarks.cupy_lines import against_cupy

            remarks.append(
                against_cupy(planner, results.config(results.ranking()[0]), arena, workspace)
            )
        workspace.free()
    print("", *remarks, sep="\n")


if __name__ == "__main__":
    main()
