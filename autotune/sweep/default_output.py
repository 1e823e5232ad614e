"""For a problem with no reference: its default configuration's output takes that place.

The output is taken once, before the search, and is kept in the driver like any other reference,
so a worker that is replaced gets the same one.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from autotune.compile.compiler import Binary
from autotune.compile.pool import CompilePool
from autotune.errors import AutotuneError
from autotune.measure.worker import Worker
from autotune.measure.workspace import Job
from autotune.problem.arguments import Output
from autotune.problem.config import Config, describe
from autotune.problem.definition import Arrays
from autotune.problem.plan import Planner
from autotune.problem.source import digest
from autotune.problem.space import Space
from autotune.problem.tolerance import RULE
from autotune.problem.workload import Buffer, with_answers
from autotune.results.records import Failure

MOST_STAND_INS = 16

_DISAGREEMENTS = ("wrong_answer", "nan")
_NEVER_RAN = ("compile_error", "compiler_crash", "does_not_fit")
_REMEDY = "Mend the kernel, choose another default, or give the problem a reference."


@dataclass(frozen=True)
class DefaultOutput:
    """``check`` says what ``buffers`` expect, and leaves out their bits.

    Atomic sums round differently in every run, and a resumed sweep must not take that for a new
    reference.
    """

    config: Config
    buffers: list[Buffer]
    check: str


def take_default_output(
    planner: Planner,
    space: Space,
    pool: CompilePool,
    worker: Worker,
    workload: tuple[Binary, list[Buffer], Mapping[str, np.dtype[Any]]],
    timeout_s: float,
) -> DefaultOutput:
    """Run the default twice: for its output, and against it. The worker is left ready to verify.

    ``workload`` is what ``Worker.assign`` takes, with buffers that expect nothing in particular.
    """
    support, blanks, scratch = workload
    worker.assign(*workload)
    config, job = _first_run(planner, space, pool, worker, timeout_s)
    outputs = worker.outputs()
    _check_outputs(config, outputs)
    buffers = with_answers(planner, blanks, outputs, "the default configuration")

    worker.close()
    worker.assign(support, buffers, scratch)
    if failure := worker.verify(job, timeout_s).failure:
        if failure.kind not in _DISAGREEMENTS:
            raise _unusable(config, failure)
        raise AutotuneError(
            f"Two runs of the default configuration ({describe(config)}) disagree, so nothing can "
            f"be checked against it: {failure.message}",
            "Look for a race. If only the rounding differs, widen that output's rtol and atol.",
        )
    written = (a for a in planner.arguments.values() if isinstance(a, Output))
    tolerances = [[t if t is None else float(t) for t in (a.rtol, a.atol)] for a in written]
    rule = [RULE] if any(None in pair for pair in tolerances) else []
    check = digest("default", planner.plan(config).digest, tolerances, *rule)[:8]
    return DefaultOutput(config, buffers, check)


def _first_run(
    planner: Planner, space: Space, pool: CompilePool, worker: Worker, timeout_s: float
) -> tuple[Config, Job]:
    """Where the problem names no default, the first configuration that can be launched serves."""
    configs = [space.default]
    if planner.problem.default is None:
        spaced = space.points[:: 1 + len(space.points) // MOST_STAND_INS]
        configs += map(space.config, islice(spaced, 1, None))
    failures = []
    for config in configs:
        plan = planner.plan(config)
        binary = pool.submit(plan.unit).result().outcome
        if isinstance(binary, Failure):
            failures.append(binary)
            continue
        job = Job(binary, plan.steps, plan.scratch_bytes)
        failure = worker.verify(job, timeout_s).failure
        if failure is None or failure.kind in _DISAGREEMENTS:  # with the blanks
            return config, job
        if failure.kind not in _NEVER_RAN:
            raise _unusable(config, failure)
        failures.append(failure)
    raise _unusable(space.default, failures[0])


def _check_outputs(config: Config, outputs: Arrays) -> None:
    default = f"The default configuration ({describe(config)})"
    for name, output in outputs.items():
        unwritten = np.ma.getmaskarray(output)
        if unwritten.all():
            raise AutotuneError(
                f"{default} writes nothing to '{name}', so nothing could be verified.",
                "Check the launch and the order of the arguments. An array that is only read is "
                "an Input.",
            )
        if output.dtype.kind not in "fc":
            continue  # An integer may equal the poison by chance, and is compared exactly.
        if (nans := np.isnan(np.ma.getdata(output)) & ~unwritten).any():
            first = ", ".join(map(str, np.unravel_index(nans.argmax(), nans.shape or (1,))))
            raise AutotuneError(
                f"{default} gives NaN in {nans.sum():,} values of '{name}', first at "
                f"{name}[{first}], so nothing can be checked against it.",
                "Give inputs for which the answer is a number, and look for a read past an "
                "array's end. An array that the kernel adds to must be InPlace.",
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
