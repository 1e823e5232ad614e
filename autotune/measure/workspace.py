"""A device with one case's arrays on it, ready to verify and time any configuration."""

import math
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compile.architectures import architecture_of
from autotune.compile.compiler import Binary
from autotune.compile.occupancy import occupancy
from autotune.devices.device import DeviceFault, Kernel, Work
from autotune.measure.memory import Memory
from autotune.measure.support import SupportKernels
from autotune.measure.timing import Timer
from autotune.measure.verification import Verifier
from autotune.problem.launch import ResolvedLaunch
from autotune.problem.workload import Buffer
from autotune.results.records import Failure, KernelResources

_LOADED_BINARIES = 16


@dataclass(frozen=True)
class Job:
    """A compiled plan: all that a worker needs of a configuration.

    ``constants`` hold the content of the binary's variables. One that they leave out gets the
    input of its name.
    """

    binary: Binary
    steps: tuple[ResolvedLaunch, ...]
    scratch_bytes: Mapping[str, int]
    constants: Mapping[str, NDArray[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Verdict:
    failure: Failure | None
    resources: tuple[KernelResources, ...] = ()


class DeviceWorkspace:
    def __init__(
        self,
        support: SupportKernels,
        timer: Timer,
        buffers: Sequence[Buffer],
        scratch: Mapping[str, np.dtype[Any]],
    ) -> None:
        self._device = support.device
        self._timer = timer
        self.memory = Memory(support, buffers, scratch)
        self._verifier = Verifier(support, self.memory)
        self._loaded: OrderedDict[bytes, Mapping[str, Kernel]] = OrderedDict()

    def verify(self, job: Job, keep_scratch: bool = False) -> Verdict:
        resources = tuple(self._resources(step, job.binary) for step in job.steps)
        try:
            work = self.bind(job)
        except DeviceFault as fault:
            if fault.fatal:
                raise
            return Verdict(Failure(fault.kind, fault.message), resources)
        return Verdict(self._verifier.verify(work, keep_scratch), resources)

    def time(self, job: Job, mode: str, count: int) -> list[float]:
        measure = self._timer.cold if mode == "cold" else self._timer.warm
        return measure(self.bind(job), count, self.memory.restore_in_place)

    def bind(self, job: Job) -> Work:
        """A function that enqueues the job's launches. It holds until the next job is bound."""
        kernels = self._kernels(job.binary)
        self.memory.fit_scratch(job.scratch_bytes)
        for name, symbol in job.binary.variables.items():
            array = (
                job.constants[name] if name in job.constants else self.memory.buffers[name].model
            )
            address, nbytes = self._device.locate(kernels[job.steps[0].kernel], symbol)
            if array.nbytes > nbytes:
                message = f"{name} has {nbytes:,} bytes, but is given {array.nbytes:,}"
                raise DeviceFault("launch_error", message)
            self._device.upload(address, array)
        launches = [
            self._device.bind(kernels[step.kernel], step, [*map(self._value, step.arguments)])
            for step in job.steps
        ]

        def work() -> None:
            for launch in launches:
                launch()

        return work

    def free(self) -> None:
        self._verifier.free()
        self.memory.free()

    def _value(self, argument: str | np.generic) -> np.generic:
        return (
            np.uint64(self.memory.live[argument].address) if isinstance(argument, str) else argument
        )

    def _kernels(self, binary: Binary) -> Mapping[str, Kernel]:
        key = repr(binary.symbols).encode() + binary.image
        if key not in self._loaded:
            self._loaded[key] = self._device.load(binary)
            if len(self._loaded) > _LOADED_BINARIES:
                self._loaded.popitem(last=False)
        self._loaded.move_to_end(key)
        return self._loaded[key]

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
