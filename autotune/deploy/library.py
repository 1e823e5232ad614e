"""All that is known of one problem, in the same terms whichever file it came from."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral

from autotune.deploy.evidence import AXES, Evidence, Point, read_evidence, stored_evidence
from autotune.deploy.sizes import Size, distance
from autotune.errors import AutotuneError, unknown
from autotune.problem.case import PRECISIONS
from autotune.problem.catalog import built_in_files, load_problem
from autotune.problem.config import Value
from autotune.problem.definition import PathLike, Problem
from autotune.problem.plan import Planner
from autotune.problem.space import choose_config
from autotune.results.load import Source
from autotune.results.objective import Direction
from autotune.results.table import Results

TIMINGS = ("cold", "warm")


@dataclass(frozen=True)
class Question:
    """A case without its device. ``precision`` is None where the results do not state one."""

    size: Size
    precision: str | None
    layout: str | None


@dataclass(frozen=True, kw_only=True)
class Library:
    """All its evidence has the same dimensions, and the same parameters in the same order.

    ``problem`` is None where only the results are at hand. ``named`` says that the caller named
    the files, which then settle what a question leaves open.
    """

    name: str
    problem: Problem | None
    files: Mapping[str, PathLike]
    dimensions: tuple[str, ...]
    evidence: tuple[Evidence, ...]
    notes: tuple[str, ...]
    named: bool

    def question(
        self,
        size: Size | None,
        precision: str | None,
        layout: str | None,
        emulated: bool = False,
    ) -> Question:
        """Check a request, and fill in what it leaves out."""
        problem, size = self.problem, self._checked(size or {})
        usual = None
        if problem:
            usual = problem.case(size=size, precision=precision, layout=layout, files=self.files)
        elif precision not in (None, *PRECISIONS):
            raise unknown("precision", precision, PRECISIONS)
        pool = [e for e in self.evidence if self.named and e.device.emulated == emulated]
        if not problem:
            pool = pool or list(self.evidence)
        precision = precision or _settled(
            "precision", [e.precision for e in pool], usual.precision if usual else None
        )
        pool = [e for e in pool if e.precision in (None, precision)] or pool
        layout = layout or _settled(
            "layout", [e.layout for e in pool], usual.layout if usual else None
        )
        pool = [e for e in pool if e.layout in (None, layout)] or pool
        return Question(self._filled(size, pool, usual.size if usual else {}), precision, layout)

    def _checked(self, size: Size) -> Size:
        if not isinstance(size, Mapping):
            raise AutotuneError(f"The size must be a dict by name, not {size!r}.")
        for name, value in size.items():
            if name not in self.dimensions and (self.dimensions or self.problem):
                raise unknown("size", name, self.dimensions)
            whole = isinstance(value, Integral) and not isinstance(value, bool)
            if not self.problem and not (whole and 0 <= value < 2**63):
                raise AutotuneError(f"The size {name}={value!r} is not a whole number from 0 up.")
        return {name: size[name] for name in self.dimensions if name in size}

    def _filled(self, given: Size, pool: Sequence[Evidence], usual: Size) -> Size:
        """The dimensions left out are those of the measured size that fits the rest best."""
        sizes = sorted((e.size for e in pool), key=lambda size: [-n for n in size.values()])
        nearest = min(sizes, key=lambda s: (distance(given, s), distance(usual, s)), default=usual)
        kept = {n: v for n, v in usual.items() if any(size[n] == v for size in sizes)}
        filled = {**nearest, **kept, **given}
        return {name: int(filled[name]) for name in self.dimensions}


def open_library(
    sources: Source | Iterable[Source] = (),
    problem: Problem | PathLike | None = None,
    *,
    precision: str | None = None,
    timing: str | None = None,
    files: Mapping[str, PathLike] | None = None,
    objective: str | None = None,
    direction: Direction | None = None,
) -> Library:
    """``precision`` only spares reading stored sweeps of another."""
    if timing not in (None, *TIMINGS):
        raise unknown("timing", timing, TIMINGS)
    listed = [sources] if isinstance(sources, str | os.PathLike | Results) else list(sources)
    notes: list[str] = []
    found = read_evidence(listed, notes, objective, direction)
    if listed and not found and problem is None:
        cause = f"No files of results in {', '.join(map(str, listed))}."
        raise AutotuneError(" ".join([cause, *notes[:1]]), "Give sweeps, or a folder of them.")
    name, definition = _subject(problem, found)
    if not listed:
        found = stored_evidence(name, precision, notes)
    found = _comparable([e for e in found if e.problem in (name, "")], definition, notes)
    dimensions = tuple(definition.size if definition else {n: 0 for e in found for n in e.size})
    found = _with_sizes(found, dimensions, definition, notes)
    if definition:
        found = [replace(e, stale=_is_stale(e, definition, files or {})) for e in found]
    elif not found:
        raise AutotuneError(" ".join([f"None of the results of {name} can be used.", *notes]))
    if timing and not definition and all(e.timing not in (None, timing) for e in found):
        raise AutotuneError(f"None of the results of {name} has {timing} timing.")
    return Library(
        name=name,
        problem=definition,
        files=files or {},
        dimensions=dimensions,
        evidence=tuple(_with_names([e for e in found if not timing or e.timing in (None, timing)])),
        notes=tuple(dict.fromkeys(notes)),
        named=bool(listed),
    )


def _settled(what: str, stated: Iterable[str | None], usual: str | None) -> str | None:
    values = sorted(set(filter(None, stated)))
    if len(values) > 1 and usual not in values:
        raise AutotuneError(
            f"The results have more than one {what}: {', '.join(values)}.",
            f"Choose one with --{what}.",
        )
    return values[0] if len(values) == 1 else usual


def _subject(
    problem: Problem | PathLike | None, found: Sequence[Evidence]
) -> tuple[str, Problem | None]:
    """A name in a file of results can load a built-in problem, and never any other file."""
    if isinstance(problem, Problem):
        return problem.name, problem
    names = sorted({e.problem for e in found} - {""})
    if problem is None and not found:
        raise AutotuneError("There is nothing to choose from.", "Give files, or name a problem.")
    if problem is None and len(names) > 1:
        raise AutotuneError(
            f"The results are of several problems: {', '.join(names)}.",
            "Choose one with --problem.",
        )
    name = next(iter(names), "kernel") if problem is None else os.fspath(problem)
    if problem is None or name in names:
        ours = any(e.problem == name and not e.foreign for e in found)
        return name, load_problem(name) if ours and name in built_in_files() else None
    if names and name not in built_in_files() and not name.endswith(".py"):
        raise unknown("problem", name, [*names, "FILE.py"])
    definition = load_problem(name)
    return definition.name, definition


def _comparable(found: list[Evidence], problem: Problem | None, notes: list[str]) -> list[Evidence]:
    if any(not e.foreign for e in found):
        notes += [
            f"Passed over: {e.file} does not state its precision and layout, as the others do."
            for e in found
            if e.foreign
        ]
        found = [e for e in found if not e.foreign]
    elif found and problem:
        notes.append("The results state no precision, layout or source: they are taken on trust.")
    if len(objectives := {e.objective for e in found if e.efficiency}) > 1:
        names = sorted(f"{o.name} ({o.direction})" for o in objectives)
        raise AutotuneError(
            f"The results have different objectives: {', '.join(names)}.",
            "Choose one with --objective.",
        )
    return found


def _with_sizes(
    found: list[Evidence], dimensions: Sequence[str], problem: Problem | None, notes: list[str]
) -> list[Evidence]:
    usual = {name: d.default for name, d in problem.dimensions.items()} if problem else {}

    def named(evidence: Evidence) -> dict[str, int]:
        size = evidence.size
        if evidence.foreign:
            size = {
                n: size[axis] for n, axis in zip(dimensions, AXES, strict=False) if axis in size
            }
        return {name: size.get(name, usual.get(name, 1)) for name in dimensions}

    stated = {tuple(named(e).items()) for e in found if e.size}
    kept = []
    for evidence in found:
        if evidence.size or not stated:
            kept.append(replace(evidence, size=named(evidence)))
        elif len(stated) == 1:
            notes.append(f"{evidence.file} states no size, and is taken to have the others'.")
            kept.append(replace(evidence, size=dict(*stated)))
        else:
            notes.append(f"Passed over: {evidence.file} states no size, and the others differ.")
    return kept


def _with_names(found: list[Evidence]) -> list[Evidence]:
    """Give each file the parameters that it lacks and all the others hold at one value.

    Files that differ in more keep their own, and their configurations never match.
    """
    if len({e.names for e in found}) < 2:
        return found
    values: dict[str, set[Value]] = {}
    for evidence in sorted(found, key=lambda e: (-len(e.names), e.names)):
        for place, name in enumerate(evidence.names):
            values.setdefault(name, set()).update(point[place] for point in evidence.efficiency)
    fixed = {name: next(iter(seen)) for name, seen in values.items() if len(seen) == 1}

    def aligned(evidence: Evidence) -> Evidence:
        names = tuple(n for n in values if n in evidence.names or (evidence.foreign and n in fixed))

        def moved(point: Point) -> Point:
            config = {**fixed, **dict(zip(evidence.names, point, strict=True))}
            return tuple(config[name] for name in names)

        return replace(
            evidence,
            names=names,
            efficiency={moved(point): share for point, share in evidence.efficiency.items()},
            failed=frozenset(map(moved, evidence.failed)),
            shared_bytes={moved(point): used for point, used in evidence.shared_bytes.items()},
        )

    return [aligned(evidence) for evidence in found]


def _is_stale(evidence: Evidence, problem: Problem, files: Mapping[str, PathLike]) -> bool:
    """Generated source is compared at the case and the default configuration of the sweep."""
    if not evidence.source_hash:
        return False
    try:
        case = problem.case(
            size=evidence.size,
            precision=evidence.precision,
            layout=evidence.layout,
            files=files,
            limits=evidence.device.limits[0],
        )
        planner = Planner(problem, case)
        source = planner.fixed_source or planner.source(
            evidence.default or choose_config(planner, None)
        )
    except AutotuneError:
        return True
    return not source.digest.startswith(evidence.source_hash)
