"""The index of one problem's stored results, and the queries that it answers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path

from autotune.deploy.evidence import Evidence
from autotune.deploy.staleness import Staleness
from autotune.deploy.summary import AXES, SweepSummary
from autotune.deploy.targets import TargetDevice
from autotune.deploy.wrong_answers import WrongAnswers
from autotune.errors import AutotuneError, unknown
from autotune.problem.case import PRECISIONS, Limits, computed_in
from autotune.problem.definition import PathLike, Problem
from autotune.problem.planner import Planner
from autotune.problem.size import read_size
from autotune.results.index import Size, distance
from autotune.results.slices import Where

# The depth of a column decides which algorithm wins, so it is structural in every problem.
LEVELS = "levels"
_UNNAMED = re.compile(r"\d{1,18}([x,]\d{1,18}){0,2}", re.ASCII)


@dataclass(frozen=True)
class Query:
    """A size, precision and layout to choose for. ``precision`` is None if results state none."""

    size: Size
    precision: str | None
    layout: str | None


@dataclass(frozen=True, kw_only=True)
class ResultIndex:
    """One problem's sweeps, all with the same dimensions and the same order of parameters.

    ``problem`` is None where only the results are at hand. ``named`` says that the caller named
    the files, which then settle what a query leaves open. Results for other values of the
    ``structural`` dimensions are only carried over. ``where`` limits what may be chosen.
    """

    name: str
    problem: Problem | None
    files: Mapping[str, PathLike]
    dimensions: tuple[str, ...]
    structural: tuple[str, ...]
    sweeps: tuple[SweepSummary, ...]
    staleness: Staleness
    wrong_answers: WrongAnswers
    notes: tuple[str, ...]
    named: bool
    where: Where = None

    @property
    def gpus(self) -> list[TargetDevice]:
        """The GPUs that have results."""
        gpus = {e.device for e in self.sweeps if not e.device.emulated}
        return sorted(gpus, key=lambda gpu: (gpu.name, gpu.architecture))

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(
            self.sweeps, self.structural, self.staleness, self.other_files, bool(self.problem)
        )

    @cached_property
    def distinct_headers(self) -> list[SweepSummary]:
        """One of our own sweeps for each default and set of restrictions, by the files' names."""
        ours = sorted((e for e in self.sweeps if not e.foreign), key=lambda e: e.file)
        found: dict[object, SweepSummary] = {}
        for sweep in ours:
            found.setdefault((sweep.names, sweep.restrictions, repr(sweep.default)), sweep)
        return [*found.values()]

    @cached_property
    def arithmetic(self) -> tuple[str, ...]:
        """The parameters that are known to change the outputs' bits."""
        declared = self.problem.arithmetic if self.problem else None
        if self.problem and declared is None:
            return ()
        seen = (e.arithmetic or () for e in self.sweeps if not self.staleness.known(e))
        return tuple({*(declared or ()), *(name for names in seen for name in names)})

    def usual(self, query: Query, emulated: bool) -> Query:
        """The case that stands for all with this precision, layout and structural dimensions."""
        structure = {name: query.size[name] for name in self.structural}
        if not self.problem:
            alike = (e.size for e in self.sweeps if structure.items() <= e.size.items())
            return replace(query, size=max(alike, key=lambda s: [*s.values()], default=query.size))
        with suppress(AutotuneError):
            case = self.problem.case(size=structure, files=self.files, small=emulated)
            return replace(query, size=case.size)
        return query

    def planner(self, query: Query, limits: Limits) -> Planner:
        assert self.problem
        case = self.problem.case(**vars(query), files=self.files, limits=limits)
        return Planner(self.problem, case, self.staleness.source)

    def other_files(self, sweep: SweepSummary) -> bool:
        """Whether a sweep was measured on other input files, such as a grid, than those in use.

        A file that is left out is the problem's own; where that has none, any will do.
        """
        declared = self.problem.files if self.problem else {}
        usual = {name: Path(path).name for name, path in declared.items() if path is not None}
        wanted = usual | {name: Path(path).name for name, path in self.files.items()}
        measured = {**usual, **sweep.files}
        return any(measured.get(name) != file for name, file in wanted.items())

    def query(
        self,
        size: Size | str | None,
        precision: str | None,
        layout: str | None,
        emulated: bool = False,
    ) -> Query:
        """Check a request, and fill in what it leaves out."""
        problem, given = self.problem, self._checked(size or {})
        usual = None
        if problem:
            usual = problem.case(
                size=given, precision=precision, layout=layout, files=self.files, small=emulated
            )
            precision = precision and usual.precision
        elif precision is not None and computed_in(precision) not in PRECISIONS:
            raise unknown("precision", precision, PRECISIONS)
        pool = [e for e in self.sweeps if self.named and e.device.emulated == emulated]
        if not problem:
            pool = pool or list(self.sweeps)
        precision = precision or _settled(
            "precision", [e.precision for e in pool], usual.precision if usual else None
        )
        pool = [e for e in pool if e.precision in (None, precision)] or pool
        layout = layout or _settled(
            "layout", [e.layout for e in pool], usual.layout if usual else None
        )
        pool = [e for e in pool if e.layout in (None, layout)] or pool
        filled = self._filled(given, pool, usual.size if usual else {}, emulated)
        return Query(filled, precision, layout)

    def _checked(self, size: Size | str) -> Size:
        if isinstance(size, str):
            size = self._read(size)
        if not isinstance(size, Mapping):
            raise AutotuneError(f"The size must be a dict by name, not {size!r}.")
        for name, value in size.items():
            if name not in self.dimensions and (self.dimensions or self.problem):
                raise unknown("size", name, self.dimensions)
            whole = isinstance(value, Integral) and not isinstance(value, bool)
            if not self.problem and not (whole and 0 <= value < 2**63):
                raise AutotuneError(f"The size {name}={value!r} is not a whole number from 0 up.")
        return {name: size[name] for name in self.dimensions if name in size}

    def _read(self, text: str) -> Size:
        """Parse a size. Other tools' sizes have no names, so 4096x4096 is taken for them too."""
        if set(self.dimensions) <= set(AXES) and _UNNAMED.fullmatch(text):
            return dict(zip(AXES, map(int, re.split("[x,]", text)), strict=False))
        return read_size(text, self.problem.named_sizes if self.problem else {})

    def _filled(self, given: Size, pool: Sequence[SweepSummary], usual: Size, small: bool) -> Size:
        """Complete a size that leaves dimensions out.

        A dimension left out keeps its default if that was measured, or follows from others.
        Otherwise it is that of the measured size that fits the rest best.
        """
        if len(given) == len(self.dimensions):
            return {name: int(value) for name, value in given.items()}
        sizes = sorted((e.size for e in pool), key=lambda size: [-n for n in size.values()])
        nearest = min(sizes, key=lambda s: (distance(given, s), distance(usual, s)), default=usual)
        if not self.problem or (given.items() <= nearest.items() and not self.files):
            return {name: int(given.get(name, nearest[name])) for name in self.dimensions}
        borrowed = {
            name: nearest[name]
            for name, dimension in self.problem.dimensions.items()
            if isinstance(dimension.default, int) and all(s[name] != usual[name] for s in sizes)
        }
        try:
            return self.problem.case(size={**borrowed, **given}, files=self.files, small=small).size
        except AutotuneError:
            return usual


def _settled(what: str, stated: Iterable[str | None], usual: str | None) -> str | None:
    values = sorted(set(filter(None, stated)))
    if len(values) > 1 and usual not in values:
        raise AutotuneError(
            f"The results have more than one {what}: {', '.join(values)}.",
            f"Choose one with --{what}.",
        )
    return values[0] if len(values) == 1 else usual
