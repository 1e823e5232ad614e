"""A compiling process. Compilers scale with processes, not threads, and some of them crash."""

import os
from functools import cache

from autotune.compile.compiler import Binary, CompilerInfo, compiler_for
from autotune.compile.usage import with_usage
from autotune.problem.source import CompileUnit
from autotune.process import serve


class CompileService:
    def __init__(self) -> None:
        self._compiler = cache(compiler_for)

    def open(self, target: str, offline: bool) -> CompilerInfo:
        return self._compiler(target, offline).info

    def compile(self, target: str, offline: bool, unit: CompileUnit) -> Binary:
        return with_usage(self._compiler(target, offline).compile(unit))


if __name__ == "__main__":
    os.nice(10)  # The process that feeds the device must never wait for a core.
    serve(CompileService())
