"""A plan: what to compile for one configuration, what to launch, and what scratch to give it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autotune.problem.launch import ResolvedLaunch
from autotune.problem.source import CompileUnit, digest


@dataclass(frozen=True)
class Plan:
    """``steps`` are its launches, which are timed as one."""

    unit: CompileUnit
    steps: tuple[ResolvedLaunch, ...]
    scratch_bytes: Mapping[str, int]

    @cached_property
    def digest(self) -> str:
        """Changes with anything of this configuration's that could change its measurement."""
        steps = [
            (step.kernel, step.grid, step.block, step.shared_bytes, [*map(spelt, step.arguments)])
            for step in self.steps
        ]
        return digest(self.unit.digest, steps, dict(self.scratch_bytes))[:12]


def spelt(argument: str | np.generic) -> str:
    """An argument in a form that does not change with NumPy's version."""
    if isinstance(argument, str):
        return argument
    return f"{argument.dtype.str}:{argument.tobytes().hex()}"
