"""The winner of a script. No result from its cache wins before it has run here."""

from autotune.frontends.kernel_tuner.goals import Result
from autotune.frontends.kernel_tuner.runner import DeviceRunner
from autotune.sweep.final import FINALISTS

_NO_OVERHEADS = {"strategy_time": 0.0, "framework_time": 0.0}


def decide(runner: DeviceRunner) -> list[Result]:
    """The best result, or the Pareto front.

    Kernel Tuner times in another way and cannot tell that a kernel has changed. So the best of its
    entries are measured again, and compete with those measurements alone.
    """
    runner.session.lift_deadline()
    foreign = set(filter(runner.cache.foreign, runner.results))
    again: dict[str, Result] = {}
    while unproven := [k for k in _leaders(runner, foreign, FINALISTS) if k not in again]:
        again.update(_rerun(runner, unproven, timed=True))

    proven = runner.measured | foreign
    while True:
        own = (result for key, result in runner.results.items() if key not in foreign)
        winners = runner.goals.leaders([*own, *again.values()], 1)
        # The script's answer may have changed since these were stored.
        if not (unproven := [key for key in map(runner.key, winners) if key not in proven]):
            return winners
        _rerun(runner, unproven, timed=False)
        proven.update(unproven)


def _leaders(runner: DeviceRunner, keys: set[str], count: int) -> list[str]:
    group = (result for key, result in runner.results.items() if key in keys)
    return [runner.key(result) for result in runner.goals.leaders(group, count)]


def _rerun(runner: DeviceRunner, keys: list[str], timed: bool) -> dict[str, Result]:
    """The new measurements. A configuration that fails now has failed in the results too."""
    found = {}
    for trial in runner.session.checked([runner.configs[key] for key in keys]):
        key = runner.key(trial.config)
        if timed:
            runner.session.measure(trial)
        if trial.failure:
            runner.results[key] = runner.record(trial) | _NO_OVERHEADS
        elif timed:
            found[key] = runner.result_of(trial) | _NO_OVERHEADS
    return found
