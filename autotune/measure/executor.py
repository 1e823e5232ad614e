"""The interface between a sweep and the GPUs that measure for it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from autotune.compile.compiler import CompilerInfo
from autotune.devices.device import DeviceInfo
from autotune.measure.method import Task
from autotune.problem.plan import Plan
from autotune.problem.source import CompileUnit
from autotune.problem.workload import Workload
from autotune.results.records import Ceilings
from autotune.results.store import Measurement


@dataclass(frozen=True)
class GpuShare:
    """One GPU's part of a sweep. Its times were multiplied by ``scale``, if it was calibrated."""

    card: str
    measured: int
    scale: float | None


class Executor(Protocol):
    """Compiles and measures tasks on one model of device: on one GPU, or on many."""

    @property
    def device(self) -> DeviceInfo:
        """The GPU on which ``compare`` runs."""

    @property
    def compiler(self) -> CompilerInfo: ...

    @property
    def jobs(self) -> int:
        """How many compilations run at once."""

    @property
    def compiled(self) -> int:
        """How many binaries it has made that were not in the cache."""

    @property
    def room(self) -> int:
        """How many more tasks it wants now."""

    @property
    def shares(self) -> tuple[GpuShare, ...]:
        """One for each of many GPUs. A single GPU has none."""

    def choose_compiler(self, samples: Sequence[CompileUnit]) -> None:
        """Compile all that follows with nvcc or hipcc, if one of these needs it."""

    def extend(self, factory: Callable[[Any], object]) -> None:
        """Make ``factory(service)`` in every worker, for an observer to call."""

    def ask(self, method: str) -> Any:
        """Call a method of what ``extend`` made, in one worker."""

    def load(self, workload: Workload) -> None:
        """Put the arrays on the device, in the place of any earlier ones."""

    def prefetch(self, plans: Iterable[Plan]) -> None:
        """Let idle cores compile what may be wanted next, in the place of earlier such guesses."""

    def submit(self, tasks: Sequence[Task]) -> None: ...

    def collect(self, best_ms: float, left_s: float) -> list[Measurement]:
        """Measurements of submitted tasks, in any order: those that are ready within a second.

        ``best_ms`` is the time to beat. Raises OutOfTime when the ``left_s`` have passed.
        """

    def cancel(self) -> None:
        """Drop the tasks that there was no time for."""

    def compare(self, tasks: Sequence[Task], usual_ms: float) -> list[Measurement]:
        """Measure these on one GPU, taking turns. ``usual_ms`` is what the slowest should take."""

    def calibrate(self, tasks: Iterable[tuple[Task, float | None]]) -> tuple[Task, float] | None:
        """Put many GPUs on one scale, by the first task that runs and its stored time, if any.

        Gives that task and the time that results are scaled to. A single GPU gives None.
        """

    def ceilings(
        self, precision: str, timing: str, bytes_moved: int | None, plan: Plan
    ) -> Ceilings | None:
        """The arithmetic rate is that of the units that ``plan`` uses."""

    def copy_rate(self) -> float | None:
        """GB/s, or None with no room for the copy. The arrays leave the device for it."""
