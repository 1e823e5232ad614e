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
from autotune.problem.tensor_map import ResolvedTensorMap, TensorMap

Dim3: TypeAlias = tuple[int, int, int]
Passed: TypeAlias = str | np.generic | ResolvedTensorMap

NO_CLUSTER = (1, 1, 1)
_LARGEST_CLUSTER = 8

# A name, perhaps qualified and with template arguments. It is written into generated code.
_KERNEL_NAME = re.compile(r"[A-Za-z_][\w:]*(<[\w:<>, *+-]*>)?", re.ASCII)


@dataclass(frozen=True)
class Launch:
    """One launch of a kernel, such as ``Launch("saxpy", "ceil(n / threads)", "threads")``.

    ``grid`` counts blocks and ``block`` threads, each in up to three dimensions. ``shared_bytes``
    is the dynamic shared memory of a block. Each count is a number, or a formula of the parameters
    and the size; the grid's may also name a stride. ``arguments`` are names of the problem's
    arguments, scalars, or tensor maps; None passes all of the problem's, in their order.

    ``cluster`` counts the blocks that run together, on NVIDIA's GPUs from sm_90 on. For a kernel
    whose blocks loop over the work, ``blocks_per_multiprocessor`` cuts the grid's first dimension
    down to so many on the GPU at hand, in whole clusters.
    """

    kernel: str
    grid: Count | Sequence[Count]
    block: Count | Sequence[Count]
    _: KW_ONLY
    arguments: Sequence[str | np.generic | Scalar | TensorMap] | None = None
    shared_bytes: Count = 0
    cluster: Count | Sequence[Count] = 1
    blocks_per_multiprocessor: Count = 0

    def __post_init__(self) -> None:
        if not isinstance(self.arguments, list | tuple | None):
            raise AutotuneError(f"The arguments of {self.kernel} must be a list.")


@dataclass(frozen=True)
class ResolvedLaunch:
    """A launch with all its formulas evaluated. Its arguments are arrays' names, or values."""

    kernel: str
    grid: Dim3
    block: Dim3
    arguments: tuple[Passed, ...]
    shared_bytes: int = 0
    cluster: Dim3 = NO_CLUSTER
    blocks_per_multiprocessor: int = 0

    def grid_on(self, multiprocessors: int) -> Dim3:
        if not self.blocks_per_multiprocessor:
            return self.grid
        clusters = max(1, self.blocks_per_multiprocessor * multiprocessors // self.cluster[0])
        return min(self.grid[0], clusters * self.cluster[0]), *self.grid[1:]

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
        maps = [each for each in self.arguments if isinstance(each, ResolvedTensorMap)]
        if (maps or self.cluster != NO_CLUSTER) and not limits.has_clusters:
            return "the rule that clusters and tensor maps take an NVIDIA GPU from sm_90 on"
        if math.prod(self.cluster) > _LARGEST_CLUSTER:
            return f"the device's limit of {_LARGEST_CLUSTER} blocks per cluster"
        if any(map(operator.mod, self.grid, self.cluster)):
            return "the rule that a grid is made of whole clusters"
        return next(filter(None, (each.fault() for each in maps)), None)


def resolved(
    kernel: str,
    grid: object,
    block: object,
    arguments: Iterable[Passed],
    shared_bytes: object = 0,
    cluster: object = 1,
    blocks_per_multiprocessor: object = 0,
) -> ResolvedLaunch:
    """Check a launch whose counts are numbers by now."""
    if not isinstance(kernel, str) or not _KERNEL_NAME.fullmatch(kernel):
        raise AutotuneError(f"{kernel!r} is not the name of a kernel.")
    return ResolvedLaunch(
        kernel,
        _dim3(grid, f"The grid of {kernel}"),
        _dim3(block, f"The block of {kernel}"),
        tuple(arguments),
        _count(shared_bytes, f"shared_bytes of {kernel}", "bytes"),
        NO_CLUSTER if cluster == 1 else _dim3(cluster, f"The cluster of {kernel}"),
        _count(blocks_per_multiprocessor, f"blocks_per_multiprocessor of {kernel}", "blocks"),
    )


def _count(value: object, what: str, unit: str) -> int:
    if not isinstance(value, int | np.integer) or value < 0:
        raise AutotuneError(f"{what} is {value!r}, not a number of {unit}.")
    return int(value)


def _dim3(extent: Any, what: str) -> Dim3:
    sizes = tuple(extent) if isinstance(extent, Sequence) else (extent,)
    if not 1 <= len(sizes) <= 3 or not all(
        isinstance(n, int | np.integer) and n > 0 for n in sizes
    ):
        raise AutotuneError(f"{what} is {extent!r}.", "Give one to three positive integers.")
    x, y, z = (*map(int, sizes), 1, 1)[:3]
    return x, y, z
