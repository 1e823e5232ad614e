"""What a sweep tells its caller, while it runs and when it ends."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from autotune.devices.device import DeviceInfo
from autotune.measure.executor import GpuShare
from autotune.problem.case import Case
from autotune.problem.config import Value
from autotune.results.bounds import Bound, bound_of
from autotune.results.records import Failure
from autotune.results.table import Results


@dataclass(frozen=True, kw_only=True)
class Progress:
    """``left_s`` is None until there is something to estimate it from."""

    device: DeviceInfo
    case: Case
    done: int
    total: int
    failed: int
    best_ms: float | None
    left_s: float | None


@dataclass(frozen=True, kw_only=True)
class Timed:
    """A configuration's median, and the interquartile range of its samples over that median."""

    config: Mapping[str, Value]
    time_ms: float
    spread: float


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """``best`` and ``default`` are from the final; each is None if it has no valid time.

    ``measured`` and ``reused`` add up to the configurations visited; ``failures`` are among them.
    ``compiled`` counts the binaries that were not in the cache. A sweep over many GPUs lists them
    in ``cards``; if they are of several models, ``others`` has the sweeps of all but the first.
    """

    cache: Path
    results: Results
    device: DeviceInfo
    case: Case
    best: Timed | None
    default: Timed | None
    strategy: str = ""
    priors: tuple[Results, ...] = ()
    measured: int
    reused: int
    failures: tuple[Failure, ...]
    space_size: int
    compiled: int
    bytes_moved: int | None
    copy_gb_per_s: float | None
    startup_s: float
    search_s: float
    final_s: float
    cards: tuple[GpuShare, ...] = ()
    others: tuple["Sweep", ...] = ()

    @property
    def failed(self) -> int:
        return len(self.failures)

    @property
    def gain(self) -> float | None:
        """How many times faster the winner is than the default."""
        return self.default.time_ms / self.best.time_ms if self.best and self.default else None

    @property
    def bound(self) -> Bound | None:
        """What binds the winner. None on the CPU device."""
        if self.best is None:
            return None
        rows = (
            row for row in self.results.ranking() if self.results.config(row) == self.best.config
        )
        return bound_of(self.results, next(rows))

    @property
    def gb_per_s(self) -> float | None:
        """The least bytes that the problem must move, over the winner's time."""
        return (
            self.bytes_moved / self.best.time_ms / 1e6 if self.best and self.bytes_moved else None
        )

    @property
    def share_of_copy_rate(self) -> float | None:
        return self.gb_per_s / self.copy_gb_per_s if self.gb_per_s and self.copy_gb_per_s else None
