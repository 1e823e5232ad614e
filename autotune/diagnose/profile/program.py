"""The program that a profiler watches: ``python -m autotune.diagnose.profile.program FILE``.

Its last launches are one run of the configuration. It has no gate, which would never open under a
profiler, and no checks: a worker has verified the same binary on the same data.
"""

import pickle
import sys
from dataclasses import dataclass
from pathlib import Path

from autotune.compile.compiler import Binary
from autotune.devices.discovery import open_device
from autotune.measure.support import SupportKernels
from autotune.measure.timing import Timer
from autotune.measure.workspace import DeviceWorkspace, Job
from autotune.problem.workload import Workload


@dataclass(frozen=True)
class ProfiledRun:
    spec: str
    support: Binary
    job: Job
    workload: Workload


def run(order: ProfiledRun) -> DeviceWorkspace:
    device = open_device(order.spec)
    support = SupportKernels(device, order.support)
    timer = Timer(support)
    workspace = DeviceWorkspace(support, timer, order.workload)
    work = workspace.bind(order.job)
    for _ in range(2):  # The first run pays for loading the code and touching the pages.
        workspace.memory.restore_written()
        timer.flush()
        work()
        device.synchronize()
    return workspace


if __name__ == "__main__":
    run(pickle.loads(Path(sys.argv[1]).read_bytes()))
