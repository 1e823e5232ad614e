"""nvcc and hipcc, for sources that need the host's headers or hold host code.

Both pass their arguments through a shell, and have flags that run programs. A T1 file is data, so
macros go into the source, and a flag gets onto the command line only if it is known and plain.
"""

import io
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from elftools.elf.elffile import ELFFile

from autotune.compile import flags
from autotune.compile.compiler import Binary, CompileError, CompilerCrash, CompilerInfo
from autotune.compile.headers import with_stand_ins, write_files
from autotune.compile.nvrtc import INSTALL_HINT
from autotune.errors import AutotuneError
from autotune.problem.source import CompileUnit

# The address of each kernel and variable, from which its mangled name is read.
_POINTER = 'extern "C" {{ __device__ const void* autotune_symbol_{} = (const void*)&{}; }}\n'
_POINTER_IN_PTX = re.compile(r"^.* autotune_symbol_(\d+) = (?:generic\()?([\w$]+)\)?;$", re.M)
_MACRO = re.compile(r"-([DU])[ =]?(\w+(?:\([\w, ]*\))?)(?:=(.*))?", re.ASCII)
_NVCC_FLAG = re.compile(
    r"(-std|--fmad|--ftz|--prec-div|--prec-sqrt|--maxrregcount|--diag-suppress)=[\w+,]+"
    r"|--ptxas-options=(?!.*opt(f|ions-file))[\w=,-]+|-lineinfo|-w|-G"
    rf"|{flags.RELOCATABLE}"
    r"|--?(use_fast_math|restrict|extra-device-vectorization|generate-line-info|device-debug)",
    re.ASCII,
)
_HIPCC_FLAG = re.compile(r"-(?!.*plugin)(std|[fmgOWRw])[\w+=-]*|--?amdgpu-[\w=-]+", re.ASCII)


class Nvcc:
    def __init__(self, target: str) -> None:
        try:
            from cuda.pathfinder import find_nvidia_binary_utility
        except ImportError as error:
            raise AutotuneError(f"nvcc cannot be used: {error}.", INSTALL_HINT) from None

        # A toolkit's has all of its libraries' headers, and the extra's only the core.
        program = shutil.which("nvcc") or find_nvidia_binary_utility("nvcc")
        self._target, self._command = target, [program or "nvcc"]
        own = (f"--gpu-architecture={target}", "-std=c++17")
        remedy = "Install g++, and the extra cuda13 or a CUDA toolkit with nvcc on PATH."
        version = _version(self._command, [own[0], "-x", "cu"], r"V(\d\S+)", remedy)
        self.info = CompilerInfo("nvcc", version, own)

    def compile(self, unit: CompileUnit) -> Binary:
        unit, _ = flags.native(unit, self._target)
        own = [f"--gpu-architecture={flags.target_for(self._target, unit)}", "-Xptxas=-v"]
        own += ["-std=c++17"] * (not any(flag.startswith("-std=") for flag in unit.flags))
        own += ["--expt-relaxed-constexpr", "--extended-lambda", *flags.nvrtc_flags(unit)]
        with _folder_with(with_stand_ins(unit, "nvcc"), _NVCC_FLAG) as (folder, given):
            command = [*self._command, *own, *given]
            log = _run([*command, "-ptx", "kernel.cu"], folder)
            # A kernel whose address is taken gets more registers, so ptxas must not see those.
            ptx = (folder / "kernel.ptx").read_text("latin-1")
            (folder / "kernel.ptx").write_text(_POINTER_IN_PTX.sub("", ptx), "latin-1")
            log += _run([*command, "-cubin", "kernel.ptx"], folder)
            if flags.RELOCATABLE in given:
                (folder / "kernel.cubin").rename(folder / "part.cubin")
                link = [*self._command, own[0], "-dlink", "-Xnvlink=-v", "-cubin"]
                log += _run([*link, "part.cubin", "-o", "kernel.cubin"], folder)
            symbols = {int(place): symbol for place, symbol in _POINTER_IN_PTX.findall(ptx)}
            return _binary(unit, (folder / "kernel.cubin").read_bytes(), log, symbols)


