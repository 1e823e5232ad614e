"""What stands beside one card, in a thread of the driver or in a Ray actor.

A station has its own worker and compilers. It is sent plans and arrays, and never opens a file of
the problem's or of results, so it needs no file system in common with the driver.
"""

import math
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from autotune.compile.compiler import CompilerInfo
from autotune.compile.pool import Compiled, CompilePool
from autotune.devices.device import DeviceInfo
from autotune.errors import AutotuneError
from autotune.measure import stopping
from autotune.measure.worker import CutShort, OutOfTime, Worker
from autotune.measure.workspace import Job
from autotune.problem.config import Config
from autotune.problem.plan import Plan
from autotune.problem.source import CompileUnit
from autotune.results.records import Failure
from autotune.results.store import Measurement
from autotune.sweep.task import Task, measure

# Results travel in batches of about this long, so that a message costs little beside them.
SLICE_S = 0.2
WARM_UP_S = 0.2
_CALIBRATION_TURNS = 3


@dataclass(frozen=True)
class Opened:
    """``gpu`` is equal for two workers on one physical GPU, and None for an emulator."""

    device: DeviceInfo
    compiler: CompilerInfo
    jobs: int
    gpu: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Batch:
    """``best_ms`` is the time to beat, as this card would measure it."""

    tasks: Sequence[Task]
    best_ms: float
    timeout_s: float
    left_s: float


@dataclass(frozen=True)
class Report:
    """``compiled`` counts all the binaries that the station has made so far.

    ``cut_short`` was still running when the time limit ended it.
    """

    measurements: list[Measurement]
    compiled: int
    cut_short: Config | None = None


class Station:
    _pool: CompilePool

    def __init__(self, spec: str, jobs: int) -> None:
        self._jobs = jobs
        self._worker = Worker(spec)
        self._ahead: list[tuple[Task, Future[Compiled]]] = []

    def call(self, method: str, *arguments: Any) -> object:
        """An exception is an answer like any other, so that no transport wraps it in its own."""
        try:
            return getattr(self, method)(*arguments)
        except Exception as error:
            error.add_note(traceback.format_exc())
            return error

    def open(self) -> Opened:
        device = self._worker.info
        self._pool = CompilePool(device.target, self._jobs)
        return Opened(device, self._pool.info, self._jobs, _physical_gpu(device))

    def assign(self, workload: tuple[Any, ...]) -> None:
        self._worker.assign(*workload)

    def on_worker(self, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        self._worker.deadline = math.inf
        return getattr(self._worker, method)(*arguments, **keywords)

    def ready(self) -> None:
        self._worker.ready()

    def start_compiling(self, unit: CompileUnit) -> None:
        self._pool.submit(unit)

    def compiled(self, unit: CompileUnit) -> Compiled:
        return self._pool.submit(unit).result()

    def calibrate(self, plan: Plan, timing: str, timeout_s: float) -> float | Failure:
        """A plan's median time, after its check and after the card has left its idle clocks."""
        self._worker.deadline = math.inf
        binary = self.compiled(plan.unit).outcome
        if isinstance(binary, Failure):
            return binary
        job = Job(binary, plan.steps, plan.scratch_bytes)
        if failure := self._worker.verify(job, timeout_s).failure:
            return failure
        warm_at, count = time.monotonic() + WARM_UP_S, 1
        turns: list[list[float]] = []
        while len(turns) < _CALIBRATION_TURNS:
            warm = time.monotonic() >= warm_at
            samples = self._worker.time(job, timing, count, timeout_s)
            if isinstance(samples, Failure):
                return samples
            turns += [samples] if warm else []
            count = max(1, min(stopping.USUAL, int(stopping.ENOUGH_MS / median(samples))))
        return median(sample for turn in turns for sample in turn)

    def advance(self, batch: Batch) -> Report:
        """Take on more tasks, and measure for one slice of time those that have compiled."""
        self._ahead += [(task, self._pool.submit(task.plan.unit)) for task in batch.tasks]
        now, best_ms = time.monotonic(), batch.best_ms
        self._worker.deadline = now + batch.left_s
        until = now + min(SLICE_S, batch.left_s)
        done: list[Measurement] = []
        with suppress(OutOfTime):
            while self._ahead and (left_s := until - time.monotonic()) > 0:
                ready = next((i for i, pair in enumerate(self._ahead) if pair[1].done()), None)
                if ready is None:
                    wait([future for _, future in self._ahead], left_s, FIRST_COMPLETED)
                    continue
                task, future = self._ahead.pop(ready)
                try:
                    result = measure(self._worker, task, future.result(), best_ms, batch.timeout_s)
                except CutShort:
                    return Report(done, self._pool.compiled, task.config)
                done.append(result)
                best_ms = min(best_ms, result.time_ms or math.inf)
        return Report(done, self._pool.compiled)

    def forget(self) -> None:
        """Drop the tasks that there was no time for."""
        self._ahead.clear()
        self._pool.cancel_waiting()

    def abort(self) -> None:
        """From another thread: make the call in progress end soon, whatever it waits for."""
        self._worker.abort()
        if hasattr(self, "_pool"):
            self._pool.close()

    def close(self) -> None:
        self._worker.close()
        if hasattr(self, "_pool"):
            self._pool.close()


def _physical_gpu(device: DeviceInfo) -> tuple[str, ...] | None:
    """Some AMD GPUs have no UUID. A boot ID names the machine, also from within a container."""
    if device.spec.startswith("cpu"):
        return None
    return Path("/proc/sys/kernel/random/boot_id").read_text(), device.pci_address, device.uuid


class CardLost(AutotuneError):
    """A station has gone, with whatever it held. No configuration is to blame."""
