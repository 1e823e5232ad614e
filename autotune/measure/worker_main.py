"""The process that holds a device. It imports nothing of Kernel Tuner's, so it restarts quickly."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autotune.compile.compiler import Binary
from autotune.devices.device import Device, DeviceInfo
from autotune.devices.discovery import describe_devices, open_device
from autotune.measure.ceiling import copy_rates, measure_ceilings
from autotune.measure.support import SupportKernels
from autotune.measure.timing import Timer
from autotune.measure.workspace import DeviceWorkspace, Job, Verdict
from autotune.problem.workload import Buffer
from autotune.process import serve
from autotune.results.records import Ceilings, Failure


class Service:
    _device: Device
    _support: SupportKernels
    _timer: Timer
    _workspace: DeviceWorkspace

    def devices(self) -> tuple[list[DeviceInfo], list[str]]:
        return describe_devices()

    def open(self, spec: str) -> DeviceInfo:
        self._device = open_device(spec)
        return self._device.info

    def load(
        self, support: Binary, buffers: Sequence[Buffer], scratch: Mapping[str, np.dtype[Any]]
    ) -> None:
        self._support = SupportKernels(self._device, support)
        self._timer = Timer(self._support)
        self._workspace = DeviceWorkspace(self._support, self._timer, buffers, scratch)

    def verify(self, job: Job) -> Verdict:
        return self._workspace.verify(job)

    def verify_again(self, job: Job) -> Failure | None:
        return self._workspace.verify(job, keep_scratch=True).failure

    def outputs(self) -> Mapping[str, np.ndarray[Any, Any]]:
        return self._workspace.memory.outputs()

    def time(self, job: Job, mode: str, count: int) -> list[float]:
        return self._workspace.time(job, mode, count)

    def ceilings(self, precision: str, mode: str, bytes_moved: int | None) -> Ceilings:
        return measure_ceilings(self._support, self._timer, precision, mode, bytes_moved)

    def copy_rate(self) -> float:
        """The last call: the case's arrays make room for the copy."""
        self._workspace.free()
        return max(copy_rates(self._support, self._timer).values())


if __name__ == "__main__":
    serve(Service())
