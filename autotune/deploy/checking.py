"""Running a configuration against its reference, before it serves where it was never measured."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from autotune.deploy.index import Query, ResultIndex
from autotune.deploy.summary import WRONG_KINDS
from autotune.deploy.targets import TargetDevice
from autotune.devices.device import DeviceInfo
from autotune.errors import AutotuneError
from autotune.files.atomic import write_file
from autotune.frontends.problem import ProblemTunable
from autotune.measure.gpu_executor import GpuExecutor
from autotune.measure.method import Method, Task
from autotune.measure.stopping import Turns
from autotune.paths import binaries_folder
from autotune.problem.config import Config, describe
from autotune.problem.planner import Planner
from autotune.problem.source import digest
from autotune.results.records import Failure
from autotune.sweep.default_output import load_workload


class Checker:
    """Checks at the problem's small size, with the structural dimensions that are asked for.

    That is on ``gpu`` where it has the target's architecture and can take a second process, and
    otherwise on the CPU emulator. A pass is remembered on disk. ``unchecked`` tells of those that
    could be run on neither, and that serve all the same.
    """

    def __init__(self, index: ResultIndex, gpu: Callable[[], DeviceInfo | None]) -> None:
        self.unchecked: list[str] = []
        self._index, self._gpu = index, gpu
        self._verdicts: dict[str, Failure | None] = {}

    def __call__(self, config: Config, query: Query, target: TargetDevice) -> Failure | None:
        """What shows the configuration to be wrong, if anything does."""
        planner = self._index.planner(self._index.usual(query, emulated=True), target.limits[0])
        gpu, spec = self._gpu(), f"cpu:{target.limits[0].warp_size}"
        if gpu and gpu.architecture == target.architecture and not gpu.exclusive:
            spec = gpu.spec
        where = (gpu.name, gpu.driver) if gpu and spec == gpu.spec else spec
        name = digest(planner.plan(config).digest, dict(planner.case.size), where)
        record = binaries_folder() / f"{name[:40]}.passed"
        if name not in self._verdicts and not record.exists():
            failure = _run(planner, config, spec)
            if not failure:
                with suppress(AutotuneError):
                    write_file(record, b"")
            elif failure.kind not in WRONG_KINDS and (where == spec or not failure.kind):
                reason = failure.message.partition("\n")[0]
                self.unchecked.append(f"({describe(config)}) could not be checked here: {reason}")
                failure = None
            self._verdicts[name] = failure
        return self._verdicts.get(name)


def _run(planner: Planner, config: Config, spec: str) -> Failure | None:
    """A failure with no kind is not the configuration's."""
    case, method = planner.case, Method(stopping=Turns(0))
    request = partial(
        planner.problem.case,
        size=case.size,
        precision=case.precision,
        layout=case.layout,
        files=case.files,
    )
    try:
        with GpuExecutor(spec, jobs=2) as executor, warnings.catch_warnings(action="ignore"):
            tunable = ProblemTunable(planner.problem, request, executor.device)
            load_workload(tunable, tunable.workload(), executor, method)
            task = Task(config, planner.plan(config), method)
            return executor.compare([task], math.inf)[0].notes.failure
    except AutotuneError as error:
        return Failure("", error.cause)
