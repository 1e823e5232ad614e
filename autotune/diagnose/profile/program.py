"""The program that a profiler watches: ``python -m autotune.diagnose.profile.program FILE``.

Its last launches are one run of the configuration. It has no gate, which would never open under a
profiler, and no checks: a worker has verified the same binary on the same data.
"""

import pickle
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compile.compiler import Binary
from autotune.devices.discovery import open_device
from autotune.measure.memory import Guarded
from autotune.measure.support import SupportKernels
from autotune.measure.timing import Timer
from autotune.measure.workspace import Job


@dataclass(frozen=True, kw_only=True)
class Order:
    """``nbytes`` sizes every array; those in ``contents`` have a value before the run."""

    spec: str
    support: Binary
    job: Job
    nbytes: Mapping[str, int]
    contents: Mapping[str, NDArray[Any]]


def run(order: Order) -> None:
    device = open_device(order.spec)
    support = SupportKernels(device, order.support)
    timer = Timer(support)
    arrays = {name: Guarded(support, nbytes, 0) for name, nbytes in order.nbytes.items()}
    kernels = device.load(order.job.binary)
    for name, symbol in order.job.binary.variables.items():
        address = device.locate(kernels[order.job.steps[0].kernel], symbol)[0]
        device.upload(address, order.contents[name])
    launches = [
        device.bind(
            kernels[step.kernel],
            step,
            [np.uint64(arrays[a].address) if isinstance(a, str) else a for a in step.arguments],
        )
        for step in order.job.steps
    ]
    for _ in range(2):  # The first run pays for loading the code and touching the pages.
        for name, content in order.contents.items():
            device.upload(arrays[name].address, content)
        timer.flush()
        for launch in launches:
            launch()
        device.synchronize()


if __name__ == "__main__":
    run(pickle.loads(Path(sys.argv[1]).read_bytes()))
