"""The winner of a script. A final decides, and its measurements go into the results."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median

import numpy as np

from autotune.frontends.kernel_tuner.cache import BOOKKEEPING
from autotune.frontends.kernel_tuner.runner import ScriptRunner
from autotune.problem.config import key_of
from autotune.problem.space import Point
from autotune.results.store import Measurement
from autotune.search.kernel_tuner import Result
from autotune.sweep.final import FINALISTS, SAMPLES_PER_TURN, hold_final


def decide(runner: ScriptRunner, iterations: int) -> tuple[list[Result], list[Result], float]:
    """The best result or the Pareto front, the final as measured, and its scale in the results.

    Scripts take ``min(results)`` as often as ``best_config``, so the finalists' results get their
    second times. If the GPU has slowed since the search, a configuration that missed the final
    would then lead. The final's times are then scaled to the median of the finalists' first ones,
    which puts its winner ahead of all who missed it.

    Kernel Tuner's own entries were timed in another way, and perhaps on another kernel. So their
    best are finalists too, and one that wins is given by its new measurement.
    """
    goals, point_of = runner.goals, runner.space.point

    def first_of(result: Result) -> Measurement:
        return runner.measurements[key_of(runner.space.config(point_of(result)))]

    def finalists() -> list[Measurement]:
        groups: tuple[list[Result], list[Result]] = [], []
        for result in runner.results.values():
            groups[first_of(result).notes.foreign].append(result)
        return [first_of(r) for group in groups for r in goals.leaders(group, FINALISTS)]

    runner.loop.executor.cancel()
    fresh = hold_final(runner.loop, finalists, math.ceil(iterations / SAMPLES_PER_TURN))
    again = runner.cache.settle_final(fresh)
    overheads = {"strategy_time": 0.0, "framework_time": 0.0}
    second = [runner.result_of(m) | overheads for m in again]
    own = [m for m in again if not first_of(dict(m.config)).notes.foreign]

    def leaders(retimed: dict[Point, Result]) -> list[Result]:
        return goals.leaders((runner.results | retimed).values(), 1)

    # A complete cache that was written with no final is checked, and stays as it is.
    stays = not (runner.loop.measured or runner.cache.shows_a_final)
    scale, retimed = 1.0, {} if stays else _retimed(runner, own, 1.0)
    if foreign := [result for result in second if first_of(result).notes.foreign]:
        ours = ((runner.results | retimed)[point_of(m.config)] for m in own)
        winners = goals.leaders([*ours, *foreign], 1)
    else:
        if len(goals.names) == 1 and retimed and point_of(leaders(retimed)[0]) not in retimed:
            before = median(first_of(dict(m.config)).time_ms or 0 for m in own)
            ratio = before / median(fmean(m.samples_ms) for m in own)
            scaled = _retimed(runner, own, ratio)
            if point_of(leaders(scaled)[0]) in scaled:  # Not so if the objective is not of time.
                scale, retimed = ratio, scaled
        winners = leaders(retimed)
    runner.results.update(retimed)
    runner.cache.show_final({key_of(runner.space.config(p)): r for p, r in retimed.items()})
    return winners, second, scale


def _retimed(
    runner: ScriptRunner, again: Sequence[Measurement], scale: float
) -> dict[Point, Result]:
    found = {}
    for measurement in again:
        first = runner.results[point := runner.space.point(measurement.config)]
        # As many samples as before, each the mean of an equal share of the final's.
        shares = np.repeat(measurement.samples_ms, count := len(first["times"])).reshape(count, -1)
        samples_ms = tuple((scale * shares.mean(axis=1)).tolist())
        second = runner.result_of(replace(measurement, samples_ms=samples_ms))
        found[point] = second | {name: first[name] for name in BOOKKEEPING if name in first}
    return found
