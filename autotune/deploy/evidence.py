"""Which sweeps speak for a device and a size, and in what order.

Current sweeps come before stale ones, and sound ones before trials. Then the nearest device counts,
then the same structural dimensions, such as the number of levels, and then the nearest size.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TypeAlias, TypeVar

import numpy as np

from autotune.deploy.choice import Match
from autotune.deploy.staleness import Staleness
from autotune.deploy.summary import SweepSummary
from autotune.deploy.targets import TargetDevice, meant_by, model_of
from autotune.problem.case import computed_in
from autotune.results.index import Size, distance, extents

Kind: TypeAlias = tuple[str | None, str | None]  # a precision and a layout
Key = TypeVar("Key")

# Devices are compared with each other only at sizes within this factor.
ALIKE = 2.0
# A trial has fewer configurations than this, and under half of its space.
TRIAL = 20
# Within this factor, a trial gives way to a sound sweep on its own GPU.
NEARBY = 8.0


@dataclass(frozen=True)
class Panel:
    """One sweep for each of some devices, at or near one measured size.

    The configurations of a ``carried`` panel are to be adapted to the case in hand.
    """

    match: Match
    sweeps: tuple[SweepSummary, ...]
    carried: bool


class Evidence:
    """A problem's sweeps, sorted once for each device, so that a choice among many stays quick."""

    def __init__(
        self,
        sweeps: Sequence[SweepSummary],
        structural: Sequence[str],
        staleness: Staleness,
        other_files: Callable[[SweepSummary], bool],
        with_problem: bool,
    ) -> None:
        self.sweeps, self.structural, self.staleness = sweeps, structural, staleness
        self.other_files, self.with_problem = other_files, with_problem
        self._ladders: dict[object, Ladder] = {}
        self._stale = 0

    def ladder(self, target: TargetDevice, kind: Kind) -> "Ladder":
        if self._stale != len(self.staleness.found):
            self._ladders, self._stale = {}, len(self.staleness.found)
        if (target, kind) not in self._ladders:
            self._ladders[target, kind] = Ladder(self, target, kind)
        return self._ladders[target, kind]

    def structure(self, size: Size) -> tuple[int, ...]:
        return tuple(size[name] for name in self.structural)


class Ladder:
    """The sweeps of one precision and layout, as they count for one device.

    For a mixed precision, those of float64 are carried over too.
    """

    def __init__(self, evidence: Evidence, target: TargetDevice, kind: Kind) -> None:
        self._evidence = evidence
        precision, layout = kind
        plain = precision and computed_in(precision)
        self.fitting = [
            e
            for e in evidence.sweeps
            if e.device.emulated == target.emulated and (e.serves(*kind) or e.serves(plain, layout))
        ]
        self.stale = [e for e in self.fitting if evidence.staleness.known(e)]
        own = meant_by(target, {e.device for e in self.fitting})
        here = (e for e in self.fitting if e.device in own and e.serves(*kind))
        self._here = _grouped(here, _size_of)
        belongs: dict[Match, Callable[[TargetDevice], bool]] = {
            "device": own.__contains__,
            "architecture": lambda device: device.architecture == target.architecture != "",
            "vendor": lambda device: device.vendor == target.vendor != "",
            "portable": lambda _: True,
        }
        tiers = _grouped(filter(lambda e: e.winner, self.fitting), self._tier)
        self._rungs = [
            (match, exact, _Rung(evidence, sweeps))
            for tier, match, exact in product(sorted(tiers), belongs, (True, False))
            if (
                sweeps := [
                    e for e in tiers[tier] if belongs[match](e.device) and e.serves(*kind) == exact
                ]
            )
        ]

    def here(self, size: Size) -> list[SweepSummary]:
        """The sweeps of this very device and size."""
        return self._here.get(tuple(size.values()), [])

    def panels(self, size: Size, usual: Size | None) -> Iterator[Panel]:
        """What is carried over goes by the ``usual`` size, and so is the same on every rank."""
        structure = self._evidence.structure
        for match, exact, rung in self._rungs:
            if exact and (same := rung.by_structure.get(structure(size))):
                yield from (Panel(match, same.around(at), False) for at in same.anchors(size))
            for at in () if usual is None else rung.anchors(usual):
                yield Panel(match, rung.by_structure[structure(at)].around(at), True)

    def _tier(self, sweep: SweepSummary) -> tuple[int, bool]:
        if self._evidence.staleness.known(sweep):
            return 2, False
        outdone = _is_trial(sweep) and any(_outdoes(other, sweep) for other in self._sound)
        return int(sweep.unplanned and self._evidence.with_problem), outdone

    @cached_property
    def _sound(self) -> list[SweepSummary]:
        stale = set(self.stale)
        return [e for e in self.fitting if e.winner and not _is_trial(e) and e not in stale]


