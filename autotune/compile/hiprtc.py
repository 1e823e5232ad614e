"""AMD code objects from hiprtc."""

import re
from dataclasses import replace
from functools import cache
from typing import Any

from autotune.compile.compiler import Binary, CompileError, CompilerCrash, CompilerInfo
from autotune.compile.flags import hiprtc_flags, hiprtc_text, target_for
from autotune.errors import AutotuneError
from autotune.problem.source import CompileUnit

INSTALL_HINT = (
    "Install ROCm 6.3 or later and put its lib folder on LD_LIBRARY_PATH. Then install the "
    "hip-python of the same release, such as: pip install 'hip-python==6.3.*'."
)

_TELLS_THE_RELEASE = """
#define QUOTED(text) #text
#define SPELT(text) QUOTED(text)
#pragma message("HIP " SPELT(HIP_VERSION_MAJOR.HIP_VERSION_MINOR.HIP_VERSION_PATCH))
#pragma message("clang " SPELT(__clang_major__.__clang_minor__.__clang_patchlevel__))
#error That is all.
"""


class Hiprtc:
    def __init__(self, target: str) -> None:
        self._target = target
        flags = (f"--offload-arch={target}", "-std=c++17", "-O3")
        self.info = CompilerInfo("hiprtc", _release(), flags)

    def compile(self, unit: CompileUnit) -> Binary:
        target = f"--offload-arch={target_for(self._target, unit)}"
        flags = [target, *self.info.flags[1:], *hiprtc_flags(unit), *unit.flags]
        return _compile(replace(unit, text=hiprtc_text(self._target, unit)), flags)


@cache
def _api() -> Any:
    try:
        from hip import hiprtc

        hiprtc.hiprtcVersion()  # The first call loads the library.
    except (ImportError, RuntimeError, OSError) as error:
        raise AutotuneError(f"hiprtc is not available: {error}", INSTALL_HINT) from None
    return hiprtc


@cache
def _release() -> str:
    """Results and binaries are kept by this, and hiprtcVersion's 9.0 is no release of ROCm."""
    try:
        log = _compile(
            CompileUnit(_TELLS_THE_RELEASE, (), (), (), ""), ["--offload-arch=gfx90a"]
        ).log
    except CompileError as error:
        log = str(error)
    if not (versions := re.findall(r"warning: ((?:HIP|clang) \d\S*)", log)):
        raise AutotuneError(f"hiprtc loads, but does not compile: {log[:300]}", INSTALL_HINT)
    return ", ".join(versions)


def _compile(unit: CompileUnit, flags: list[str]) -> Binary:
    api = _api()
    names = [name.encode() for name, _ in unit.headers]
    texts = [text.encode() for _, text in unit.headers]
    program = _checked(
        api.hiprtcCreateProgram(unit.text.encode(), b"kernel.cu", len(names), texts, names)
    )
    try:
        for name in (*unit.kernels, *(f"&{variable}" for variable in unit.variables)):
            _checked(api.hiprtcAddNameExpression(program, name.encode()))
        (status,) = api.hiprtcCompileProgram(program, len(flags), [f.encode() for f in flags])
        log = _fetch(program, api.hiprtcGetProgramLogSize, api.hiprtcGetProgramLog)
        message = log.rstrip(b"\0").decode(errors="replace")
        if status != api.hiprtcResult.HIPRTC_SUCCESS:
            raise CompileError(message or status.name)

        def lowered(name: str) -> str:
            return str(_checked(api.hiprtcGetLoweredName(program, name.encode())))

        symbols = {kernel: lowered(kernel) for kernel in unit.kernels}
        variables = {variable: lowered(f"&{variable}") for variable in unit.variables}
        image = _fetch(program, api.hiprtcGetCodeSize, api.hiprtcGetCode)
        return Binary(image, symbols, message, variables=variables)
    finally:
        _checked(api.hiprtcDestroyProgram(program.createRef()))


def _fetch(program: Any, size_of: Any, read: Any) -> bytes:
    data = bytearray(_checked(size_of(program)))
    if data:
        _checked(read(program, data))
    return bytes(data)


def _checked(answer: tuple[Any, ...]) -> Any:
    if answer[0] != _api().hiprtcResult.HIPRTC_SUCCESS:
        raise CompilerCrash(answer[0].name)
    return answer[-1]
