"""The worker of a Kernel Tuner script. Only observers make it import Kernel Tuner."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from autotune.compile.compiler import Binary
from autotune.devices.device import DeviceInfo
from autotune.devices.discovery import kind_of
from autotune.measure.support import SupportKernels
from autotune.measure.worker_main import Service
from autotune.measure.workspace import Job
from autotune.problem.config import Config
from autotune.process import serve

if TYPE_CHECKING:
    from autotune.frontends.kernel_tuner.observers import Observers


class ScriptService(Service):
    _observers: "Observers"

    def open(self, spec: str) -> DeviceInfo:
        """``auto:N`` is that card of whichever vendor is here."""
        if spec.startswith("auto:"):
            kind = kind_of("auto")
            spec = spec.replace("auto", "cuda" if kind == "cpu" else kind)
        return super().open(spec)

    def enlist(self, support: Binary, parcel: bytes, paths: Sequence[str]) -> bool:
        """True if one of the observers takes over the check of the output."""
        from autotune.frontends.kernel_tuner.observers import Observers

        self._observers = Observers(SupportKernels(self._device, support), parcel, paths)
        return bool(self._observers.of_output)

    def fetch(self, names: Sequence[str]) -> list[NDArray[Any]]:
        """The arrays as the last run left them."""
        memory = self._workspace.memory
        arrays = [np.empty_like(memory.buffers[name].model) for name in names]
        for name, array in zip(names, arrays, strict=True):
            self._device.download(memory.live[name].address, array)
        return arrays

    def show(self, output: list[Any]) -> None:
        self._observers.show(output)

    def observe(
        self, job: Job, config: Config, timed: Mapping[str, Any]
    ) -> tuple[dict[str, Any], str]:
        usage = job.binary.usage.get(job.steps[0].kernel)
        work, restore = self._workspace.bind(job), self._workspace.memory.restore_in_place
        return self._observers.observe(work, restore, config, timed, usage and usage.registers)


if __name__ == "__main__":
    serve(ScriptService())
