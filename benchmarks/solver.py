"""The tuned solver against the copy floor, the default and cuSPARSE. Needs an NVIDIA GPU.

    python -m benchmarks.solver --cache DIR

Each case is tuned first, which resumes whatever DIR holds: the whole space at 327,680 x 80, and a
budget elsewhere. Its winner and baselines are then timed in turns, all cases in this one process.
cuSPARSE comes with a CUDA toolkit, or with pip install 'cupy-cuda13x[ctk]'.
"""

import argparse
import itertools
import json
from collections import defaultdict
from pathlib import Path
from statistics import median

import cupy

import autotune
from autotune.devices.compiler import Compiler, compiler_for
from autotune.devices.cuda import CudaDevice
from autotune.problem.plan import Planner
from autotune.problem.workload import make_buffers
from autotune.sweep.measure.bench import Bench, Job
from autotune.sweep.measure.ceiling import copy_rates
from autotune.sweep.measure.instruments import Instruments, instruments_unit
from autotune.sweep.measure.timing import Timer
from benchmarks.cusparse import Cusparse

MAIN_SIZE = {"columns": 327_680, "levels": 80}
ROUNDS, SAMPLES_A_TURN = 7, 5
PROBLEM = autotune.load_problem("tridiagonal")


def contest(
    sweep: autotune.Sweep, instruments: Instruments, timer: Timer, compiler: Compiler
) -> dict[str, float]:
    """Median times in ms. Nothing is timed before its answer has been checked."""
    assert sweep.best
    assert sweep.default
    planner = Planner(PROBLEM, sweep.case)
    bench = Bench(instruments, timer, make_buffers(planner), {"scratch": sweep.case.dtype})
    jobs = {}
    for name, timed in (("tuned", sweep.best), ("default", sweep.default)):
        plan = planner.plan(timed.config)
        jobs[name] = Job(compiler.compile(plan.unit), plan.steps, plan.scratch_bytes)
        if failure := bench.verify(jobs[name]).failure:
            raise SystemExit(f"{name} is wrong: {failure.message}")
    library = Cusparse(planner, bench)
    # This guards against a wrong call, which errs by the size of x; its rounding is its own affair.
    if not (error := library.error()) <= 100 * bench.memory.buffers["x"].atol:
        raise SystemExit(f"cuSPARSE is wrong by {error}")

    samples = defaultdict(list)
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            samples[name] += bench.time(job, "cold", SAMPLES_A_TURN)
        samples["cusparse"] += timer.cold(library.solve, SAMPLES_A_TURN, library.restore)
        samples["back_to_back"] += bench.time(jobs["tuned"], "warm", SAMPLES_A_TURN)
    bench.free()
    return {name: median(times_ms) for name, times_ms in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--columns", type=int, nargs="+", default=[20_480, 44_528, 327_680])
    parser.add_argument("--levels", type=int, nargs="+", default=[63, 80, 137])
    parser.add_argument("--budget", type=int, default=100, help="at sizes other than the main one")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options = parser.parse_args()

    device = CudaDevice(0)
    device.stream.use()
    compiler = compiler_for(device.info.target)
    instruments = Instruments(device, compiler.compile(instruments_unit()))
    timer = Timer(instruments)
    rates = copy_rates(instruments, timer)
    print(f"{device.info.name}, driver {device.info.driver}, NVRTC {compiler.info.version}")
    print(f"copy rate: memcpy {rates['memcpy']:,.0f} GB/s, kernel {rates['kernel']:,.0f} GB/s\n")
    print("| layout | precision | columns × levels | floor | default | cuSPARSE | tuned ", end="")
    print("| of the floor | over cuSPARSE | back to back | of the floor |\n" + "| --- " * 11 + "|")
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
        case, times = sweep.case, contest(sweep, instruments, timer, compiler)
        cupy.get_default_memory_pool().free_all_blocks()
        times["floor"] = sweep.bytes_moved / max(rates.values()) / 1e6
        cells = [
            case.layout,
            case.precision,
            f"{case.size['columns']:,} × {case.size['levels']}",
            *(f"{times[name] * 1000:,.1f}" for name in ("floor", "default", "cusparse", "tuned")),
            f"{times['floor'] / times['tuned']:.1%}",
            f"{times['cusparse'] / times['tuned']:.2f}×",
            f"{times['back_to_back'] * 1000:,.1f}",
            f"{times['floor'] / times['back_to_back']:.1%}",
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        rows.append({"file": sweep.cache.name, "config": sweep.best.config, "time_ms": times})
        if options.json:
            options.json.write_text(json.dumps({"copy_gb_per_s": rates, "cases": rows}, indent=1))


if __name__ == "__main__":
    main()
