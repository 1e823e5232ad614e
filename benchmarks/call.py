"""The host's time for a warm call of autotune.kernel, against a bare CuPy RawKernel call.

    python -m benchmarks.call

The rival launches the same binary with the same grid and arguments, all made beforehand. Grids are
tiny and batches short, so that neither ever waits for room in the GPU's queue.
"""

import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from statistics import median

import cupy
import numpy as np

import autotune
from autotune.compile.compiler import compiler_for
from autotune.problem.arrays import make_workload
from autotune.problem.planner import Planner
from benchmarks.arena import print_head, print_row

BATCHES, CALLS = 31, 100
NUMBERS = {"w_solver": {"dt": 10.0, "last_damped_level": 20}, "exner": {}, "nabla4": {}}
SIZES = {"nabla4": {"edges": 480, "vertices": 160}}


def host_times_us(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    samples = {name: [] for name in calls}
    for _ in range(BATCHES):
        for name, call in calls.items():
            cupy.cuda.runtime.deviceSynchronize()
            started = time.perf_counter()
            for _ in range(CALLS):
                call()
            samples[name].append((time.perf_counter() - started) / CALLS * 1e6)
    return {name: median(times_us) for name, times_us in samples.items()}


def contest(name: str, folder: Path) -> None:
    problem, numbers = autotune.load_problem(name), NUMBERS[name]
    planner = Planner(problem, problem.case(size=SIZES.get(name, {"columns": 64})))
    arrays = {buffer.name: cupy.asarray(buffer.model) for buffer in make_workload(planner).buffers}
    ours, given = autotune.kernel(name, device="cuda"), {**arrays, **numbers}
    ours(**given)

    plan = planner.plan(ours.choice.config)
    (step,) = plan.steps
    target = f"sm_{cupy.cuda.Device().compute_capability}"
    (file := folder / f"{name}.cubin").write_bytes(compiler_for(target).compile(plan.unit).image)
    raw = cupy.RawModule(path=str(file)).get_function(step.kernel)
    raw.max_dynamic_shared_size_bytes = step.shared_bytes
    values = tuple(arrays[a] if isinstance(a, str) else a for a in step.arguments)
    calls = {
        "raw": lambda: raw(step.grid, step.block, values, shared_mem=step.shared_bytes),
        "ours": lambda: ours(**given),
    }
    if "dt" in numbers:
        steps = count()
        calls["new"] = lambda: ours(**{**given, "dt": 10 + np.sin(next(steps)).item()})
    times = host_times_us(calls)
    print_row(
        *(name, len(arrays), f"{times['raw']:.1f}", f"{times['ours']:.1f}"),
        f"{times['ours'] / times['raw']:.2f}×",
        f"{times['new']:.0f}" if "new" in times else "",
    )


def main() -> None:
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), "\n")
    print_head("problem", "arrays", "RawKernel, µs", "ours", "ours over it", "with a new dt")
    with tempfile.TemporaryDirectory() as folder:
        for name in NUMBERS:
            contest(name, Path(folder))


if __name__ == "__main__":
    main()
