"""Loading files of results into one index for each problem, whichever tool wrote them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from autotune.deploy.index import LEVELS, ResultIndex
from autotune.deploy.reading import read_summaries, stored_summaries
from autotune.deploy.staleness import Staleness
from autotune.deploy.summary import Entries, Point, SweepSummary
from autotune.deploy.wrong_answers import WrongAnswers
from autotune.errors import AutotuneError, unknown
from autotune.frontends.catalog import FILE_KINDS, built_in_files, is_problem_file, load_problem
from autotune.problem.case import computed_in
from autotune.problem.config import Value
from autotune.problem.definition import Files, PathLike, Problem
from autotune.problem.inline import file_of_lines
from autotune.problem.size import complete_size
from autotune.results.load import Source
from autotune.results.objective import Direction
from autotune.results.slices import Where
from autotune.results.table import Results

TIMINGS = ("cold", "warm")
UNNAMED = "kernel"


def open_indexes(
    sources: Source | Iterable[Source] = (),
    problem: Problem | PathLike | None = None,
    *,
    only_one: bool = False,
    precision: str | None = None,
    timing: str | None = None,
    files: Files | None = None,
    objective: str | None = None,
    direction: Direction | None = None,
    where: Where = None,
) -> list[ResultIndex]:
    """Load one index for each problem. ``precision`` only spares reading sweeps of another."""
    if timing not in (None, *TIMINGS):
        raise unknown("timing", timing, TIMINGS)
    listed = [sources] if isinstance(sources, str | os.PathLike | Results) else list(sources)
    notes: list[str] = []
    found = read_summaries(listed, notes, objective, direction)
    if not found and problem is None:
        if not listed:
            raise AutotuneError("There is nothing to choose from.", "Give files, or --problem.")
        cause = f"No files of results in {', '.join(map(str, listed))}."
        raise AutotuneError(" ".join([cause, *notes[:1]]), "Give sweeps, or a folder of them.")
    names = sorted({e.problem for e in found} - {""})
    if problem is None and len(names) > 1:
        if only_one:
            raise AutotuneError(
                f"The results are of several problems: {', '.join(names)}.",
                "Choose one with --problem.",
            )
        notes += [f"Passed over: {e.file} names no kernel." for e in found if not e.problem]
        found = [e for e in found if e.problem]
    paths = {
        name: file if isinstance(file, str | os.PathLike) else file_of_lines(name, file)
        for name, file in (files or {}).items()
    }
    indexes = []
    for subject in (names or [UNNAMED]) if problem is None else [problem]:
        name, definition = _definition(subject, found)
        own = [e for e in found if e.problem in (name, "")]
        if not listed:
            own = stored_summaries(name, precision and computed_in(precision), notes)
        indexes.append(_index(name, definition, own, timing, paths, [*notes], named=bool(listed)))
    return [replace(index, where=where) for index in indexes]


def _definition(
    subject: Problem | PathLike, found: Sequence[SweepSummary]
) -> tuple[str, Problem | None]:
    """Find a problem's name and definition. A name from results loads only a built-in problem."""
    if isinstance(subject, Problem):
        return subject.name, subject
    name, names = os.fspath(subject), sorted({e.problem or UNNAMED for e in found})
    if name in names:
        ours = any(e.problem == name and not e.foreign for e in found)
        return name, load_problem(name) if ours and name in built_in_files() else None
    if names and name not in built_in_files() and not is_problem_file(name):
        raise unknown("problem", name, [*names, *FILE_KINDS])
    definition = load_problem(name)
    return definition.name, definition


