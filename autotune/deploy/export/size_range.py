"""The range of sizes for which an exported configuration may be used.

An exported lookup cannot run a problem's restrictions. So a dimension that restrictions or value
lists look at is pinned, unless they only bound it. The others may vary as far as the configuration
is legal at both ends of a range, since launches grow with the size.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from autotune.deploy.export.formulas import sizes_read
from autotune.deploy.export.thresholds import is_threshold
from autotune.deploy.index import Query, ResultIndex
from autotune.deploy.legality import rules_for
from autotune.deploy.targets import TargetDevice
from autotune.errors import AutotuneError
from autotune.problem.config import Config
from autotune.problem.expression import parse
from autotune.results.index import Size, ranges

_LARGEST = 2**62
_FACTORS = (_LARGEST, 2**16, 2**8, 2**4, 4, 2)


@dataclass(frozen=True)
class SizeRange:
    least: Size
    most: Size


class SizeRanges:
    def __init__(self, index: ResultIndex) -> None:
        self._index = index
        self._legal: dict[str, bool] = {}

    def of(self, target: TargetDevice, query: Query, config: Config) -> SizeRange:
        pinned, bounded = self._restricted(target, query, config)
        # A range is longest from its lowest start, and any later start will then do.
        ends = {**self._margins(), **{start: end for end, start in ranges(query.size).items()}}
        starts = {start: end for start, end in ends.items() if start not in pinned | bounded}
        free = [name for name in query.size if name not in pinned and name not in starts]

        def tried(factors: Mapping[str, int], upward: bool) -> Size | None:
            size = self._scaled(query.size, factors, starts, upward)
            return size if self._is_legal(target, replace(query, size=size), config) else None

        def farthest(upward: bool) -> Size:
            """Scale all dimensions at once if possible; else each as far as the earlier allow."""
            if size := tried(dict.fromkeys(free, _LARGEST), upward):
                return size
            factors: dict[str, int] = {}
            for name in free:
                fitting = (f for f in _FACTORS if tried({**factors, name: f}, upward))
                factors[name] = next(fitting, 1)
            return tried(factors, upward) or query.size

        most = farthest(upward=True)
        latest = {
            start: most[end] if end in most else parse(end, most).evaluate(most)
            for start, end in starts.items()
        }
        least = farthest(upward=False)
        for name in free:  # What must be a multiple of something may yet be a small power of two.
            lower = (
                {**least, name: 2**n}
                for n in range((least[name] - 1).bit_length() * (least[name] > 0))
            )
            least = next(
                (s for s in lower if self._is_legal(target, replace(query, size=s), config)), least
            )
        return SizeRange(least, {**most, **latest})

    def _margins(self) -> dict[str, str]:
        """The maximum of each dimension that starts from its least, and uses up another's room."""
        dimensions = self._index.problem.dimensions if self._index.problem else {}
        bounds = {n for d in dimensions.values() for n in parse(str(d.maximum), dimensions).names}
        return {
            name: str(dimensions[name].maximum)
            for name in bounds
            if dimensions[name].default == dimensions[name].minimum
        }

    def _is_legal(self, target: TargetDevice, query: Query, config: Config) -> bool:
        if (key := repr((target.limits, query, config))) not in self._legal:
            try:
                rules = (rules_for(self._index, query, limits) for limits in target.limits)
                self._legal[key] = all(each.admit(config) for each in rules)
            except AutotuneError:
                self._legal[key] = False
        return self._legal[key]

    def _restricted(
        self, target: TargetDevice, query: Query, config: Config
    ) -> tuple[set[str], set[str]]:
        """The dimensions that are pinned, and all those that a restriction names."""
        index, limits = self._index, target.limits[0]
        rules = rules_for(index, query, limits).space.restrictions
        named = {name for rule in rules for name in rule.names if name in query.size}
        if not index.problem:
            return {*index.structural, *named}, named
        planner = index.planner(query, limits)
        pinned = {*index.structural, *sizes_read(planner, config, "parameters")}
        varying = query.size.keys() - pinned
        pinned |= named & sizes_read(planner, config, "source", "defines", "flags")
        for rule in rules:
            names = rule.names & varying
            if not (len(names) == 1 and rule.tree and is_threshold(rule.tree, *names)):
                pinned |= names
        return pinned, named

    def _scaled(
        self, size: Size, factors: Mapping[str, int], starts: Collection[str], upward: bool
    ) -> Size:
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
            if name in starts:
                scaled[name] = least
            elif upward:
                scaled[name] = max(value, min((value + 1) * factor - 1, most, _LARGEST))
            else:
                scaled[name] = min(value, max(value // factor, least))
        return scaled
