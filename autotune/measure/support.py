"""Launching the kernels of support.cu."""

from pathlib import Path

import numpy as np

from autotune.compile.compiler import Binary
from autotune.devices.device import Device, Work
from autotune.problem.launch import ResolvedLaunch
from autotune.problem.source import CompileUnit, read_source
from autotune.problem.tolerance import MOST_BANDS

COMPARE = {
    1: "compare<unsigned char>",
    2: "compare<unsigned short>",
    4: "compare<unsigned>",
    8: "compare<unsigned long long>",
}
COMPARE_BFLOAT16 = "compare<unsigned short, true>"
COPY = {items: f"copy<{items}>" for items in (1, 2, 4)}
MULTIPLY_ADD = {"float32": "multiply_add<float>", "float64": "multiply_add<double>"}
FMAS_A_ROUND = 256
CHUNK_BYTES = 16
_TALLY_FIELDS = ("wrong", "nans", "unwritten", "stray", "first_inverted", "guard_bytes", "checksum")
TALLY = np.dtype(
    [(name, np.uint64) for name in _TALLY_FIELDS]
    + [(name, np.uint64, MOST_BANDS) for name in ("borrowed", "first_borrowed_inverted")]
)

_THREADS = 256
_BLOCKS_A_MULTIPROCESSOR = 8


def support_unit() -> CompileUnit:
    kernels = ["fill", "fill_noise", "check_guards", "checksum", "flush", "nothing", "gate"]
    source = read_source(Path(__file__).with_suffix(".cu"))
    return source.unit(
        {}, [*kernels, *COMPARE.values(), COMPARE_BFLOAT16, *COPY.values(), *MULTIPLY_ADD.values()]
    )


class SupportKernels:
    def __init__(self, device: Device, binary: Binary) -> None:
        self.device = device
        self._kernels = device.load(binary)

    def over(self, count: int, kernel: str, *values: int | np.generic) -> Work:
        """A launch of a looping kernel, with enough threads for ``count`` items."""
        most = self.device.info.multiprocessors * _BLOCKS_A_MULTIPROCESSOR
        return self.bind(kernel, max(1, min(most, -(-count // _THREADS))), _THREADS, *values)

    def bind(self, kernel: str, blocks: int, threads: int, *values: int | np.generic) -> Work:
        """Plain integers are passed as 64 bits: addresses, counts and patterns."""
        step = ResolvedLaunch(kernel, (blocks, 1, 1), (threads, 1, 1), ())
        typed = [value if isinstance(value, np.generic) else np.uint64(value) for value in values]
        return self.device.bind(self._kernels[kernel], step, typed)

    def fill(self, address: int, nbytes: int, pattern: int) -> Work:
        """Whole words are filled, so up to seven bytes more."""
        words = -(-nbytes // 8)
        return self.over(words, "fill", address, words, pattern)

    def noise(self, nbytes: int) -> int:
        """Allocate memory that holds no zeros, which a GPU moves faster than real data."""
        address = self.device.allocate(nbytes)
        self.over(nbytes // 8, "fill_noise", address, nbytes // 8)()
        return address
