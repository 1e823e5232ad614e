"""The process that holds a device. It imports nothing of Kernel Tuner's, so it restarts quickly."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from autotune.compile.compiler import Binary
from autotune.devices.device import Device, DeviceInfo
from autotune.devices.discovery import describe_devices, kind_of, open_device
from autotune.measure.ceiling import copy_rates, measure_ceilings
from autotune.measure.support import SupportKernels
from autotune.measure.timing import Timer
from autotune.measure.workspace import DeviceWorkspace, Job, Verdict
from autotune.problem.workload import Workload
from autotune.process import serve
from autotune.results.records import Ceilings


class WorkerService:
    """What ``Worker`` calls."""

    device: Device
    support: SupportKernels
    workspace: DeviceWorkspace
    _timer: Timer | None = None

    def devices(self) -> tuple[list[DeviceInfo], list[str]]:
        return describe_devices()

    def open(self, spec: str) -> DeviceInfo:
        """``auto:N`` is that GPU of whichever vendor is here."""
        if spec.startswith("auto:"):
            spec = spec.replace("auto", kind_of("auto").replace("cpu", "cuda"))
        self.device = open_device(spec)
        return self.device.info

    def load(self, support: Binary, workload: Workload) -> None:
        self.unload()
        self.support = SupportKernels(self.device, support)
        self._timer = Timer(self.support)
        self.workspace = DeviceWorkspace(self.support, self._timer, workload)

    def unload(self) -> None:
        if self._timer:
            self.workspace.free()
            self._timer.free()
            del self.workspace, self.support, self._timer
            self.device.synchronize()

    def extend(self, factory: Callable[["WorkerService"], object]) -> None:
        self._extension = factory(self)

    def ask(self, method: str, *arguments: object) -> Any:
        return getattr(self._extension, method)(*arguments)

    def verify(self, job: Job, keep_scratch: bool) -> Verdict:
        return self.workspace.verify(job, keep_scratch)

    def adopt(self, job: Job, bits: str) -> None:
        self.workspace.verifier.adopt(self.workspace.bind(job), bits)

    def bits(self) -> str:
        return self.workspace.verifier.output_bits()

    def time(self, job: Job, timing: str, count: int) -> list[float]:
        return self.workspace.time(job, timing, count)

    def fetch(self, names: Sequence[str]) -> list[NDArray[Any]]:
        return [*map(self.workspace.memory.download, names)]

    def poisons(self, names: Sequence[str]) -> list[int | None]:
        return [*map(self.workspace.memory.poison_of, names)]

    def ceilings(
        self, precision: str, timing: str, bytes_moved: int | None, matrix: Binary | None
    ) -> Ceilings:
        assert self._timer
        return measure_ceilings(self.support, self._timer, precision, timing, bytes_moved, matrix)

    def copy_rate(self) -> float:
        """The workload's arrays make room for the copy."""
        assert self._timer
        self.workspace.free()
        return max(copy_rates(self.support, self._timer).values())


if __name__ == "__main__":
    serve(WorkerService())
