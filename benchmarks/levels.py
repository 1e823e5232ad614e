"""autotune.kernel where nothing was swept, with the shipped winners alone. Needs an NVIDIA GPU.

    python -m benchmarks.levels [--columns 300007] [--levels 40 65 90 120 191]

The arrays are dense, and repeat 1,024 columns of the problem's own test data. Each answer is held
against the reference before it is timed. Each figure is a share of the floor.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from statistics import fmean
from typing import Any, NamedTuple

import cupy
import numpy as np

import autotune
from autotune.paths import bundled
from autotune.problem.arrays import make_workload
from autotune.problem.planner import Planner
from autotune.problem.workload import Buffer
from benchmarks.arena import Arena, Contender, in_turns, print_head, print_row

KERNELS = [("tridiagonal", "column"), ("tridiagonal", "level"), ("w_solver", None)]
KERNELS.append(("vertical_scan", None))
DISTINCT = 1024


class Trial(NamedTuple):
    name: str
    layout: str | None
    precision: str
    levels: int

    def planner(self, columns: int) -> Planner:
        problem, size = (
            autotune.load_problem(self.name),
            {"columns": columns, "levels": self.levels},
        )
        return Planner(
            problem, problem.case(size=size, precision=self.precision, layout=self.layout)
        )

    def kernel(self, **options: Any) -> Any:
        shipped = bundled("cache") / "winners.json"
        return autotune.kernel(
            self.name, layout=self.layout, device="cuda", cache=shipped, **options
        )

    def spread(self, array: Any, columns: int) -> Any:
        """Test data for this many columns, on the GPU."""
        if array.size < DISTINCT:
            return cupy.asarray(array)
        picks = cupy.arange(columns) % DISTINCT
        if self.layout == "level":
            return cupy.asarray(array).reshape(DISTINCT, -1)[picks]
        rows = cupy.asarray(array).reshape((-1, DISTINCT) if array.size > DISTINCT else -1)
        return cupy.ascontiguousarray(rows[..., picks])

    def arguments(self, columns: int) -> tuple[dict[str, Any], list[Buffer]]:
        planner = self.planner(DISTINCT)
        buffers = make_workload(planner).buffers
        given = {each.name: self.spread(each.model, columns) for each in buffers}
        given |= {
            n: planner.arguments[n].item()
            for n in ("dt", "last_damped_level")
            if n in planner.arguments
        }
        return given, [each for each in buffers if each.expected is not None]


def prepare(trial: Trial) -> None:
    """A first call checks and compiles its configuration, which later processes find on disk."""
    trial.kernel()(**trial.arguments(DISTINCT)[0])


def checked(arena: Arena, trial: Trial, kernel: Any, given: Any, outputs: Any) -> Contender:
    for output in outputs:
        given[output.name].fill(np.nan)
    contender = arena.work(partial(kernel, **given))
    for output in outputs:
        array = given[output.name]
        first = (array[:DISTINCT] if trial.layout == "level" else array[..., :DISTINCT]).get()
        if output.tolerance.misses(first.ravel(), output.expected.ravel()).any():
            raise SystemExit(f"{trial} is wrong in {output.name}.")
    return contender


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, default=300_007)
    parser.add_argument("--levels", type=int, nargs="+", default=[40, 65, 90, 120, 191])
    options = parser.parse_args()
    rows = [
        [Trial(*kernel, precision, levels) for levels in options.levels]
        for kernel, precision in product(KERNELS, ("float64", "float32"))
    ]
    with ProcessPoolExecutor(len(rows), get_context("spawn")) as pool:
        list(pool.map(prepare, (trial for row in rows for trial in row)))

    arena = Arena("cuda")
    print(arena.describe())
    print_head("problem", "layout", "precision", *map(str, options.levels), "mean")
    for row in rows:
        shares = []
        for trial in row:
            contender = checked(arena, trial, trial.kernel(), *trial.arguments(options.columns))
            planner = trial.planner(options.columns)
            floor_ms = arena.floor_ms(planner.problem.bytes_moved(planner.case))
            shares.append(floor_ms / in_turns({"": contender})[""])
            if shares[-1] > 2:
                raise SystemExit(f"{trial} took no time, so it ran on another stream.")
            del contender
            cupy.get_default_memory_pool().free_all_blocks()
        figures = (f"{share:.0%}" for share in (*shares, fmean(shares)))
        print_row(row[0].name, row[0].layout or "column", row[0].precision, *figures)


if __name__ == "__main__":
    main()
