"""The winner of a script. A final decides, by the script's own objectives."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from autotune.frontends.kernel_tuner.runner import ScriptRunner
from autotune.measure.method import Method
from autotune.measure.stopping import Turns
from autotune.problem.config import config_key
from autotune.problem.space import Point
from autotune.results.store import Measurement
from autotune.search.kernel_tuner import Result
from autotune.sweep.final import FINALISTS, NEAR, SAMPLES_PER_TURN, affordable_turns, hold_final

_MOST_FINALS = 4
_SHARED_TIMES = ("strategy_time", "framework_time")


class ScriptFinal:
    """What this call measured takes its samples from the final, in the results and in the cache.

    So ``best_config`` is still the best of the results. If that puts another first measurement
    ahead, there is a further final. Entries of earlier calls stay as they are stored. Kernel
    Tuner's were timed in another way, perhaps on another kernel, and compete by a new time alone.
    """

    def __init__(self, runner: ScriptRunner) -> None:
        self._runner, self._goals = runner, runner.goals
        self._foreign = {p for p in runner.results if runner.cache.foreign(config_key(p))}
        self._second: dict[Point, Result] = {}

    def winners(self) -> list[Result]:
        """The best result, or the Pareto front."""
        runner = self._runner
        runner.loop.executor.cancel()
        if not (runner.loop.changed or self._foreign):
            # The stored leader stands, unless the script's answer has changed since.
            checks = replace(runner.checks, observers=False)
            method = replace(runner.loop.method, stopping=Turns(1), observer=checks)
            hold_final(
                runner.loop,
                lambda: self._stored(self._leaders(runner.results, 1)),
                lambda _: method,
            )
            return self._goals.leaders(runner.results.values(), 1)
        for _ in range(_MOST_FINALS):
            for measurement in hold_final(runner.loop, self._finalists, self._method):
                self._note(measurement)
            if set(self._leaders(self._contenders(), 1)) <= self._second.keys():
                break
        return [
            self._second[point] if point in self._foreign else runner.results[point]
            for point in self._leaders(self._second, 1)
        ]

    def _contenders(self) -> list[Point]:
        return [p for p in self._runner.results if p in self._second or p not in self._foreign]

    def _latest(self, point: Point) -> Result:
        first = self._runner.results[point]
        return first if "__error__" in first else self._second.get(point, first)

    def _leaders(self, points: Iterable[Point], count: int) -> list[Point]:
        leaders = self._goals.leaders(map(self._latest, points), count)
        return [*map(self._runner.space.point, leaders)]

    def _finalists(self) -> list[Measurement]:
        """Those near the lead, and the best of Kernel Tuner's if they have not run here yet."""
        own = self._leaders(self._contenders(), FINALISTS)
        if own and len(self._goals.names) == 1:
            (least,), *_ = costs = [self._goals.costs(self._latest(point)) for point in own]
            del own[sum(cost <= least + (NEAR - 1) * abs(least) for (cost,) in costs) or 1 :]
        foreign = [] if self._second else [p for p in self._runner.results if p in self._foreign]
        return self._stored([*own, *self._leaders(foreign, FINALISTS)])

    def _stored(self, points: Iterable[Point]) -> list[Measurement]:
        return [self._runner.measurements[config_key(point)] for point in points]

    def _method(self, finalists: Sequence[Measurement]) -> Method:
        turns = self._runner.checks.iterations
        samples = SAMPLES_PER_TURN if affordable_turns(finalists) >= turns else 1
        return replace(self._runner.loop.method, stopping=Turns(turns, samples))

    def _note(self, again: Measurement) -> None:
        runner, point = self._runner, self._runner.space.point(again.config)
        key, first = config_key(point), runner.results[point]
        is_new = key in runner.loop.measured and point not in self._foreign
        again = replace(again, compile_ms=first["compile_time"])
        result = runner.keep(again) if is_new else runner.result_of(again)
        self._second[point] = result | {name: first[name] for name in _SHARED_TIMES}
        if is_new:
            runner.results[point] = self._second[point]
