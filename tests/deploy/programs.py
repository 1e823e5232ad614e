"""Building and running exports: with real compilers, and on the CPU emulator."""

import ctypes
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from autotune.compile import gxx
from autotune.deploy.best import targets_of
from autotune.deploy.export.table import build_table
from autotune.deploy.export.writing import export_of
from autotune.deploy.loading import open_indexes

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"


def required(name):
    return name in os.environ.get("REQUIRE_TOOLS", "").split(",")


def tool(name):
    """CI names the tools that it installs in REQUIRE_TOOLS; those may not be missing."""
    if found := shutil.which(name):
        return found
    assert not required(name), f"{name} is missing"
    return pytest.skip(f"{name} is not installed")


def run(*command, cwd, text=None, check=True):
    done = subprocess.run(
        [*map(str, command)], cwd=cwd, input=text, capture_output=True, text=True, timeout=120
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done.stdout if check else done


def export(sources, kind, path, problem=None, devices=(), name=None, **request):
    """The files that were written, by name."""
    indexes = open_indexes(sources, problem)
    targets = targets_of(indexes[0], devices) if devices else []
    made = export_of(
        [build_table(each, targets, **request) for each in indexes], kind, path, name=name
    )
    made.write()
    return {file.name: file.read_text() for file in made.files}


def emulated(folder, hip=False):
    """A shared library of an exported launcher and its kernels, on cuda_runtime.h beside this file.

    Only what no macro can turn into C++ is rewritten: kernels' addresses and dynamic shared memory.
    """
    build = folder / "emulated"
    (build / "hip").mkdir(parents=True)
    (build / "hip" / "hip_runtime.h").write_text("#include <cuda_runtime.h>\n")
    for file in filter(Path.is_file, folder.iterdir()):
        text = gxx._DYNAMIC_SHARED.sub(gxx._as_pointer, file.read_text())
        address = r"reinterpret_cast<const void\*>\(&(.*)\),\n"
        text = re.sub(address, r"&::autotune_emulator::exported<&\1>,\n", text)
        (build / file.name).write_text(text)
    # The emulator's state is static, so all must be one translation unit.
    sources = [*build.glob("*_launch.cu"), *build.glob("*_kernel_*.cu")]
    headers = (file.read_text() for file in build.glob("*.cuh") if "portable" not in file.name)
    guards = "".join(
        f"#undef {name}\n" for name in re.findall(r"#ifndef (\w+_CUH)", "".join(headers))
    )
    (build / "all.cpp").write_text("".join(f'{guards}#include "{f.name}"\n' for f in sources))
    prefix = sources[0].name.removesuffix("_launch.cu").upper()
    flags = ["-std=c++20", "-w", "-shared", "-fPIC", "-fno-gnu-unique", "-fno-strict-aliasing"]
    flags += [f"-DPORTABLE_CPU_WARP_SIZE={64 if hip else 32}", *["-D__HIP__"] * hip]
    flags += [f"-D{prefix}_HAS_ITS_FLAGS", "-I.", f"-I{HERE}", f"-I{Path(gxx.__file__).parent}"]
    run("g++", *flags, "all.cpp", "-o", "libemulated.so", cwd=build)
    return build / "libemulated.so"


class Launcher:
    """The C interface, with its structs as the exported headers declare them."""

    def __init__(self, folder, prefix, hip=False):
        self._library, self._prefix = ctypes.CDLL(emulated(folder, hip)), prefix
        headers = "".join((folder / f"{prefix}_{n}.h").read_text() for n in ("tuned", "launch"))

        def struct(name, kind):
            body = re.search(rf"struct {prefix}_{name} {{(.*?)}}", headers, re.DOTALL)[1]
            fields = [(member, kind) for member in re.findall(r"(\w+);", body)]
            return type(name, (ctypes.Structure,), {"_fields_": fields})

        self._size = struct("size", ctypes.c_longlong)
        parts = [
            ("arrays", struct("arrays", ctypes.c_void_p)),
            ("reals", struct("reals", ctypes.c_double)),
            ("bytes", struct("bytes", ctypes.c_size_t)),
            ("integers", struct("integers", ctypes.c_longlong)),
            ("pointers", ctypes.c_void_p * 2),
            ("size", self._size),
        ]
        self.call = type("call", (ctypes.Structure,), {"_fields_": parts})()

    def prepare(self, precision, layout, size):
        words = (precision.encode(), layout and layout.encode())
        return self._function("prepare")(
            ctypes.byref(self.call), *words, self._size(*size.values())
        )

    def launch(self):
        return self._function("launch")(ctypes.byref(self.call), None)

    def explain(self, status):
        function = self._function("explain")
        function.restype = ctypes.c_char_p
        return function(status).decode()

    def _function(self, name):
        return getattr(self._library, f"{self._prefix}_{name}")
