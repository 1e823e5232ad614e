"""Takes the driver's orders for one GPU, in a thread of the driver or in a Ray actor.

An agent is sent plans and arrays. It never opens a file of the problem's or of results, so it needs
no file system in common with the driver.
"""

import math
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autotune.compile.compiler import CompilerInfo
from autotune.devices.device import DeviceInfo
from autotune.errors import AutotuneError
from autotune.measure.gpu_executor import GpuExecutor
from autotune.measure.method import Task
from autotune.measure.worker import OutOfTime
from autotune.problem.config import Config
from autotune.problem.source import CompileUnit
from autotune.results.store import Measurement

# Results travel in batches of about this long, so that a message costs little beside them.
SLICE_S = 0.2

MakeExecutor = Callable[[str, int], GpuExecutor]


class GpuLost(AutotuneError):
    """An agent has gone, with whatever it held. No configuration is to blame."""


@dataclass(frozen=True)
class Opened:
    """``physical`` is equal for two workers on one physical GPU, and None for an emulator."""

    device: DeviceInfo
    compiler: CompilerInfo
    jobs: int
    room: int
    physical: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Report:
    """``compiled`` counts all binaries so far. The time limit ended those in ``cut_off``."""

    measurements: list[Measurement]
    compiled: int
    cut_off: Sequence[Config] = ()


class Agent:
    """An order names one of its methods, or one of its executor's."""

    def __init__(self, executor: GpuExecutor) -> None:
        self.executor = executor
        self._held = 0

    def call(self, method: str, *arguments: Any) -> object:
        """An exception is an answer like any other, so that no transport wraps it in its own."""
        try:
            return getattr(self if hasattr(self, method) else self.executor, method)(*arguments)
        except Exception as error:
            error.add_note(traceback.format_exc())
            return error

    def open(self) -> Opened:
        own = self.executor
        return Opened(own.device, own.compiler, own.jobs, own.room, _physical_gpu(own.device))

    def settle_compiler(
        self, samples: Sequence[CompileUnit], wanted: CompilerInfo | None = None
    ) -> CompilerInfo:
        """``wanted`` is what another GPU of the sweep has chosen."""
        self.executor.choose_compiler(samples)
        if wanted and (own := self.executor.compiler) != wanted:
            raise AutotuneError(
                f"it has {own.name} {own.version} for this source, and the others "
                f"{wanted.name} {wanted.version}.",
                "Install the same compilers on every node.",
            )
        return self.executor.compiler

    def advance(self, tasks: Sequence[Task], best_ms: float, left_s: float) -> Report:
        """Take on more tasks, and measure for one slice of time those that have compiled."""
        self.executor.submit(tasks)
        self._held += len(tasks)
        started, done, cut_off = time.monotonic(), list[Measurement](), list[Config]()
        try:
            while len(done) < self._held and (spent_s := time.monotonic() - started) < SLICE_S:
                for measurement in self.executor.collect(best_ms, left_s - spent_s):
                    done.append(measurement)
                    best_ms = min(best_ms, measurement.time_ms or math.inf)
        except OutOfTime as ending:
            cut_off += ending.cut_off
        self._held -= len(done)
        return Report(done, self.executor.compiled, cut_off)

    def cancel(self) -> None:
        self._held = 0
        self.executor.cancel()


def _physical_gpu(device: DeviceInfo) -> tuple[str, ...] | None:
    """Some AMD GPUs have no UUID. A boot ID names the machine, also from within a container."""
    if device.spec.startswith("cpu"):
        return None
    return Path("/proc/sys/kernel/random/boot_id").read_text(), device.pci_address, device.uuid
