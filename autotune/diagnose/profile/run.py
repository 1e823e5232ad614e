"""One profile: verify and time a configuration as a sweep would, then hand it to the profiler."""

import math
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from autotune.compile.samples import samples_of
from autotune.devices import host
from autotune.devices.device import DeviceInfo
from autotune.diagnose.profile import program
from autotune.diagnose.profile.nsight import Nsight
from autotune.diagnose.profile.profiler import Counters, Profiler
from autotune.diagnose.profile.rocprof import Rocprof
from autotune.errors import AutotuneError
from autotune.frontends.problem import ProblemTunable
from autotune.measure.gpu_executor import GpuExecutor
from autotune.measure.method import Method, Task
from autotune.measure.stopping import USUAL, Turns
from autotune.measure.workspace import Job
from autotune.problem.case import Case
from autotune.problem.config import Config
from autotune.problem.definition import PathLike, Problem
from autotune.problem.parameters import choose_config
from autotune.process import close_parked
from autotune.results.bounds import Bound, Floors
from autotune.results.records import Failure, KernelResources
from autotune.sweep.default_output import load_workload

PROFILERS: dict[str, Callable[[], Profiler]] = {"cuda": Nsight, "hip": Rocprof}
_ORDER = "order.pickle"


class Unfit(Exception):
    """The configuration fails, so there is nothing worth profiling."""

    def __init__(self, config: Config, failure: Failure) -> None:
        super().__init__(config, failure)
        self.config = config
        self.failure = failure


@dataclass(frozen=True, kw_only=True)
class Profile:
    """``time_ms`` is cold, with no profiler. The two tuples have an item for each launch."""

    profiler: str
    device: DeviceInfo
    case: Case
    config: Config
    time_ms: float
    floors: Floors
    resources: tuple[KernelResources, ...]
    counters: tuple[Counters, ...]

    @property
    def bound(self) -> Bound | None:
        return self.floors.bound(self.time_ms, len(self.counters))

    @property
    def memory_bytes(self) -> float | None:
        moved = [launch.memory_bytes for launch in self.counters]
        return None if None in moved else sum(filter(None, moved))


def profile(
    problem: Problem,
    *,
    config: str | None = None,
    device: str | None = None,
    size: Mapping[str, int] | str | None = None,
    precision: str | None = None,
    layout: str | None = None,
    files: Mapping[str, PathLike] | None = None,
    kernel_timeout_s: float | None = None,
) -> Profile:
    """``config`` is the text of --config. Raises Unfit for a configuration that fails."""
    request = partial(problem.case, size=size, precision=precision, layout=layout, files=files)
    request()  # fail at once
    method = Method(stopping=Turns(1, USUAL), timeout_s=kernel_timeout_s)
    with GpuExecutor(device or host.default_device()) as executor:
        info = executor.device
        if info.kind not in PROFILERS:
            raise AutotuneError(
                "A profile needs a GPU: the CPU device has no counters.",
                "Without one, autotune inspect shows registers, spills and occupancy.",
            )
        profiler = PROFILERS[info.kind]()
        tunable = ProblemTunable(problem, request, info)
        chosen = choose_config(tunable.space, config)
        plan = tunable.plan(chosen)
        executor.choose_compiler(samples_of(tunable.space, tunable.plan))
        executor.prefetch([plan])
        space, workload = load_workload(tunable, tunable.workload(), executor, method)
        (run,) = executor.compare([Task(chosen, plan, method)], math.inf)
        if run.notes.failure:
            raise Unfit(chosen, run.notes.failure)
        facts = tunable.identity(space.default)
        floors = Floors(
            bytes_moved=facts.bytes_moved,
            flops=facts.flops,
            ceilings=executor.ceilings(facts.case.precision, "cold", facts.bytes_moved, plan),
            copy_gb_per_s=executor.copy_rate(),
        )
        job = Job(executor.binary(plan.unit), plan.steps, plan.scratch_bytes)
        order = program.ProfiledRun(info.spec, executor.binary(), job, workload)
    close_parked()  # The profiler wants the GPU to itself.
    return Profile(
        profiler=profiler.name,
        device=info,
        case=facts.case,
        config=chosen,
        time_ms=run.time_ms or 0,
        floors=floors,
        resources=run.notes.resources,
        counters=_last_run(profiler, _watch(profiler, order), job),
    )


def _watch(profiler: Profiler, order: program.ProfiledRun) -> list[Counters]:
    """No text of the user's is in the command: profilers expand %, @ and patterns in theirs."""
    try:
        with tempfile.TemporaryDirectory(prefix="autotune-") as name:
            with Path(name, _ORDER).open("wb") as file:
                pickle.dump(order, file, protocol=5)
            command = [sys.executable, "-P", "-m", program.__name__, _ORDER]
            return profiler.watch(command, Path(name))
    except OSError as error:
        raise AutotuneError(
            f"Cannot write the profiler's files: {error.strerror}.", "Make room, or set TMPDIR."
        ) from None


def _last_run(profiler: Profiler, seen: Sequence[Counters], job: Job) -> tuple[Counters, ...]:
    """Never another kernel's counters under this one's name."""
    last, wanted = seen[-len(job.steps) :], [step.kernel for step in job.steps]
    if len(last) < len(wanted) or not all(map(_same_kernel, wanted, (c.name for c in last))):
        raise AutotuneError(
            f"{profiler.name} saw {', '.join(launch.name for launch in last)} as the last "
            f"launches, not {', '.join(wanted)}.",
            "Check that no setting of the profiler's filters kernels.",
        )
    return tuple(replace(launch, name=name) for launch, name in zip(last, wanted, strict=True))


def _same_kernel(ours: str, theirs: str) -> bool:
    """Profilers spell namespaces, template arguments and parameters in their own ways."""
    return ours.partition("<")[0].rpartition(":")[2] in re.findall(r"\w+", theirs)
