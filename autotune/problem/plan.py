"""A plan: what to compile for one configuration, what to launch, and what scratch to give it."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from functools import cached_property

from autotune.problem.launch import NO_CLUSTER, Passed, ResolvedLaunch
from autotune.problem.source import CompileUnit, digest
from autotune.problem.tensor_map import ResolvedTensorMap


@dataclass(frozen=True)
class Plan:
    """``steps`` are its launches, which are timed as one."""

    unit: CompileUnit
    steps: tuple[ResolvedLaunch, ...]
    scratch_bytes: Mapping[str, int]

    @cached_property
    def digest(self) -> str:
        """Changes with anything of this configuration's that could change its measurement."""
        return digest(self.unit.digest, [*map(_facts, self.steps)], dict(self.scratch_bytes))[:12]


def _facts(step: ResolvedLaunch) -> tuple[object, ...]:
    """Stored digests are of these, so what a launch does not use must add nothing."""
    facts = (step.kernel, step.grid, step.block, step.shared_bytes, [*map(spelt, step.arguments)])
    more = (step.cluster, step.blocks_per_multiprocessor)
    return facts if more == (NO_CLUSTER, 0) else facts + more


def spelt(argument: Passed) -> str:
    """An argument in a form that does not change with NumPy's version."""
    if isinstance(argument, ResolvedTensorMap):
        return repr(astuple(argument))
    if isinstance(argument, str):
        return argument
    return f"{argument.dtype.str}:{argument.tobytes().hex()}"
