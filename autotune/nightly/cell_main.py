"""The process that runs one cell.

A problem file is code, and may crash or hang. It may also import its neighbours, of which one
process could hold only one revision.
"""

import os
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from autotune.deploy.best import best
from autotune.deploy.explanation import ONLY_DEFAULT
from autotune.errors import AutotuneError
from autotune.frontends.problem import remeasuring
from autotune.frontends.tune import tune
from autotune.nightly.builds import CPU_TARGETS, target_limits, time_build
from autotune.nightly.outputs import OutputMeans, means_of
from autotune.nightly.reading import reading_of
from autotune.nightly.record import Cell, Entry
from autotune.nightly.revisions import load_with_its_kernels
from autotune.nightly.task import CellTask
from autotune.problem.callbacks import explain
from autotune.problem.case import Case
from autotune.problem.definition import Problem
from autotune.problem.planner import Planner
from autotune.process import serve
from autotune.results.load import load
from autotune.results.records import NO_REFERENCE
from autotune.sweep.run import remeasure

_NO_COMPILER_CACHES = {"AMD_COMGR_CACHE": "0", "CUDA_CACHE_DISABLE": "1", "CCACHE_DISABLE": "1"}


class CellService:
    def run(self, task: CellTask) -> Entry:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                entry = _run(task)
            except AutotuneError as error:
                entry = Entry(cell=task.cell, error=str(error))
            except Exception as error:
                entry = Entry(cell=task.cell, error=explain(error))
        notes = (*entry.notes, *(str(warning.message) for warning in caught))
        return msgspec.structs.replace(entry, notes=tuple(dict.fromkeys(notes)))


def _run(task: CellTask) -> Entry:
    cell = task.cell
    as_tuned = load_with_its_kernels(task.problem_file)
    problem = _with_flags(as_tuned, cell.flags)
    request = partial(
        problem.case, size=cell.size, precision=cell.precision, layout=cell.layout, files=task.files
    )
    if cell.target:
        return _build(cell, problem, request)
    if cell.retune:
        return _retune(task, problem, request)
    return _remeasure(task, problem, as_tuned, request)


def _with_flags(problem: Problem, flags: tuple[str, ...]) -> Problem:
    own = problem.flags
    if callable(own):
        return replace(problem, flags=lambda case, config: [*own(case, config), *flags])
    return replace(problem, flags=[*own, *flags])


def _build(cell: Cell, problem: Problem, request: Callable[..., Case]) -> Entry:
    assert cell.target
    os.environ.update(_NO_COMPILER_CACHES, AUTOTUNE_BINARY_CACHE=tempfile.mkdtemp())
    case = request(limits=target_limits(cell.target), small=cell.target in CPU_TARGETS)
    planner = Planner(problem, case)
    build, notes = time_build(planner, cell.target, cell.jobs or 1, cell.binaries or 1)
    return Entry(cell=cell, build=build, notes=tuple(notes))


def _retune(task: CellTask, problem: Problem, request: Callable[..., Case]) -> Entry:
    cell = task.cell
    sweep = tune(
        problem,
        device=cell.device,
        size=cell.size,
        precision=cell.precision,
        layout=cell.layout,
        files=task.files,
        timing=cell.timing or "cold",
        cache=task.run_folder / task.subfolder,
        **msgspec.structs.asdict(task.search),
    )
    if problem.reference:
        return _measured(task, sweep.cache, {})
    # A sweep keeps no output, so the default runs once more.
    with (
        tempfile.TemporaryDirectory() as folder,
        remeasuring(problem, request, sweep.device.spec, "cold", Path(folder)) as opened,
    ):
        return _measured(task, sweep.cache, means_of(opened.workload.buffers))


def _remeasure(
    task: CellTask, problem: Problem, as_tuned: Problem, request: Callable[..., Case]
) -> Entry:
    """``as_tuned`` lacks the cell's flags, under which every winner would be stale."""
    assert task.cell.device
    assert task.cell.timing
    folder = task.run_folder / task.subfolder
    with remeasuring(problem, request, task.cell.device, task.cell.timing, folder) as opened:
        case = opened.case
        choose = partial(
            best,
            task.winners,
            problem=as_tuned,
            device=opened.loop.executor.device,
            size=case.size,
            precision=case.precision,
            layout=case.layout,
            files=task.files,
            same_bits=False,
        )
        choice = choose(timing=task.cell.timing)
        if choice.match == "default" or choice.carried:
            choice = choose()  # The other timing mode's winner is a better guess.
        file = remeasure(opened, choice.config)
        entry = _measured(
            task, file, {} if problem.reference else means_of(opened.workload.buffers)
        )
    # The entry says what tonight's run was checked against.
    notes = [*entry.notes, *(note for note in choice.notes if note != ONLY_DEFAULT)]
    if choice.match == "default":
        notes.append("No winner is known, so the default configuration is measured.")
    elif choice.stale:
        notes.append("The winner was tuned for another version of the kernel or its launch.")
    return msgspec.structs.replace(entry, match=choice.match, notes=tuple(notes))


def _measured(task: CellTask, file: Path, outputs: dict[str, OutputMeans]) -> Entry:
    results = load(file)
    reading = reading_of(results)
    return Entry(
        cell=task.cell,
        reading=reading,
        outputs=outputs,
        notes=(NO_REFERENCE,) if results.checked_against == "default" else (),
        file=str(file.relative_to(task.run_folder)),
        error="" if reading.time_ms else reading.failure or "The time limit left no measurement.",
    )


if __name__ == "__main__":
    serve(CellService())
