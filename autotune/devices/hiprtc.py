"""AMD code objects from hiprtc."""

from typing import Any

from autotune.devices.compiler import Binary, CompileError, CompilerCrash, CompilerInfo
from autotune.devices.flags import hiprtc_flags, hiprtc_text, target_for
from autotune.errors import AutotuneError
from autotune.problem.source import Unit


class Hiprtc:
    def __init__(self, target: str) -> None:
        try:
            from hip import hiprtc

            _, *version = hiprtc.hiprtcVersion()
        except (ImportError, RuntimeError, OSError) as error:
            raise AutotuneError(
                f"hiprtc is not available: {error}",
                "Install ROCm, put its lib folder on LD_LIBRARY_PATH, and install the hip extra.",
            ) from None
        self._api = hiprtc
        self._target = target
        flags = (f"--offload-arch={target}", "-std=c++17", "-O3")
        self.info = CompilerInfo("hiprtc", ".".join(map(str, version)), flags)

    def compile(self, unit: Unit) -> Binary:
        api = self._api
        names = [name.encode() for name, _ in unit.headers]
        texts = [text.encode() for _, text in unit.headers]
        program = self._checked(
            api.hiprtcCreateProgram(
                hiprtc_text(self._target, unit).encode(), b"kernel.cu", len(names), texts, names
            )
        )
        try:
            for kernel in unit.kernels:
                self._checked(api.hiprtcAddNameExpression(program, kernel.encode()))
            flags = [
                flag.encode()
                for flag in (
                    f"--offload-arch={target_for(self._target, unit)}",
                    *self.info.flags[1:],
                    *hiprtc_flags(unit),
                    *unit.flags,
                )
            ]
            (status,) = api.hiprtcCompileProgram(program, len(flags), flags)
            log = self._fetch(program, api.hiprtcGetProgramLogSize, api.hiprtcGetProgramLog)
            message = log.rstrip(b"\0").decode(errors="replace")
            if status != api.hiprtcResult.HIPRTC_SUCCESS:
                raise CompileError(message or status.name)
            symbols = {
                kernel: str(self._checked(api.hiprtcGetLoweredName(program, kernel.encode())))
                for kernel in unit.kernels
            }
            image = self._fetch(program, api.hiprtcGetCodeSize, api.hiprtcGetCode)
            return Binary(image, symbols, message)
        finally:
            api.hiprtcDestroyProgram(program.createRef())

    def _fetch(self, program: Any, size_of: Any, read: Any) -> bytes:
        data = bytearray(self._checked(size_of(program)))
        if data:
            self._checked(read(program, data))
        return bytes(data)

    def _checked(self, answer: tuple[Any, ...]) -> Any:
        if answer[0] != self._api.hiprtcResult.HIPRTC_SUCCESS:
            raise CompilerCrash(answer[0].name)
        return answer[-1]
