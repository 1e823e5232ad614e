"""What configurations would use on a target, from the compiler alone: no GPU is needed."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass

from autotune.compile.architectures import ARCHITECTURES, Architecture, architecture_of, base_of
from autotune.compile.instructions import matrix_instructions
from autotune.compile.occupancy import occupancy
from autotune.compile.pool import Compiled, CompilePool
from autotune.compile.samples import samples_of
from autotune.devices import host
from autotune.diagnose.findings import Finding, compiler_findings, launch_findings
from autotune.errors import AutotuneError
from autotune.problem.case import Limits
from autotune.problem.config import Config, describe
from autotune.problem.definition import PathLike, Problem
from autotune.problem.parameters import choose_config
from autotune.problem.plan import Plan
from autotune.problem.planner import Planner
from autotune.results.records import Failure

# NVIDIA's variants, each with the first compute capability that has it, and AMD's on gfx9.
_SUFFIXES = {"a": 90, "f": 100}
_FEATURES = [
    ecc + xnack
    for ecc in ("", ":sramecc+", ":sramecc-")
    for xnack in ("", ":xnack+", ":xnack-")
    if ecc or xnack
]


@dataclass(frozen=True, kw_only=True)
class LaunchUsage:
    """``registers`` are AMD's VGPRs, and ``shared_bytes``, static plus dynamic, its LDS."""

    name: str
    threads: int
    registers: int
    scalar_registers: int | None
    shared_bytes: int
    spill_bytes: int
    local_bytes: int
    occupancy: float
    blocks: int
    warps_a_simd: int
    limited_by: tuple[str, ...]
    matrix_instructions: tuple[str, ...]


@dataclass(frozen=True)
class Inspection:
    config: Config
    kernels: tuple[LaunchUsage, ...]
    findings: tuple[Finding, ...]

    @property
    def runs(self) -> bool:
        return not any(finding.severity == "error" for finding in self.findings)


class Inspector:
    """One case on one target. Making one checks the request, and compiles nothing."""

    def __init__(
        self,
        problem: Problem,
        target: str,
        *,
        config: str | None = None,
        whole_space: bool = False,
        size: Mapping[str, int] | str | None = None,
        precision: str | None = None,
        layout: str | None = None,
        files: Mapping[str, PathLike] | None = None,
    ) -> None:
        self.target = target
        self._chip = _chip_of(target)
        self._limits = limits_of(target, self._chip)
        case = problem.case(
            size=size, precision=precision, layout=layout, files=files, limits=self._limits
        )
        self._planner = Planner(problem, case)
        space = self._planner.space
        self.configs = (
            [*map(space.config, space)] if whole_space else [choose_config(space, config)]
        )

    def run(self, jobs: int | None = None) -> Iterator[Inspection]:
        ahead: deque[tuple[Config, Plan, Future[Compiled]]] = deque()
        with CompilePool(self.target, jobs or host.cores()) as pool:
            if len(self.configs) > 1:
                pool.choose(samples_of(self._planner.space, self._planner.plan))
            for config in self.configs:
                plan = self._planner.plan(config)
                ahead.append((config, plan, pool.submit(plan.unit)))
                if len(ahead) > pool.look_ahead:
                    yield self._inspect(*ahead.popleft())
            while ahead:
                yield self._inspect(*ahead.popleft())

    def _inspect(self, config: Config, plan: Plan, future: Future[Compiled]) -> Inspection:
        binary = future.result().outcome
        if isinstance(binary, Failure):
            remedy = "Mend the source, or restrict this configuration away."
            if binary.kind == "compiler_crash":
                remedy = f"Check that this compiler knows {self.target}, or try a newer one."
                if len(self.configs) == 1:
                    cause = f"The compiler for {self.target} crashed on {describe(config)}"
                    raise AutotuneError(f"{cause}: {binary.message}", remedy)
            return Inspection(config, (), (Finding(binary.kind, "error", binary.message, remedy),))
        kernels, findings = [], list(compiler_findings(binary.log))
        for step in plan.steps:
            usage, threads = binary.usage.get(step.kernel), math.prod(step.block)
            if usage is None:
                raise AutotuneError(
                    f"The compiler reports no kernel {step.kernel}.", "Is it __global__?"
                )
            resident = occupancy(self._chip, usage, threads, step.shared_bytes)
            findings += launch_findings(self._chip, self._limits, step, usage, resident)
            kernels.append(
                LaunchUsage(
                    name=step.kernel,
                    threads=threads,
                    registers=usage.registers,
                    scalar_registers=usage.scalar_registers,
                    shared_bytes=usage.shared_bytes + step.shared_bytes,
                    spill_bytes=usage.spill_bytes,
                    local_bytes=usage.local_bytes,
                    occupancy=resident.fraction,
                    blocks=resident.blocks,
                    warps_a_simd=resident.warps_a_simd,
                    limited_by=resident.limited_by,
                    matrix_instructions=matrix_instructions(binary, step.kernel, self.target),
                )
            )
        return Inspection(config, tuple(kernels), tuple(dict.fromkeys(findings)))


def _chip_of(target: str) -> Architecture:
    """No nearest name is offered: gfx90c is no misspelling of gfx90a."""
    chip, base = architecture_of(target), base_of(target)
    if chip is None:
        raise AutotuneError(
            f"Unknown target {target!r}.", f"Choose from: {', '.join(ARCHITECTURES)}."
        )
    if chip.vendor == "NVIDIA":
        suffixes = [letter for letter, since in _SUFFIXES.items() if int(base[3:]) >= since]
    else:
        suffixes = _FEATURES if base.startswith("gfx9") else []
    if target != base and target.removeprefix(base) not in suffixes:
        choices = ", ".join(base + suffix for suffix in ["", *suffixes])
        raise AutotuneError(f"Unknown target {target!r}.", f"Choose from: {choices}.")
    return chip


def limits_of(target: str, chip: Architecture) -> Limits:
    return Limits(
        warp_size=chip.warp_size,
        max_shared_bytes=chip.block_shared_bytes,
        max_block=(1024, 1024, 64 if chip.vendor == "NVIDIA" else 1024),
        architecture=base_of(target),
    )
