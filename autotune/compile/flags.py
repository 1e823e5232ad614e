"""The compiler's tunables and people's usual flags, as each vendor spells them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from autotune.compile.architectures import base_of
from autotune.problem.source import CompileUnit

# These keep vector and accumulation registers in one file, and double a requested cap.
_UNIFIED_REGISTERS = ("gfx90a", "gfx940", "gfx941", "gfx942", "gfx950")

# Clang stops at 256 terms in a fold expression, where nvcc has no limit. This changes no binary.
DEEP_EXPRESSIONS = "-fbracket-depth=1024"

# Division and roots then call real functions, and ptxas gives a kernel other registers.
RELOCATABLE = "--relocatable-device-code=true"

# These take the next word as their value, unless they have one after = or a space.
_WITH_VALUE = re.compile(
    r"--?(Xptxas|ptxas-options|Xcompiler|compiler-options|Xcudafe|Xlinker|maxrregcount|gencode|code"
    r"|generate-code|ccbin|cudart|default-stream|diag-suppress|rdc|x|fmad|ftz|prec-div|prec-sqrt"
    r"|std|relocatable-device-code)(?:[= ]\s*(.+))?"
)
_ARCHITECTURE = re.compile(r"--?(?:arch|gpu-architecture|offload-arch|amdgpu-target)(?:[= ](.*))?")
# These are for the host's code, the linker or the compiler's own output.
_IDLE = (
    r"--(Xcompiler|compiler-options|Xcudafe|Xlinker|gencode|generate-code|code|ccbin|cudart|x"
    r"|default-stream|rdc)=.*|--?(expt-|extended-lambda|res(ource)?-usage|allow-unsupported).*"
    r"|-(l(?!ineinfo)|L|march=).+|-m64|-fopenmp|-pthread|-Wno-deprecated-gpu-targets"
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
    re.compile(
        rf"{_IDLE}|-O[0-3s]?|-g|-W(all|extra|no-.*)|-fPIC|-f(no-)?gpu-rdc|-funroll-loops|-Rpass.*"
        r"|-m(llvm|(no-)?(unsafe-fp-atomics|cumode|wavefrontsize64))|--?amdgpu-.*"
    ),
)
_AMD = (
    {
        **{theirs: ours for ours, theirs in _NVIDIA[0].items()},
        **dict.fromkeys(("--prec-div=false", "--prec-sqrt=false"), _APPROXIMATE),
        "--generate-line-info": "-gline-tables-only",
        RELOCATABLE: "-fno-gpu-rdc",  # What CMake sets for CUDA, it does not for HIP.
    },
    re.compile(
        rf"{_IDLE}|--(ptxas-options|diag-suppress)=.*|--ftz=false|--prec-(div|sqrt)=true|-G"
        r"|--?(restrict|extra-device-vectorization|default-device|device-as-default-.*)"
    ),
)


def native(unit: CompileUnit, target: str) -> tuple[CompileUnit, list[str]]:
    """A unit with its flags in the words of a target, and those that have no effect there."""
    synonyms, has_no_effect = _AMD if target.startswith("gfx") else _NVIDIA
    given, variant = without_own_architecture(unit.flags, target)
    options = replace(unit.options, target=unit.options.target or variant)
    flags, idle = list[str](), list[str]()
    for flag in _joined(given):
        if flag in ("--use_fast_math", "-use_fast_math", "-ffast-math"):
            options = replace(options, fast_math=True)
        elif flag in ("-dc", "--device-c"):
            flags.append(synonyms.get(RELOCATABLE, RELOCATABLE))
        elif cap := re.fullmatch(r"--maxrregcount=(\d{1,4})", flag):
            options = replace(options, max_registers=options.max_registers or int(cap[1]))
        elif _ARCHITECTURE.fullmatch(flag):
            idle.append(flag)
        else:
            (idle if has_no_effect.fullmatch(flag) else flags).append(synonyms.get(flag, flag))
    return replace(unit, flags=tuple(flags), options=options), idle


def without_own_architecture(flags: Sequence[str], target: str) -> tuple[list[str], str]:
    """The flags but those that name the target, and the variant of it that they ask for."""
    kept, variant, rest = [], "", iter(flags)
    for flag in rest:
        if asked := _ARCHITECTURE.fullmatch(flag):
            name = (asked[1] or next(rest, "")).strip()
            spelt = name.replace("compute_", "sm_")
            if base_of(spelt) == base_of(target) and re.fullmatch(r"[\w:+-]+", spelt):
                variant = spelt
                continue
            flag = flag if asked[1] else f"{flag}={name}"
        kept.append(flag)
    return kept, variant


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