def _index(
    name: str,
    problem: Problem | None,
    found: list[SweepSummary],
    timing: str | None,
    files: Mapping[str, PathLike],
    notes: list[str],
    named: bool,
) -> ResultIndex:
    if problem and problem.layouts:  # Sweeps from before it had several are of its first.
        first = problem.layouts[0]
        found = [e if e.foreign or e.layout else replace(e, layout=first) for e in found]
    other_timing = [e for e in found if timing and e.timing not in (None, timing)]
    found = _comparable([e for e in found if e not in other_timing], notes)
    dimensions = tuple(problem.size if problem else {n: 0 for e in found for n in e.size})
    found = _with_sizes(found, dimensions, problem, notes)
    if problem:
        if any(e.foreign for e in found):
            notes.append("The results state no precision, layout or source: they are trusted.")
    elif not found:
        which = f"{timing} results" if timing else "results"
        raise AutotuneError(" ".join([f"There are no usable {which} of {name}.", *notes]))
    found, staleness = _with_names(found), Staleness(problem, files)
    return ResultIndex(
        name=name,
        problem=problem,
        files=files,
        dimensions=dimensions,
        structural=tuple(
            name
            for name in dimensions
            if name == LEVELS or (problem and problem.dimensions[name].structural)
        ),
        sweeps=tuple(found),
        staleness=staleness,
        wrong_answers=WrongAnswers([*found, *other_timing], staleness),
        notes=tuple(dict.fromkeys(notes)),
        named=named,
    )


def _comparable(found: list[SweepSummary], notes: list[str]) -> list[SweepSummary]:
    if any(not e.foreign for e in found):
        notes += [
            f"Passed over: {e.file} does not state its precision and layout, as the others do."
            for e in found
            if e.foreign
        ]
        found = [e for e in found if not e.foreign]
    if len(objectives := {e.objective for e in found if e.winner}) > 1:
        names = sorted(f"{o.name} ({o.direction})" for o in objectives)
        raise AutotuneError(
            f"The results have different objectives: {', '.join(names)}.",
            "Choose one with --objective.",
        )
    return found


def _with_sizes(
    found: list[SweepSummary], dimensions: Sequence[str], problem: Problem | None, notes: list[str]
) -> list[SweepSummary]:
    def named(sweep: SweepSummary) -> dict[str, int]:
        size = sweep.size
        if sweep.foreign:
            size = dict(zip(dimensions, size.values(), strict=False))
        size = {name: size[name] for name in dimensions if name in size}
        if problem and len(size) < len(dimensions):
            with suppress(AutotuneError):
                size = complete_size(problem.name, problem.dimensions, size)
        return {name: size.get(name, 1) for name in dimensions}

    stated = {tuple(named(e).items()) for e in found if e.size}
    kept = []
    for sweep in found:
        if sweep.size or not stated:
            kept.append(replace(sweep, size=named(sweep)))
        elif len(stated) == 1:
            notes.append(f"{sweep.file} states no size, and is taken to have the others'.")
            kept.append(replace(sweep, size=dict(*stated)))
        else:
            notes.append(f"Passed over: {sweep.file} states no size, and the others differ.")
    return kept


def _with_names(found: list[SweepSummary]) -> list[SweepSummary]:
    """Give each file the parameters that it lacks and all the others hold at one value.

    Files that differ in more keep their own, and their configurations never match.
    """
    if len({e.names for e in found}) < 2:
        return found
    values: dict[str, set[Value]] = {}
    for sweep in sorted(found, key=lambda e: (-len(e.names), e.names)):
        for place, name in enumerate(sweep.names):
            values.setdefault(name, set()).update(
                point[place] for point in sweep.entries.efficiency
            )
    fixed = {name: next(iter(seen)) for name, seen in values.items() if len(seen) == 1}

    def aligned(sweep: SweepSummary) -> SweepSummary:
        names = tuple(n for n in values if n in sweep.names or (sweep.foreign and n in fixed))

        def moved(point: Point) -> Point:
            config = {**fixed, **dict(zip(sweep.names, point, strict=True))}
            return tuple(config[name] for name in names)

        old = sweep.entries
        entries = Entries(
            efficiency={moved(point): share for point, share in old.efficiency.items()},
            plans={moved(point): plan for point, plan in old.plans.items()},
            failed=frozenset(map(moved, old.failed)),
            shared_bytes={moved(point): used for point, used in old.shared_bytes.items()},
        )
        winner, wrong = sweep.winner and moved(sweep.winner), frozenset(map(moved, sweep.wrong))
        return replace(sweep, names=names, winner=winner, wrong=wrong, read=lambda: entries)

    return [aligned(sweep) for sweep in found]
