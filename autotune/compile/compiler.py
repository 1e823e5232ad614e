"""The interface of all compilers, and the choice of one for a target."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from autotune.errors import AutotuneError
from autotune.problem.source import CompileUnit


@dataclass(frozen=True)
class CompilerInfo:
    name: str
    version: str
    flags: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Usage:
    """A kernel's registers and local memory per thread, and static shared memory per block."""

    registers: int
    shared_bytes: int
    local_bytes: int
    spill_bytes: int
    scalar_registers: int | None = None
    barriers: int = 0
    max_threads: int | None = None


@dataclass(frozen=True)
class Binary:
    """A cubin, code object or shared library, and the symbol of each kernel and variable in it."""

    image: bytes
    symbols: Mapping[str, str]
    log: str = ""
    usage: Mapping[str, Usage] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)


class CompileError(Exception):
    """The compiler refused the source. The message is its log."""


class CompilerCrash(CompileError):
    """The compiler broke down, which says nothing about the source."""


class Compiler(Protocol):
    info: CompilerInfo

    def compile(self, unit: CompileUnit) -> Binary: ...


def compiler_for(target: str, offline: bool = False) -> Compiler:
    """The compiler for ``sm_90``, ``gfx942``, ``cpu32``, ``cpu64`` and their like.

    A GPU has two: NVRTC or hiprtc, and the slower ``offline`` one, nvcc or hipcc.
    """
    if offline and target.startswith(("sm_", "gfx")):
        from autotune.compile.offline import Hipcc, Nvcc

        return Nvcc(target) if target.startswith("sm_") else Hipcc(target)
    if re.fullmatch(r"sm_\d+[af]?", target):
        from autotune.compile.nvrtc import Nvrtc

        return Nvrtc(target)
    if re.fullmatch(r"gfx[0-9a-f]+(:\w+[+-])*", target):
        from autotune.compile.hiprtc import Hiprtc

        return Hiprtc(target)
    if target in ("cpu32", "cpu64"):
        from autotune.compile.gxx import Gxx

        return Gxx(warp_size=int(target[3:]))
    raise AutotuneError(f"Unknown target {target!r}.", "Examples: sm_90, gfx942, cpu32, cpu64.")
