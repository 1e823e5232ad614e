"""The observer of a script's measurements: its checks on the host, and Kernel Tuner's observers."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

import cloudpickle

from autotune.errors import AutotuneError
from autotune.frontends.kernel_tuner.answers import Answers
from autotune.frontends.kernel_tuner.arrays import name_of
from autotune.frontends.kernel_tuner.observers import Observers
from autotune.measure.worker import PATIENCE_S, Worker
from autotune.measure.workspace import Job
from autotune.results.records import Failure
from autotune.results.store import Measurement


def send_observers(worker: Worker, answers: Answers, observers: Sequence[Any], *rest: Any) -> None:
    """Make them in the worker. One that observes the output takes over the check of the answer."""
    try:
        parcel = cloudpickle.dumps((list(observers), answers.answer, *rest))
    except Exception as error:
        raise AutotuneError(
            f"An observer cannot be sent to the process that holds the device: {error}.",
            "List a function that makes it, such as observers=[lambda _: MyObserver()].",
        ) from None
    worker.extend(partial(Observers, parcel=parcel, paths=[*filter(None, sys.path), "."]))
    answers.observed = worker.call("ask", "watch_output", timeout_s=PATIENCE_S)


def timed(measurement: Measurement) -> dict[str, Any]:
    return {"time": fmean(measurement.samples_ms), "times": list(measurement.samples_ms)}


@dataclass(frozen=True)
class ScriptChecks:
    """``observers`` says whether the worker has any."""

    answers: Answers
    observers: bool

    def review(self, worker: Worker, failure: Failure | None, first: bool) -> Failure | None:
        answers = self.answers
        if answers.observed and first and not failure:
            shown = self._fetch(worker, answers.shown)
            output = [shown.get(place) for place in range(len(answers.arguments.values))]
            worker.call("ask", "show", output, timeout_s=PATIENCE_S)
        places = answers.wanted(failure)
        return answers.judge(self._fetch(worker, places)) if places else failure

    def observe(self, worker: Worker, job: Job, measurement: Measurement) -> Mapping[str, Any]:
        if not self.observers:
            return {}
        question = ("observe", job, measurement.config, timed(measurement))
        found, printed = worker.call("ask", *question, timeout_s=PATIENCE_S)
        print(printed, end="")
        return dict(found)

    def _fetch(self, worker: Worker, places: Sequence[int]) -> dict[int, Any]:
        arrays = zip(places, worker.fetch([*map(name_of, places)]), strict=True)
        return {place: self.answers.arguments.as_given(place, array) for place, array in arrays}
