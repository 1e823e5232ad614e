"""Measuring the configurations that a strategy asks for, with compilation running ahead."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from itertools import islice, product
from statistics import median

import msgspec

from autotune.problem.config import Config, Value, config_key
from autotune.problem.plan import Plan, Planner
from autotune.problem.space import Space
from autotune.results.records import Failure, Notes
from autotune.results.store import Measurement, Store, rounded
from autotune.sweep.compile_pool import Compiled, CompilePool
from autotune.sweep.measure import stopping
from autotune.sweep.measure.bench import Job
from autotune.sweep.worker import OutOfTime, Worker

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
        self.best_ms = min((m.time_ms or math.inf for m in rig.candidates()), default=math.inf)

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
        for config, plan, compiled in self._compiled(wanted):
            group = self.reused if self._earlier_timing(config) else self.measured
            measurement = self._measure(config, plan, compiled)
            self._rig.store.add(measurement)
            self.changed = True
            self._count(group, measurement)
            self._on_change()
        return [stored[config_key(point)].time_ms for point in points]

    def _needs_measuring(self, point: Point) -> bool:
        stored = self._rig.store.measurements.get(config_key(point))
        if stored is None or (stored.notes.check != self._rig.check and not stored.notes.foreign):
            return True
        if failure := stored.notes.failure:
            patience_ms = 1000 * (self._rig.kernel_timeout_s or LEAST_TIMEOUT_S)
            hurried = (
                failure.kind == "timeout" and stored.verify_ms + stored.benchmark_ms < patience_ms
            )
            return self._retry_failed or hurried
        return False

    def _count(self, group: set[str], measurement: Measurement) -> None:
        group.add(config_key(measurement.config.values()))
        self.failed += measurement.time_ms is None
        self.best_ms = min(self.best_ms, measurement.time_ms or math.inf)

    def _left_s(self) -> float:
        left_s = self._rig.worker.deadline - time.monotonic()
        if left_s <= 0:
            raise OutOfTime
        return left_s

    def _compiled(self, points: Sequence[Point]) -> Iterator[tuple[Config, Plan, Compiled]]:
        """In the order in which they are ready, so that one slow compilation stalls nothing."""
        rig, waiting = self._rig, iter(points)
        ahead: list[tuple[Config, Plan, Future[Compiled]]] = []

        def top_up() -> None:
            for point in islice(waiting, _AHEAD_A_JOB * rig.pool.jobs - len(ahead)):
                config = rig.space.config(point)
                plan = rig.planner.plan(config)
                ahead.append((config, plan, rig.pool.submit(plan.unit)))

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
            config, plan, future = ahead.pop(ready)
            top_up()
            yield config, plan, future.result()

    def _neighbours(self, point: Point) -> Iterator[Point]:
        """Unmeasured configurations that differ in one parameter, the nearest values first."""
        lists = list(self._rig.space.parameters.values())
        places = [values.index(value) for values, value in zip(lists, point, strict=True)]
        for distance, i, sign in product(range(1, _GUESS_REACH + 1), range(len(point)), (1, -1)):
            if 0 <= (place := places[i] + sign * distance) < len(lists[i]):
                neighbour = (*point[:i], lists[i][place], *point[i + 1 :])
                if neighbour in self._valid and self._needs_measuring(neighbour):
                    yield neighbour

    def _measure(self, config: Config, plan: Plan, compiled: Compiled) -> Measurement:
        """Timings stored under another reference are kept: only their check is repeated."""
        rig = self._rig
        notes = Notes(plan=plan.digest, check=rig.check)
        if isinstance(compiled.outcome, Failure):
            notes = msgspec.structs.replace(notes, failure=compiled.outcome)
            return Measurement(config, notes, compile_ms=compiled.compile_ms)
        job = Job(compiled.outcome, plan.steps, plan.scratch_bytes)
        timeout_s = rig.timeout_s(self.best_ms)
        earlier = self._earlier_timing(config)

        started = time.perf_counter()
        verdict = rig.worker.verify(job, timeout_s)
        verified = time.perf_counter()
        failure, samples = verdict.failure, list(earlier.samples_ms) if earlier else []
        while not (failure or earlier) and (n := stopping.samples_wanted(samples, self.best_ms)):
            more = rig.worker.time(job, rig.timing, n, timeout_s)
            if isinstance(more, Failure):
                failure, samples = more, []
            else:
                samples += more
        dropped = 0 < len(samples) <= stopping.PROBE
        return Measurement(
            config,
            msgspec.structs.replace(
                notes, dropped=dropped, resources=verdict.resources, failure=failure
            ),
            time_ms=None if failure else rounded([median(samples)])[0],
            samples_ms=rounded(samples),
            compile_ms=earlier.compile_ms if earlier else compiled.compile_ms,
            verify_ms=(verified - started) * 1000,
            benchmark_ms=earlier.benchmark_ms
            if earlier
            else (time.perf_counter() - verified) * 1000,
        )

    def _earlier_timing(self, config: Config) -> Measurement | None:
        stored = self._rig.store.measurements.get(config_key(config.values()))
        return stored if stored and stored.samples_ms and not stored.notes.foreign else None
