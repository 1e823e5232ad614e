"""Verifying and timing one configuration. This needs a worker, and nothing of the problem."""

import time
from dataclasses import dataclass
from statistics import median

import msgspec

from autotune.compile.pool import Compiled
from autotune.measure import stopping
from autotune.measure.worker import Worker
from autotune.measure.workspace import Job
from autotune.problem.config import Config
from autotune.problem.plan import Plan
from autotune.results.records import EntryMetadata, Failure
from autotune.results.store import Measurement, rounded


@dataclass(frozen=True)
class Task:
    """``earlier`` was timed under another reference: only its check is repeated."""

    config: Config
    plan: Plan
    check: str
    timing: str
    earlier: Measurement | None = None


def measure(
    worker: Worker, task: Task, compiled: Compiled, best_ms: float, timeout_s: float
) -> Measurement:
    """``best_ms`` is the time to beat, which decides how many samples are worth taking."""
    config, plan, earlier = task.config, task.plan, task.earlier
    notes = EntryMetadata(plan=plan.digest, check=task.check)
    if isinstance(compiled.outcome, Failure):
        notes = msgspec.structs.replace(notes, failure=compiled.outcome)
        return Measurement(config, notes, compile_ms=compiled.compile_ms)
    job = Job(compiled.outcome, plan.steps, plan.scratch_bytes)
    if earlier:
        notes = msgspec.structs.replace(notes, card=earlier.notes.card, scale=earlier.notes.scale)

    started = time.perf_counter()
    verdict = worker.verify(job, timeout_s)
    verified = time.perf_counter()
    failure, samples = verdict.failure, list(earlier.samples_ms) if earlier else []
    while not (failure or earlier) and (n := stopping.samples_wanted(samples, best_ms)):
        more = worker.time(job, task.timing, n, timeout_s)
        if isinstance(more, Failure):
            failure, samples = more, []
        else:
            samples += more
    timed = time.perf_counter()
    if not (failure or earlier) and (failure := worker.verify_again(job, timeout_s)):
        samples = []
    verify_s = verified - started + time.perf_counter() - timed
    dropped = 0 < len(samples) <= stopping.PROBE
    return Measurement(
        config,
        msgspec.structs.replace(
            notes, dropped=dropped, resources=verdict.resources, failure=failure
        ),
        time_ms=None if failure else rounded([median(samples)])[0],
        samples_ms=rounded(samples),
        compile_ms=earlier.compile_ms if earlier else compiled.compile_ms,
        verify_ms=verify_s * 1000,
        benchmark_ms=earlier.benchmark_ms if earlier else (timed - verified) * 1000,
    )
