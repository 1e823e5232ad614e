"""Cubins from NVRTC."""

import re
from dataclasses import replace

from autotune.compile.compiler import Binary, CompileError, CompilerInfo
from autotune.compile.flags import RELOCATABLE, native, nvrtc_flags, target_for
from autotune.compile.headers import with_stand_ins
from autotune.compile.rtc import RtcApi
from autotune.errors import AutotuneError
from autotune.problem.source import CompileUnit

INSTALL_HINT = (
    "Install the extra for the CUDA version that nvidia-smi shows, from a checkout: "
    "pip install '.[cuda13]' or '.[cuda12]'."
)

_WANTS_TOOLKIT = re.compile(
    r"cuda|cooperative_groups|\b(tex|surf)(\dD|Cubemap)|<<<"
    r'|include\s*[<"](?!hip/hip_runtime|\d+-)'
)


class Nvrtc:
    def __init__(self, target: str) -> None:
        try:
            from cuda.bindings import nvrtc

            _, *version = nvrtc.nvrtcVersion()
        except (ImportError, RuntimeError, OSError) as error:
            raise AutotuneError(f"NVRTC is not available: {error}", INSTALL_HINT) from None
        success, destroy = nvrtc.nvrtcResult.NVRTC_SUCCESS, nvrtc.nvrtcDestroyProgram
        self._api = RtcApi(nvrtc, "nvrtc", success, "GetCUBIN", bytes.decode, destroy)
        self._target = target
        release = ".".join(map(str, version))
        known = self._api.call("GetSupportedArchs")
        if int(target[3:].rstrip("af")) not in known:
            raise AutotuneError(
                f"NVRTC {release} cannot compile for {target}.",
                f"It knows {', '.join(f'sm_{n}' for n in known)}. Old cards need CUDA 12.",
            )
        self.info = CompilerInfo("nvrtc", release, (f"--gpu-architecture={target}", "--std=c++17"))
        # NVRTC's own cache would open the GPU in every compiling process, and repeat ours.
        self._private_flags = ["--no-cache"] if version >= [12, 9] else []
        self._has_minimal = version >= [12, 4]

    def compile(self, unit: CompileUnit) -> Binary:
        unit, _ = native(unit, self._target)
        binary = self._api.compile(with_stand_ins(unit, "nvrtc"), self._flags(unit))
        if RELOCATABLE not in unit.flags:
            return binary
        return _linked(binary, target_for(self._target, unit))

    def _flags(self, unit: CompileUnit) -> list[str]:
        own = [f"--gpu-architecture={target_for(self._target, unit)}", "--ptxas-options=-v"]
        if not any(flag.lstrip("-").startswith("std=") for flag in unit.flags):
            own += self.info.flags[1:]
        flags = [*own, *self._private_flags, *nvrtc_flags(unit), *unit.flags]
        if any(map(_WANTS_TOOLKIT.search, [unit.text, *(text for _, text in unit.headers)])):
            return [*flags, *_toolkit_headers()]
        # Leaving out the declarations of textures and the runtime saves 30 ms a compilation.
        return [*flags, "--minimal"] if self._has_minimal else flags


def _linked(binary: Binary, target: str) -> Binary:
    try:
        from cuda.bindings import nvjitlink

        linker = nvjitlink.create(2, [f"-arch={target}", "-verbose"])
    except (ImportError, RuntimeError, OSError) as error:
        raise AutotuneError(f"nvJitLink is not available: {error}", INSTALL_HINT) from None

    def fetch(what: str) -> bytes:
        data = bytearray(getattr(nvjitlink, f"get_{what}_size")(linker))
        getattr(nvjitlink, f"get_{what}")(linker, data)
        return bytes(data)

    def log(kind: str) -> str:
        return fetch(f"{kind}_log").rstrip(b"\0").decode(errors="replace")

    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.CUBIN, binary.image, len(binary.image), "k")
        nvjitlink.complete(linker)
        return replace(binary, image=fetch("linked_cubin"), log=f"{binary.log}\n{log('info')}")
    except nvjitlink.nvJitLinkError:
        raise CompileError(log("error")) from None
    finally:
        nvjitlink.destroy(linker)


def _toolkit_headers() -> list[str]:
    """The search path for cuda_fp16.h and its like."""
    from cuda.pathfinder import find_nvidia_header_directory

    folders = dict.fromkeys(map(find_nvidia_header_directory, ("cudart", "nvcc", "cccl", "curand")))
    return [f"--include-path={folder}" for folder in folders if folder]
