"""One profile: verify and time a configuration as a sweep would, then hand it to the profiler."""

import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from autotune.compile.compiler import Binary
from autotune.compile.pool import CompilePool
from autotune.devices import host
from autotune.devices.device import DeviceInfo
from autotune.diagnose.profile import program
from autotune.diagnose.profile.nsight import Nsight
from autotune.diagnose.profile.profiler import Counters, Profiler
from autotune.diagnose.profile.rocprof import Rocprof
from autotune.errors import AutotuneError
from autotune.measure.stopping import USUAL
from autotune.measure.support import support_unit
from autotune.measure.worker import Worker
from autotune.measure.workspace import Job
from autotune.problem.case import Case
from autotune.problem.config import Config
from autotune.problem.definition import PathLike, Problem
from autotune.problem.plan import Plan, Planner
from autotune.problem.space import build_space, choose_config
from autotune.problem.workload import make_buffers
from autotune.results.bounds import Bound, Floors
from autotune.results.records import Failure, KernelResources
from autotune.sweep.capacity import check_capacity
from autotune.sweep.default_output import take_default_output
from autotune.sweep.evaluator import LEAST_TIMEOUT_S
from autotune.sweep.identity import least_work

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
    size: Mapping[str, int] | None = None,
    precision: str | None = None,
    layout: str | None = None,
    files: Mapping[str, PathLike] | None = None,
    kernel_timeout_s: float | None = None,
) -> Profile:
    """``config`` is the text of --config. Raises Unfit for a configuration that fails."""
    case = problem.case(size=size, precision=precision, layout=layout, files=files)
    timeout_s = kernel_timeout_s or LEAST_TIMEOUT_S
    with Worker(device or host.default_device()) as worker:
        info = worker.info
        if info.kind not in PROFILERS:
            raise AutotuneError(
                "A profile needs a GPU: the CPU device has no counters.",
                "Without one, autotune inspect shows registers, spills and occupancy.",
            )
        profiler = PROFILERS[info.kind]()
        planner = Planner(problem, replace(case, limits=info.limits))
        chosen = choose_config(planner, config)
        check_capacity(planner, info, chosen)
        plan = planner.plan(chosen)
        support, binary = _compile(info, plan)
        if isinstance(binary, Failure):
            raise Unfit(chosen, binary)

        job, buffers = Job(binary, plan.steps, plan.scratch_bytes), make_buffers(planner)
        scratch = planner.scratch_dtypes()
        if problem.reference is None:
            workload, space = (support, buffers, scratch), build_space(planner)
            with CompilePool(info.target, 1) as pool:
                taken = take_default_output(planner, space, pool, worker, workload, timeout_s)
            buffers = taken.buffers
        worker.assign(support, buffers, scratch)
        verdict = worker.verify(job, timeout_s)
        samples = verdict.failure or worker.time(job, "cold", USUAL, timeout_s)
        if isinstance(samples, Failure):
            raise Unfit(chosen, samples)
        bytes_moved, flops = least_work(planner)
        ceilings = worker.ceilings(case.precision, "cold", bytes_moved)
        rate = worker.copy_rate()

    # The worker is gone by now: a GPU in exclusive mode takes one process at a time.
    order = program.Order(
        spec=info.spec,
        support=support,
        job=job,
        nbytes={**{b.name: b.model.nbytes for b in buffers}, **plan.scratch_bytes},
        contents={b.name: b.initial for b in buffers if b.initial is not None},
    )
    return Profile(
        profiler=profiler.name,
        device=info,
        case=planner.case,
        config=chosen,
        time_ms=median(samples),
        floors=Floors(bytes_moved=bytes_moved, flops=flops, copy_gb_per_s=rate, ceilings=ceilings),
        resources=verdict.resources,
        counters=_last_run(profiler, _watch(profiler, order), job),
    )


def _compile(device: DeviceInfo, plan: Plan) -> tuple[Binary, Binary | Failure]:
    with CompilePool(device.target, 2) as pool:
        futures = [pool.submit(support_unit()), pool.submit(plan.unit)]
        support, binary = (future.result().outcome for future in futures)
    if isinstance(support, Failure):
        raise AutotuneError(
            f"{pool.info.name} cannot compile the tuner's own kernels: {support.message}"
        )
    return support, binary


def _watch(profiler: Profiler, order: program.Order) -> list[Counters]:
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
