"""Between a script's strategy and the loop: measurements become Kernel Tuner's results."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from statistics import fmean
from typing import Any

from kernel_tuner import util

from autotune.compile.pool import OFFLINE_HINT
from autotune.errors import AutotuneError
from autotune.frontends.kernel_tuner.cache import ScriptCache, as_result
from autotune.frontends.kernel_tuner.checks import timed
from autotune.frontends.kernel_tuner.goals import Goals
from autotune.frontends.kernel_tuner.script import Script
from autotune.measure.executor import Executor
from autotune.measure.method import Method
from autotune.measure.worker import OutOfTime
from autotune.problem.config import Config, config_key, describe, key_of
from autotune.problem.space import Point
from autotune.results.kernel_tuner import notes_of
from autotune.results.records import WRONG_ANSWERS, EntryMetadata
from autotune.results.store import Measurement
from autotune.search.kernel_tuner import AdaptedRunner, Result
from autotune.sweep.loop import Loop

UNITS = {"time": "ms"}
_LOG = logging.getLogger("autotune")
_COMPILER_FAILURES = ("compile_error", "compiler_crash")


class ScriptRunner(AdaptedRunner):
    """It is also the store of its ``loop``, and so prints and caches each new measurement."""

    def __init__(
        self,
        script: Script,
        executor: Executor,
        method: Method,
        cache: ScriptCache,
        metrics: Mapping[str, Callable[[Config], Any]],
        goals: Goals,
        quiet: bool,
        verbose: bool,
    ) -> None:
        super().__init__(executor.device.limits.max_threads)
        self.quiet, self.units, self.simulation_mode = quiet, UNITS, False
        self.space, self.cache, self.goals = script.space, cache, goals
        self._metrics, self._verbose = metrics, verbose
        self._new: dict[Point, Result] = {}
        self.measurements: dict[str, Measurement] = {}
        for key, entry in cache.entries.items():
            if point := self.space.point_of(key):
                self._read(self.space.config(point), entry, script)
        self.loop = Loop(self.space, script.plan, executor, self, method)
        self.loop.remedy_for_cut = "raise time_limit in strategy_options"

    def visit(self, points: Sequence[Point], budget: Any) -> Mapping[Point, Result]:
        if budget.time_limit is not None:
            self.loop.deadline = time.monotonic() + budget.get_time_remaining().total_seconds()
        stored = {p: self._stored(p) for p in points if config_key(p) in self.measurements}
        with suppress(OutOfTime):
            self.loop.evaluate(points)
        known = stored | self._new
        found = {point: known[point] for point in points if point in known}
        self._new.clear()
        self._share_overheads(list(found.values()))
        return found

    def add(self, measurement: Measurement) -> None:
        config, failure = measurement.config, measurement.notes.failure
        point, result = self.space.point(config), self.result_of(measurement)
        self.measurements[key_of(config)] = measurement
        self.cache.put(key_of(config), result, measurement.notes)
        if point in self.results:  # It has failed in the final.
            self.results[point] = result | {"strategy_time": 0.0, "framework_time": 0.0}
        else:
            self._new[point] = result
        if failure:
            _LOG.info("%s failed with %s: %s", describe(config), failure.kind, failure.message)
        else:
            _LOG.debug("measured %s", result)
        if not failure:
            util.print_config_output(
                self.space.parameters, result, self.quiet, self._metrics, UNITS
            )
        elif self._verbose:
            print(f"skipping {describe(config)}: {failure.kind}: {failure.message}")
        elif not self.quiet:
            print(f"{describe(config)}, failed: {failure.kind}")

    def result_of(self, measurement: Measurement) -> Result:
        result = dict(measurement.config)
        if measurement.notes.failure:
            result["__error__"] = _error_for(measurement.notes)
        else:
            # A stored finalist may hold what was found by observers that the script has no more.
            stored = self.cache.entries.get(key_of(measurement.config), {})
            result |= {k: v for k, v in stored.items() if k not in ("autotune", "__error__")}
            result |= {**measurement.config, **measurement.observed, **timed(measurement)}
        result.update(
            compile_time=measurement.compile_ms,
            verification_time=measurement.verify_ms,
            benchmark_time=measurement.benchmark_ms,
        )
        return {**self._with_metrics(result), "timestamp": str(datetime.now(UTC))}

    def _read(self, config: Config, entry: dict[str, Any], script: Script) -> None:
        """A failure is left out, and tried again, if the answer or the machine may be at fault."""
        notes, failure = notes_of(entry), as_result(entry, self.goals.names[0])[1]
        if notes.plan and notes.plan != script.plan(config).digest:
            raise self.cache.of_another_kernel(config)
        if not (failure and (failure.kind in WRONG_ANSWERS or OFFLINE_HINT in failure.message)):
            self.measurements[key_of(config)] = Measurement(
                config,
                EntryMetadata(plan=notes.plan, foreign=not notes.plan, failure=failure),
                time_ms=None if failure else _time_ms(entry),
                verify_ms=entry.get("verification_time") or 0,
                benchmark_ms=entry.get("benchmark_time") or 0,
            )

    def _stored(self, point: Point) -> Result:
        config = self.space.config(point)
        entry = as_result(self.cache.entries[config_key(point)], self.goals.names[0])[0]
        result = util.copy_without_benchmark_timings(entry | config)
        if "time" in self._metrics and "__error__" not in result:  # It is stored with that applied.
            result["time"] = _time_ms(entry)
        try:
            return {"timestamp": str(datetime.now(UTC)), **self._with_metrics(result)}
        except AutotuneError as error:
            hint = (
                f"The result for {describe(config)} is from the cache. If it lacks what an "
                "observer finds, name another file in cache=."
            )
            raise AutotuneError(error.cause, f"{error.remedy}\n{hint}".strip()) from error

    def _with_metrics(self, result: Result) -> Result:
        if "__error__" not in result:
            for name, metric in self._metrics.items():
                result[name] = metric(result)
            self.goals.costs(result)  # A misspelt objective shows at the first result.
        return result

    def _share_overheads(self, results: Sequence[Result]) -> None:
        """Compilation overlaps the rest, so it is not taken off the time that has passed."""
        if not results:
            return
        strategy_ms = 1000 * self.accumulated_strategy_time  # type: ignore[has-type]
        self.accumulated_strategy_time = 0
        on_device_ms = sum(r["verification_time"] + r["benchmark_time"] for r in results)
        rest_ms = max(1000 * self.timer.get_and_reset() - strategy_ms - on_device_ms, 0)
        for result in results:
            result["strategy_time"] = strategy_ms / len(results)
            result["framework_time"] = rest_ms / len(results)


def _time_ms(entry: Mapping[str, Any]) -> float | None:
    return fmean(entry["times"]) if entry.get("times") else entry.get("time")


def _error_for(notes: EntryMetadata) -> Any:
    """What breaks a limit of the device before it is compiled is invalid, as in Kernel Tuner."""
    assert notes.failure
    if notes.failure.kind in _COMPILER_FAILURES:
        return util.CompilationFailedConfig()
    invalid = notes.failure.kind == "does_not_fit" and not notes.resources
    return util.InvalidConfig() if invalid else util.RuntimeFailedConfig()
