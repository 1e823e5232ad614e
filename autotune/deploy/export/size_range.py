"""The range of sizes for which an exported configuration may be used.

An exported lookup cannot run a problem's restrictions or launches. So a dimension that restrictions
or value lists look at is pinned, unless they only bound it. The others may vary as far as the
choice has been tried to hold: at both ends of a range, since launches grow with the size.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from autotune.deploy.choice import Choice
from autotune.deploy.export.thresholds import is_threshold
from autotune.deploy.index import Query, ResultIndex
from autotune.deploy.legality import planner_for, rules_for
from autotune.deploy.selection import choose
from autotune.deploy.summary import EXACT
from autotune.deploy.targets import TargetDevice
from autotune.errors import AutotuneError
from autotune.problem.case import Limits
from autotune.problem.config import Config
from autotune.problem.expression import parse
from autotune.results.index import Size

_FACTORS = (2**16, 2**8, 2**4, 4, 2)
_LARGEST = 2**62


@dataclass(frozen=True)
class SizeRange:
    least: Size
    most: Size


class SizeRanges:
    def __init__(self, index: ResultIndex) -> None:
        self._index = index
        self._pinned: dict[str, frozenset[str]] = {}

    def of(self, target: TargetDevice, query: Query, choice: Choice) -> SizeRange:
        behind = [(each.file, each.size) for each in choice.evidence]
        sweeps = tuple(e for e in self._index.sweeps if (e.file, e.size) in behind)
        index = replace(self._index, sweeps=sweeps)
        if repr(query) not in self._pinned:
            limits = target.limits[0]
            self._pinned[repr(query)] = self._find_pinned(query, limits, choice.config)
        pinned = self._pinned[repr(query)]

        free = [name for name in query.size if name not in pinned]

        def tried(factors: Mapping[str, int], upward: bool) -> Size | None:
            try:
                size = self._scaled(query.size, factors, upward)
                there = choose(index, [target], replace(query, size=size), elsewhere=True)
            except AutotuneError:
                return None
            return size if there.config == choice.config else None

        def farthest(upward: bool) -> Size:
            """Scale all dimensions at once if possible; else each as far as the earlier allow."""
            if size := tried(dict.fromkeys(free, _FACTORS[0]), upward):
                return size
            factors: dict[str, int] = {}
            for name in free:
                fitting = (f for f in _FACTORS if tried({**factors, name: f}, upward))
                factors[name] = next(fitting, 1)
            return self._scaled(query.size, factors, upward)

        return SizeRange(farthest(upward=False), farthest(upward=True))

    def _find_pinned(self, query: Query, limits: Limits, config: Config) -> frozenset[str]:
        rules = rules_for(self._index, query, limits)
        pinned = {EXACT} | (rules.pinned() - self._only_bounded(query, limits, config))
        for name, value in query.size.items():
            for other in (value - 1, value + 1, value // 2, 2 * value + 1):
                moved = replace(query, size={**query.size, name: other})
                try:
                    if rules_for(self._index, moved, limits).values() != rules.values():
                        pinned.add(name)
                except AutotuneError:
                    continue
        return frozenset(pinned)

    def _only_bounded(self, query: Query, limits: Limits, config: Config) -> set[str]:
        """The dimensions that are not compiled in, and that restrictions only set thresholds on."""
        if not self._index.problem:
            return set()
        planner = planner_for(self._index, query, limits)
        varying = set(query.size) - {EXACT}

        def bounded(name: str) -> bool:
            return all(
                rule.tree and rule.names & varying == {name} and is_threshold(rule.tree, name)
                for rule in planner.space.restrictions
                if name in rule.names
            )

        def compiled_in(name: str) -> bool:
            moved = replace(query, size={**query.size, name: 2 * query.size[name] + 1})
            try:
                there = planner_for(self._index, moved, limits).plan(config)
            except AutotuneError:
                return True
            return there.unit.digest != planner.plan(config).unit.digest

        looked_at = varying & {name for rule in planner.space.restrictions for name in rule.names}
        return {name for name in looked_at if bounded(name) and not compiled_in(name)}

    def _scaled(self, size: Size, factors: Mapping[str, int], upward: bool) -> Size:
        problem = self._index.problem
        scaled: dict[str, int] = {}
        for name, value in size.items():
            least, most = 0, _LARGEST
            if problem:
                dimension = problem.dimensions[name]
                least, most = (
                    end if isinstance(end, int) else int(parse(end, scaled).evaluate(scaled))
                    for end in (dimension.minimum, dimension.maximum)
                )
            factor = factors.get(name, 1)
            if upward:
                scaled[name] = max(value, min((value + 1) * factor - 1, most, _LARGEST))
            else:
                scaled[name] = min(value, max(value // factor, least))
        return scaled
