"""Cubins from NVRTC."""

import re
from typing import Any

from autotune.compile.compiler import Binary, CompileError, CompilerCrash, CompilerInfo
from autotune.compile.flags import nvrtc_flags, target_for
from autotune.errors import AutotuneError
from autotune.problem.source import CompileUnit

INSTALL_HINT = (
    "Install the extra for the CUDA version that nvidia-smi shows, from a checkout: "
    "pip install '.[cuda13]' or '.[cuda12]'."
)

_WANTS_TOOLKIT = re.compile(
    r"cuda|cooperative_groups|\b(tex|surf)(\dD|Cubemap)|<<<|include\s*<(?!hip/)"
)


class Nvrtc:
    def __init__(self, target: str) -> None:
        try:
            from cuda.bindings import nvrtc

            _, *version = nvrtc.nvrtcVersion()
        except (ImportError, RuntimeError, OSError) as error:
            raise AutotuneError(f"NVRTC is not available: {error}", INSTALL_HINT) from None
        self._api = nvrtc
        self._target = target
        release = ".".join(map(str, version))
        known = self._checked(nvrtc.nvrtcGetSupportedArchs())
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
        api = self._api
        names = [name.encode() for name, _ in unit.headers]
        texts = [text.encode() for _, text in unit.headers]
        program = self._checked(
            api.nvrtcCreateProgram(unit.text.encode(), b"kernel.cu", len(names), texts, names)
        )
        try:
            for name in (*unit.kernels, *(f"&{variable}" for variable in unit.variables)):
                self._checked(api.nvrtcAddNameExpression(program, name.encode()))
            flags = [flag.encode() for flag in self._flags(unit)]
            (status,) = api.nvrtcCompileProgram(program, len(flags), flags)
            log = self._fetch(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog)
            message = log.rstrip(b"\0").decode(errors="replace")
            if status != api.nvrtcResult.NVRTC_SUCCESS:
                raise CompileError(message or status.name)

            def lowered(name: str) -> str:
                return str(self._checked(api.nvrtcGetLoweredName(program, name.encode())).decode())

            symbols = {kernel: lowered(kernel) for kernel in unit.kernels}
            variables = {variable: lowered(f"&{variable}") for variable in unit.variables}
            image = self._fetch(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)
            return Binary(image, symbols, message, variables=variables)
        finally:
            api.nvrtcDestroyProgram(program)

    def _flags(self, unit: CompileUnit) -> list[str]:
        own = [f"--gpu-architecture={target_for(self._target, unit)}", "--ptxas-options=-v"]
        if not any(flag.lstrip("-").startswith("std=") for flag in unit.flags):
            own += self.info.flags[1:]
        flags = [*own, *self._private_flags, *nvrtc_flags(unit), *unit.flags]
        if any(map(_WANTS_TOOLKIT.search, [unit.text, *(text for _, text in unit.headers)])):
            return [*flags, *_toolkit_headers()]
        # Leaving out the declarations of textures and the runtime saves 30 ms a compilation.
        return [*flags, "--minimal"] if self._has_minimal else flags

    def _fetch(self, program: Any, size_of: Any, read: Any) -> bytes:
        data = bytearray(self._checked(size_of(program)))
        self._checked(read(program, data))
        return bytes(data)

    def _checked(self, answer: tuple[Any, ...]) -> Any:
        if answer[0] != self._api.nvrtcResult.NVRTC_SUCCESS:
            raise CompilerCrash(answer[0].name)
        return answer[-1]


def _toolkit_headers() -> list[str]:
    """The search path for cuda_fp16.h and its like."""
    from cuda.pathfinder import find_nvidia_header_directory

    folders = map(find_nvidia_header_directory, ("cudart", "cccl"))
    return [f"--include-path={folder}" for folder in folders if folder]
