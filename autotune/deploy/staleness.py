"""Whether stored results are of the problem as it now is: its source, macros, flags, launches."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from autotune.deploy.summary import Entries, Point, SweepSummary
from autotune.errors import AutotuneError
from autotune.problem.config import Config
from autotune.problem.definition import PathLike, Problem
from autotune.problem.planner import Planner
from autotune.problem.source import Source

# Planning thousands of configurations would take seconds, so a sweep is judged by this many of its
# best, and by each value of each parameter. Whatever is chosen is then checked itself.
_LEADERS = 16


class Staleness:
    """Plans stored configurations again, on demand, and compares their digests with the stored.

    Without a problem, nothing is known to be stale. ``found`` are those found so by their plans.
    """

    def __init__(self, problem: Problem | None, files: Mapping[str, PathLike]) -> None:
        self.found: set[SweepSummary] = set()
        self._problem, self._files = problem, files
        self._planners: dict[SweepSummary, Planner | None] = {}
        self._sampled: set[SweepSummary] = set()
        self._changed: dict[tuple[SweepSummary, Point], bool] = {}

    def known(self, sweep: SweepSummary) -> bool:
        """Whether a sweep is stale, as far as can be told without reading its entries."""
        if not self._problem or sweep.foreign:
            return False
        edited = self.source and not self.source.digest.startswith(sweep.source_hash)
        return bool(edited) or sweep in self.found

    def of(self, sweep: SweepSummary) -> bool:
        if self._problem and not (sweep in self._sampled or self.known(sweep)):
            self._sampled.add(sweep)
            return any(self.changed(sweep, point) for point in _sample(sweep.entries))
        return self.known(sweep)

    def changed(self, sweep: SweepSummary, point: Point) -> bool:
        """Whether this entry was measured with other code. If so, its whole sweep is stale."""
        if not self._problem or sweep.foreign:
            return False
        if (sweep, point) not in self._changed:
            self._changed[sweep, point] = self._differs(sweep, point)
        if self._changed[sweep, point] and not self.known(sweep):
            self.found.add(sweep)
        return self._changed[sweep, point]

    def restricted(self, sweep: SweepSummary, config: Config) -> bool:
        """Whether a restriction now rules a configuration out at the sweep's size."""
        with suppress(AutotuneError):
            if planner := self._planner(sweep):
                return bool(planner.space.broken_by(config, planner.space.restrictions))
        return False

    def _differs(self, sweep: SweepSummary, point: Point) -> bool:
        if self.source and not self.source.digest.startswith(sweep.source_hash):
            return True
        if self.source and point not in sweep.entries.plans:
            return False
        if not (planner := self._planner(sweep)):
            return True
        config = sweep.config(point)
        try:
            if (
                point not in sweep.entries.plans
            ):  # Its source_hash is of the default's generated source.
                default = sweep.default or planner.space.default
                return not planner.source(default).digest.startswith(sweep.source_hash)
            return planner.plan(config).digest != sweep.entries.plans[point]
        except AutotuneError:
            return not self._forgotten(planner, sweep, config)

    def _forgotten(self, planner: Planner, sweep: SweepSummary, config: Config) -> bool:
        """Whether the space has shrunk past a configuration, which then need not be planned."""
        with suppress(AutotuneError):
            values = planner.space.parameters
            if values.keys() == config.keys():
                listed = all(value in values[name] for name, value in config.items())
                return not listed or self.restricted(sweep, config)
        return False

    @cached_property
    def source(self) -> Source | None:
        """The problem's source; None where it is generated for each configuration."""
        assert self._problem
        return Planner(self._problem, self._problem.case(files=self._files)).fixed_source

    def _planner(self, sweep: SweepSummary) -> Planner | None:
        """A planner for the sweep's own case; None if the problem no longer takes that."""
        if self._problem and sweep not in self._planners:
            self._planners[sweep] = self._new_planner(self._problem, sweep)
        return self._planners.get(sweep)

    def _new_planner(self, problem: Problem, sweep: SweepSummary) -> Planner | None:
        """Tries the given input files, and then none: another grid has another size."""
        limits = sweep.device.limits[0]
        limits = replace(limits, warp_size=sweep.warp_size or limits.warp_size)
        for files in (self._files if sweep.files else {}, {}):
            with suppress(AutotuneError):
                case = problem.case(
                    size=sweep.size,
                    precision=sweep.precision,
                    layout=sweep.layout,
                    files=files,
                    limits=limits,
                )
                return Planner(problem, case, self.source)
        return None


def _sample(entries: Entries) -> Iterator[Point]:
    seen: set[object] = set()
    for rank, point in enumerate([*entries.efficiency, *sorted(entries.failed, key=repr)]):
        if rank < _LEADERS or not seen.issuperset(enumerate(point)):
            seen.update(enumerate(point))
            yield point
