"""The compiler's tunables and people's usual flags, as each vendor spells them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from autotune.compile.architectures import base_of
from autotune.problem.source import CompileUnit

# These keep vector and accumulation registers in one file, and double a requested cap.
_UNIFIED_REGISTERS = ("gfx90a", "gfx940", "gfx941", "gfx942", "gfx950")

# These take the next word as their value, unless they have one after = or a space.
_WITH_VALUE = re.compile(
    r"--?(Xptxas|ptxas-options|Xcompiler|compiler-options|maxrregcount|arch|gpu-architecture"
    r"|gencode|generate-code|ccbin|fmad|ftz|prec-div|prec-sqrt|std)(?:[= ]\s*(.+))?"
)
_ARCHITECTURE = re.compile(r"--(?:arch|gpu-architecture|offload-arch)=(.+)")
_IDLE = (
    r"--(Xcompiler|compiler-options|gencode|generate-code|ccbin)=.*|--?(expt-|extended-lambda).*"
)
_APPROXIMATE = "-fno-hip-fp32-correctly-rounded-divide-sqrt"
# For each vendor: the other's words for the same, and what has no effect on its kernels.
_NVIDIA = (
    {
        "-ffp-contract=off": "--fmad=false",
        "-ffp-contract=fast": "--fmad=true",
        "-fgpu-flush-denormals-to-zero": "--ftz=true",
        "-gline-tables-only": "-lineinfo",
    },
    re.compile(rf"{_IDLE}|-O[0-3s]?|-g|-W(all|extra|no-.*)|-fPIC|-m64|-munsafe-fp-atomics"),
)
_AMD = (
    {
        **{theirs: ours for ours, theirs in _NVIDIA[0].items()},
        **dict.fromkeys(("--prec-div=false", "--prec-sqrt=false"), _APPROXIMATE),
        "--generate-line-info": "-gline-tables-only",
    },
    re.compile(rf"{_IDLE}|--ptxas-options=.*|--ftz=false|--prec-(div|sqrt)=true|--?restrict"),
)


def native(unit: CompileUnit, target: str) -> tuple[CompileUnit, list[str]]:
    """A unit with its flags in the words of a target, and those that have no effect there."""
    synonyms, has_no_effect = _AMD if target.startswith("gfx") else _NVIDIA
    options, idle = unit.options, list[str]()
    flags: list[str] = []
    for flag in _joined(unit.flags):
        if flag in ("--use_fast_math", "-use_fast_math", "-ffast-math"):
            options = replace(options, fast_math=True)
        elif cap := re.fullmatch(r"--maxrregcount=(\d{1,4})", flag):
            options = replace(options, max_registers=options.max_registers or int(cap[1]))
        elif asked := _ARCHITECTURE.fullmatch(flag):
            if base_of(variant := asked[1].replace("compute_", "sm_")) == base_of(target):
                options = replace(options, target=options.target or variant)
            else:
                idle.append(flag)
        else:
            (idle if has_no_effect.fullmatch(flag) else flags).append(synonyms.get(flag, flag))
    return replace(unit, flags=tuple(flags), options=options), idle


def _joined(flags: Sequence[str]) -> Iterator[str]:
    """Each flag that has a value as --name=value."""
    rest = iter(flags)
    for flag in rest:
        if found := _WITH_VALUE.fullmatch(flag):
            name = "ptxas-options" if found[1] == "Xptxas" else found[1]
            yield f"{'-' if name == 'std' else '--'}{name}={found[2] or next(rest, '')}"
        else:
            yield flag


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
