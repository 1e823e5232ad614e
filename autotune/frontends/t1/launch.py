"""A T1 file's launch shape, which KTT and Kernel Tuner state in different keys."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from autotune.errors import AutotuneError, unknown
from autotune.frontends.dialect import grid_covering
from autotune.frontends.formula import Formula
from autotune.frontends.t1.document import Extent, KernelSpecification, listed
from autotune.problem.config import Config

# Whether GlobalSize counts threads, and not blocks.
_COUNTS_THREADS = {"CUDA": False, "Vulkan": False, "OpenCL": True}


def fixed_problem_size(
    kernel: KernelSpecification, constants: Mapping[str, Any], parameters: Collection[str]
) -> list[int]:
    """ProblemSize, unless it depends on the configuration."""
    formulas = _problem_size(kernel, constants, parameters)
    return [] if any(f.names for f in formulas) else [f.count({}) for f in formulas]


class T1Shape:
    """With any GridDiv, the grid is ProblemSize over those divisors. Otherwise it is GlobalSize.

    Kernel Tuner never reads GlobalSize, so files written for it have anything there.
    """

    def __init__(
        self, kernel: KernelSpecification, constants: Mapping[str, Any], parameters: Collection[str]
    ) -> None:
        def axes(extent: Extent, key: str) -> list[Formula]:
            terms = zip("XYZ", (extent.x, extent.y, extent.z), strict=True)
            return [Formula(term, f"{key}.{axis}", constants, parameters) for axis, term in terms]

        if kernel.global_size_type not in _COUNTS_THREADS:
            raise unknown("GlobalSizeType", kernel.global_size_type, _COUNTS_THREADS)
        self._counts_threads = _COUNTS_THREADS[kernel.global_size_type]
        self._local = axes(kernel.local_size, "LocalSize")
        self._shared = Formula(kernel.shared_memory, "SharedMemory", constants, parameters)
        self._problem = _problem_size(kernel, constants, parameters)
        divisors = zip(
            "XYZ", (kernel.grid_div_x, kernel.grid_div_y, kernel.grid_div_z), strict=True
        )
        self._divisors = [
            [Formula(term, f"GridDiv{axis}", constants, parameters) for term in listed(terms)]
            for axis, terms in divisors
        ]
        self._global: list[Formula] = []
        if kernel.global_size and not any(self._divisors):
            self._global = axes(kernel.global_size, "GlobalSize")
        elif not self._problem:
            raise AutotuneError(
                "KernelSpecification does not give the grid.",
                "Give GlobalSize alone, or ProblemSize with GridDivX, GridDivY and GridDivZ.",
            )

    def block(self, config: Config) -> list[int]:
        return [formula.count(config) for formula in self._local]

    def shared_bytes(self, config: Config) -> int:
        return self._shared.count(config, least=0)

    def grid(self, config: Config, block: Sequence[int]) -> list[int]:
        if not self._global:
            return self._divided(config, block)
        extents = [formula.count(config) for formula in self._global]
        return list(grid_covering(extents, block)) if self._counts_threads else extents

    def notes(self, config: Config) -> list[str]:
        """Where the file gives the grid in both ways, and they differ at this configuration."""
        if not (self._global and self._problem):
            return []
        try:
            block = self.block(config)
            ours, theirs = self.grid(config, block), self._divided(config, block)
        except AutotuneError:
            return []  # A condition may rule this configuration out.
        note = (
            f"GlobalSize gives a grid of {ours} blocks, and is used. Kernel Tuner would launch "
            f"{theirs}, from ProblemSize; add GridDivX to get that."
        )
        return [note] if ours != theirs else []

    def _divided(self, config: Config, block: Sequence[int]) -> list[int]:
        extents = [formula.count(config) for formula in self._problem]
        divisors = [
            math.prod(formula.count(config) for formula in formulas) if formulas else threads
            for formulas, threads in zip(self._divisors, block, strict=True)
        ]
        return list(grid_covering(extents, divisors))


def _problem_size(
    kernel: KernelSpecification, constants: Mapping[str, Any], parameters: Collection[str]
) -> list[Formula]:
    terms = listed(kernel.problem_size)
    if len(terms) > 3:
        raise AutotuneError(f"ProblemSize has {len(terms)} entries, and a grid has three at most.")
    return [Formula(term, "ProblemSize", constants, parameters) for term in terms]
