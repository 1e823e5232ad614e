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
from autotune.frontends.kernel_tuner.observers import Observers
from autotune.measure.executor import Executor
from autotune.measure.worker import PATIENCE_S, Worker
from autotune.measure.workspace import Job
from autotune.problem.config import Config
from autotune.results.records import Failure
from autotune.results.store import Measurement


def send_observers(
    executor: Executor, answers: Answers, observers: Sequence[Any], *rest: Any
) -> None:
    """Make them in each worker. One that observes the output takes over the check of the answer."""
    try:
        parcel = cloudpickle.dumps((list(observers), answers.given, *rest))
    except Exception as error:
        raise AutotuneError(
            f"An observer cannot be sent to the process that holds the device: {error}.",
            "List a function that makes it, such as observers=[lambda _: MyObserver()].",
        ) from None
    executor.extend(partial(Observers, parcel=parcel, paths=[*filter(None, sys.path), "."]))
    answers.observed = executor.ask("watch_output")


def timed(measurement: Measurement) -> dict[str, Any]:
    return {"time": fmean(measurement.samples_ms), "times": list(measurement.samples_ms)}


@dataclass(frozen=True)
class ScriptChecks:
    """``observers`` says whether the worker has any."""

    answers: Answers
    observers: bool

    def review(self, worker: Worker, config: Config, failure: Failure | None) -> Failure | None:
        answers = self.answers.prepared(config)
        if not (places := answers.wanted(failure)):
            return failure
        arguments = answers.arguments
        arrays = zip(places, worker.fetch([arguments.names[i] for i in places]), strict=True)
        return answers.judge({place: arguments.as_given(place, array) for place, array in arrays})

    def observe(self, worker: Worker, job: Job, measurement: Measurement) -> Mapping[str, Any]:
        if not self.observers:
            return {}
        answers = self.answers.at(measurement.config)
        shown = {place: answers.arguments.transposed(place) for place in answers.shown}
        question = ("observe", job, measurement.config, timed(measurement), shown)
        found, printed = worker.call("ask", *question, timeout_s=PATIENCE_S)
        print(printed, end="")
        return dict(found)
