"""Cards whose speed and fate a test decides. Kernels still compile, run and are verified."""

from itertools import count

import numpy as np

from autotune.measure.worker import Worker
from autotune.measure.workspace import Verdict
from autotune.results.records import Failure
from autotune.sweep.cluster import station
from autotune.sweep.cluster.station import CardLost
from tests.toys import DOUBLE, cover, toy

TOTAL = 90
BEST = 61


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


def install(monkeypatch, slowness, before=lambda card, number: None):
    """Card i takes slowness[i] times the true time. ``before`` may raise, or give a Failure.

    The answer collects each timing, as a pair of card and configuration.
    """
    cards, timings = count(), []

    class Clocked(Worker):
        def __init__(self, spec):
            super().__init__(spec)
            self.card = next(cards)

        def verify(self, job, timeout_s):
            failure = before(self.card, int(job.steps[0].arguments[-1]))
            return Verdict(failure) if failure else super().verify(job, timeout_s)

        def time(self, job, mode, samples, timeout_s):
            number = int(job.steps[0].arguments[-1])
            timings.append((self.card, number))
            return [true_ms(number) * slowness[self.card]] * samples

        def ceilings(self, *_):
            return None

    monkeypatch.setattr(station, "Worker", Clocked)
    monkeypatch.setattr(station, "WARM_UP_S", 0)
    return timings


def lose():
    raise CardLost("its node went down")


WRONG = Failure("wrong_answer", "a bad memory chip")
