"""For a problem with no reference: its default configuration's output takes that place.

The output is taken once, before the search, and is kept in the driver like any other reference,
so a worker that is replaced gets the same one. An output that is compared by its bits needs no
tolerance from the driver, so each worker can take it itself, and spare it the journey.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from autotune.errors import AutotuneError
from autotune.measure.executor import Executor
from autotune.measure.method import Method, Task
from autotune.measure.stopping import Turns
from autotune.measure.worker import Worker
from autotune.measure.workspace import Job
from autotune.problem.config import Config, describe
from autotune.problem.definition import Arrays
from autotune.problem.reals import is_inexact
from autotune.problem.source import digest
from autotune.problem.space import Space
from autotune.problem.tolerance import RULE
from autotune.problem.tunable import Tunable
from autotune.problem.workload import Buffer, Workload, nothing_written
from autotune.results.records import WRONG_ANSWERS, Failure
from autotune.results.store import Measurement

MOST_STAND_INS = 16

_NEVER_RAN = ("compile_error", "compiler_crash", "does_not_fit")
NO_VERIFY = "--no-verify times configurations without checking their outputs."
_REMEDY = "Mend the kernel, choose another default, or give the problem a reference."


@dataclass(frozen=True)
class KeepOutputs:
    """An observer that takes any answer, and gives the arrays by name as a run left them.

    With ``masked``, values that were never written are masked.
    """

    names: Sequence[str]
    masked: bool = False

    def review(self, worker: Worker, config: Config, failure: Failure | None) -> Failure | None:
        return None if failure and failure.kind in WRONG_ANSWERS else failure

    def observe(self, worker: Worker, job: Job, measurement: Measurement) -> Mapping[str, Any]:
        return dict(zip(self.names, worker.fetch(self.names, self.masked), strict=True))


def unchecked(workload: Workload) -> Workload:
    """For --no-verify: outputs may hold anything. Those with no content start as zeros."""
    buffers = [*workload.buffers]
    for place, buffer in enumerate(buffers):
        if buffer.expected is not None:
            initial = np.zeros_like(buffer.model) if buffer.initial is None else buffer.initial
            buffers[place] = Buffer(buffer.name, initial, unchecked=True)
    return replace(workload, buffers=buffers, check="", unanswered={})


def load_workload(
    tunable: Tunable, workload: Workload, executor: Executor, method: Method, fetch: bool = False
) -> tuple[Space, Workload]:
    """Put a workload on the device, with a reference. Gives the space with the default that serves.

    Where there is no reference, the default runs twice: for its output, and against it.
    With ``fetch``, the workload that is returned is sure to hold that output.
    """
    executor.load(workload)
    if not workload.unanswered:
        return tunable.space, workload
    once = replace(method, stopping=Turns(0))
    fetch = fetch or not workload.answers_are_exact
    keeping = replace(
        once, bits=not fetch, observer=KeepOutputs([*workload.unanswered] * fetch, masked=True)
    )
    first = _first_run(tunable, executor, keeping)
    config, plan = first.config, tunable.plan(first.config)
    answered = replace(workload, answered_by=plan, answer_bits=first.notes.bits)
    if fetch:
        _check_outputs(config, first.observed)
        answered = workload.expecting(first.observed, "the default configuration")

    executor.load(answered)
    if failure := executor.compare([Task(config, plan, once)], math.inf)[0].notes.failure:
        if failure.kind not in WRONG_ANSWERS:
            raise _unusable(config, failure)
        raise AutotuneError(
            f"Two runs of the default configuration ({describe(config)}) disagree, so nothing can "
            f"be checked against it: {failure.message}",
            "Look for a race. If only the rounding differs, widen that output's rtol and atol. "
            + NO_VERIFY,
        )
    # The check leaves out the output's bits. Atomic sums round differently in every run, and a
    # resumed sweep must not take that for a new reference.
    outputs = workload.unanswered.values()
    tolerances = [[t if t is None else float(t) for t in (a.rtol, a.atol)] for a in outputs]
    rule = [RULE] if any(None in pair for pair in tolerances) else []
    check = digest("default", plan.digest, tolerances, *rule)[:8]
    return tunable.space.with_default(config), replace(answered, check=check)


def _first_run(tunable: Tunable, executor: Executor, method: Method) -> Measurement:
    """Where no default is declared, the first configuration that can be launched serves."""
    space, failures = tunable.space, []
    count = MOST_STAND_INS if space.declared_default is None else 1
    for config in islice(space.spread(MOST_STAND_INS), count):
        (run,) = executor.compare([Task(config, tunable.plan(config), method)], math.inf)
        if (failure := run.notes.failure) is None:
            return run
        if failure.kind not in _NEVER_RAN:
            raise _unusable(config, failure)
        failures.append(failure)
    raise _unusable(space.default, failures[0])


def _check_outputs(config: Config, outputs: Arrays) -> None:
    default = f"The default configuration ({describe(config)})"
    for name, output in outputs.items():
        unwritten = np.ma.getmaskarray(output)
        if unwritten.all():
            raise nothing_written(default, name)
        if not is_inexact(output.dtype):
            continue  # An integer may equal the poison by chance, and is compared exactly.
        if (nans := np.isnan(np.ma.getdata(output)) & ~unwritten).any():
            first = ", ".join(map(str, np.unravel_index(nans.argmax(), nans.shape or (1,))))
            raise AutotuneError(
                f"{default} gives NaN in {nans.sum():,} values of '{name}', first at "
                f"{name}[{first}], so nothing can be checked against it.",
                "Give inputs for which the answer is a number, and look for a read past an "
                "array's end. An array that the kernel adds to must be InPlace. " + NO_VERIFY,
            )
        if unwritten.any():
            warnings.warn(
                f"{default} leaves {unwritten.sum():,} of the {unwritten.size:,} values of "
                f"'{name}' unwritten, so a configuration that writes them fails.",
                stacklevel=2,
            )


def _unusable(config: Config, failure: Failure) -> AutotuneError:
    return AutotuneError(
        f"There is no reference, and the default configuration ({describe(config)}), whose output "
        f"would serve as one, fails with {failure.kind}: {failure.message}",
        "Give a longer --kernel-timeout." if failure.kind == "timeout" else _REMEDY,
    )
