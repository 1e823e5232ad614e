"""A case's arrays on the device, each between two guard zones."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.devices.device import Work
from autotune.measure.lending import WINDOW_BYTES
from autotune.measure.support import CHUNK_BYTES, SupportKernels
from autotune.problem.reals import BFLOAT16
from autotune.problem.workload import Buffer

GUARD_BYTES = 64 * 1024

# Signalling NaNs: a read of one spoils the result, and any arithmetic on one changes its bits.
_NANS = {2: 0x7D00, 4: 0x7FA5_A500, 8: 0x7FF4_A5A5_A5A5_A500}
_BFLOAT16_NAN = 0x7F90


def word_bytes(dtype: np.dtype[Any]) -> int:
    """The size of the words in which an array is poisoned and compared."""
    if dtype.kind == "c":
        return dtype.itemsize // 2
    return dtype.itemsize if dtype.itemsize in _NANS else 1


def poison_for(dtype: np.dtype[Any], number: int) -> int:
    """Eight bytes of poison. Each buffer has its own, so that a copy between guards is seen."""
    width = word_bytes(dtype)
    if dtype == BFLOAT16:
        word = _BFLOAT16_NAN + number % 32
    elif dtype.kind in "fc" and width in _NANS:
        word = _NANS[width] + number % 256
    else:
        word = int.from_bytes(bytes([0xA5 + number % 64]) * width)
    return int.from_bytes(word.to_bytes(width, "little") * (8 // width), "little")


def without_poison(array: NDArray[Any], poison: int | None) -> NDArray[Any]:
    """The array, masked where it still holds the poison."""
    if poison is None or not array.size:
        return array
    width = word_bytes(array.dtype)
    words = array.reshape(-1).view(f"u{width}").reshape(array.size, -1)
    poisoned = (words == poison % 256**width).all(axis=1)
    return np.ma.masked_array(array, poisoned.reshape(array.shape))


class Guarded:
    """``nbytes`` at ``address``, with poison on both sides. ``capacity`` allows for more."""

    def __init__(self, support: SupportKernels, capacity: int, poison: int) -> None:
        self._support = support
        self.capacity = self.nbytes = capacity
        self.poison = poison
        self.block = support.device.allocate(capacity + 2 * GUARD_BYTES + CHUNK_BYTES)
        self.address = self.block + GUARD_BYTES

    def poison_all(self) -> Work:
        return self._support.fill(self.block, self.nbytes + 2 * GUARD_BYTES, self.poison)

    def poison_guards(self) -> None:
        end, ragged = self.address + self.nbytes, -self.nbytes % 8
        self._support.fill(self.block, GUARD_BYTES, self.poison)()
        self._support.fill(end + ragged, GUARD_BYTES - ragged, self.poison)()
        if ragged:  # Fills write whole words, and the content ends within one.
            word = np.frombuffer(self.poison.to_bytes(8, "little"), np.uint8)
            self._support.device.upload(end, word[-ragged:])

    def write(self, array: NDArray[Any], untouched: NDArray[np.bool_] | None = None) -> None:
        """Upload an array, with poison where ``untouched`` is set. It may be a lent one."""
        self.poison_all()()
        itemsize, width = array.dtype.itemsize, word_bytes(array.dtype)
        for start in range(0, array.size, count := WINDOW_BYTES // itemsize):
            part = array.reshape(-1)[start : start + count]
            if untouched is not None:
                part = part.copy().view(f"u{width}").reshape(part.size, -1)
                part[untouched.reshape(-1)[start : start + count]] = self.poison % 256**width
            self._support.device.upload(self.address + start * itemsize, part)

    def check_guards(self, tally: int) -> Work:
        values = (self.block, GUARD_BYTES, self.nbytes, self.poison, tally)
        return self._support.over(2 * GUARD_BYTES, "check_guards", *values)

    def checksum(self, tally: int) -> Work:
        chunks = -(-self.nbytes // CHUNK_BYTES)
        return self._support.over(chunks, "checksum", self.address, chunks, tally)

    def free(self) -> None:
        self._support.device.free(self.block)


class Memory:
    """``live`` is what kernels are given; ``expected`` and ``pristine`` are ours.

    ``only_read`` are the unchecked arrays that no kernel has changed in a check so far. They need
    no restoring between runs.
    """

    def __init__(
        self,
        support: SupportKernels,
        buffers: Iterable[Buffer],
        scratch: Mapping[str, np.dtype[Any]],
        unanswered: Collection[str] = (),
    ) -> None:
        self._support, self._unanswered = support, unanswered
        self.buffers = {buffer.name: buffer for buffer in buffers}
        self.live: dict[str, Guarded] = {}
        self.expected: dict[str, Guarded] = {}
        self.pristine: dict[str, Guarded] = {}
        for name, buffer in self.buffers.items():
            nbytes, poison = buffer.model.nbytes, poison_for(buffer.model.dtype, len(self.live))
            self.live[name] = Guarded(support, nbytes, poison)
            if buffer.expected is not None:
                self.expected[name] = Guarded(support, nbytes, poison)
                self.expected[name].poison_all()()
            if buffer.initial is not None and (name in self.expected or buffer.unchecked):
                self.pristine[name] = Guarded(support, nbytes, poison)
        for name, dtype in scratch.items():
            self.live[name] = Guarded(support, 0, poison_for(dtype, len(self.live)))
        self.only_read = {name for name, buffer in self.buffers.items() if buffer.unchecked}
        self.upload()

    @property
    def inputs(self) -> dict[str, Guarded]:
        written = self.expected.keys() | self.pristine.keys()
        return {name: self.live[name] for name in self.buffers if name not in written}

    def upload(self) -> None:
        """Write all that no kernel should change, as far as the host has it."""
        for name, buffer in self.buffers.items():
            if buffer.initial is not None:
                self.pristine.get(name, self.live[name]).write(buffer.initial)
            if buffer.expected is not None and name not in self._unanswered:
                self.expected[name].write(buffer.expected, buffer.untouched)
        self.restore(self.only_read)

    def fit_scratch(self, scratch_bytes: Mapping[str, int]) -> None:
        """Put each far guard right behind what this configuration asked for."""
        for name, nbytes in scratch_bytes.items():
            old = self.live[name]
            if nbytes > old.capacity:
                self.live[name] = Guarded(self._support, 0, old.poison)
                old.free()
                larger = Guarded(self._support, nbytes, old.poison)
                self.live[name].free()
                self.live[name] = larger
            self.live[name].nbytes = nbytes

    def download(self, name: str) -> NDArray[Any]:
        """An array as the last run left it."""
        array = np.empty(self.buffers[name].model.shape, self.buffers[name].model.dtype)
        self._support.device.download(self.live[name].address, array)
        return array

    def poison_of(self, name: str) -> int | None:
        """What an array holds where a run has written nothing. None if it has a first content."""
        return None if name in self.pristine else self.live[name].poison

    def restore(self, names: Iterable[str]) -> None:
        """Give arrays that kernels may overwrite their first content again."""
        for name in names:
            pristine = self.pristine[name]
            self._support.device.copy(self.live[name].address, pristine.address, pristine.nbytes)

    def restore_written(self) -> None:
        self.restore(name for name in self.pristine if name not in self.only_read)

    def free(self) -> None:
        for group in (self.live, self.expected, self.pristine):
            while group:
                group.popitem()[1].free()
