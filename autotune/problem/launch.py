"""One kernel launch, and whether a device can take it."""

import math
import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from autotune.errors import AutotuneError
from autotune.problem.arguments import Count, Scalar
from autotune.problem.case import Limits

Dim3: TypeAlias = tuple[int, int, int]

# A name, perhaps qualified and with template arguments. It is written into generated code.
_KERNEL_NAME = re.compile(r"[A-Za-z_][\w:]*(<[\w:<>, *+-]*>)?", re.ASCII)


@dataclass(frozen=True)
class Launch:
    """One launch of a kernel, such as ``Launch("saxpy", "ceil(n / threads)", "threads")``.

    ``grid`` counts blocks and ``block`` threads, each in up to three dimensions. ``shared_bytes``
    is the dynamic shared memory of a block. Each count is a number, or a formula of the parameters
    and the size; the grid's may also name a stride. ``arguments`` are names of the problem's
    arguments, or scalars; None passes all of the problem's, in their order.
    """

    kernel: str
    grid: Count | Sequence[Count]
    block: Count | Sequence[Count]
    _: KW_ONLY
    arguments: Sequence[str | np.generic | Scalar] | None = None
    shared_bytes: Count = 0

    def __post_init__(self) -> None:
        if not isinstance(self.arguments, list | tuple | None):
            raise AutotuneError(f"The arguments of {self.kernel} must be a list.")


@dataclass(frozen=True)
class ResolvedLaunch:
    """A launch with all its formulas evaluated. Its arguments are arrays' names and scalars."""

    kernel: str
    grid: Dim3
    block: Dim3
    arguments: tuple[str | np.generic, ...]
    shared_bytes: int = 0

    def exceeds(self, limits: Limits) -> str | None:
        """The limit that this launch breaks, if any."""
        if math.prod(self.block) > limits.max_threads:
            return f"the device's limit of {limits.max_threads} threads per block"
        if any(map(operator.gt, self.block, limits.max_block)):
            return f"the device's largest block, {limits.max_block}"
        if any(map(operator.gt, self.grid, limits.max_grid)):
            return f"the device's largest grid, {limits.max_grid}"
        if self.shared_bytes > limits.max_shared_bytes:
            return f"the device's limit of {limits.max_shared_bytes} bytes of shared memory"
        return None


def resolved(
    kernel: str,
    grid: object,
    block: object,
    arguments: Iterable[str | np.generic],
    shared_bytes: object = 0,
) -> ResolvedLaunch:
    """Check a launch whose counts are numbers by now."""
    if not isinstance(kernel, str) or not _KERNEL_NAME.fullmatch(kernel):
        raise AutotuneError(f"{kernel!r} is not the name of a kernel.")
    if not isinstance(shared_bytes, int | np.integer) or shared_bytes < 0:
        raise AutotuneError(f"shared_bytes of {kernel} is {shared_bytes!r}, not a number of bytes.")
    shape = _dim3(grid, f"The grid of {kernel}"), _dim3(block, f"The block of {kernel}")
    return ResolvedLaunch(kernel, *shape, tuple(arguments), int(shared_bytes))


def _dim3(extent: Any, what: str) -> Dim3:
    sizes = tuple(extent) if isinstance(extent, Sequence) else (extent,)
    if not 1 <= len(sizes) <= 3 or not all(
        isinstance(n, int | np.integer) and n > 0 for n in sizes
    ):
        raise AutotuneError(f"{what} is {extent!r}.", "Give one to three positive integers.")
    x, y, z = (*map(int, sizes), 1, 1)[:3]
    return x, y, z
