"""The compiler's tunables, as each vendor spells them."""

from autotune.compile.architectures import base_of
from autotune.problem.source import CompileUnit

# These keep vector and accumulation registers in one file, and double a requested cap.
_UNIFIED_REGISTERS = ("gfx90a", "gfx940", "gfx941", "gfx942", "gfx950")


def target_for(own: str, unit: CompileUnit) -> str:
    """The architecture to compile for. A variant applies to its own architecture alone."""
    wanted = unit.options.target
    return wanted if base_of(wanted) == base_of(own) else own


def nvrtc_flags(unit: CompileUnit) -> list[str]:
    options = unit.options
    flags = ["--use_fast_math"] if options.fast_math else []
    return [*flags, f"--maxrregcount={options.max_registers}"] if options.max_registers else flags


def hiprtc_flags(unit: CompileUnit) -> list[str]:
    return ["-ffast-math", "-fgpu-flush-denormals-to-zero"] if unit.options.fast_math else []


def hiprtc_text(target: str, unit: CompileUnit) -> str:
    """The source for hiprtc, with a register limit as an attribute: Clang has no such flag."""
    cap = unit.options.max_registers
    if not cap:
        return unit.text
    asked = cap // 2 if base_of(target) in _UNIFIED_REGISTERS else cap
    attribute = f"__attribute__((global, amdgpu_num_vgpr({asked})))"
    return f"#undef __global__\n#define __global__ {attribute}\n{unit.text}"
