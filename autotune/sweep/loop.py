"""The one loop that joins a strategy, an executor and a store."""

import math
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Protocol

import msgspec

from autotune.measure.executor import Executor
from autotune.measure.method import Method, Task
from autotune.measure.stopping import Turns
from autotune.measure.worker import OutOfTime
from autotune.problem.config import Config, config_key, describe, key_of
from autotune.problem.plan import Plan
from autotune.problem.space import Point, Space
from autotune.results.store import Measurement, rounded


class MeasurementStore(Protocol):
    @property
    def measurements(self) -> Mapping[str, Measurement]:
        """By the keys of their configurations."""

    def add(self, measurement: Measurement) -> None: ...


class Loop:
    """Measures what a strategy asks for and the store lacks, and stores each result at once.

    ``measured`` and ``reused`` hold the keys of what was asked for. ``on_change`` is called after
    each result, and while there is none.
    """

    def __init__(
        self,
        space: Space,
        plan: Callable[[Config], Plan],
        executor: Executor,
        store: MeasurementStore,
        method: Method,
        retry_failed: bool = False,
    ) -> None:
        self.space, self.executor, self.store, self.method = space, executor, store, method
        self._plan, self._retry_failed = plan, retry_failed
        self.on_change: Callable[[], None] = lambda: None
        self.deadline = math.inf
        self.remedy_for_cut = "raise --time-limit, or lower --kernel-timeout"
        self.measured: set[str] = set()
        self.reused: set[str] = set()
        self.failed = 0
        self.changed = False
        self.best_ms = min(map(self._time_to_beat, self.ranking()), default=math.inf)

    def task(self, config: Config, method: Method | None = None) -> Task:
        return Task(config, self._plan(config), method or self.method)

    def ranking(self) -> list[Measurement]:
        """The valid stored measurements of today's space, fastest first."""
        stored = self.store.measurements.items()
        valid = (m for key, m in stored if m.time_ms and self.space.point_of(key))
        return sorted(valid, key=lambda m: m.time_ms or 0)

    def evaluate(self, points: Sequence[Point]) -> list[float | None]:
        """The times of points, each asked for once. Raises OutOfTime at the deadline."""
        if time.monotonic() >= self.deadline:
            raise OutOfTime
        stored, wanted = self.store.measurements, []
        for point in points:
            if self._needs_measuring(point):
                wanted.append(point)
            else:
                self._count(self.reused, stored[config_key(point)])
        self.on_change()
        try:
            self._measure(wanted)
        except OutOfTime as ending:
            self.executor.cancel()
            for config in ending.cut_off:
                self._name_the_cut(config)
            raise
        return [stored[config_key(point)].time_ms for point in points]

    def prefetch(self, points: Iterable[Point], count: int) -> None:
        """Start compiling the first few of these that will need measuring."""
        unmeasured = islice(filter(self._needs_measuring, points), max(0, count))
        self.executor.prefetch(self._plan(self.space.config(point)) for point in unmeasured)

    def _measure(self, points: Sequence[Point]) -> None:
        tasks, missing = map(self._task_for, points), len(points)
        if points:
            self.executor.submit(list(islice(tasks, self.executor.room)))
            # A strategy that asks for few at a time would leave cores idle.
            self.prefetch(self.space.neighbours(points[-1]), self.executor.jobs - len(points))
        while missing:
            for measurement in self.executor.collect(
                self.best_ms, self.deadline - time.monotonic()
            ):
                missing -= 1
                self._record(measurement)
                if missing:
                    self.on_change()
            self.on_change()
            self.executor.submit(list(islice(tasks, self.executor.room)))

    def _task_for(self, point: Point) -> Task:
        """One that was timed under another reference is only checked again."""
        only_check = replace(self.method, stopping=Turns(0))
        timed = self._earlier_timing(config_key(point))
        return self.task(self.space.config(point), only_check if timed else None)

    def _record(self, measurement: Measurement) -> None:
        if earlier := self._earlier_timing(key_of(measurement.config)):
            measurement = _with_timing_of(earlier, measurement, self.method)
        self.store.add(measurement)
        self.changed = True
        self._count(self.reused if earlier else self.measured, measurement)

    def _needs_measuring(self, point: Point) -> bool:
        stored = self.store.measurements.get(config_key(point))
        if stored is None:
            return True
        failure = stored.notes.failure
        # A foreign entry is taken on trust, unless another reference of ours has failed it.
        trusted = stored.notes.foreign and not (failure and stored.notes.check)
        if stored.notes.check != self.method.check and not trusted:
            return True
        if failure:
            waited_s = (stored.verify_ms + stored.benchmark_ms) / 1000
            hurried = failure.kind == "timeout" and waited_s < self.method.timeout_for()
            return self._retry_failed or hurried
        return False

    def _earlier_timing(self, key: str) -> Measurement | None:
        stored = self.store.measurements.get(key)
        return stored if stored and stored.samples_ms and not stored.notes.foreign else None

    def _count(self, group: set[str], measurement: Measurement) -> None:
        group.add(key_of(measurement.config))
        self.failed += measurement.time_ms is None
        self.best_ms = min(self.best_ms, self._time_to_beat(measurement))

    def _time_to_beat(self, measurement: Measurement) -> float:
        """Others are dropped for being behind it, so it must have passed today's reference."""
        verified = measurement.notes.check == self.method.check and not measurement.notes.foreign
        return measurement.time_ms if verified and measurement.time_ms else math.inf

    def _name_the_cut(self, config: Config) -> None:
        """An endless kernel could otherwise use up every piece of a sweep, and in silence."""
        message = (
            f"The time limit cut off ({describe(config)}), and resuming will try it again. If it "
            f"never ends, it is recorded only by a run with "
            f"{self.method.timeout_for(self.best_ms):g} s left for it: {self.remedy_for_cut}."
        )
        warnings.warn(message, stacklevel=2)


def _with_timing_of(earlier: Measurement, checked: Measurement, method: Method) -> Measurement:
    """The samples stay even after a failure, since the new reference may be the one at fault."""
    samples = earlier.samples_ms
    notes = msgspec.structs.replace(
        checked.notes,
        dropped=method.stopping.was_cut_short(samples),
        card=earlier.notes.card,
        scale=earlier.notes.scale,
    )
    time_ms = None if notes.failure else earlier.time_ms or rounded([method.statistic(samples)])[0]
    return replace(earlier, notes=notes, time_ms=time_ms, verify_ms=checked.verify_ms)
