"""AMD code objects from hiprtc."""

import re
from dataclasses import replace
from functools import cache
from typing import Any

from autotune.compile.compiler import Binary, CompileError, CompilerInfo
from autotune.compile.flags import DEEP_EXPRESSIONS, hiprtc_flags, hiprtc_text, native, target_for
from autotune.compile.headers import with_stand_ins
from autotune.compile.rtc import RtcApi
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
        if target.startswith("gfx95") and re.match(
            r"HIP 6\.[0-3]\.", _release()
        ):  # It would crash.
            raise AutotuneError(
                f"hiprtc ({_release()}) cannot compile for {target}.", "Install ROCm 7 or later."
            )
        self.info = CompilerInfo("hiprtc", _release(), flags)

    def compile(self, unit: CompileUnit) -> Binary:
        unit, _ = native(unit, self._target)
        target = f"--offload-arch={target_for(self._target, unit)}"
        flags = [target, *self.info.flags[1:], DEEP_EXPRESSIONS, *hiprtc_flags(unit), *unit.flags]
        unit = replace(unit, text=hiprtc_text(self._target, unit))
        return _api().compile(with_stand_ins(unit, "hiprtc"), flags)


@cache
def _api() -> RtcApi:
    try:
        from hip import hiprtc

        hiprtc.hiprtcVersion()  # The first call loads the library.
    except (ImportError, RuntimeError, OSError) as error:
        raise AutotuneError(f"hiprtc is not available: {error}", INSTALL_HINT) from None

    def destroy(program: Any) -> None:
        api.call("DestroyProgram", program.createRef())

    api = RtcApi(hiprtc, "hiprtc", hiprtc.hiprtcResult.HIPRTC_SUCCESS, "GetCode", str, destroy)
    return api


@cache
def _release() -> str:
    """The HIP and Clang versions, which key results and binaries. hiprtcVersion tells neither."""
    unit = CompileUnit(_TELLS_THE_RELEASE, (), (), (), "")
    try:
        log = _api().compile(unit, ["--offload-arch=gfx90a"]).log
    except CompileError as error:
        log = str(error)
    if not (versions := re.findall(r"warning: ((?:HIP|clang) \d\S*)", log)):
        raise AutotuneError(f"hiprtc loads, but does not compile: {log[:300]}", INSTALL_HINT)
    return ", ".join(versions)
