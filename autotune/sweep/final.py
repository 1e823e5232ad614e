"""The final: the fastest few and the default, verified and timed again, in turns.

The fastest of hundreds of first measurements is partly the luckiest, and they were taken minutes
apart. Taking turns gives every finalist the same clocks and temperature.
"""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from autotune.measure.workspace import Job
from autotune.problem.config import config_key
from autotune.results.records import Failure, Final
from autotune.results.store import Measurement, final_of
from autotune.sweep.evaluator import Rig

FINALISTS = 8
NEAR = 1.15
SAMPLES_A_TURN = 3
FEWEST_ROUNDS, MOST_ROUNDS = 2, 11
ALLOWANCE_MS = 1500.0


def finalists(rig: Rig) -> dict[str, Measurement]:
    candidates = rig.candidates()
    default = [m for m in candidates if m.config == rig.space.default]
    entrants = [*candidates[:FINALISTS], *_best_of_other_cards(candidates), *default]
    return {config_key(m.config.values()): m for m in entrants}


def _best_of_other_cards(candidates: Sequence[Measurement]) -> list[Measurement]:
    """Calibration is not exact, so the best of a card that it wrongs still gets its chance."""
    seen = {m.notes.card for m in candidates[:FINALISTS]}
    chosen: list[Measurement] = []
    for m in candidates[FINALISTS:]:
        if len(chosen) == FINALISTS or (m.time_ms or 0) > NEAR * (candidates[0].time_ms or 0):
            break
        if m.notes.card not in seen:
            seen.add(m.notes.card)
            chosen.append(m)
    return chosen


def run_final(rig: Rig) -> list[Final]:
    """A finalist that fails now is stored as failed, and the final starts again without it."""
    while entrants := finalists(rig):
        outcome = _attempt(rig, list(entrants.values()))
        if isinstance(outcome, list):
            for key in entrants:
                rig.store.mark_checked(key, rig.check)
            finals = [
                final_of(key, samples) for key, samples in zip(entrants, outcome, strict=True)
            ]
            return sorted(finals, key=lambda final: final.time_ms)
        entrant, failure = outcome
        failure = Failure(failure.kind, f"in the final: {failure.message}")
        notes = msgspec.structs.replace(entrant.notes, check=rig.check, failure=failure)
        # The new reference may be the one at fault, and then the timings will be wanted again.
        samples_ms = entrant.samples_ms if entrant.notes.check != rig.check else ()
        rig.store.add(replace(entrant, notes=notes, time_ms=None, samples_ms=samples_ms))
    return []


def _attempt(
    rig: Rig, entrants: Sequence[Measurement]
) -> list[list[float]] | tuple[Measurement, Failure]:
    times_ms = [entrant.time_ms or 0 for entrant in entrants]
    timeout_s = rig.timeout_s(max(times_ms))
    plans = [rig.planner.plan(entrant.config) for entrant in entrants]
    futures = [rig.pool.submit(plan.unit) for plan in plans]
    jobs = []
    for entrant, plan, future in zip(entrants, plans, futures, strict=True):
        binary = future.result().outcome
        if isinstance(binary, Failure):
            return entrant, binary
        jobs.append(Job(binary, plan.steps, plan.scratch_bytes))
        if failure := rig.worker.verify(jobs[-1], timeout_s).failure:
            return entrant, failure

    affordable = int(ALLOWANCE_MS / (SAMPLES_A_TURN * sum(times_ms)))
    rounds = max(FEWEST_ROUNDS, min(MOST_ROUNDS, affordable))
    samples: list[list[float]] = [[] for _ in entrants]
    for round_number in range(rounds):
        for turn in range(len(entrants)):
            i = (turn + round_number) % len(entrants)
            more = rig.worker.time(jobs[i], rig.timing, SAMPLES_A_TURN, timeout_s)
            if isinstance(more, Failure):
                return entrants[i], more
            samples[i] += more
            last = round_number == rounds - 1
            if last and (failure := rig.worker.verify_again(jobs[i], timeout_s)):
                return entrants[i], failure
    return samples
