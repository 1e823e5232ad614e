"""A device with one case's arrays on it, ready to verify and time any configuration."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from cachetools import LRUCache

from autotune.compile.architectures import architecture_of
from autotune.compile.compiler import Binary
from autotune.compile.occupancy import occupancy
from autotune.devices.binding import bind, fill_variables
from autotune.devices.device import DeviceFault, Kernel, Work
from autotune.measure.memory import Memory
from autotune.measure.support import SupportKernels
from autotune.measure.timing import Timer
from autotune.measure.verification import Verifier
from autotune.problem.launch import ResolvedLaunch
from autotune.problem.workload import Workload
from autotune.results.records import Failure, KernelResources

_LOADED_BINARIES = 16


@dataclass(frozen=True)
class Job:
    """A compiled plan: all that a worker needs of a configuration."""

    binary: Binary
    steps: tuple[ResolvedLaunch, ...]
    scratch_bytes: Mapping[str, int]


@dataclass(frozen=True)
class Verdict:
    failure: Failure | None
    resources: tuple[KernelResources, ...] = ()


class DeviceWorkspace:
    def __init__(self, support: SupportKernels, timer: Timer, workload: Workload) -> None:
        self._device = support.device
        self._timer = timer
        self.memory = Memory(support, workload.buffers, workload.scratch, workload.unanswered)
        self.verifier = Verifier(support, self.memory)
        self._variables = {**{b.name: b.model for b in workload.buffers}, **workload.variables}
        self._kernels: LRUCache[bytes, Mapping[str, Kernel]] = LRUCache(_LOADED_BINARIES)

    def verify(self, job: Job, keep_scratch: bool = False) -> Verdict:
        resources = tuple(self._resources(step, job.binary) for step in job.steps)
        try:
            work = self.bind(job)
        except DeviceFault as fault:
            if fault.fatal:
                raise
            return Verdict(Failure(fault.kind, fault.message), resources)
        return Verdict(self.verifier.verify(work, keep_scratch), resources)

    def time(self, job: Job, mode: str, count: int) -> list[float]:
        measure = self._timer.cold if mode == "cold" else self._timer.warm
        return measure(self.bind(job), count, self.memory.restore_written)

    def bind(self, job: Job) -> Work:
        """A function that enqueues the job's launches. It holds until the next job is bound."""
        key = repr(job.binary.symbols).encode() + job.binary.image
        if key not in self._kernels:
            self._kernels[key] = self._device.load(job.binary)
        self.memory.fit_scratch(job.scratch_bytes)
        fill_variables(self._device, job.binary, self._kernels[key], self._variables)
        addresses = {name: array.address for name, array in self.memory.live.items()}
        launches = bind(self._device, self._kernels[key], job.steps, addresses)

        def work() -> None:
            for launch in launches:
                launch()

        return work

    def free(self) -> None:
        self.verifier.free()
        self.memory.free()

    def _resources(self, step: ResolvedLaunch, binary: Binary) -> KernelResources:
        usage, chip = binary.usage.get(step.kernel), architecture_of(self._device.info.target)
        if usage is None:
            return KernelResources(step.kernel, step.shared_bytes)
        resident = chip and occupancy(chip, usage, math.prod(step.block), step.shared_bytes)
        return KernelResources(
            name=step.kernel,
            shared_bytes=usage.shared_bytes + step.shared_bytes,
            registers=usage.registers,
            local_bytes=usage.local_bytes,
            spill_bytes=usage.spill_bytes,
            scalar_registers=usage.scalar_registers,
            occupancy=round(resident.fraction, 4) if resident else None,
        )
