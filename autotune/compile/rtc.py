"""Compiling with NVRTC or hiprtc, whose APIs differ in little but their prefix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from autotune.compile.compiler import Binary, CompileError, CompilerCrash
from autotune.problem.source import CompileUnit


@dataclass(frozen=True)
class RtcApi:
    """A runtime compiler's Python module, and what it does differently from the other's."""

    module: Any
    prefix: str
    success: Any
    get_image: str
    to_text: Callable[[Any], str]
    destroy: Callable[[Any], object]

    def call(self, function: str, *arguments: Any) -> Any:
        """Call a function by its name without the prefix, check its status, return its result."""
        answer = getattr(self.module, self.prefix + function)(*arguments)
        if answer[0] != self.success:
            raise CompilerCrash(answer[0].name)
        return answer[-1]

    def compile(self, unit: CompileUnit, flags: Sequence[str]) -> Binary:
        names = [name.encode() for name, _ in unit.headers]
        texts = [text.encode() for _, text in unit.headers]
        source = unit.text.encode()
        program = self.call("CreateProgram", source, b"kernel.cu", len(names), texts, names)

        def fetch(function: str) -> bytes:
            if data := bytearray(self.call(f"{function}Size", program)):
                self.call(function, program, data)
            return bytes(data)

        def lowered(name: str) -> str:
            return self.to_text(self.call("GetLoweredName", program, name.encode()))

        try:
            for name in (*unit.kernels, *(f"&{variable}" for variable in unit.variables)):
                self.call("AddNameExpression", program, name.encode())
            compile_program = getattr(self.module, f"{self.prefix}CompileProgram")
            (status,) = compile_program(program, len(flags), [flag.encode() for flag in flags])
            log = fetch("GetProgramLog").rstrip(b"\0").decode(errors="replace")
            if status != self.success:
                raise CompileError(log or status.name)
            symbols = {kernel: lowered(kernel) for kernel in unit.kernels}
            variables = {variable: lowered(f"&{variable}") for variable in unit.variables}
            return Binary(fetch(self.get_image), symbols, log, variables=variables)
        finally:
            self.destroy(program)
