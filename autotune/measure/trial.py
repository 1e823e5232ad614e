"""The one measuring loop: check each configuration, time them in turns, and check each again."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

from autotune.compile.pool import Compiled
from autotune.measure.method import Task
from autotune.measure.worker import KernelFault, Worker
from autotune.measure.workspace import Job
from autotune.results.records import EntryMetadata, Failure, KernelResources
from autotune.results.store import Measurement, rounded


def measure(
    worker: Worker,
    entries: Sequence[tuple[Task, Compiled]],
    best_ms: float,
    deadline: float = math.inf,
) -> list[Measurement]:
    """Taking turns gives all entries the same clocks and temperature. Usually there is just one.

    ``best_ms`` decides how many samples are worth taking, and when a run counts as endless.
    """
    trials = [_Trial(worker, *entry, best_ms, deadline) for entry in entries]
    for trial in trials:
        trial.attempt(trial.begin)
    for turn in count():
        if not (waiting := [trial for trial in trials if trial.samples_wanted]):
            break
        first = turn % len(waiting)
        for trial in waiting[first:] + waiting[:first]:
            trial.attempt(trial.take_turn)
    return [trial.measurement() for trial in trials]


class _Trial:
    """One configuration while it is being measured."""

    def __init__(
        self, worker: Worker, task: Task, compiled: Compiled, best_ms: float, deadline: float
    ) -> None:
        self._worker, self._task, self._method = worker, task, task.method
        self._compile_ms, self._best_ms, self._deadline = compiled.compile_ms, best_ms, deadline
        self._timeout_s = task.method.timeout_for(best_ms)
        self._samples: list[float] = []
        self._resources: tuple[KernelResources, ...] = ()
        self._observed: Mapping[str, Any] = {}
        self._spent_ms = {"checks": 0.0, "timing": 0.0}
        self._failure: Failure | None = None
        self._bits = ""
        if isinstance(compiled.outcome, Failure):
            self._failure = compiled.outcome
        else:
            self._job = Job(compiled.outcome, task.plan.steps, task.plan.scratch_bytes)

    @property
    def samples_wanted(self) -> int:
        return 0 if self._failure else self._method.stopping.wanted(self._samples, self._best_ms)

    def attempt(self, stage: Callable[[], None]) -> None:
        """Whatever the kernel does in this stage, the most that it costs is this configuration."""
        try:
            if not self._failure:
                stage()
        except KernelFault as fault:
            self._failure, self._samples = fault.failure, []

    def begin(self) -> None:
        self._check(first=True, deadline=self._deadline)
        if self._method.bits:
            self._bits = self._worker.call("bits", timeout_s=self._timeout_s, retry=False)
        warm_at = time.monotonic() + self._method.warm_up_s
        while time.monotonic() < warm_at:
            self._time(1)
        if not self.samples_wanted:
            self._observe()

    def take_turn(self) -> None:
        self._samples += self._time(self.samples_wanted)
        if self.samples_wanted:
            return
        # A kernel that keeps state may be right on its first run only. The deadline waits for this
        # one run, lest the samples be lost.
        try:
            self._check(first=False, deadline=math.inf)
        except KernelFault as fault:
            message = f"after it was timed: {fault.failure.message}"
            raise KernelFault(Failure(fault.failure.kind, message)) from None
        self._observe()

    def measurement(self) -> Measurement:
        samples, method = self._samples, self._method
        notes = EntryMetadata(
            plan=self._task.plan.digest,
            check=method.check,
            dropped=bool(samples) and method.stopping.was_cut_short(samples),
            resources=self._resources,
            failure=self._failure,
            bits=self._bits,
        )
        return Measurement(
            self._task.config,
            notes,
            time_ms=rounded([method.statistic(samples)])[0] if samples else None,
            samples_ms=rounded(samples),
            compile_ms=self._compile_ms,
            verify_ms=self._spent_ms["checks"],
            benchmark_ms=self._spent_ms["timing"],
            observed=self._observed,
        )

    def _check(self, first: bool, deadline: float) -> None:
        self._worker.ready()  # Starting a new worker is not this configuration's cost.
        with self._clock("checks"):
            verdict = self._worker.verify(self._job, not first, self._timeout_s, deadline)
            failure, self._resources = verdict.failure, verdict.resources
            if self._method.observer:
                failure = self._method.observer.review(self._worker, self._task.config, failure)
        if failure:
            raise KernelFault(failure)

    def _time(self, count: int) -> list[float]:
        with self._clock("timing"):
            timing, timeout_s = self._method.timing, self._timeout_s * (count + 2)
            return self._worker.time(self._job, timing, count, timeout_s, self._deadline)

    def _observe(self) -> None:
        if self._method.observer:
            with self._clock("timing"):
                so_far = self.measurement()
                self._observed = self._method.observer.observe(self._worker, self._job, so_far)

    @contextmanager
    def _clock(self, account: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self._spent_ms[account] += 1000 * (time.perf_counter() - started)
