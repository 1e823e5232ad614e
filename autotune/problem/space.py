"""The configurations that pass a set of restrictions. Only brute force needs them as a list."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any, TypeAlias

import numpy as np

from autotune.errors import AutotuneError, unknown
from autotune.problem.config import Config, config_key, describe
from autotune.problem.listing import Listing, Places, list_valid
from autotune.problem.restrictions import DeviceLimit, Restriction, Rule, rule_for

# A configuration's values, in the order of the parameters.
Point: TypeAlias = tuple[Any, ...]

# A list may have so many configurations, and take so many tries to find them.
MAX_LISTED, MAX_TRIED = 10_000_000, 200_000_000
# Up to these, listing takes about a second, and every search does it.
_SMALL, _SMALL_TRIED = 1_000_000, 12_000_000
_WIDTHS = (2**12, 2**16, 2**20)
_FEWEST_SAMPLED = 16
_SAME_KEYS = "Values with commas, or spelt alike, give two configurations the same cache key."


class Space:
    """Value lists, and the restrictions on their combinations. Making one evaluates nothing.

    ``facts`` are further names that restrictions may use. ``default`` may leave parameters out,
    which then take their first value; with none, the first valid configuration serves.
    """

    def __init__(
        self,
        parameters: Mapping[str, Iterable[Any]],
        restrictions: Iterable[Restriction | Rule] = (),
        facts: Mapping[str, Any] | None = None,
        default: Config | None = None,
    ) -> None:
        self.parameters = {name: tuple(values) for name, values in parameters.items()}
        self.rules = [
            item if isinstance(item, Rule) else rule_for(item, self.parameters, facts or {})
            for item in restrictions
        ]
        self.declared_default = default
        self._lists = list(self.parameters.values())
        self._place_of = [{value: i for i, value in enumerate(values)} for values in self._lists]
        self._valid: dict[Point, bool] = {}
        self._places: Places | None = None
        self._only_listed = False
        self._width = _WIDTHS[0]

    @property
    def restrictions(self) -> list[Rule]:
        """The rules apart from the device's limits."""
        return [rule for rule in self.rules if not isinstance(rule, DeviceLimit)]

    def with_default(self, default: Config) -> "Space":
        space = copy(self)
        space.declared_default = default
        vars(space).pop("default", None)
        return space

    def only(self, places: Places) -> "Space":
        """The space of just these rows, in their order."""
        space = Space(self.parameters)
        space._places, space._only_listed = places, True
        space._valid = dict.fromkeys(space, True)
        return space

    def config(self, point: Iterable[Any]) -> dict[str, Any]:
        return dict(zip(self.parameters, point, strict=True))

    def point(self, config: Config) -> Point:
        return tuple(config[name] for name in self.parameters)

    def encode(self, points: Iterable[Point]) -> Places:
        """A row for each point, with its values' places in their lists."""
        rows = [[*map(dict.__getitem__, self._place_of, point)] for point in points]
        return np.array(rows, np.int32).reshape(-1, len(self._lists))

    def decode(self, places: Places) -> list[Point]:
        columns = zip(self._lists, places.T.tolist(), strict=True)
        return list(zip(*([values[i] for i in column] for values, column in columns), strict=True))

    def point_of(self, key: str) -> Point | None:
        """The valid point that has this key in a cache file, if any."""
        rest, point = f"{key},", []
        for spellings in self._spellings:
            ends = (comma.start() for comma in re.finditer(",", rest))
            if (end := max((i for i in ends if rest[:i] in spellings), default=None)) is None:
                return None
            point.append(spellings[rest[:end]])
            rest = rest[end + 1 :]
        return tuple(point) if not rest and self.contains(tuple(point)) else None

    def contains(self, point: Point) -> bool:
        if point not in self._valid:
            known = len(point) == len(self._lists) and all(
                map(dict.__contains__, self._place_of, point)
            )
            valid = known and not self._only_listed and not self.broken_by(self.config(point))
            self._valid[point] = valid
        return self._valid[point]

    def broken_by(self, config: Config, rules: Sequence[Rule] | None = None) -> str | None:
        """The first rule that fails, in words. One may raise only where another fails."""
        errors = []
        for rule in self.rules if rules is None else rules:
            try:
                if broken := rule.broken_by(config):
                    return broken
            except AutotuneError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return None

    def neighbours(self, point: Point) -> Iterator[Point]:
        """The valid points that differ in one parameter, the nearest values first."""
        rays = []
        for i, (values, place_of) in enumerate(zip(self._lists, self._place_of, strict=True)):
            at = place_of[point[i]]
            rays += [[(i, v) for v in ray] for ray in (values[at + 1 :], values[:at][::-1])]
        changes = filter(None, chain.from_iterable(zip_longest(*rays)))
        return filter(self.contains, ((*point[:i], v, *point[i + 1 :]) for i, v in changes))

    def sample(self, count: int, rng: np.random.Generator) -> list[Point]:
        """Different random points, up to ``count``: a sparse space gives only some at a time."""
        places = self.places if self.is_listed else self._draw(rng, count).places
        return self.decode(places[rng.choice(len(places), min(count, len(places)), replace=False)])

    def spread(self, count: int) -> Iterator[dict[str, Any]]:
        """The default, and then up to ``count`` others from all over the space, always the same."""
        yield self.default
        places = self.places if self.is_listed else self._survey.places
        others = map(self.config, self.decode(places[:: 1 + len(places) // count]))
        yield from (config for config in others if config != self.default)

    @cached_property
    def default(self) -> dict[str, Any]:
        """The configuration that gains are measured against."""
        config = {name: values[0] for name, values in self.parameters.items()}
        if self.declared_default is None:
            return self.config(self._first(self.point(config)))
        for name, value in self.declared_default.items():
            if name not in config:
                raise unknown("parameter in the default configuration:", name, config)
            if value not in (values := self.parameters[name]):
                raise AutotuneError(
                    f"The default configuration has {name}={value!r}, which is not among its "
                    "values.",
                    "Add the value, or change the default.",
                )
            config[name] = values[values.index(value)]
        if broken := self.broken_by(config):
            raise AutotuneError(f"The default configuration ({describe(config)}) breaks {broken}.")
        return config

    @property
    def is_listed(self) -> bool:
        """Whether searches use the list: it is there already, quickly made, or the only way."""
        if self._places is not None or self._within(_SMALL, _SMALL_TRIED):
            return True
        # Too sparse to sample, or with keys that only a list can show to be distinct.
        return self._keys_may_clash or not len(self._survey.places)

    @property
    def size(self) -> int:
        """The number of configurations: exact if the space is listed, and otherwise estimated."""
        if self.is_listed:
            return len(self)
        return self._estimate

    @property
    def can_be_listed(self) -> bool:
        return self._places is not None or self._within(MAX_LISTED, MAX_TRIED)

    @property
    def places(self) -> Places:
        """The list, in the order of the product. It is refused at once if it would be too long."""
        if self._places is None:
            if not self.can_be_listed:
                raise self._too_large() if len(self._survey.places) else self._nothing_left()
            whole = self._survey.weight == 1
            places = (self._survey if whole else list_valid(self.parameters, self.rules)).places
            if not len(places):
                raise self._nothing_left()
            self._places = places
            if self._keys_may_clash and len(set(map(config_key, self))) < len(places):
                raise AutotuneError(_SAME_KEYS)
        return self._places

    def __len__(self) -> int:
        return len(self.places)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Point]:
        for start in range(0, len(self.places), _WIDTHS[1]):
            yield from self.decode(self.places[start : start + _WIDTHS[1]])

    @cached_property
    def _spellings(self) -> list[dict[str, Any]]:
        return [{str(value): value for value in values} for values in self._lists]

    @property
    def _keys_may_clash(self) -> bool:
        alike = [*map(len, self._spellings)] != [*map(len, self._lists)]
        return alike or sum(len({s.count(",") for s in each}) > 1 for each in self._spellings) > 1

    @cached_property
    def _survey(self) -> Listing:
        """A first sample, which tells the size of the space."""
        return self._draw(np.random.default_rng(0))

    def _draw(self, rng: np.random.Generator, least_width: int = 0) -> Listing:
        """Wider and wider samples, until some configurations are valid."""
        for width in _WIDTHS[_WIDTHS.index(self._width) :]:
            self._width = width
            listing = list_valid(self.parameters, self.rules, max(width, least_width), rng)
            if len(listing.places) >= _FEWEST_SAMPLED or listing.weight == 1:
                break
        return listing

    @property
    def _estimate(self) -> int:
        return int(float(f"{min(len(self._survey.places) * self._survey.weight, 9e18):.2g}"))

    def _within(self, count: int, work: int) -> bool:
        """An estimate may err by a third, and a space that is just within a limit must pass."""
        return self._estimate <= 1.3 * count and self._survey.work <= 1.3 * work

    def _first(self, corner: Point) -> Point:
        if not self._only_listed and self.contains(corner):
            return corner
        for width in () if self._only_listed else _WIDTHS:
            if len(places := list_valid(self.parameters, self.rules, width).places):
                return self.decode(places[:1])[0]
        return self.decode((self.places if self.is_listed else self._survey.places)[:1])[0]

    def _too_large(self) -> AutotuneError:
        return AutotuneError(
            f"The space is too large to list: about {self._estimate:,} configurations are valid, "
            f"of {self._survey.work:.2g} to try. The limits are {MAX_LISTED:,} and {MAX_TRIED:,}.",
            _SAME_KEYS if self._keys_may_clash else "Search it with a budget or a time limit.",
        )

    def _nothing_left(self) -> AutotuneError:
        """Names the first rule that, with those before it, leaves nothing."""
        rng, last = np.random.default_rng(0), np.zeros((1, len(self._lists)), int)
        for count in range(1, len(self.rules) + 1):
            try:
                places = list_valid(self.parameters, self.rules[:count], _WIDTHS[-1], rng).places
            except AutotuneError:
                continue  # It relies on a later restriction to keep some values away.
            if not len(places):
                break
            last = places
        cause = self.broken_by(self.config(self.decode(last[:1])[0]), self.rules[:count][::-1])
        found = "is left" if self.can_be_listed else f"is among {_WIDTHS[-1]:,} random ones"
        return AutotuneError(
            f"No valid configuration {found}: the last ones break {cause}.",
            "Loosen it, or widen the value lists.",
        )
