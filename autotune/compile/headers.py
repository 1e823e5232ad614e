"""The few headers that we stand in for. A source that needs more goes to nvcc or hipcc."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from autotune.problem.source import CompileUnit


def _macros(**values: object) -> str:
    return "".join(f"#ifndef {k}\n#define {k} {text}\n#endif\n" for k, text in values.items())


def _in_std(header: str, names: str = "") -> str:
    declarations = "".join(f"using ::{name}; " for name in names.split())
    return f"#include <{header}>\nnamespace std {{ {declarations}}}\n"


# hiprtc 6 and NVIDIA's own headers both make 64 bits a long long.
_WIDTHS = {8: ("char", ""), 16: ("short", ""), 32: ("int", ""), 64: ("long long", "LL")}
_TYPEDEFS = "".join(
    f"typedef signed {name} int{bits}_t; typedef unsigned {name} uint{bits}_t;\n"
    for bits, (name, _) in _WIDTHS.items()
)
_RANGES = "".join(
    _macros(
        **{
            f"INT{bits}_MAX": f"{2 ** (bits - 1) - 1}{suffix}",
            f"INT{bits}_MIN": f"(-INT{bits}_MAX - 1)",
            f"UINT{bits}_MAX": f"{2**bits - 1}{'U' * (bits >= 32)}{suffix}",
        }
    )
    for bits, (_, suffix) in _WIDTHS.items()
)
_FUNCTIONS = "abs fabs fmin fmax fma fmod sqrt cbrt pow exp log log2 log10 floor ceil round "
_FUNCTIONS += "copysign sin cos tan tanh asin acos atan atan2 hypot erf isnan isinf isfinite"
# Run-time compilers declare C's functions themselves, and lack its types and constants.
_C_LIBRARY = {
    **dict.fromkeys(("stdio.h", "stdlib.h", "stddef.h", "string.h"), _macros(NULL=0)),
    **dict.fromkeys(("assert.h", "cassert", "stdbool.h"), ""),
    "stdint.h": _TYPEDEFS + _RANGES,
    "inttypes.h": "#include <stdint.h>\n",
    "limits.h": _macros(INT_MAX=2**31 - 1, INT_MIN="(-INT_MAX - 1)", UINT_MAX=f"{2**32 - 1}U"),
    "math.h": _macros(
        M_PI="3.14159265358979323846",
        INFINITY="__int_as_float(0x7f800000)",
        NAN="__int_as_float(0x7fc00000)",
    ),
    "float.h": _macros(
        FLT_MAX="0x1.fffffep127f",
        FLT_MIN="0x1p-126f",
        FLT_EPSILON="0x1p-23f",
        DBL_MAX="0x1.fffffffffffffp1023",
        DBL_MIN="0x1p-1022",
        DBL_EPSILON="0x1p-52",
    ),
    "cstdint": _in_std("stdint.h", " ".join(re.findall(r"\w+_t", _TYPEDEFS))),
    "cstddef": _in_std("stddef.h", "size_t ptrdiff_t"),
    "cmath": _in_std("math.h", _FUNCTIONS),
    **{f"c{name}": _in_std(f"{name}.h") for name in ("stdio", "stdlib", "float", "limits")},
}
_CUDA = ("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "device_launch_parameters.h")
_TWINS = {
    "cuda_fp16.h": "hip/hip_fp16.h",
    "cooperative_groups.h": "hip/hip_cooperative_groups.h",
}
_HALF = """typedef _Float16 __half, half;
inline half __float2half(float value) { return value; }
inline float __half2float(half value) { return value; }
"""
# Only the type and its conversions. hiprtc has no header for it.
_BFLOAT16 = """struct __nv_bfloat16 {
  unsigned short bits;
  __nv_bfloat16() = default;
  __device__ __nv_bfloat16(float value) {
    const unsigned wide = __float_as_uint(value);
    bits = value != value ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};
__device__ inline __nv_bfloat16 __float2bfloat16(float value) { return value; }
__device__ inline float __bfloat162float(__nv_bfloat16 value) { return value; }
"""
_FOR_NVIDIA = {"hip/hip_runtime.h": "", **{h: f"#include <{c}>\n" for c, h in _TWINS.items()}}
_FOR_AMD = {**dict.fromkeys(_CUDA, ""), **{c: f"#include <{h}>\n" for c, h in _TWINS.items()}}
_FOR_AMD["cuda_bf16.h"] = _BFLOAT16
_STAND_INS = {
    "nvcc": _FOR_NVIDIA,
    "nvrtc": _FOR_NVIDIA | _C_LIBRARY | {"cuda.h": ""},
    "hipcc": _FOR_AMD,
    "hiprtc": _FOR_AMD | _C_LIBRARY | dict.fromkeys(_FOR_NVIDIA, ""),
    "g++": {
        **dict.fromkeys((*_CUDA, "hip/hip_runtime.h"), ""),
        "cuda_fp16.h": _HALF,
        "cuda_bf16.h": _BFLOAT16,
        "hip/hip_fp16.h": "#include <cuda_fp16.h>\n",
    },
}
# From ROCm 7 on, hiprtc takes the host's own headers, and the C++ library needs those.
_REAL_ONE_FIRST = """#if HIP_VERSION_MAJOR >= 7 && __has_include_next(<{0}>)
#include_next <{0}>
#else
{1}
#endif
"""
_VECTOR = re.compile(r"\b(?:make_)?((u?)(char|short|int|longlong|long|float|double)([234]))\b")
_SIZED_INTEGER = r"\bu?int(8|16|32|64)_t\b"
_OWN_INTEGER = re.compile(rf"typedef[^;{{(]*{_SIZED_INTEGER}\s*;|using\s+{_SIZED_INTEGER}")


def with_stand_ins(unit: CompileUnit, compiler: str) -> CompileUnit:
    """The unit with the headers that this compiler lacks. The user's own have other names."""
    text, whole = unit.text, "\n".join([unit.text, *(text for _, text in unit.headers)])
    # nvcc, hipcc and hiprtc 6 know uint32_t with no #include, and sources rely on that.
    if re.search(_SIZED_INTEGER, whole) and not _OWN_INTEGER.search(whole):
        text = f"#include <stdint.h>\n{text}"
    if compiler == "g++":
        text = _vectors_in(whole) + text
    added = {name: f"#pragma once\n{body}" for name, body in _STAND_INS[compiler].items()}
    if compiler == "hiprtc":
        added |= {name: _REAL_ONE_FIRST.format(name, added[name]) for name in _C_LIBRARY}
    return replace(unit, text=text, headers=(*unit.headers, *added.items()))


def _vectors_in(text: str) -> str:
    """The vector types that a source uses and emulator.h lacks, with CUDA's alignment."""
    lines = []
    for name, unsigned, scalar, lanes in dict.fromkeys(_VECTOR.findall(text)):
        built_in = lanes in "24" and scalar in ("int", "float", "double")
        if not (built_in or re.search(rf"(struct|using)\s+{name}\b|}}\s*{name}\s*;", text)):
            item = f"{'unsigned ' * bool(unsigned)}{scalar.replace('longlong', 'long long')}"
            members = "xyzw"[: int(lanes)]
            size = f"{1 if lanes == '3' else lanes} * sizeof({item})"
            values, parameters = (", ".join(f"{t} {m}" for m in members) for t in ("", item))
            lines += [
                f"struct alignas({size} < 16 ? {size} : 16) {name} {{ {item} {values}; }};\n",
                f"inline {name} make_{name}({parameters}) {{ return {{{values}}}; }}\n",
            ]
    return "".join(lines)


def write_files(folder: Path, files: Iterable[tuple[str, str]]) -> None:
    for name, text in files:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, "utf-8")
