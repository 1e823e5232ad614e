"""One kernel launch, and whether a device can take it."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

import numpy as np

from autotune.errors import AutotuneError
from autotune.problem.case import Limits

Dim3: TypeAlias = tuple[int, int, int]

# A name, perhaps qualified and with template arguments. It is written into generated code.
_KERNEL_NAME = re.compile(r"[A-Za-z_][\w:]*(<[\w:<>, *+-]*>)?", re.ASCII)


@dataclass(frozen=True)
class Launch:
    """``grid`` counts blocks and ``block`` threads, each in up to three dimensions.

    ``arguments`` are names of the problem's arguments, or NumPy scalars; None passes all of the
    problem's, in their order. ``shared_bytes`` is the dynamic shared memory of a block.
    """

    kernel: str
    grid: int | Sequence[int]
    block: int | Sequence[int]
    _: KW_ONLY
    arguments: Sequence[str | np.generic] | None = None
    shared_bytes: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.arguments, list | tuple | None):
            raise AutotuneError(f"The arguments of {self.kernel} must be a list.")


@dataclass(frozen=True)
class ResolvedLaunch:
    """A checked launch, as a worker takes it: its arguments are buffers' names and scalars."""

    kernel: str
    grid: Dim3
    block: Dim3
    arguments: tuple[str | np.generic, ...]
    shared_bytes: int = 0

    def exceeds(self, limits: Limits) -> str | None:
        """The limit that this launch breaks, if any."""
        if math.prod(self.block) > limits.max_threads:
            return f"the device's limit of {limits.max_threads} threads a block"
        if any(map(operator.gt, self.block, limits.max_block)):
            return f"the device's largest block, {limits.max_block}"
        if any(map(operator.gt, self.grid, limits.max_grid)):
            return f"the device's largest grid, {limits.max_grid}"
        if self.shared_bytes > limits.max_shared_bytes:
            return f"the device's limit of {limits.max_shared_bytes} bytes of shared memory a block"
        return None


def checked(launch: Launch, arguments: tuple[str | np.generic, ...]) -> ResolvedLaunch:
    if not isinstance(launch.kernel, str) or not _KERNEL_NAME.fullmatch(launch.kernel):
        raise AutotuneError(f"{launch.kernel!r} is not the name of a kernel.")
    if not isinstance(launch.shared_bytes, int | np.integer) or launch.shared_bytes < 0:
        raise AutotuneError(
            f"shared_bytes of {launch.kernel} is {launch.shared_bytes!r}, not a number of bytes."
        )
    grid = _dim3(launch.grid, f"The grid of {launch.kernel}")
    block = _dim3(launch.block, f"The block of {launch.kernel}")
    return ResolvedLaunch(launch.kernel, grid, block, arguments, int(launch.shared_bytes))


def _dim3(extent: int | Sequence[int], what: str) -> Dim3:
    sizes = tuple(extent) if isinstance(extent, Sequence) else (extent,)
    if not 1 <= len(sizes) <= 3 or not all(
        isinstance(n, int | np.integer) and n > 0 for n in sizes
    ):
        raise AutotuneError(f"{what} is {extent!r}.", "Give one to three positive integers.")
    x, y, z = (*map(int, sizes), 1, 1)[:3]
    return x, y, z
