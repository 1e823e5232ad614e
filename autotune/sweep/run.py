"""One sweep on one model of device, from a tunable to its file of results and its winner."""

import math
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autotune.compile.samples import samples_of
from autotune.errors import AutotuneError
from autotune.measure.executor import Executor
from autotune.measure.method import Method, Task
from autotune.measure.stopping import spread
from autotune.measure.worker import OutOfTime
from autotune.problem.case import Case
from autotune.problem.config import Config, describe, key_of
from autotune.problem.tunable import NamedTunable, Tunable
from autotune.problem.workload import Workload
from autotune.results.load import load
from autotune.results.records import Calibration, Final
from autotune.results.store import Store
from autotune.search import strategies
from autotune.search.grid import grid_for
from autotune.search.options import GUIDED
from autotune.search.sources import Target, in_cache, priors_for
from autotune.sweep.arithmetic import seen_arithmetic
from autotune.sweep.default_output import load_workload, unchecked
from autotune.sweep.final import fastest_and_default, hold_final
from autotune.sweep.identity import device_record, open_results, provenance_for
from autotune.sweep.loop import Loop
from autotune.sweep.options import TuneOptions
from autotune.sweep.outcome import Progress, Sweep, Timed

_CALIBRATION_SPARES = 8


class OpenSweep(NamedTuple):
    """A locked file of results, and the loop that adds to it. The workload is on the device."""

    loop: Loop
    store: Store
    workload: Workload
    case: Case


def run_sweep(
    tunable: NamedTunable, executor: Executor, options: TuneOptions, started: float
) -> Sweep:
    """``started`` is the ``time.monotonic()`` at which the caller began to prepare it."""
    part = options.shard.part_of(tunable.space) if options.shard else tunable.space
    strategy, total = options.settle(part)
    _warn_of_idle_parameters(tunable)
    executor.choose_compiler(samples_of(tunable.space, tunable.plan))
    if strategy != GUIDED and total == part.size:
        # All will be wanted, so the compilers can work while the arrays are made.
        first = islice(strategies.shuffled(part, options.seed), executor.room)
        executor.prefetch(tunable.plan(part.config(point)) for point in first)

    with open_sweep(tunable, executor, options) as (loop, store, _, case):
        _calibrate(loop, store)
        default = key_of(loop.space.default)
        if options.shard:
            store.amend(shard=(options.shard.number, options.shard.count))
            loop.space = options.shard.part_of(loop.space)
        guidance = _guidance(loop, store, options) if strategy == GUIDED else strategies.Guidance()
        strategies.preload(strategy)

        def report() -> None:
            assert options.progress
            done, now = len(loop.measured) + len(loop.reused), time.monotonic()
            left_s = loop.deadline - now
            if loop.measured:
                left_s = min(left_s, (total - done) * (now - searching) / len(loop.measured))
            progress = Progress(
                device=executor.device,
                case=case,
                done=done,
                total=total,
                failed=loop.failed,
                best_ms=loop.best_ms if math.isfinite(loop.best_ms) else None,
                left_s=max(left_s, 0) if math.isfinite(left_s) else None,
            )
            options.progress(progress)

        searching = time.monotonic()
        loop.deadline = searching + (options.time_limit or math.inf)
        loop.on_change = report if options.progress else loop.on_change
        with suppress(OutOfTime):
            strategies.search(loop.space, strategy, total, options.seed, loop.evaluate, guidance)
        searched = time.monotonic()
        executor.cancel()
        _conclude(loop, store)
        _measure_ceilings(tunable, executor, store)

    facts, stored = store.header, store.measurements
    finals = {
        final.key: Timed(
            config=stored[final.key].config, time_ms=final.time_ms, spread=spread(final.samples_ms)
        )
        for final in facts.finals
    }
    visited = (stored[key].notes.failure for key in sorted(loop.measured | loop.reused))
    return Sweep(
        cache=store.path,
        results=load(store.path),
        device=executor.device,
        case=case,
        best=next(iter(finals.values()), None),
        default=finals.get(default),
        strategy=strategy,
        priors=tuple(prior.results for prior in guidance.priors),
        measured=len(loop.measured),
        reused=len(loop.reused),
        failures=tuple(filter(None, visited)),
        space_size=loop.space.size,
        compiled=executor.compiled,
        bytes_moved=facts.bytes_moved,
        copy_gb_per_s=facts.copy_gb_per_s,
        startup_s=searching - started,
        search_s=searched - searching,
        final_s=time.monotonic() - searched,
        cards=executor.shares,
    )


