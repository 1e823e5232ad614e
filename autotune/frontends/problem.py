"""A ``Problem`` as a tunable."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from autotune.compile.samples import samples_of
from autotune.devices.device import DeviceInfo
from autotune.errors import AutotuneError
from autotune.frontends.capacity import check_capacity
from autotune.measure.gpu_executor import GpuExecutor
from autotune.problem.arrays import make_workload
from autotune.problem.callbacks import call
from autotune.problem.case import Case
from autotune.problem.config import Config
from autotune.problem.definition import Problem
from autotune.problem.plan import spelt
from autotune.problem.planner import Planner
from autotune.problem.tunable import Identity
from autotune.problem.workload import Workload
from autotune.sweep.models import warn_if_emulated
from autotune.sweep.options import TuneOptions
from autotune.sweep.run import OpenSweep, open_sweep


class ProblemTunable(Planner):
    """A problem at one size on one device. A size that cannot fit is refused as it is made.

    ``request`` is ``problem.case`` with all its arguments but those that the device decides.
    """

    def __init__(self, problem: Problem, request: Callable[..., Case], device: DeviceInfo) -> None:
        case = request(limits=device.limits, small=device.emulated)
        for note in call("notes()", problem.notes, case) if problem.notes else ():
            warnings.warn(note, stacklevel=2)
        super().__init__(problem, case)
        check_capacity(self, device)
        check_capacity(self, device, self.space.default)

    def workload(self) -> Workload:
        return make_workload(self)

    def identity(self, default: Config) -> Identity:
        flags = self.problem.flags
        return Identity(
            name=self.problem.name,
            case=self.case,
            source=self.fixed_source.digest if self.fixed_source else None,
            flags=None if callable(flags) else flags,
            default_source=self.source(default).digest,
            default_flags=self.flags(default),
            arguments=list(self.arguments),
            scalars={n: spelt(a) for n, a in self.arguments.items() if isinstance(a, np.generic)},
            bytes_moved=self._count("bytes_moved"),
            flops=self._count("flops"),
            arithmetic=self.problem.arithmetic,
        )

    def _count(self, name: str) -> int | None:
        if (function := getattr(self.problem, name)) is None:
            return None
        value = call(f"{name}()", lambda: int(function(self.case)))
        if not 0 <= value < 2**63:
            raise AutotuneError(f"{name}() returned {value}, which is not a count.")
        return value


@contextmanager
def remeasuring(
    problem: Problem, request: Callable[..., Case], device: str, timing: str, folder: Path
) -> Iterator[OpenSweep]:
    """A sweep that is ready for ``remeasure``. Its workload holds the expected outputs."""
    options = TuneOptions(cache=folder, timing=timing, retry_failed=True)
    # With a second job, the pool would compile neighbours while the kernel is timed.
    with GpuExecutor(device, jobs=1) as executor:
        warn_if_emulated(executor.device, device)
        tunable = ProblemTunable(problem, request, executor.device)
        executor.choose_compiler(samples_of(tunable.space, tunable.plan))
        with open_sweep(tunable, executor, options, fetch=True) as opened:
            yield opened
