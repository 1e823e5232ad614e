"""The winner of a script. A final decides, by the script's own objectives."""

import math

from autotune.frontends.kernel_tuner.runner import ScriptRunner
from autotune.problem.config import key_of
from autotune.results.store import Measurement
from autotune.search.kernel_tuner import Result
from autotune.sweep.final import FINALISTS, SAMPLES_PER_TURN, hold_final


def decide(runner: ScriptRunner, iterations: int) -> tuple[list[Result], list[Result]]:
    """The best result or the Pareto front, and the finalists' second measurements.

    Kernel Tuner's own entries were timed in another way, and perhaps on another kernel. So their
    best are finalists too, and one that wins is given by its new measurement.
    """
    goals, point_of = runner.goals, runner.space.point

    def measurement_of(result: Result) -> Measurement:
        return runner.measurements[key_of(runner.space.config(point_of(result)))]

    def finalists() -> list[Measurement]:
        groups: tuple[list[Result], list[Result]] = [], []
        for result in runner.results.values():
            groups[measurement_of(result).notes.foreign].append(result)
        return [measurement_of(r) for group in groups for r in goals.leaders(group, FINALISTS)]

    runner.loop.executor.cancel()
    again = hold_final(runner.loop, finalists, math.ceil(iterations / SAMPLES_PER_TURN))
    overheads = {"strategy_time": 0.0, "framework_time": 0.0}
    second = [runner.result_of(m) | overheads for m in runner.cache.settle_final(again)]
    winners = [
        result if measurement_of(result).notes.foreign else runner.results[point_of(result)]
        for result in goals.leaders(second, 1)
    ]
    return winners, second