class _Rung:
    """Sweeps that are equally good evidence, but for their sizes."""

    def __init__(self, evidence: Evidence, sweeps: Sequence[SweepSummary]) -> None:
        def preference(e: SweepSummary) -> tuple[object, ...]:
            checks = (e.checked_against == "nothing", e.checked_against == "default")
            doubts = (evidence.other_files(e), *checks, e.timing == "warm")
            return (*doubts, e.fitness, -e.measured, e.file)

        self._evidence, self._sweeps = evidence, sorted(sweeps, key=preference)

    def anchors(self, size: Size) -> Iterator[Size]:
        """The measured sizes, nearest first. Those on the given input files come before others."""
        for sweeps in self._by_files:
            yield from (sweep.size for sweep in sweeps.nearest(size))

    def around(self, anchor: Size) -> tuple[SweepSummary, ...]:
        nearest = (next(sweeps.nearest(anchor)) for sweeps in self._by_model)
        alike = (sweep for sweep in nearest if distance(anchor, sweep.size) <= ALIKE)
        return tuple(sorted(alike, key=lambda e: (e.size != anchor, e.device.name)))

    @cached_property
    def by_structure(self) -> dict[tuple[int, ...], "_Rung"]:
        groups = _grouped(self._sweeps, lambda e: self._evidence.structure(e.size))
        return {structure: _Rung(self._evidence, group) for structure, group in groups.items()}

    @cached_property
    def _by_files(self) -> list["_BySize"]:
        return [*map(_BySize, _grouped(self._sweeps, self._evidence.other_files).values())]

    @cached_property
    def _by_model(self) -> list["_BySize"]:
        return [*map(_BySize, _grouped(self._sweeps, lambda e: model_of(e.device.name)).values())]


class _BySize:
    """The first of some sweeps at each of their sizes."""

    def __init__(self, sweeps: Iterable[SweepSummary]) -> None:
        self._first = {size: group[0] for size, group in _grouped(sweeps, _size_of).items()}
        self._sweeps = [self._first[size] for size in sorted(self._first, reverse=True)]
        self._extents = np.array([[*extents(e.size).values()] for e in self._sweeps], float) + 1

    def nearest(self, size: Size) -> Iterator[SweepSummary]:
        """By ``distance``, after the very size itself. Of two equally near, the larger is first."""
        if same := self._first.get(tuple(size.values())):
            yield same
        distances = np.ones(len(self._sweeps))
        for theirs, ours in zip(self._extents.T, extents(size).values(), strict=True):
            distances *= np.maximum(theirs, float(ours) + 1) / np.minimum(theirs, float(ours) + 1)
        ordered = (self._sweeps[place] for place in np.argsort(distances, kind="stable"))
        yield from (sweep for sweep in ordered if sweep is not same)


def _is_trial(sweep: SweepSummary) -> bool:
    return sweep.measured < min(TRIAL, (sweep.space_size or 0) / 2)


def _outdoes(sound: SweepSummary, trial: SweepSummary) -> bool:
    """A trial that has tried the other's winner keeps its say. One configuration tells nothing."""
    if trial.efficiency(trial.point(sound.config(sound.winner))) is not None:
        return False
    if trial.measured > 1 and sound.device == trial.device:
        return distance(trial.size, sound.size) <= NEARBY
    return trial.measured == 1 or sound.device.vendor == trial.device.vendor


def _size_of(sweep: SweepSummary) -> tuple[int, ...]:
    return tuple(sweep.size.values())


def _grouped(
    sweeps: Iterable[SweepSummary], key: Callable[[SweepSummary], Key]
) -> dict[Key, list[SweepSummary]]:
    groups: dict[Key, list[SweepSummary]] = {}
    for sweep in sweeps:
        groups.setdefault(key(sweep), []).append(sweep)
    return groups
