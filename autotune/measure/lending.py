"""Large arrays stay in the driver. The worker reads them through a small shared window.

So the host holds no second copy of them, and no time goes into filling fresh pages.
"""

import math
import os
from concurrent.futures import ThreadPoolExecutor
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
        nbytes = ask_parent(self.number, items)
        return _mapped(self.window)[:nbytes].view(self.dtype)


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
                os.posix_fallocate(file.fileno(), 0, WINDOW_BYTES)
            self._window = np.memmap(window, mode="r+")

    def __call__(self, number: int, items: slice) -> int:
        source = self._arrays[number].reshape(-1)[items].view(np.uint8)
        parts = (np.array_split(whole, _COPIERS) for whole in (self._window[: source.size], source))
        with ThreadPoolExecutor(_COPIERS) as threads:
            list(threads.map(np.copyto, *parts))
        return source.size

    def _lend(self, array: NDArray[Any] | None) -> Any:
        if array is None or array.nbytes <= WINDOW_BYTES:
            return array
        self._arrays.append(array)
        return LentArray(len(self._arrays) - 1, array.shape, array.dtype, self._path)


@lru_cache(maxsize=1)
def _mapped(window: Path) -> NDArray[np.uint8]:
    return np.memmap(window, mode="r")