class Hipcc:
    def __init__(self, target: str) -> None:
        rocm = Path(os.environ.get("ROCM_PATH") or "/opt/rocm", "bin")
        program = shutil.which("hipcc") or str(rocm / "hipcc")
        self._target, self._command = target, [program, "--cuda-device-only"]
        own = (f"--offload-arch={target}", "-std=c++17", "-O3")
        remedy = f"Install a ROCm that knows {target}, and put its hipcc on PATH."
        pattern = r"(?:HIP|clang) version:? (\d[\d.]*)"
        version = _version([*self._command, own[0]], ["-x", "hip"], pattern, remedy)
        self.info = CompilerInfo("hipcc", version, own)

    def compile(self, unit: CompileUnit) -> Binary:
        unit, _ = flags.native(unit, self._target)
        own = [f"--offload-arch={flags.target_for(self._target, unit)}", *self.info.flags[1:]]
        own += ["--no-gpu-bundle-output", flags.DEEP_EXPRESSIONS, *flags.hiprtc_flags(unit)]
        # As under hiprtc, the runtime's header comes ahead of the parameters' macros.
        text = f"#include <hip/hip_runtime.h>\n{flags.hiprtc_text(self._target, unit)}"
        unit = with_stand_ins(replace(unit, text=text), "hipcc")
        with _folder_with(unit, _HIPCC_FLAG) as (folder, given):
            files = ["-c", "-x", "hip", "kernel.cu", "-o", "kernel.co"]
            log = _run([*self._command, *own, *given, *files], folder)
            image = (folder / "kernel.co").read_bytes()
        return _binary(unit, image, log, _pointed_at(image))


def _version(command: Sequence[str], trial: Sequence[str], pattern: str, remedy: str) -> str:
    """The release of a compiler that runs, and that takes the arguments of ``trial``."""
    try:
        with tempfile.TemporaryDirectory() as name:
            (Path(name) / "empty.cu").touch()
            _run([*command, *trial, "-E", "empty.cu", "-o", "empty.i"], Path(name))
            return ", ".join(re.findall(pattern, _run([*command, "--version"], Path(name))))
    except (OSError, CompileError) as error:
        why = error.strerror if isinstance(error, OSError) else str(error).strip()[:200]
        raise AutotuneError(f"{Path(command[0]).name} does not run: {why}.", remedy) from None


@contextmanager
def _folder_with(unit: CompileUnit, allowed: re.Pattern[str]) -> Iterator[tuple[Path, list[str]]]:
    """A folder with kernel.cu and its headers, and the flags for the command line."""
    with tempfile.TemporaryDirectory() as name:
        folder, head, given = Path(name), "", ["-I."]
        for place, flag in enumerate(unit.flags):
            if macro := _MACRO.fullmatch(flag):
                value = "1" if macro[3] is None else macro[3]
                head += (
                    f"#define {macro[2]} {value}\n" if macro[1] == "D" else f"#undef {macro[2]}\n"
                )
            elif search := re.fullmatch(r"(?:-I|--include-path)[ =]?(.+)", flag):
                (folder / f"include{place}").symlink_to(Path(search[1]).absolute())
                given.append(f"-Iinclude{place}")
            elif allowed.fullmatch(flag):
                given.append(flag)
            else:
                raise CompileError(f"error: the flag {flag!r} is not passed to nvcc or hipcc")
        names = enumerate((*unit.kernels, *unit.variables))
        pointers = "".join(_POINTER.format(*pair) for pair in names)
        text = f'{head}{unit.text}\n#line 1 "kernel names"\n{pointers}'
        write_files(folder, [*unit.headers, ("kernel.cu", text)])
        yield folder, given


def _run(command: Sequence[str], folder: Path) -> str:
    answer = subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, "LC_ALL": "C", "HIP_PLATFORM": "amd"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    log = answer.stdout.decode(errors="replace")
    if answer.returncode < 0 or re.search("due to signal|PLEASE submit a bug report", log):
        raise CompilerCrash(log)
    if answer.returncode:
        raise CompileError(log)
    return log


def _pointed_at(image: bytes) -> dict[int, str]:
    """The symbol that each pointer of an AMD code object is relocated to."""
    elf = ELFFile(io.BytesIO(image))
    table = elf.get_section_by_name(".dynsym")
    at = {symbol["st_value"]: symbol.name for symbol in table.iter_symbols()}
    found = {}
    for entry in elf.get_section_by_name(".rela.dyn").iter_relocations():
        if pointer := re.fullmatch(r"autotune_symbol_(\d+)", at.get(entry["r_offset"], "")):
            address = table.get_symbol(entry["r_info_sym"])["st_value"] + entry["r_addend"]
            found[int(pointer[1])] = at.get(address, "")
    return found


def _binary(unit: CompileUnit, image: bytes, log: str, found: dict[int, str]) -> Binary:
    symbols = {name: found.get(i) for i, name in enumerate((*unit.kernels, *unit.variables))}
    if missing := [name for name, symbol in symbols.items() if not symbol]:
        raise CompileError(f"error: the binary has no symbol for {missing[0]}")
    kernels = {name: str(symbols[name]) for name in unit.kernels}
    return Binary(image, kernels, log, variables={n: str(symbols[n]) for n in unit.variables})
