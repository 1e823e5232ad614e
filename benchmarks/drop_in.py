"""The example Kernel Tuner scripts under both tuners. Needs an NVIDIA GPU.

    python -m benchmarks.drop_in

Each script's call of tune_kernel goes to this tuner and to stock Kernel Tuner, on its CuPy backend,
both with empty compile caches. The two winners are then timed again, in turns. A rate counts from
the first result to the last; start-up is all that comes before the first. Ours compiles
ahead during start-up, so it also shows how many binaries were ready by then.
"""

import argparse
import math
import os
import runpy
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest import mock

import autotune
from autotune.devices import host
from autotune.paths import binaries_folder
from autotune.problem.config import key_of
from autotune.results.store import Measurement

SCRIPTS = Path(__file__).parents[1] / "examples" / "kernel_tuner_scripts"
NAMES = ("convolution", "reduction", "in_place")
MOST_GAP = 0.03
LEAST_RATIO = 8.0
ROUNDS, SAMPLES_A_TURN = 15, 3


class Call(Exception):
    """Ends a script at its call of tune_kernel, with the arguments."""


@dataclass(frozen=True)
class Run:
    valid: set[tuple[Any, ...]]
    count: int
    winner: dict[str, Any]
    startup_s: float
    rate: float
    total_s: float
    ahead: int

    def __str__(self) -> str:
        return (
            f"{len(self.valid)} valid of {self.count}, {self.rate:.1f} a second, start-up "
            f"{self.startup_s:.1f} s, {self.total_s:.1f} s in all; winner {self.winner}"
        )


def call_of(name: str, small: bool) -> tuple[tuple[Any, ...], dict[str, Any]]:
    def stop(*arguments: Any, **options: Any) -> None:
        raise Call(arguments, options)

    script = str(SCRIPTS / f"{name}.py")
    argv = [script, "--small"] if small else [script]
    try:
        with mock.patch.object(autotune, "tune_kernel", stop), mock.patch.object(sys, "argv", argv):
            runpy.run_path(script)
    except Call as call:
        return call.args[0], call.args[1]
    raise SystemExit(f"{script} does not call tune_kernel.")


def run(tuner: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]) -> Run:
    from autotune.frontends.kernel_tuner.runner import ScriptRunner

    # Stock appends to the lists that it is given.
    copies = {k: list(v) if isinstance(v, list) else v for k, v in options.items()}
    # A final gives our finalists new timestamps, so note when each first had a result.
    firsts: dict[str, float] = {}
    add = ScriptRunner.add

    def noting(runner: ScriptRunner, measurement: Measurement) -> None:
        add(runner, measurement)
        firsts.setdefault(key_of(measurement.config), time.time())

    started = time.time()
    with mock.patch.object(ScriptRunner, "add", noting):
        results, env = tuner(*arguments, **copies, quiet=True)
    total_s = time.time() - started
    names = list(arguments[4])
    stamps = (datetime.fromisoformat(result["timestamp"]).timestamp() for result in results)
    ends = sorted(firsts.values() or stamps)
    binaries = binaries_folder().glob("*.binary")
    return Run(
        ahead=sum(started < file.stat().st_mtime < ends[0] for file in binaries),
        valid={tuple(r[name] for name in names) for r in results if "__error__" not in r},
        count=len(results),
        winner={name: env["best_config"][name] for name in names},
        startup_s=ends[0] - started,
        rate=(len(ends) - 1) / (ends[-1] - ends[0]),
        total_s=total_s,
    )


def stock(*arguments: Any, **options: Any) -> Any:
    import kernel_tuner
    from cupy.cuda import runtime

    properties = runtime.getDeviceProperties

    def with_whole_uuid(device: int) -> dict[str, Any]:
        """CuPy's copy is not reliably 16 bytes long, and stock then fails to start."""
        found = properties(device)
        return {**found, "uuid": found["uuid"][:16].ljust(16, b"\0")}

    with mock.patch.object(runtime, "getDeviceProperties", with_whole_uuid):
        return kernel_tuner.tune_kernel(*arguments, **options)


