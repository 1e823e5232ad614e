"""A cache of checked calls, so that repeating one costs little more than its launches.

CuPy's arrays keep their memory for life, and are known by their identity. PyTorch's tensors may
not, and are known by their place and layout. Calls on any other arrays are not remembered.
"""

import sys
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from threading import get_ident
from typing import Any, NamedTuple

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
        self._forms: dict[tuple[str, ...], tuple[_Getter, _Getter, _Getter, _Library]] = {}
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
        except (KeyError, TypeError, AttributeError):  # Or a value is of another kind than before.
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
        arrays = [given.get(name) for name in (*views, *binding.outputs)]
        # A tensor's indices may be edited in place, and must then be checked again.
        tables = any((f.at_least, f.below) != (None, None) for f in binding.forms.values())
        if all(is_from("cupy", array) for array in arrays):
            library = _cupy()
        elif all(is_from("torch", array) for array in arrays) and not tables:
            library = _torch()
        else:
            return
        options = [name for name in given if name in binding.options]
        if any(isinstance(given[name], np.ndarray) for name in options):
            return
        if next(iter(views.values())).gpu == library.gpu():
            free = (name for name in given if name in binding.free)
            self._forms[tuple(given)] = (_getter(views), _getter(options), _getter(free), library)
            key, _ = self._identity(given, stream)
            # Once an array is gone, another may get its id.
            watched = [given[name] for name in views if library.mark is id]
            placed.watches = [weakref.ref(each, lambda _: table.pop(key, None)) for each in watched]
            put_bounded(table, key, placed)

    def _identity(self, given: Mapping[str, Any], stream: object) -> tuple[object, object]:
        """A call's cache key (arrays, ranges, stream, GPU, thread), and its free scalars."""
        names = tuple(given)
        arrays, options, free, (mark, current_stream, gpu) = self._forms[names]
        queue = current_stream() if stream is None else stream_handle(stream)
        key = (names, tuple(map(mark, arrays(given))), options(given), queue, gpu(), get_ident())
        return key, free(given)


class _Library(NamedTuple):
    """How to know one of its arrays again, and its current stream and GPU."""

    mark: Callable[[Any], object]
    stream: Callable[[], int]
    gpu: Callable[[], int]


def _cupy() -> _Library:
    cuda = sys.modules["cupy"].cuda
    return _Library(id, lambda: cuda.get_current_stream().ptr, cuda.runtime.getDevice)


def _torch() -> _Library:
    def mark(tensor: Any) -> object:
        return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, tensor.requires_grad

    cuda = sys.modules["torch"].cuda
    return _Library(
        mark, lambda: cuda.current_stream(cuda.current_device()).cuda_stream, cuda.current_device
    )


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
