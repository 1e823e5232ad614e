"""A compiled unit as a file that nvcc or hipcc takes, and that links beside any other."""

import re
from dataclasses import dataclass, replace

from autotune.compile.flags import hiprtc_flags, hiprtc_text, native, nvrtc_flags, target_for
from autotune.deploy.targets import TargetDevice
from autotune.errors import AutotuneError
from autotune.problem.source import CompileUnit, digest

_LINE = re.compile(r'^#line 1 "[^"\n]*"\n', re.MULTILINE)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*("[^"\n]+"|<[^>\n]+>)', re.MULTILINE)
# Every variant has a namespace of its own, which C linkage would ignore.
_C_LINKAGE = re.compile(r'\bextern\s*"C"(?!\s*__device__)')


@dataclass(frozen=True)
class Variant:
    """One compiled variant of a kernel. ``outer`` are the includes before its namespace opens.

    ``target`` is empty unless it needs a special one, such as sm_90a.
    """

    name: str
    preamble: str
    outer: tuple[str, ...]
    text: str
    headers: tuple[tuple[str, str], ...]
    kernels: tuple[str, ...]
    flags: tuple[str, ...]
    target: str


def variant_of(unit: CompileUnit, target: TargetDevice, prefix: str) -> Variant:
    amd = target.vendor == "AMD"
    unit, idle = native(unit, "gfx" if amd and not target.architecture else target.architecture)
    preamble = hiprtc_text(target.architecture, replace(unit, text="")) if amd else ""
    flags = [*(hiprtc_flags(unit) if amd else nvrtc_flags(unit)), *unit.flags]
    if not amd:  # NVRTC has no use for these, but nvcc needs them.
        flags += [flag for flag in idle if re.match("--?(expt-|extended-)", flag)]
    special = target_for(target.architecture, unit)
    special = "" if special == target.architecture else special
    if any(re.search(r"[\x00-\x1f]", flag) for flag in flags):
        raise AutotuneError(f"The flags {flags!r} have a line break, which make cannot pass on.")

    mark = digest(unit.headers)[:6]
    # An included .cu file becomes a .cuh, so that every .cu of an export can be compiled.
    files = {
        name: f"{prefix}_{mark}_{name.replace('-', '_')}{'h' * name.endswith('.cu')}"
        for name, _ in unit.headers
    }

    def standalone(text: str) -> str:
        text = _INCLUDE.sub(
            lambda line: (
                f'#include "{files[name]}"' if (name := line[1][1:-1]) in files else line[0]
            ),
            text,
        )
        return _C_LINKAGE.sub('extern "C++"', _LINE.sub("", text)).strip("\n") + "\n"

    portable = [name for name in files if name.endswith("-portable.cuh")]
    texts = [unit.text, *(text for name, text in unit.headers if name not in portable)]
    outer = [name for text in texts for name in _INCLUDE.findall(text) if name[1:-1] not in files]
    return Variant(
        name=f"{prefix}_kernel_{digest(unit.digest, preamble, flags, special)[:8]}",
        preamble=preamble,
        outer=(*dict.fromkeys(outer), *(f'"{files[name]}"' for name in portable)),
        text=standalone(unit.text),
        headers=tuple((files[name], standalone(text)) for name, text in unit.headers),
        kernels=unit.kernels,
        flags=tuple(flags),
        target=special,
    )
