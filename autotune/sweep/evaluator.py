"""Measuring the configurations that a strategy asks for, with compilation running ahead."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from itertools import islice, product

from autotune.compile.pool import Compiled, CompilePool
from autotune.measure.worker import CutShort, OutOfTime, Worker
from autotune.problem.config import Config, Value, config_key, describe
from autotune.problem.plan import Planner
from autotune.problem.space import Space
from autotune.results.store import Measurement, Store
from autotune.sweep.task import Task, measure

Point = tuple[Value, ...]

LEAST_TIMEOUT_S = 10.0
TIMEOUT_FACTOR = 100
_AHEAD_A_JOB = 8
_GUESS_REACH = 16
_TICK_S = 1.0


@dataclass(frozen=True, kw_only=True)
class Rig:
    """The parts of a running sweep. ``check`` digests the reference and its tolerances."""

    planner: Planner
    space: Space
    pool: CompilePool
    worker: Worker
    store: Store
    check: str
    timing: str
    kernel_timeout_s: float | None

    def timeout_s(self, best_ms: float) -> float:
        """How long one run may take before it counts as endless."""
        scaled_s = TIMEOUT_FACTOR * best_ms / 1000 if math.isfinite(best_ms) else 0
        return self.kernel_timeout_s or max(LEAST_TIMEOUT_S, scaled_s)

    def candidates(self) -> list[Measurement]:
        """The valid stored measurements of today's space, fastest first."""
        stored = (self.store.measurements.get(config_key(point)) for point in self.space.points)
        return sorted((m for m in stored if m and m.time_ms), key=lambda m: m.time_ms or 0)


class Evaluator:
    def __init__(self, rig: Rig, retry_failed: bool, on_change: Callable[[], None]) -> None:
        self._rig = rig
        self._retry_failed = retry_failed
        self._on_change = on_change
        self._valid = set(rig.space.points)
        self.measured: set[str] = set()
        self.reused: set[str] = set()
        self.failed = 0
        self.changed = False
        self.best_ms = min(map(self._time_to_beat, rig.candidates()), default=math.inf)

    def evaluate(self, points: Sequence[Point]) -> list[float | None]:
        """Each point is asked for once. Raises OutOfTime when the worker's deadline has passed."""
        stored = self._rig.store.measurements
        self._left_s()
        wanted = []
        for point in points:
            if self._needs_measuring(point):
                wanted.append(point)
            else:
                self._count(self.reused, stored[config_key(point)])
        self._on_change()
        for measurement in self._measured(wanted):
            group = self.reused if self._earlier_timing(measurement.config) else self.measured
            self._rig.store.add(measurement)
            self.changed = True
            self._count(group, measurement)
            self._on_change()
        return [stored[config_key(point)].time_ms for point in points]

    def _needs_measuring(self, point: Point) -> bool:
        stored = self._rig.store.measurements.get(config_key(point))
        if stored is None:
            return True
        failure = stored.notes.failure
        # A foreign entry is taken on trust, unless another reference of ours has failed it.
        trusted = stored.notes.foreign and not (failure and stored.notes.check)
        if stored.notes.check != self._rig.check and not trusted:
            return True
        if failure:
            patience_ms = 1000 * (self._rig.kernel_timeout_s or LEAST_TIMEOUT_S)
            hurried = (
                failure.kind == "timeout" and stored.verify_ms + stored.benchmark_ms < patience_ms
            )
            return self._retry_failed or hurried
        return False

    def _count(self, group: set[str], measurement: Measurement) -> None:
        group.add(config_key(measurement.config.values()))
        self.failed += measurement.time_ms is None
        self.best_ms = min(self.best_ms, self._time_to_beat(measurement))

    def _time_to_beat(self, measurement: Measurement) -> float:
        """Others are dropped for being behind it, so it must have passed today's reference."""
        verified = measurement.notes.check == self._rig.check and not measurement.notes.foreign
        return measurement.time_ms if verified and measurement.time_ms else math.inf

    def _left_s(self) -> float:
        left_s = self._rig.worker.deadline - time.monotonic()
        if left_s <= 0:
            raise OutOfTime
        return left_s

    def _measured(self, points: Sequence[Point]) -> Iterator[Measurement]:
        """In the order in which they are ready, so that one slow compilation stalls nothing."""
        rig, waiting = self._rig, iter(points)
        ahead: list[tuple[Task, Future[Compiled]]] = []

        def top_up() -> None:
            for point in islice(waiting, _AHEAD_A_JOB * rig.pool.jobs - len(ahead)):
                task = self._task(point)
                ahead.append((task, rig.pool.submit(task.plan.unit)))

        top_up()
        if points:
            # A strategy that asks for few at a time would leave cores idle.
            guesses = islice(self._neighbours(points[-1]), max(0, rig.pool.jobs - len(points)))
            rig.pool.guess(rig.planner.plan(rig.space.config(point)).unit for point in guesses)
        while ahead:
            timeout_s = min(self._left_s(), _TICK_S)
            ready = next((i for i, (*_, future) in enumerate(ahead) if future.done()), None)
            if ready is None:
                wait([future for *_, future in ahead], timeout_s, FIRST_COMPLETED)
                self._on_change()
                continue
            task, future = ahead.pop(ready)
            top_up()
            timeout_s = rig.timeout_s(self.best_ms)
            try:
                yield measure(rig.worker, task, future.result(), self.best_ms, timeout_s)
            except CutShort:
                self._name_the_cut(task.config)
                raise

    def _name_the_cut(self, config: Config) -> None:
        """An endless kernel could otherwise use up every piece of a sweep, and in silence."""
        message = (
            f"The time limit cut off ({describe(config)}), and resuming will try it again. If it "
            f"never ends, it is recorded only by a run with {self._rig.timeout_s(self.best_ms):g} "
            "s left for it: raise --time-limit, or lower --kernel-timeout."
        )
        warnings.warn(message, stacklevel=2)

    def _neighbours(self, point: Point) -> Iterator[Point]:
        """Unmeasured configurations that differ in one parameter, the nearest values first."""
        lists = list(self._rig.space.parameters.values())
        places = [values.index(value) for values, value in zip(lists, point, strict=True)]
        for distance, i, sign in product(range(1, _GUESS_REACH + 1), range(len(point)), (1, -1)):
            if 0 <= (place := places[i] + sign * distance) < len(lists[i]):
                neighbour = (*point[:i], lists[i][place], *point[i + 1 :])
                if neighbour in self._valid and self._needs_measuring(neighbour):
                    yield neighbour

    def _task(self, point: Point) -> Task:
        rig, config = self._rig, self._rig.space.config(point)
        plan = rig.planner.plan(config)
        return Task(config, plan, rig.check, rig.timing, self._earlier_timing(config))

    def _earlier_timing(self, config: Config) -> Measurement | None:
        stored = self._rig.store.measurements.get(config_key(config.values()))
        return stored if stored and stored.samples_ms and not stored.notes.foreign else None