def in_turns(
    arguments: Sequence[Any], options: dict[str, Any], configs: Sequence[dict[str, Any]]
) -> dict[str, list[float]]:
    """Each configuration's median time in ms, by timing mode."""
    from autotune.frontends.kernel_tuner.answers import Answers
    from autotune.frontends.kernel_tuner.arrays import Arguments
    from autotune.frontends.kernel_tuner.checks import ScriptChecks
    from autotune.frontends.kernel_tuner.dispatch import device_spec
    from autotune.frontends.kernel_tuner.script import Script
    from autotune.frontends.kernel_tuner.shape import ScriptShape, block_names
    from autotune.frontends.kernel_tuner.source import ScriptKernel
    from autotune.measure.gpu_executor import GpuExecutor
    from autotune.measure.method import Method, Task
    from autotune.measure.stopping import Turns
    from autotune.problem.space import Space

    name, source, size, values, parameters = arguments
    x, y, z = (options.get(f"grid_div_{axis}") for axis in "xyz")
    names = block_names(options.get("block_size_names"), parameters)
    kernel = ScriptKernel(
        name=name,
        source=source,
        shape=ScriptShape(size, (x, y, z), names, options.get("smem_args")),
        defines=None,
        compiler_options=options.get("compiler_options"),
    )
    answers = Answers(Arguments(values, options.get("cmem_args")))
    turns, checks = Turns(ROUNDS, SAMPLES_A_TURN), ScriptChecks(answers, observers=False)
    times = {}
    with GpuExecutor(device_spec("CUDA", 0)) as executor:
        script = Script(kernel, answers, Space(parameters), executor.device)
        executor.load(script.workload())
        for mode in ("cold", "warm"):
            method = Method(timing=mode, stopping=turns, timeout_s=60, observer=checks)
            tasks = [Task(config, script.plan(config), method) for config in configs]
            measured = executor.compare(tasks, math.inf)
            if failures := [m.notes.failure for m in measured if m.notes.failure]:
                raise RuntimeError(f"A winner fails when it is timed again: {failures[0].message}")
            times[mode] = [m.time_ms for m in measured if m.time_ms]
    return times


def compare(name: str, small: bool, other: Callable[..., Any] = stock) -> bool:
    arguments, options = call_of(name, small)
    ours = run(autotune.tune_kernel, arguments, options)
    print(f"  ours:  {ours}; {ours.ahead} binaries were ready by the first result")
    theirs = run(other, arguments, options)
    print(f"  stock: {theirs}")
    same = ours.valid == theirs.valid and ours.count == theirs.count
    print(f"  the same valid set: {same}", *sorted(ours.valid ^ theirs.valid)[:10])
    ratio = ours.rate / theirs.rate
    print(f"  {ratio:.1f}× the rate; {theirs.total_s / ours.total_s:.1f}× with start-up")
    fast = name != "convolution" or ratio >= LEAST_RATIO
    if ours.winner == theirs.winner:
        print("  the same winner")
        return same and fast
    times = in_turns(arguments, options, [ours.winner, theirs.winner])
    for mode, (our_ms, their_ms) in times.items():
        gap = our_ms / their_ms - 1
        print(f"  winners again, {mode}: ours {our_ms:.4f} ms, stock's {their_ms:.4f} ({gap:+.1%})")
    close = times["cold"][0] <= (1 + MOST_GAP) * times["cold"][1]
    return same and close and fast


def energy(small: bool) -> bool:
    """NVML's and the register observer, on one configuration of the convolution."""
    from kernel_tuner.observers.nvml import NVMLObserver
    from kernel_tuner.observers.register import RegisterObserver

    (*arguments, parameters), options = call_of("convolution", small)
    one = {name: values[1:2] or values for name, values in parameters.items()}
    sensors = NVMLObserver(["nvml_energy", "nvml_power", "core_freq", "temperature"])
    options.update(observers=[sensors, RegisterObserver()], quiet=True)
    (result,), _ = autotune.tune_kernel(*arguments, one, **options)
    keys = ("time", "nvml_energy", "nvml_power", "core_freq", "temperature", "num_regs")
    print(" ", ", ".join(f"{key} {result[key]:.4g}" for key in keys))
    return all(result[key] > 0 for key in keys)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(NAMES)} and energy")
    parser.add_argument("--small", action="store_true", help="the scripts' small sizes")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    warnings.filterwarnings("ignore", module="kernel_tuner")

    failed = []
    with tempfile.TemporaryDirectory() as folder:
        for variable in ("AUTOTUNE_BINARY_CACHE", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"):
            os.environ[variable] = str(Path(folder, variable))
        os.environ.setdefault("AUTOTUNE_DEVICE", "cuda")
        started = time.perf_counter()
        import kernel_tuner  # noqa: F401 (both tuners pay for these, so they are reported apart)

        with suppress(ImportError):
            import cupy  # noqa: F401
        print(f"{host.cores()} cores; imports took {time.perf_counter() - started:.1f} s")
        for part in options.parts or [*NAMES, "energy"]:
            print(part)
            try:
                met = energy(options.small) if part == "energy" else compare(part, options.small)
            except Exception:
                traceback.print_exc(file=sys.stdout)
                met = False
            print(f"  {'met' if met else 'NOT MET'}, at {time.perf_counter() - started:.0f} s")
            failed += [] if met else [part]
    raise SystemExit(f"Not met: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
