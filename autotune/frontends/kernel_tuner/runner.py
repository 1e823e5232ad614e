"""What a strategy calls to have configurations measured, and the results that it leaves."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain, zip_longest
from statistics import fmean
from types import SimpleNamespace
from typing import Any

from kernel_tuner import util
from kernel_tuner.runners.runner import Runner

from autotune.errors import AutotuneError
from autotune.frontends.kernel_tuner.answers import WRONG
from autotune.frontends.kernel_tuner.cache import Cache, as_result
from autotune.frontends.kernel_tuner.goals import Goals, Result
from autotune.frontends.kernel_tuner.session import Session, Trial
from autotune.measure.worker import OutOfTime
from autotune.problem.config import Config, config_key, describe
from autotune.results.records import EntryMetadata, Failure

UNITS = {"time": "ms"}
_STALL_CALLS = 2000


class DeviceRunner(Runner):  # type: ignore[misc]
    """``results`` has each configuration once, in the order in which it was first asked for."""

    def __init__(
        self,
        session: Session,
        cache: Cache,
        parameters: Mapping[str, Sequence[Any]],
        configs: Mapping[str, Config],
        metrics: Mapping[str, Callable[[Config], Any]],
        goals: Goals,
        quiet: bool,
        verbose: bool,
    ) -> None:
        super().__init__()
        self.dev = SimpleNamespace(max_threads=session.info.limits.max_threads)
        self.quiet, self.units, self.simulation_mode = quiet, UNITS, False
        self.session, self.cache, self.configs, self.goals = session, cache, configs, goals
        self.results: dict[str, Result] = {}
        self.failures: dict[str, Failure] = {}
        self.measured: set[str] = set()
        self._parameters = parameters
        self._metrics = metrics
        self._verbose = verbose
        # Some strategies hand back 32.0 for 32.
        self._keys = {tuple(config.values()): key for key, config in configs.items()}
        self._idle_calls = 0
        self.accumulated_strategy_time = 0.0

    def run(self, parameter_space: Iterable[Sequence[Any]], tuning_options: Any) -> list[Any]:
        """Revisits are free. A configuration that the budget has no room for gives None."""
        asked = [tuple(point) for point in parameter_space]
        keys = [self._keys.get(point) or config_key(point) for point in asked]
        budget = tuning_options.budget
        fresh = [k for k in dict.fromkeys(keys) if k in self.configs and k not in self.results]
        del fresh[0 if budget.is_done() else budget.get_evaluations_remaining() :]
        if budget.time_limit is not None:
            left_s = budget.get_time_remaining().total_seconds()
            self.session.worker.deadline = time.monotonic() + left_s

        found = {key: result for key in fresh if (result := self._stored(key))}
        wanted = [self.configs[key] for key in fresh if key not in found]
        with suppress(OutOfTime):
            for trial in self.session.checked(wanted, self._neighbours(wanted[-1:])):
                self.session.measure(trial)
                found[self.key(trial.config)] = self.record(trial)
        self.results.update((key, found[key]) for key in fresh if key in found)
        self._share_overheads(list(found.values()))

        self._idle_calls = 0 if found else self._idle_calls + 1
        # A strategy that has long found nothing new would never spend its budget.
        stalled = self._idle_calls > _STALL_CALLS
        budget.add_evaluations(budget.get_evaluations_remaining() if stalled else len(found))
        return [
            self.results.get(key)
            if key in self.configs
            else dict(zip(self._parameters, point, strict=True), __error__=util.InvalidConfig())
            for key, point in zip(keys, asked, strict=True)
        ]

    def key(self, result: Config) -> str:
        return self._keys[tuple(result[name] for name in self._parameters)]

    def result_of(self, trial: Trial) -> Result:
        result = {**trial.config, **({} if trial.failure else trial.measured)}
        if trial.failure:
            result["__error__"] = _error_for(trial)
        result.update(
            compile_time=trial.compile_ms,
            verification_time=trial.verify_ms,
            benchmark_time=trial.benchmark_ms,
        )
        return {**self.with_metrics(result), "timestamp": str(datetime.now(UTC))}

    def with_metrics(self, result: Result) -> Result:
        if "__error__" not in result:
            for name, metric in self._metrics.items():
                result[name] = metric(result)
            self.goals.costs(result)  # A misspelt objective shows at the first result.
        return result

    def record(self, trial: Trial) -> Result:
        key, result, failure = self.key(trial.config), self.result_of(trial), trial.failure
        self.measured.add(key)
        self.cache.put(
            key,
            result,
            lambda: EntryMetadata(
                plan=self.session.digest(trial.config), resources=trial.resources, failure=failure
            ),
        )
        if failure:
            self.failures[key] = failure
            if self._verbose:
                print(f"skipping {describe(trial.config)}: {failure.kind}: {failure.message}")
            elif not self.quiet:
                print(f"{describe(trial.config)}, failed: {failure.kind}")
        else:
            util.print_config_output(self._parameters, result, self.quiet, self._metrics, UNITS)
        return result

    def get_device_info(self) -> Any:
        return self.dev

    def get_environment(self, tuning_options: Any) -> dict[str, Any]:
        return {}

    def _stored(self, key: str) -> Result | None:
        """A wrong answer is checked again: the script's own answer may have been at fault."""
        if key not in self.cache.entries:
            return None
        entry, failure = as_result(self.cache.entries[key], self.goals.names[0])
        if failure:
            if failure.kind in WRONG:
                return None
            self.failures[key] = failure
        result = util.copy_without_benchmark_timings({**entry, **self.configs[key]})
        if "time" in self._metrics and result.get(
            "times"
        ):  # It was stored with the metric applied.
            result["time"] = fmean(result["times"])
        try:
            return {"timestamp": str(datetime.now(UTC)), **self.with_metrics(result)}
        except AutotuneError as error:
            hint = (
                f"The result for {describe(self.configs[key])} is from the cache. If it lacks "
                "what an observer finds, name another file in cache=."
            )
            raise AutotuneError(error.cause, f"{error.remedy}\n{hint}".strip()) from error

    def _neighbours(self, configs: Sequence[Config]) -> Iterator[Config]:
        """Those not yet seen that differ in one parameter, the nearest values first."""
        for config in configs:
            rays = []
            for name, values in self._parameters.items():
                at = values.index(config[name])
                for ray in (values[at + 1 :], values[:at][::-1]):
                    rays.append([self._keys.get(tuple({**config, name: v}.values())) for v in ray])
            for key in chain.from_iterable(zip_longest(*rays)):
                if key and key not in self.results and key not in self.cache.entries:
                    yield self.configs[key]

    def _share_overheads(self, results: Sequence[Result]) -> None:
        """Compilation overlaps the rest, so it is not taken off the time that has passed."""
        if not results:
            return
        strategy_ms, self.accumulated_strategy_time = 1000 * self.accumulated_strategy_time, 0
        on_device_ms = sum(r["verification_time"] + r["benchmark_time"] for r in results)
        rest_ms = max(1000 * self.timer.get_and_reset() - strategy_ms - on_device_ms, 0)
        for result in results:
            result["strategy_time"] = strategy_ms / len(results)
            result["framework_time"] = rest_ms / len(results)


def _error_for(trial: Trial) -> Any:
    """What breaks a limit of the device before it is compiled is invalid, as in Kernel Tuner."""
    assert trial.failure
    if trial.job:
        return util.RuntimeFailedConfig()
    invalid = trial.failure.kind == "does_not_fit"
    return util.InvalidConfig() if invalid else util.CompilationFailedConfig()
