"""The entries of many runs as time series, and the last run compared with earlier ones."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from autotune.nightly.comparison import Comparison, compare_readings
from autotune.nightly.outputs import changed_outputs
from autotune.nightly.record import Entry, Record


@dataclass(frozen=True)
class Point:
    """One run's entry in a series. ``run`` is a place in the list of records."""

    run: int
    entry: Entry

    @property
    def value(self) -> float | None:
        """A kernel's time in ms, or a build's in seconds."""
        build, reading = self.entry.build, self.entry.reading
        return build.wall_s if build else reading.time_ms if reading else None


@dataclass
class Series:
    """One cell on one model of device, from run to run."""

    threshold_percent: float
    points: list[Point] = field(default_factory=list)

    @property
    def last(self) -> Point:
        return self.points[-1]

    @property
    def first(self) -> Point | None:
        """The earliest time before the last point."""
        return next((point for point in self.points[:-1] if point.value), None)

    def before(self, point: Point) -> Point | None:
        """What a point is held against: the latest earlier time, so a failed night hides nothing.

        Where only the fastest run since the last regression shows it to be slower, it is that one.
        """
        return self._yardsticks[point.run]

    def latest(self, point: Point) -> Point | None:
        return next((p for p in reversed(self.points) if p.run < point.run and p.value), None)

    @cached_property
    def _yardsticks(self) -> dict[int, Point | None]:
        def regressed(old: Point | None, new: Point, *verdicts: str) -> bool:
            return bool((found := self.compared(old, new)) and found.verdict in verdicts)

        yardsticks: dict[int, Point | None] = {}
        since: list[Point] = []
        for point in self.points:
            yardsticks[point.run] = latest = self.latest(point)
            fastest = min(since, key=lambda earlier: earlier.value or 0, default=None)
            if regressed(latest, point, "slower", "changed"):
                since = []
            elif fastest is not latest and regressed(fastest, point, "slower"):
                yardsticks[point.run], since = fastest, []
            since += [point] * bool(point.value)
        return yardsticks

    def compared(self, old: Point | None, new: Point) -> Comparison | None:
        """Compare two points. If their outputs differ, that is ``changed``."""
        if not (old and old.entry.reading and new.entry.reading):
            return None
        comparison = compare_readings(old.entry.reading, new.entry.reading, self.threshold_percent)
        if names := changed_outputs(old.entry.outputs, new.entry.outputs):
            warning = f"The output has changed: {', '.join(map(repr, names))}."
            return replace(comparison, verdict="changed", warnings=(warning, *comparison.warnings))
        return comparison

    def change(self, old: Point | None) -> float | None:
        """From an earlier point to the last."""
        return self.last.value / old.value - 1 if old and old.value and self.last.value else None

    def verdict(self, point: Point) -> str:
        """A point's verdict. A build is timed once, so it has none."""
        if point.entry.error:
            return "failed"
        if point.entry.build:
            return "built"
        comparison = self.compared(self.before(point), point)
        return comparison.verdict if comparison else "new"


@dataclass(frozen=True)
class Night:
    """A run and its history. ``records`` end with it; ``tonight`` has the series it added to."""

    records: Sequence[Record]
    tonight: Sequence[Series]
    dormant: Sequence[Series]
    notes: Sequence[str]

    @property
    def record(self) -> Record:
        return self.records[-1]

    @property
    def verdicts(self) -> list[str]:
        return [series.verdict(series.last) for series in self.tonight]

    @property
    def regression(self) -> bool:
        return not {"slower", "failed", "changed"}.isdisjoint(self.verdicts)


def night_of(records: Sequence[Record], notes: Sequence[str] = ()) -> Night:
    by_identity: dict[Hashable, Series] = {}
    latest: list[Series] = []
    for run, (record, identities) in enumerate(zip(records, _identities(records), strict=True)):
        latest = []
        for entry, identity in zip(record.entries, identities, strict=True):
            # A plan may reach one case twice, as by a size's name and by its numbers.
            while identity in by_identity and by_identity[identity].last.run == run:
                identity = (identity,)
            if identity not in by_identity:
                by_identity[identity] = Series(records[-1].threshold_percent)
            by_identity[identity].points.append(Point(run, entry))
            latest.append(by_identity[identity])
    dormant = [s for s in by_identity.values() if s.last.run < len(records) - 1]
    return Night(records, latest, dormant, notes)


def _identities(records: Sequence[Record]) -> Iterator[list[Hashable]]:
    """Assign entries to series.

    What was measured decides the series, so rewording a plan does not break one. A cell that failed
    before it measured anything joins the series that it last had, or else the first that it will
    have.
    """
    known: dict[bytes, Hashable] = {}
    for record in reversed(records):
        known |= {e.cell.key: _measured(e) for e in record.entries if e.reading}
    for record in records:
        known |= {e.cell.key: _measured(e) for e in record.entries if e.reading}
        yield [known.get(entry.cell.key, entry.cell.key) for entry in record.entries]


def _measured(entry: Entry) -> Hashable:
    cell, reading = entry.cell, entry.reading
    assert reading
    return reading.subject.key, reading.device, cell.device, cell.flags, cell.revision, cell.retune
