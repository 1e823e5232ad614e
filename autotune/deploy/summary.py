"""The summary of a sweep or of a listed winner: all that choosing a configuration needs."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from autotune.deploy.targets import CPU, TargetDevice, identify
from autotune.errors import AutotuneError
from autotune.problem.config import Config, Value
from autotune.results.objective import TIME, Objective
from autotune.results.table import Results

Point: TypeAlias = tuple[Value, ...]

# Other tools' sizes have no names.
AXES = ("x", "y", "z")

# The failures that show a wrong result or a stray access, in our words and in T4's and KTT's.
WRONG_KINDS = frozenset(
    {"wrong_answer", "nan", "out_of_bounds", "input_modified", "illegal_address"}
    | {"correctness", "ValidationFailed"}
)


@dataclass(frozen=True)
class Entries:
    """``efficiency`` has each valid configuration's share of the winner's performance, best first.

    ``plans`` has the digest of what each was measured with.
    """

    efficiency: Mapping[Point, float]
    plans: Mapping[Point, str]
    failed: frozenset[Point] = frozenset()
    shared_bytes: Mapping[Point, int] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, eq=False)
class SweepSummary:
    """One problem at one size on one device. Its ``entries`` are read only when they are needed.

    ``precision`` and ``space_size`` are None, and ``source_hash`` is empty, where another tool
    wrote the file. ``fitness`` is the winner's, such that less is better; with nothing valid the
    ``winner`` is empty. ``wrong`` are the configurations that gave a wrong answer. ``unplanned``
    marks a winner that was listed without the digest of its plan.
    """

    file: str
    problem: str
    device: TargetDevice
    size: Mapping[str, int]
    names: tuple[str, ...]
    winner: Point
    fitness: float
    time_ms: float | None
    measured: int
    objective: Objective = TIME
    wrong: frozenset[Point] = frozenset()
    precision: str | None = None
    layout: str | None = None
    timing: str | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    file_hashes: Mapping[str, str] = field(default_factory=dict)
    source_hash: str = ""
    space_size: int | None = None
    default: Mapping[str, Value] | None = None
    restrictions: tuple[str, ...] = ()
    arithmetic: tuple[str, ...] | None = None
    warp_size: int = 0
    toolchain: str = ""
    checked_against: str | None = None
    unplanned: bool = False
    read: Any = None  # A function that gives the entries, and keeps them.

    @property
    def entries(self) -> Entries:
        read: Callable[[], Entries] = self.read
        return read()

    def config(self, point: Point) -> dict[str, Value]:
        return dict(zip(self.names, point, strict=True))

    def point(self, config: Config) -> Point:
        """A configuration's values in this sweep's order; empty if it has other parameters."""
        return tuple(config[n] for n in self.names) if config.keys() == set(self.names) else ()

    def serves(self, precision: str | None, layout: str | None) -> bool:
        """Whether it is of this precision and layout. Another tool's results are of any."""
        return self.foreign or (self.precision, self.layout) == (precision, layout)

    @property
    def foreign(self) -> bool:
        return self.precision is None

    def efficiency(self, point: Point) -> float | None:
        """0 for a configuration that failed or is outside the device's space; None if untried."""
        valid, failed = self.entries.efficiency, self.entries.failed
        whole = len(valid) + len(failed) >= (self.space_size or np.inf)
        return valid.get(point, 0.0 if point in failed or whole else None)


def summary_of(results: Results) -> SweepSummary:
    columns = [
        np.array(values, object)[places].tolist()
        for values, places in zip(results.parameters.values(), results.indices.T, strict=True)
    ]
    points: list[Point] = list(zip(*columns, strict=True))
    ranking = [row for row in results.ranking().tolist() if row not in results.excluded]
    fitness = results.settled_time_ms if results.score is None else results.fitness
    if (fitness[ranking] <= 0).any() or not np.isfinite(fitness[ranking]).all():
        raise AutotuneError(
            f"{results.path or results.device} has values of {results.objective.name} that are "
            "not positive, so it has no efficiencies.",
            "Choose another with --objective.",
        )
    best = float(fitness[ranking[0]]) if ranking else np.inf
    # A lucky first timing does not lift a configuration above one that is ranked before it.
    shares = np.minimum.accumulate(best / fitness[ranking]).tolist()
    time_ms = float(results.settled_time_ms[ranking[0]]) if ranking else np.nan
    facts = results.provenance
    whole = [n for n in results.size if isinstance(n, int)]
    unnamed = dict(zip(AXES, whole, strict=False)) if len(whole) == len(results.size) else {}
    vendor = CPU if results.emulated else results.vendor
    entries = Entries(
        efficiency=dict(zip((points[row] for row in ranking), shares, strict=True)),
        plans={points[row]: plan for row, plan in results.plans.items()},
        failed=frozenset(points[row] for row in results.failures if row not in results.excluded),
        shared_bytes={
            points[row]: max(kernel.shared_bytes for kernel in kernels)
            for row, kernels in results.resources.items()
        },
    )
    summary = SweepSummary(
        file=results.path.name if results.path else "",
        problem=results.problem,
        device=identify(results.device, facts.device.architecture if facts else "", vendor=vendor),
        size=checked_size(facts.size if facts else unnamed, results.path or results.device),
        names=tuple(results.parameters),
        winner=next(iter(entries.efficiency), ()),
        fitness=best,
        time_ms=time_ms if np.isfinite(time_ms) else None,
        measured=len(results) - len(results.excluded),
        objective=results.objective,
        wrong=frozenset(
            points[row] for row, f in results.failures.items() if f.kind in WRONG_KINDS
        ),
        checked_against=results.checked_against,
        read=lambda: entries,
    )
    if not facts:
        return summary
    driver = f", driver {facts.device.driver}" if facts.device.driver else ""
    return replace(
        summary,
        problem=facts.problem,
        precision=facts.precision,
        layout=facts.layout,
        timing=facts.timing.mode,
        files={name: file.name for name, file in facts.files.items()},
        file_hashes={name: file.sha256 for name, file in facts.files.items()},
        source_hash=facts.source_hash,
        space_size=facts.space_size,
        default=facts.default,
        restrictions=facts.restrictions,
        arithmetic=facts.arithmetic if isinstance(facts.arithmetic, tuple) else None,
        warp_size=facts.device.warp_size,
        toolchain=f"{facts.compiler.name} {facts.compiler.version}{driver}",
    )


def checked_size(size: Mapping[str, int], origin: str | os.PathLike[str]) -> Mapping[str, int]:
    if not all(0 <= value < 2**63 for value in size.values()):
        raise AutotuneError(f"{origin} has a size that is negative or too large.")
    return size
