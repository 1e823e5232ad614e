"""From a plan to its cells, checking each name in it against the problems and git."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import TypeVar

from autotune.devices import host
from autotune.devices.discovery import check_spec
from autotune.errors import AutotuneError, unknown
from autotune.frontends.catalog import FILE_KINDS, built_in_files, is_problem_file, load_problem
from autotune.nightly.builds import target_limits
from autotune.nightly.plan import MatrixBlock, NightlyPlan, blaming
from autotune.nightly.record import WORKING_TREE, Cell
from autotune.nightly.revisions import Revision, resolve
from autotune.problem.definition import Problem
from autotune.problem.planner import check_flags
from autotune.search.options import check_strategy

MOST_CELLS = 10_000

T = TypeVar("T")


@dataclass(frozen=True)
class Work:
    """The cells that a plan asks for.

    ``revisions`` are pinned here, so a commit made during the night changes nothing. Their keys are
    a problem and a revision, in the plan's words.
    """

    plan: NightlyPlan
    cells: tuple[Cell, ...]
    problem_files: Mapping[str, Path]
    revisions: Mapping[tuple[str, str], Revision]
    notes: tuple[str, ...]


def work_of(plan: NightlyPlan, retune: bool = False) -> Work:
    """Expand a plan into cells. Builds come last, so that a night cut short loses only those."""
    _check_settings(plan)
    files: dict[str, Path] = {}
    problems: dict[str, Problem] = {}
    revisions: dict[tuple[str, str], Revision] = {}
    cells: dict[bytes, Cell] = {}
    notes = []

    def pin(name: str, revision: str) -> None:
        if revision != WORKING_TREE and (name, revision) not in revisions:
            revisions[name, revision] = resolve(files[name], revision)

    for block in plan.blocks:
        _check_block(plan, block)
        for place, name in enumerate(block.matrix.problems):
            if name not in files:
                with blaming(plan.file, f"{block.key('problems')}[{place}]"):
                    files[name] = _problem_file(plan, name)
                    try:
                        problems[name] = load_problem(files[name])
                    except AutotuneError as error:
                        # A broken commit is no mistake in the plan: it fails its own cells.
                        notes.append(f"{name} does not load: {error.cause}")
            if name in problems:
                _check_cases(plan, block, problems[name])
            _check_each(plan, block.key("revisions"), block.matrix.revisions, partial(pin, name))
        for cell in _cells(block, retune):
            cells[cell.key] = cell
            if len(cells) > MOST_CELLS:
                raise AutotuneError(
                    f"{plan.file} has more than {MOST_CELLS:,} cells.", "Shorten its lists."
                )
    ordered = tuple(sorted(cells.values(), key=lambda cell: cell.device is None))
    return Work(plan, ordered, files, revisions, tuple(notes))


def _check_each(
    plan: NightlyPlan, key: str, items: Iterable[T], check: Callable[[T], object]
) -> None:
    """Check the items of a list, and report a mistake at its place in the plan."""
    for place, item in enumerate(items):
        with blaming(plan.file, f"{key}[{place}]"):
            check(item)


def _check_settings(plan: NightlyPlan) -> None:
    with blaming(plan.file, "output"):
        nearest = next(path for path in (plan.output, *plan.output.parents) if path.exists())
        if not nearest.is_dir():
            raise AutotuneError(f"{nearest} is not a folder.")
    _check_each(plan, "winners", plan.settings.winners, partial(_check_winners, plan))
    with blaming(plan.file, "search.strategy"):
        check_strategy(plan.settings.search.strategy)


def _check_winners(plan: NightlyPlan, path: str) -> None:
    if not (winners := plan.locate(path)).exists():
        raise AutotuneError(f"{winners} does not exist.")
    if plan.output.resolve().is_relative_to(winners.resolve()):
        raise AutotuneError(
            "It holds the output folder, so each night would choose from the last one's "
            "measurements.",
            "Keep the two apart.",
        )


def _check_block(plan: NightlyPlan, block: MatrixBlock) -> None:
    matrix = block.matrix
    with blaming(plan.file, block.key("problems")):
        if not matrix.problems:
            raise AutotuneError("It is missing.", "List built-in names or .py files.")
    with blaming(plan.file, block.key("devices")):
        if not (_devices(block) or matrix.targets):
            raise AutotuneError("With no devices and no targets, there is nothing to do.")
    with blaming(plan.file, block.key("jobs")):
        if matrix.jobs and not any(other.matrix.targets for other in plan.blocks):
            raise AutotuneError("Job counts are for timing builds.", "List targets too.")
    _check_each(plan, block.key("devices"), _devices(block), check_spec)
    _check_each(plan, block.key("targets"), matrix.targets, target_limits)
    _check_each(plan, block.key("flags"), matrix.flags, check_flags)


def _check_cases(plan: NightlyPlan, block: MatrixBlock, problem: Problem) -> None:
    matrix = block.matrix
    with blaming(plan.file, block.key("files")):
        case = partial(problem.case, files={n: plan.locate(p) for n, p in matrix.files.items()})
        case()
    _check_each(plan, block.key("sizes"), matrix.sizes, lambda size: case(size=size))
    _check_each(plan, block.key("precisions"), matrix.precisions, lambda p: case(precision=p))
    _check_each(plan, block.key("layouts"), matrix.layouts, lambda layout: case(layout=layout))


def _problem_file(plan: NightlyPlan, name: str) -> Path:
    built_in = built_in_files()
    if name in built_in:
        return built_in[name]
    if not is_problem_file(name):
        raise unknown("problem", name, [*built_in, *FILE_KINDS])
    if not (file := plan.locate(name)).is_file():
        raise AutotuneError(f"{file} does not exist.", "Paths start at the plan's folder.")
    return file.resolve()


def _devices(block: MatrixBlock) -> tuple[str, ...]:
    given = block.matrix.devices
    return (host.default_device(),) if given is None else given


def _cells(block: MatrixBlock, retune: bool) -> Iterator[Cell]:
    m = block.matrix
    cases = product(m.sizes or [None], m.precisions or [None], m.layouts or [None])
    for problem, (size, precision, layout), flags, revision in product(
        m.problems, cases, m.flags, m.revisions
    ):
        cell = partial(
            Cell,
            problem=problem,
            size=size or None,
            precision=precision,
            layout=layout,
            files=m.files,
            flags=flags,
            revision=revision,
        )
        for device, timing in product(_devices(block), m.timings):
            yield cell(device=device, timing=timing, retune=retune or m.retune)
        for target, jobs in product(m.targets, m.jobs or [host.cores()]):
            yield cell(target=target, jobs=jobs, binaries=m.binaries)
