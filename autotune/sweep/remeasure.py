"""Measuring one given configuration as a sweep measures its winner, with no search."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.frontends.tune import assemble, case_on
from autotune.measure.worker import Worker
from autotune.problem.case import Case
from autotune.problem.config import Config, describe
from autotune.problem.definition import Problem
from autotune.problem.plan import Planner
from autotune.sweep.evaluator import Evaluator, Rig
from autotune.sweep.final import run_final


@contextmanager
def fresh_rig(
    problem: Problem, request: Callable[..., Case], device: str, timing: str, folder: Path
) -> Iterator[Rig]:
    """A new worker with the case's arrays on its device."""
    with ExitStack() as stack:
        worker = stack.enter_context(Worker(device))
        case = case_on(worker, device, problem, request)
        # With a second job, the pool would compile neighbours while the kernel is timed.
        yield assemble(stack, Planner(problem, case), worker, folder, timing, 1, None)


def remeasure(rig: Rig, config: Config) -> Path:
    """Verify and time a configuration, then hold a final. The answer is the file of results."""
    point = tuple(config[name] for name in rig.space.parameters)
    if point not in rig.space.points:
        raise AutotuneError(f"The configuration ({describe(config)}) is outside the space.")
    Evaluator(rig, retry_failed=True, on_change=lambda: None).evaluate([point])
    rig.store.conclude(run_final(rig), None)
    rig.store.save()
    return rig.store.path
