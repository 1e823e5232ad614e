"""The process that holds a device. It imports nothing of Kernel Tuner's, so it restarts quickly."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autotune.devices.compiler import Binary
from autotune.devices.device import Device, DeviceInfo
from autotune.devices.discovery import describe_devices, open_device
from autotune.problem.workload import Buffer
from autotune.results.records import Ceilings, Failure
from autotune.sweep.measure.bench import Bench, Job, Verdict
from autotune.sweep.measure.ceiling import copy_rates, measure_ceilings
from autotune.sweep.measure.instruments import Instruments
from autotune.sweep.measure.timing import Timer
from autotune.sweep.process import serve


class Service:
    _device: Device
    _instruments: Instruments
    _timer: Timer
    _bench: Bench

    def devices(self) -> tuple[list[DeviceInfo], list[str]]:
        return describe_devices()

    def open(self, spec: str) -> DeviceInfo:
        self._device = open_device(spec)
        return self._device.info

    def load(
        self, instruments: Binary, buffers: Sequence[Buffer], scratch: Mapping[str, np.dtype[Any]]
    ) -> None:
        self._instruments = Instruments(self._device, instruments)
        self._timer = Timer(self._instruments)
        self._bench = Bench(self._instruments, self._timer, buffers, scratch)

    def verify(self, job: Job) -> Verdict:
        return self._bench.verify(job)

    def verify_again(self, job: Job) -> Failure | None:
        return self._bench.verify(job, keep_scratch=True).failure

    def outputs(self) -> Mapping[str, np.ndarray[Any, Any]]:
        return self._bench.memory.outputs()

    def time(self, job: Job, mode: str, count: int) -> list[float]:
        return self._bench.time(job, mode, count)

    def ceilings(self, precision: str, mode: str, bytes_moved: int | None) -> Ceilings:
        return measure_ceilings(self._instruments, self._timer, precision, mode, bytes_moved)

    def copy_rate(self) -> float:
        """The last call: the case's arrays make room for the copy."""
        self._bench.free()
        return max(copy_rates(self._instruments, self._timer).values())


if __name__ == "__main__":
    serve(Service())
