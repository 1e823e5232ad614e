"""A cache of checked calls, so that repeating one costs little more than its launches.

Only CuPy's arrays are known to keep their memory for life, so only calls on those are remembered.
"""

import sys
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from threading import get_ident
from typing import Any

import numpy as np

from autotune.deploy.launch.arrays import View, is_from, number_of, stream_handle
from autotune.deploy.launch.binding import Binding
from autotune.deploy.launch.loaded import Allocation, LoadedKernels
from autotune.devices.device import Work

REMEMBERED = 1024

_Getter = Callable[[Mapping[str, Any]], tuple[Any, ...]]


@dataclass
class PlacedCall:
    """A call bound to certain arrays and a stream. It keeps its scratch alive."""

    loaded: LoadedKernels
    binding: Binding
    addresses: Mapping[str, np.generic]
    stream: int
    scratch: Sequence[Allocation]
    by_numbers: dict[object, Sequence[Work]] = field(default_factory=dict)
    watches: Sequence[object] = ()

    def launches(self, numbers: Mapping[str, float]) -> Sequence[Work]:
        values = {**self.binding.values(numbers), **self.addresses}
        return self.loaded.launches(self.binding, values, self.stream)


class LaunchCache:
    def __init__(self) -> None:
        self._forms: dict[tuple[str, ...], tuple[_Getter, _Getter, _Getter, Any]] = {}
        self._placed: dict[object, PlacedCall] = {}

    def __len__(self) -> int:
        return len(self._placed)

    def find(
        self, given: Mapping[str, Any], stream: object
    ) -> tuple[Binding, Sequence[Work]] | None:
        try:
            key, free = self._identity(given, stream)
            placed = self._placed[key]
            launches = placed.by_numbers.get(free)
        except (KeyError, TypeError):  # The second is for a number in an array of no dimensions.
            return None
        if launches is None:
            names = [name for name in placed.binding.free if name in given]
            numbers = {n: x for n in names if (x := number_of(given[n])) is not None}
            if len(numbers) < len(names):
                return None
            put_bounded(placed.by_numbers, free, launches := placed.launches(numbers), most=16)
        return placed.binding, launches

    def add(
        self,
        given: Mapping[str, Any],
        views: Mapping[str, View],
        stream: object,
        placed: PlacedCall,
    ) -> None:
        binding, table = placed.binding, self._placed
        if not all(is_from("cupy", given.get(name)) for name in (*views, *binding.outputs)):
            return
        cuda = sys.modules["cupy"].cuda
        options = [name for name in given if name in binding.options]
        if any(isinstance(given[name], np.ndarray) for name in options):
            return
        if next(iter(views.values())).gpu == cuda.runtime.getDevice():
            free = (name for name in given if name in binding.free)
            self._forms[tuple(given)] = (_getter(views), _getter(options), _getter(free), cuda)
            key, _ = self._identity(given, stream)
            # Once an array is gone, another may get its id.
            placed.watches = [weakref.ref(given[n], lambda _: table.pop(key, None)) for n in views]
            put_bounded(table, key, placed)

    def _identity(self, given: Mapping[str, Any], stream: object) -> tuple[object, object]:
        """A call's cache key (arrays, ranges, stream, GPU, thread), and its free scalars."""
        names = tuple(given)
        arrays, options, free, cuda = self._forms[names]
        queue = cuda.get_current_stream().ptr if stream is None else stream_handle(stream)
        gpu = cuda.runtime.getDevice()
        key = (names, tuple(map(id, arrays(given))), options(given), queue, gpu, get_ident())
        return key, free(given)


def put_bounded(
    table: dict[object, Any], key: object, value: object, most: int = REMEMBERED
) -> None:
    """Store a value, emptying a full table first. A plain dict needs no lock between threads."""
    if len(table) >= most:
        table.clear()
    table[key] = value


def _getter(names: Iterable[str]) -> _Getter:
    """An ``itemgetter`` that gives a tuple for any number of names."""
    listed = list(names)
    return itemgetter(listed[0], *listed) if listed else lambda _: ()
