"""The final: the leaders are checked and timed again, in turns, on one GPU.

The fastest of hundreds of first measurements is partly the luckiest, and they were taken minutes
apart. Taking turns gives every finalist the same clocks and temperature.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec

from autotune.measure.stopping import Turns
from autotune.problem.config import key_of
from autotune.results.records import Failure
from autotune.results.store import Measurement
from autotune.sweep.loop import Loop

FINALISTS = 8
NEAR = 1.15
SAMPLES_PER_TURN = 3
FEWEST_TURNS, MOST_TURNS = 2, 11
ALLOWANCE_MS = 1500.0


def hold_final(
    loop: Loop, choose: Callable[[], Sequence[Measurement]], least_turns: int = 0
) -> list[Measurement]:
    """The new measurements of the finalists that ``choose`` gives.

    One that fails now is stored as failed, and the final starts again without it.
    """
    while finalists := choose():
        turn_ms = SAMPLES_PER_TURN * sum(finalist.time_ms or 0 for finalist in finalists)
        affordable = int(ALLOWANCE_MS / turn_ms) if turn_ms else 0
        turns = max(least_turns, FEWEST_TURNS, min(MOST_TURNS, affordable))
        method = replace(loop.method, stopping=Turns(turns, SAMPLES_PER_TURN))
        tasks = [loop.task(finalist.config, method) for finalist in finalists]
        again = loop.executor.compare(tasks, max(m.time_ms or 0 for m in finalists))
        if not any(measurement.notes.failure for measurement in again):
            return again
        for first, second in zip(finalists, again, strict=True):
            if failure := second.notes.failure:
                loop.store.add(_as_failed(first, second, failure))
    return []


def fastest_and_default(loop: Loop) -> list[Measurement]:
    """A sweep's finalists."""
    ranking = loop.ranking()
    default = [m for m in ranking if m.config == loop.space.default]
    finalists = [*ranking[:FINALISTS], *_best_of_other_gpus(ranking), *default]
    return list({key_of(m.config): m for m in finalists}.values())


def _best_of_other_gpus(ranking: Sequence[Measurement]) -> list[Measurement]:
    """Calibration is not exact, so the best of a GPU that it wrongs still gets its chance."""
    seen = {m.notes.card for m in ranking[:FINALISTS]}
    chosen: list[Measurement] = []
    for m in ranking[FINALISTS:]:
        if len(chosen) == FINALISTS or (m.time_ms or 0) > NEAR * (ranking[0].time_ms or 0):
            break
        if m.notes.card not in seen:
            seen.add(m.notes.card)
            chosen.append(m)
    return chosen


def _as_failed(first: Measurement, second: Measurement, failure: Failure) -> Measurement:
    notes = msgspec.structs.replace(
        first.notes,
        check=second.notes.check,
        resources=second.notes.resources or first.notes.resources,
        failure=Failure(failure.kind, f"in the final: {failure.message}"),
    )
    # A new reference may be the one at fault, and then the timings will be wanted again.
    samples_ms = first.samples_ms if first.notes.check != notes.check else ()
    return replace(first, notes=notes, time_ms=None, samples_ms=samples_ms)
