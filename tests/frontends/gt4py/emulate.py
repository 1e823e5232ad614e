"""Runs a GT4Py script with its kernels on the CPU emulator: python emulate.py SCRIPT ARGUMENT...

GT4Py and DaCe do all that they do for a GPU, but for the last step, where g++ takes nvcc's place.
Each generated .cu file is also copied to the folder that KEEP_SOURCES names.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import dace
import gt4py.next as gtx
from dace.codegen import compiler
from gt4py.next.program_processors.runners.dace import run_dace_cpu, run_dace_gpu

HERE = Path(__file__).parent
PACKAGE = HERE.parents[2] / "autotune"
INCLUDES = (HERE / "stand_in", PACKAGE / "compile", PACKAGE / "frontends/gt4py")


def build(folder, name, **_):
    folder = Path(folder)
    (host,), (device,) = folder.glob("src/cpu/*.cpp"), folder.glob("src/cuda/*.cu")
    if kept := os.environ.get("KEEP_SOURCES"):
        shutil.copy(device, kept)
    text = re.sub(
        r"(?ms)^struct \w+_state_t {.*?^};|#include <cuda_runtime.h>", "", device.read_text()
    )
    text = re.sub(r"\(void\*\)(\w+), dim3", r"&::autotune_emulator::exported<&\1>, dim3", text)
    (whole := host.with_name("whole.cc")).write_text(host.read_text() + text)
    flags = [
        "-std=c++20",
        "-w",
        "-shared",
        "-fPIC",
        "-fno-gnu-unique",
        "-DPORTABLE_CPU_WARP_SIZE=32",
    ]
    library = folder / f"lib{name}.so"
    subprocess.run(["g++", *flags, *(f"-I{f}" for f in INCLUDES), whole, "-o", library], check=True)
    stub = Path(dace.__file__).parent / "codegen/tools/dacestub.cpp"
    subprocess.run(
        ["g++", *flags, "-fopenmp", stub, "-o", folder / f"libdacestub_{name}.so"], check=True
    )
    return library


compiler.configure_and_compile = build
dace.dtypes.array_interface_ptr = lambda array, _: array.ctypes.data
object.__setattr__(run_dace_gpu, "allocator", run_dace_cpu.allocator)
os.environ.setdefault("FAKE_NAME", "Stand-in")
os.environ.setdefault("FAKE_ARCH", "sm_75")

if __name__ == "__main__":  # GT4Py's building processes import this file too.
    del sys.argv[0], gtx
    runpy.run_path(sys.argv[0], run_name="model")["main"]()
