"""The headers that source written for nvcc includes, and that a run-time compiler lacks."""

import re

from autotune.problem.source import Source

# One that the script's own folders hold has been renamed by now, and does not match.
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([\w/]+)\.h[">]', re.MULTILINE)
# Compilers declare what a kernel needs of these, and cannot all find them.
_NEEDLESS = ("hip/hip_runtime", "cuda")
_NVIDIAS = ("cuda_runtime", "cuda_runtime_api", "device_launch_parameters")
_BUILT_INTO_NVRTC = ("stdio", "stdlib", "stddef", "string", "assert")


def _macros(**values: object) -> str:
    return "".join(f"#ifndef {k}\n#define {k} {text}\n#endif\n" for k, text in values.items())


_INTEGERS = "".join(
    f"typedef signed {name} int{bits}_t;\ntypedef unsigned {name} uint{bits}_t;\n"
    for bits, name in ((8, "char"), (16, "short"), (32, "int"), (64, "long long"))
)
_FOR_NVRTC = {
    "stdint": _INTEGERS,
    "inttypes": _INTEGERS,
    "math": _macros(
        M_PI="3.14159265358979323846",
        INFINITY="__int_as_float(0x7f800000)",
        NAN="__int_as_float(0x7fc00000)",
    ),
    "float": _macros(
        FLT_MAX="0x1.fffffep127f",
        FLT_MIN="0x1p-126f",
        FLT_EPSILON="0x1p-23f",
        DBL_MAX="0x1.fffffffffffffp1023",
        DBL_MIN="0x1p-1022",
        DBL_EPSILON="0x1p-52",
    ),
}


def without_host_headers(source: Source, target: str) -> Source:
    """Each such include is dropped or, for NVRTC, leads to a short header of our own."""
    nvrtc = target.startswith("sm_")
    needless = (*_NEEDLESS, *(_BUILT_INTO_NVRTC if nvrtc else _NVIDIAS))
    added = {}

    def replaced(include: re.Match[str]) -> str:
        if nvrtc and include[1] in _FOR_NVRTC:
            name = f"autotune-{include[1]}.h"
            added[name] = _FOR_NVRTC[include[1]]
            return f'#include "{name}"'
        return "" if include[1] in needless else include[0]

    text = _INCLUDE.sub(replaced, source.text)
    headers = [(name, _INCLUDE.sub(replaced, header)) for name, header in source.headers]
    return Source(text, (*headers, *added.items()))
