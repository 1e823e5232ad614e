"""The tuned solver against the copy floor, the default and cuSPARSE. Needs an NVIDIA GPU.

    python -m benchmarks.solver --cache DIR

Each case is tuned first, which resumes whatever DIR holds: the whole space at 327,680 x 80, and a
budget elsewhere. Its winner and baselines are then timed in turns, all cases in this one process.
cuSPARSE is timed on plain arrays and on arrays with margins like ours, and the faster time counts.
It comes with a CUDA toolkit, or with pip install 'cupy-cuda13x[ctk]'.
"""

import argparse
import itertools
import json
from pathlib import Path

import cupy

import autotune
from autotune.measure.memory import GUARD_BYTES
from autotune.measure.workspace import DeviceWorkspace
from autotune.problem.planner import Planner
from benchmarks.arena import (
    SAMPLES_A_TURN,
    Arena,
    Contender,
    in_turns,
    micro,
    print_head,
    print_row,
)
from benchmarks.cusparse import Cusparse

MAIN_SIZE = {"columns": 327_680, "levels": 80}
PROBLEM = autotune.load_problem("tridiagonal")


def cusparse(
    arena: Arena, workspace: DeviceWorkspace, planner: Planner, margin_bytes: int
) -> Contender:
    library = Cusparse(planner, workspace, margin_bytes)
    # This guards against a wrong call, which errs by the size of x; its rounding is its own affair.
    if not (error := library.error()) <= 100 * workspace.memory.buffers["x"].tolerance.atol:
        raise SystemExit(f"cuSPARSE is wrong by {error}")
    return lambda: arena.timer.cold(library.solve, SAMPLES_A_TURN, library.restore)


def contest(sweep: autotune.Sweep, arena: Arena) -> dict[str, float]:
    """Median times in ms. Nothing is timed before its answer has been checked."""
    assert sweep.best
    assert sweep.default
    planner = Planner(PROBLEM, sweep.case)
    workspace = arena.workspace(planner)
    contenders = {
        "tuned": arena.configuration(workspace, planner, sweep.best.config),
        "default": arena.configuration(workspace, planner, sweep.default.config),
        "cusparse_plain": cusparse(arena, workspace, planner, 0),
        "cusparse_with_margins": cusparse(arena, workspace, planner, GUARD_BYTES),
        "back_to_back": arena.configuration(workspace, planner, sweep.best.config, "warm"),
    }
    times = in_turns(contenders)
    workspace.free()
    return {**times, "cusparse": min(times["cusparse_plain"], times["cusparse_with_margins"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--columns", type=int, nargs="+", default=[20_480, 44_528, 327_680])
    parser.add_argument("--levels", type=int, nargs="+", default=[80])
    parser.add_argument("--budget", type=int, default=100, help="at sizes other than the main one")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options = parser.parse_args()

    arena = Arena("cuda")
    print(arena.describe())
    print_head(
        *("layout", "precision", "columns × levels", "floor", "default", "cuSPARSE", "tuned"),
        *("of the floor", "over cuSPARSE", "back to back", "of the floor"),
    )
    rows = []
    sizes = [{"columns": c, "levels": k} for k in options.levels for c in options.columns]
    sizes.sort(key=lambda size: size != MAIN_SIZE)
    for size, layout, precision in itertools.product(sizes, PROBLEM.layouts, PROBLEM.precisions):
        budget = None if size == MAIN_SIZE else options.budget
        request = {"size": size, "layout": layout, "precision": precision, "budget": budget}
        sweep = autotune.tune(
            PROBLEM, device="cuda", strategy="brute_force", cache=options.cache, **request
        )
        assert sweep.best
        assert sweep.bytes_moved
        times = contest(sweep, arena)
        cupy.get_default_memory_pool().free_all_blocks()
        times["floor"] = arena.floor_ms(sweep.bytes_moved)
        print_row(
            layout,
            precision,
            f"{size['columns']:,} × {size['levels']}",
            *(micro(times[name]) for name in ("floor", "default", "cusparse", "tuned")),
            f"{times['floor'] / times['tuned']:.1%}",
            f"{times['cusparse'] / times['tuned']:.2f}×",
            micro(times["back_to_back"]),
            f"{times['floor'] / times['back_to_back']:.1%}",
        )
        rows.append({"file": sweep.cache.name, "config": sweep.best.config, "time_ms": times})
        if options.json:
            figures = {"copy_gb_per_s": arena.copy_gb_per_s, "cases": rows}
            options.json.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
