"""Configurations as numbers that a model can learn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from autotune.problem.config import Value
from autotune.problem.space import Point, Space
from autotune.results.kernel_tuner import as_value

Floats: TypeAlias = NDArray[np.float64]
Rows: TypeAlias = NDArray[np.intp]

_MOST_CATEGORIES = 24
_LONG_LIST = 5
_SAMPLE = 2048


@dataclass(frozen=True, eq=False)
class Grid:
    """A row for each configuration. ``places[row, column]`` is its value's place in the list."""

    parameters: Mapping[str, Sequence[Value]]
    places: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def features(self) -> Floats:
        """Columns from 0 to 1, in which any one parameter parts two rows by about 1 at most."""
        blocks = [np.empty((len(self), 0))]
        for values, places in zip(self.parameters.values(), self.places.T, strict=True):
            used = np.flatnonzero(np.bincount(places))
            if len(used) > 1:
                encoded = _encoded([values[place] for place in used.tolist()])
                blocks.append(encoded[np.searchsorted(used, places)])
        return np.hstack(blocks)

    def identities(self) -> Rows:
        """A number below ``len(self)`` for each row, which equal rows share."""
        codes = np.zeros(len(self), np.intp)
        for values, places in zip(self.parameters.values(), self.places.T, strict=True):
            if codes.max() > np.iinfo(np.intp).max // (2 * len(values)):
                codes = np.unique(codes, return_inverse=True)[1]
            codes = codes * len(values) + places
        return np.unique(codes, return_inverse=True)[1]

    def rows_of(self, places: NDArray[np.integer[Any]]) -> list[int]:
        """Where some of the grid's configurations are."""
        codes = Grid(self.parameters, np.vstack([self.places, places])).identities()
        rows = np.empty(len(codes), np.intp)
        rows[codes[: len(self)]] = np.arange(len(self))
        return list(rows[codes[len(self) :]].tolist())

    def changes_from(self, row: int) -> Rows:
        """In how many parameters each configuration differs from this one."""
        return np.asarray(np.count_nonzero(self.places != self.places[row], axis=1))


def grid_for(space: Space, points: Sequence[Point] | None = None) -> Grid:
    """Some points of a space; by default all of them or, if it is not listed, a fixed sample."""
    if points is None and not space.is_listed:
        points = space.sample(_SAMPLE, np.random.default_rng(0))
    places = space.places if points is None else space.encode(points)
    lists = {name: [*map(as_value, values)] for name, values in space.parameters.items()}
    return Grid(lists, places.astype(np.int32))


def _encoded(values: Sequence[Value]) -> Floats:
    """A row for each value. Numbers count by their rank, which suits 1, 2, 3 and 1, 2, 4 alike."""
    count = len(values)
    numbers = [value for value in values if not isinstance(value, str)]
    if len(numbers) < count:
        if 2 < count <= _MOST_CATEGORIES:
            return np.diag(np.full(count, 0.5**0.5))
        return np.linspace(0, 1, count)[:, None]
    columns = [np.argsort(sorted(range(count), key=numbers.__getitem__)) / (count - 1)]
    # Warps, cache lines and array sizes are powers of two, so 64 is more like 128 than like 80.
    powers = [number > 0 and np.frexp(float(min(number, 2**62)))[0] == 0.5 for number in numbers]
    if count >= _LONG_LIST and 1 < sum(powers) < count - 1:
        columns.append(np.array(powers, float))
    return np.column_stack(columns)
