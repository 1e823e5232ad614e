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
from autotune.deploy.legality import rules_for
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
        space = rules_for(self._index, query, limits).space
        varying = set(query.size) - {EXACT}

        def moved(name: str, value: int) -> Query:
            return replace(query, size={**query.size, name: value})

        def changes_values(name: str, value: int) -> bool:
            try:
                there = rules_for(self._index, moved(name, value), limits).space
            except AutotuneError:
                return False
            return there.parameters != space.parameters

        def compiled_in(name: str) -> bool:
            try:
                there = self._index.planner(moved(name, 2 * query.size[name] + 1), limits)
                digest = there.plan(config).unit.digest
            except AutotuneError:
                return True
            return digest != self._index.planner(query, limits).plan(config).unit.digest

        def pinned(name: str) -> bool:
            rules, value = [r for r in space.restrictions if name in r.names], query.size[name]
            only_bounded = self._index.problem and all(
                r.tree and r.names & varying == {name} and is_threshold(r.tree, name) for r in rules
            )
            if rules and (not only_bounded or compiled_in(name)):
                return True
            others = (value - 1, value + 1, value // 2, 2 * value + 1)
            return any(changes_values(name, other) for other in others)

        return frozenset({EXACT, *filter(pinned, varying)})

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
