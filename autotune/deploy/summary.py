"""Summaries of stored sweeps and listed winners: all that choosing a configuration needs."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, TypeAlias

import msgspec
import numpy as np

from autotune.deploy.targets import CPU, TargetDevice, identify
from autotune.errors import AutotuneError
from autotune.paths import bundled, results_folder
from autotune.problem.config import Config, Value
from autotune.results.index import may_hold
from autotune.results.json_file import NotResultsError, read_json
from autotune.results.load import Source, load, scan
from autotune.results.objective import TIME, Direction, Objective
from autotune.results.records import Provenance
from autotune.results.table import Results

Point: TypeAlias = tuple[Value, ...]

WINNERS_FORMAT = 1
# Other tools' sizes have no names.
AXES = ("x", "y", "z")
# The depth of a column decides which algorithm wins, so results never carry over to another.
EXACT = "levels"

# The failures that show a wrong result or a stray access, in our words and in T4's and KTT's.
WRONG_KINDS = frozenset(
    {"wrong_answer", "nan", "out_of_bounds", "input_modified", "illegal_address"}
    | {"correctness", "ValidationFailed"}
)


@dataclass(frozen=True, kw_only=True, eq=False)
class SweepSummary:
    """One problem at one size on one device: a sweep, or only its winner.

    ``efficiency`` has each valid configuration's share of the winner's performance, best first.
    ``precision`` and ``space_size`` are None, and ``source_hash`` is empty, where another tool
    wrote the file. ``fitness`` is the winner's, such that less is better. ``wrong`` are the
    configurations that gave a wrong answer. ``plans`` has the digest of what each was measured
    with. ``provenance`` is the header of a sweep of ours; a listed winner has none.
    """

    file: str
    problem: str
    device: TargetDevice
    size: Mapping[str, int]
    names: tuple[str, ...]
    efficiency: Mapping[Point, float]
    fitness: float
    time_ms: float | None
    measured: int
    objective: Objective = TIME
    failed: frozenset[Point] = frozenset()
    wrong: frozenset[Point] = frozenset()
    plans: Mapping[Point, str] = field(default_factory=dict)
    shared_bytes: Mapping[Point, int] = field(default_factory=dict)
    precision: str | None = None
    layout: str | None = None
    timing: str | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    source_hash: str = ""
    space_size: int | None = None
    default: Mapping[str, Value] | None = None
    provenance: Provenance | None = None
    checked_against: str | None = None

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

    @property
    def unplanned(self) -> bool:
        """Whether it is a winner that was listed without the digest of its plan."""
        return not (self.foreign or self.provenance or self.plans)

    @property
    def exhaustive(self) -> bool:
        """Whether a configuration that it lacks is known to be outside the device's space."""
        return len(self.efficiency) + len(self.failed) >= (self.space_size or np.inf)


class _Winner(msgspec.Struct):
    problem: str
    device: str
    architecture: str
    precision: str
    layout: str | None
    size: dict[str, int]
    timing: str
    config: dict[str, Value]
    time_ms: Annotated[float, msgspec.Meta(gt=0)]
    configurations_measured: int
    space_size: int
    source_hash: str
    plan: str = ""
    checked_against: str | None = None


class _Winners(msgspec.Struct):
    format: int
    winners: list[_Winner]


def read_summaries(
    sources: Iterable[Source],
    notes: list[str],
    objective: str | None = None,
    direction: Direction | None = None,
) -> list[SweepSummary]:
    """Summarise files and folders. A bad file is an error if named, and a note in a folder."""
    found: list[SweepSummary] = []
    for source in sources:
        if isinstance(source, Results):
            found.append(_of_results(source))
        elif Path(source).is_dir():
            found += _readable(scan(Path(source)), notes, objective, direction)
        else:
            found += _of_file(Path(source), objective, direction)
    return found


def stored_summaries(problem: str, precision: str | None, notes: list[str]) -> list[SweepSummary]:
    """Summarise the user's own sweeps of a problem, and the shipped winners."""
    files = [file for file in scan(results_folder()) if may_hold(file, problem, precision)]
    files.append(bundled("cache") / "winners.json")
    return [e for e in _readable(files, notes) if e.problem == problem and not e.foreign]


def _readable(
    files: Iterable[Path],
    notes: list[str],
    objective: str | None = None,
    direction: Direction | None = None,
) -> Iterator[SweepSummary]:
    for file in files:
        try:
            yield from _of_file(file, objective, direction)
        except AutotuneError as error:
            notes.append(f"Passed over: {error.cause}")


def _of_file(file: Path, objective: str | None, direction: Direction | None) -> list[SweepSummary]:
    try:
        return [_of_results(load(file, objective=objective, direction=direction))]
    except NotResultsError:
        content = read_json(file).content
        if "winners" not in content:
            raise
    try:
        listed = msgspec.convert(content, _Winners)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise AutotuneError(f"{file} is a damaged list of winners: {error}.") from None
    if listed.format > WINNERS_FORMAT:
        raise AutotuneError(
            f"{file} has format version {listed.format}; this release reads {WINNERS_FORMAT}.",
            "Upgrade portable-autotune.",
        )
    return [_of_winner(winner, file) for winner in listed.winners]


def _of_winner(winner: _Winner, file: Path) -> SweepSummary:
    point = tuple(winner.config.values())
    return SweepSummary(
        file=file.name,
        problem=winner.problem,
        device=identify(winner.device, winner.architecture),
        size=_checked_size(winner.size, file),
        names=tuple(winner.config),
        efficiency={point: 1.0},
        plans={point: winner.plan} if winner.plan else {},
        checked_against=winner.checked_against,
        fitness=winner.time_ms,
        time_ms=winner.time_ms,
        measured=winner.configurations_measured,
        precision=winner.precision,
        layout=winner.layout,
        timing=winner.timing,
        source_hash=winner.source_hash,
        space_size=winner.space_size,
    )


def _of_results(results: Results) -> SweepSummary:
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
    return SweepSummary(
        file=results.path.name if results.path else "",
        problem=facts.problem if facts else results.problem,
        device=identify(results.device, facts.device.architecture if facts else "", vendor=vendor),
        size=_checked_size(facts.size if facts else unnamed, results.path or results.device),
        names=tuple(results.parameters),
        efficiency=dict(zip((points[row] for row in ranking), shares, strict=True)),
        fitness=best,
        time_ms=time_ms if np.isfinite(time_ms) else None,
        measured=len(results) - len(results.excluded),
        objective=results.objective,
        failed=frozenset(points[row] for row in results.failures if row not in results.excluded),
        wrong=frozenset(
            points[row] for row, f in results.failures.items() if f.kind in WRONG_KINDS
        ),
        plans={points[row]: plan for row, plan in results.plans.items()},
        shared_bytes={
            points[row]: max(kernel.shared_bytes for kernel in kernels)
            for row, kernels in results.resources.items()
        },
        precision=facts.precision if facts else None,
        layout=facts.layout if facts else None,
        timing=facts.timing.mode if facts else None,
        files={name: file.name for name, file in facts.files.items()} if facts else {},
        source_hash=facts.source_hash if facts else "",
        space_size=facts.space_size if facts else None,
        default=facts.default if facts else None,
        provenance=facts,
        checked_against=results.checked_against,
    )


def _checked_size(size: Mapping[str, int], origin: str | os.PathLike[str]) -> Mapping[str, int]:
    if not all(0 <= value < 2**63 for value in size.values()):
        raise AutotuneError(f"{origin} has a size that is negative or too large.")
    return size
