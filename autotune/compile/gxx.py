"""Shared libraries from g++: kernel source, unchanged, on top of emulator.h."""

import os
import platform
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from autotune.compile.compiler import Binary, CompileError, CompilerCrash, CompilerInfo
from autotune.compile.headers import with_stand_ins, write_files
from autotune.errors import AutotuneError
from autotune.problem.source import CompileUnit, digest

_HEADERS = ("fibers.h", "intrinsics.h", "emulator.h")
_FLAGS = (
    *("-std=c++17", "-O1", "-shared", "-fPIC", "-pipe", "-fno-strict-aliasing", "-fno-exceptions"),
    # Without these two a library's symbols would outlive it, and be found by the next one.
    *("-fvisibility=hidden", "-fno-gnu-unique"),
    *("-fno-threadsafe-statics", "-nodefaultlibs", "-Wl,--no-undefined"),
)
_LIBRARIES = ("-lm", "-lc", "-lgcc", "-Wl,--as-needed", "-lstdc++", "-lgcc_s")
_DYNAMIC_SHARED = re.compile(r"\bextern\s+__shared__\s+([^;\[]*?)(\w+)\s*\[\s*\]\s*;")
_ALIGNMENT = re.compile(r"\b(__align__|alignas)\s*\((?:[^()]|\([^()]*\))*\)")
_TOO_OLD = re.compile(r"-std=\w+\+\+(98|03|11|14)")  # for emulator.h
_INTERNAL_ERROR = 4
# A variable's address and size, as the CPU device reads them.
_VARIABLE = 'extern "C" __attribute__((visibility("default"))) const size_t {0}[] = {{{1}}};\n'


class Gxx:
    def __init__(self, warp_size: int) -> None:
        self._command = shlex.split(os.environ.get("CXX") or "g++")
        try:
            answer = subprocess.run([*self._command, "--version"], capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise AutotuneError(
                f"The CPU device needs g++, which does not run: {error}",
                "Install g++, or name one in CXX.",
            ) from None
        folder = Path(__file__).parent
        self._headers = [(name, (folder / name).read_text()) for name in _HEADERS]
        release = answer.stdout.decode(errors="replace").partition("\n")[0].partition(" ")[2]
        version = f"{release}, {platform.machine()}, emulator {digest(self._headers)[:8]}"
        flags = (*_FLAGS, f"-DPORTABLE_CPU_WARP_SIZE={warp_size}")
        self.info = CompilerInfo("g++", version, flags)

    def compile(self, unit: CompileUnit) -> Binary:
        symbols = {kernel: f"autotune_kernel_{i}" for i, kernel in enumerate(unit.kernels)}
        exports = "".join(f"AUTOTUNE_EXPORT({s}, {kernel})\n" for kernel, s in symbols.items())
        variables = {name: f"autotune_variable_{i}" for i, name in enumerate(unit.variables)}
        for name, symbol in variables.items():
            exports += _VARIABLE.format(symbol, f"(size_t)&{name}, sizeof {name}")
        unit = with_stand_ins(unit, "g++")
        main = f'#include "emulator.h"\n{unit.text}\n#line 1 "kernel names"\n{exports}'
        # A GPU compiler's other flags mean nothing here.
        flags = [flag for flag in unit.flags if flag.startswith(("-D", "-U", "-std="))]
        flags = [flag for flag in flags if not _TOO_OLD.fullmatch(flag)]
        if any("throw" in text for text in [unit.text, *dict(unit.headers).values()]):
            flags.append("-fexceptions")  # Headers that are shared with the host may.
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            files = [*self._headers, *unit.headers, ("kernel.cpp", main)]
            write_files(folder, [(f, _DYNAMIC_SHARED.sub(_as_pointer, text)) for f, text in files])
            command = [*self._command, *self.info.flags, *flags, "-I.", "kernel.cpp"]
            answer = subprocess.run(
                [*command, "-o", "kernel.so", *_LIBRARIES],
                cwd=folder,
                env={**os.environ, "LC_ALL": "C"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            log = answer.stdout.decode(errors="replace").replace(tempfile.gettempdir(), "")
            status = answer.returncode
            if status < 0 or status == _INTERNAL_ERROR or "signal terminated program" in log:
                raise CompilerCrash(f"g++ ended with status {status}\n{log}")
            if status:
                raise CompileError(log)
            return Binary((folder / "kernel.so").read_bytes(), symbols, log, variables=variables)


def _as_pointer(declaration: re.Match[str]) -> str:
    """Rewrite ``extern __shared__ T name[];`` as a pointer, which no macro can do."""
    pointer = f"{_ALIGNMENT.sub('', declaration[1])}*"
    return f"static {pointer} const {declaration[2]} = ({pointer})::autotune_emulator::shared;"