@contextmanager
def open_sweep(
    tunable: NamedTunable, executor: Executor, options: TuneOptions, fetch: bool = False
) -> Iterator[OpenSweep]:
    """Put the arrays on the device and lock the matching file. It is saved however this ends."""
    method = Method(timing=options.timing, timeout_s=options.kernel_timeout)
    workload = tunable.workload() if options.verify else unchecked(tunable.workload())
    space, loaded = load_workload(tunable, workload, executor, method, fetch)
    identity = tunable.identity(space.default)
    provenance = provenance_for(identity, space, workload, executor, options)
    folder = options.shard.folder(options.cache) if options.shard else options.cache
    with open_results(folder, provenance, tunable, space) as store:
        method = replace(method, check=loaded.check, bits=identity.arithmetic is not None)
        loop = Loop(space, tunable.plan, executor, store, method, options.retry_failed)
        try:
            yield OpenSweep(loop, store, loaded, identity.case)
        except BaseException:
            with suppress(AutotuneError):  # The journal holds it all; report the first trouble.
                store.save()
            raise
        store.save()


def remeasure(sweep: OpenSweep, config: Config) -> Path:
    """Measure one configuration as a sweep measures its winner, and give the file of results."""
    if not sweep.loop.space.contains(point := sweep.loop.space.point(config)):
        raise AutotuneError(f"The configuration ({describe(config)}) is outside the space.")
    sweep.loop.evaluate([point])
    _conclude(sweep.loop, sweep.store)
    sweep.store.save()
    return sweep.store.path


def _conclude(loop: Loop, store: Store) -> None:
    """Hold the final, unless the stored one had these finalists and this reference."""
    if isinstance(declared := store.header.arithmetic, tuple):
        store.amend(arithmetic=seen_arithmetic(declared, loop.ranking()))
    finalists = {key_of(m.config): m.notes.check for m in fastest_and_default(loop)}
    if not loop.changed and finalists == {f.key: loop.method.check for f in store.header.finals}:
        return
    finals = []
    for measurement in hold_final(loop, lambda: fastest_and_default(loop)):
        key = key_of(measurement.config)
        store.mark_checked(key, loop.method.check)
        finals.append(Final(key, measurement.time_ms or 0, measurement.samples_ms))
    store.amend(
        finals=tuple(sorted(finals, key=lambda final: final.time_ms)),
        copy_gb_per_s=None,
        ceilings=None,
        device=device_record(loop.executor.device),
    )


def _measure_ceilings(tunable: Tunable, executor: Executor, store: Store) -> None:
    facts = store.header
    if facts.finals and not facts.ceilings:
        winner = tunable.plan(store.measurements[facts.finals[0].key].config)
        case = (facts.precision, facts.timing.mode, facts.bytes_moved)
        store.amend(ceilings=executor.ceilings(*case, winner))
    if facts.finals and facts.bytes_moved and not facts.copy_gb_per_s:
        rate = executor.copy_rate()
        store.amend(copy_gb_per_s=rate and round(rate, 2))


def _guidance(loop: Loop, store: Store, options: TuneOptions) -> strategies.Guidance:
    target = Target(grid_for(loop.space), store.header.problem, store.path, store.header)
    priors = priors_for(target, options.prior, in_cache(options.cache, store.path, store.header))
    stored = [*filter(None, map(loop.space.point_of, store.measurements))]
    return strategies.Guidance(priors, stored, max(1, len(loop.executor.shares)))


def _calibrate(loop: Loop, store: Store) -> None:
    """The loop has the whole space, so that all shards choose the same configuration."""
    if common := loop.executor.calibrate(calibration_tasks(loop, store.header.calibration or None)):
        task, time_ms = common
        store.amend(calibration=Calibration(key_of(task.config), task.plan.digest, time_ms))
        store.save()


def calibration_tasks(
    loop: Loop, earlier: Calibration | None = None
) -> Iterator[tuple[Task, float | None]]:
    """Those that the file has a time for come first, for they tie new results to old ones."""
    space = loop.space
    if earlier and (point := space.point_of(earlier.key)):
        task = loop.task(space.config(point))
        yield from [(task, earlier.time_ms)] * (task.plan.digest == earlier.plan)
    stored = [m for m in loop.ranking() if not m.notes.foreign]
    stored.sort(key=lambda m: m.config != space.default)
    yield from ((loop.task(m.config), m.time_ms) for m in stored[:_CALIBRATION_SPARES])
    yield from ((loop.task(config), None) for config in space.spread(_CALIBRATION_SPARES))


def _warn_of_idle_parameters(tunable: Tunable) -> None:
    """Those that change neither source nor launch, in a sample of the space: most likely typos."""
    space = tunable.space
    sample = space.sample(50, np.random.default_rng(0))
    for i, (name, values) in enumerate(space.parameters.items()):
        moved = ((point, (*point[:i], v, *point[i + 1 :])) for point in sample for v in values[:8])
        pairs = islice(
            (pair for pair in moved if pair[0] != pair[1] and space.contains(pair[1])), 50
        )
        counts = (len({tunable.plan(space.config(p)).digest for p in pair}) for pair in pairs)
        if next(counts, None) == 1 and all(count == 1 for count in counts):
            message = f"The parameter {name} changes neither the source nor the launch."
            warnings.warn(f"{message} Is it misspelt?", stacklevel=3)
