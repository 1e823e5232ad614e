"""An executor that compiles and runs nothing, and whose speed and fate a test decides."""

import functools
import math
from itertools import count

import numpy as np

from autotune.compile.compiler import compiler_for
from autotune.devices.cpu import describe_cpu
from autotune.measure.worker import OutOfTime
from autotune.results.records import EntryMetadata, Failure
from autotune.results.store import Measurement, rounded
from autotune.sweep.cluster.agent import GpuLost
from tests.toys import DOUBLE, cover, toy

TOTAL = 90
BEST = 61
WRONG = Failure("wrong_answer", "a bad memory chip")


@functools.cache
def _compiler():
    return compiler_for("cpu32").info


class FakeExecutor:
    """``time_of(config)`` gives each sample, or a Failure. It passes for the CPU device."""

    shares, jobs, compiled = (), 1, 0

    def __init__(self, time_of):
        self.device, self.compiler = describe_cpu(32), _compiler()
        self._time_of, self._queue = time_of, []

    @property
    def room(self):
        return 8 - len(self._queue)

    def submit(self, tasks):
        self._queue += tasks

    def collect(self, best_ms, left_s):
        if left_s <= 0:
            raise OutOfTime
        return [self._measure(self._queue.pop(0), best_ms)]

    def cancel(self):
        self._queue.clear()

    def compare(self, tasks, usual_ms):
        return [self._measure(task, math.inf) for task in tasks]

    def _measure(self, task, best_ms):
        method, samples, outcome = task.method, [], self._time_of(task.config)
        failure = outcome if isinstance(outcome, Failure) else None
        while not failure and (wanted := method.stopping.wanted(samples, best_ms)):
            samples += [outcome] * wanted
        notes = EntryMetadata(plan=task.plan.digest, check=method.check, failure=failure)
        time_ms = rounded([method.statistic(samples)])[0] if samples else None
        return Measurement(task.config, notes, time_ms, rounded(samples))

    def _nothing(self, *_):
        return None

    load = prefetch = calibrate = ceilings = copy_rate = abort = close = __exit__ = _nothing
    choose_compiler = _nothing

    def __enter__(self):
        return self


def install(monkeypatch, time_of):
    """Every executor from now on is a fake. ``time_of(gpu, config)`` gets its number, from 0."""
    numbers = count()

    def make(spec, jobs):
        return FakeExecutor(functools.partial(time_of, next(numbers)))

    for module in ("models", "cluster.transport"):
        monkeypatch.setattr(f"autotune.sweep.{module}.GpuExecutor", make)


def install_gpus(monkeypatch, slowness, before=lambda gpu, number: None):
    """GPU i takes slowness[i] times the true time. ``before`` may raise, or give a Failure.

    The answer collects each measurement, as a pair of GPU and configuration.
    """
    timings = []

    def time_of(gpu, config):
        if failure := before(gpu, config["number"]):
            return failure
        timings.append((gpu, config["number"]))
        return true_ms(config["number"]) * slowness[gpu]

    install(monkeypatch, time_of)
    return timings


def true_ms(number):
    return 1 + abs(number - BEST) / 200


def numbered(total=TOTAL, **changes):
    """One binary, whose last argument tells the configuration."""
    changes.setdefault("source", DOUBLE.replace("int n)", "int n, int place)"))
    changes.setdefault("launches", launches_of(64))
    return toy(parameters={"number": range(total)}, **changes)


def launches_of(block):
    return lambda case, config: cover(
        "twice", case, block, arguments=["x", "y", "n", np.int32(config["number"])]
    )


def lose():
    raise GpuLost("its node went down")
