"""A compiling process. Compilers scale with processes, not threads, and some of them crash."""

import os

from autotune.compile.compiler import Binary, Compiler, CompilerInfo, compiler_for
from autotune.compile.usage import with_usage
from autotune.problem.source import CompileUnit
from autotune.process import serve


class CompileService:
    _compiler: Compiler

    def open(self, target: str) -> CompilerInfo:
        self._compiler = compiler_for(target)
        return self._compiler.info

    def compile(self, unit: CompileUnit) -> Binary:
        return with_usage(self._compiler.compile(unit))


if __name__ == "__main__":
    os.nice(10)  # The process that feeds the device must never wait for a core.
    serve(CompileService())
