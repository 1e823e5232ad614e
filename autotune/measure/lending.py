"""Large arrays stay in the driver. The worker reads them through a small shared window.

So the host holds no second copy of them, and no time goes into filling fresh pages. There are two
panes: while the worker uploads from one, the driver copies the next part into the other.
"""

import math
import os
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from autotune.files.atomic import writing
from autotune.problem.workload import Workload
from autotune.process import ask_parent

WINDOW_BYTES = 2**24
_COPIERS = 4


@dataclass(frozen=True)
class LentArray:
    """Stands in the worker for an array of the driver's, as far as uploading it goes."""

    number: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    window: Path

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def reshape(self, _flat: int) -> Self:
        return self

    def __getitem__(self, items: slice) -> NDArray[Any]:
        """A part of the flat array that fits the window. It holds until the next is read."""
        pane: slice = ask_parent(self.number, items)
        return _mapped(self.window)[pane].view(self.dtype)


class Lender:
    """The driver's side. ``lent`` is the workload to send, and a call answers the worker."""

    def __init__(self, workload: Workload, window: Path) -> None:
        self._arrays: list[NDArray[Any]] = []
        self._path = window
        buffers = [
            replace(b, **{n: self._lend(vars(b)[n]) for n in ("initial", "expected", "untouched")})
            for b in workload.buffers
        ]
        self.lent = replace(workload, buffers=buffers)
        if self._arrays:
            with writing(window, "Make room, or set TMPDIR."), window.open("ab") as file:
                os.posix_fallocate(file.fileno(), 0, 2 * WINDOW_BYTES)
            self._window = np.asarray(np.memmap(window, mode="r+"))
        self._threads = ThreadPoolExecutor(_COPIERS)
        self._copies: list[Future[None]] = []
        self._part: tuple[int, slice] | None = None
        self._pane = slice(0, 0)

    def __call__(self, number: int, items: slice) -> slice:
        """Where in the window these items of an array now lie."""
        if self._part != (number, items):
            self._begin_copy(number, items)
        for copy in self._copies:
            copy.result()
        pane = self._pane
        self._begin_copy(number, slice(items.stop, 2 * items.stop - items.start))
        return pane

    def _begin_copy(self, number: int, items: slice) -> None:
        wait(self._copies)
        source = self._arrays[number].reshape(-1)[items].view(np.uint8)
        start = WINDOW_BYTES - self._pane.start
        self._part, self._pane = (number, items), slice(start, start + source.size)
        parts = (np.array_split(whole, _COPIERS) for whole in (self._window[self._pane], source))
        self._copies = [self._threads.submit(np.copyto, *pair) for pair in zip(*parts, strict=True)]

    def _lend(self, array: NDArray[Any] | None) -> Any:
        if array is None or array.nbytes <= WINDOW_BYTES:
            return array
        self._arrays.append(array)
        return LentArray(len(self._arrays) - 1, array.shape, array.dtype, self._path)


@lru_cache(maxsize=1)
def _mapped(window: Path) -> NDArray[np.uint8]:
    return np.memmap(window, mode="r")
