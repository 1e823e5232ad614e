"""Putting the stand-in under real hip-python, in this process and in those that it starts."""

import ctypes
import dataclasses
import functools
import hashlib
import json
import os
import pickle
import re
import subprocess
from pathlib import Path

from autotune.compile.compiler import Binary, compiler_for
from autotune.compile.hip_metadata import kernel_notes
from autotune.compile.hiprtc import Hiprtc
from autotune.compile.offline import Hipcc
from autotune.devices import discovery, hip_runtime
from autotune.devices.cpu import describe_cpu
from tests.stand_in.runtime import Runtime

FOLDER = "HIP_STAND_IN"
FAILURES = "HIP_STAND_IN_FAILURES"  # JSON: the status that each named function gives
describe_as_hip_does = hip_runtime.describe

# Each function jumps through a slot that Python fills. hip-python exists for x86-64 alone.
_SOURCE = r"""
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#define EXPORT(name) \
  void* slot_##name; \
  asm(".pushsection .text; .globl " #name "; .type " #name ", @function; " #name ":" \
      "mov slot_" #name "@GOTPCREL(%rip), %rax; jmp *(%rax); .popsection");
static void report(int) {
  fputs("Memory access fault by GPU node-1 (stand-in). Reason: Page not present.\n", stderr);
  abort();
}
extern "C" void abort_on_bad_addresses() { signal(SIGSEGV, report); }
"""


def build(folder):
    names = [name for name in dir(Runtime) if name.startswith("hip")]
    (folder / "exports.cpp").write_text(_SOURCE + "".join(f"EXPORT({name})\n" for name in names))
    command = ["g++", "-shared", "-fPIC", "-Wl,-soname,libamdhip64.so", "exports.cpp"]
    subprocess.run([*command, "-o", "libamdhip64.so"], cwd=folder, check=True)


def environment(folder):
    """What a new Python process needs, to come up with the stand-in in place."""
    here = Path(__file__).parent
    paths = [here / "site", here.parents[1], os.environ.get("PYTHONPATH")]
    return {
        FOLDER: str(folder),
        "PYTHONPATH": os.pathsep.join(map(str, filter(None, paths))),
        "ROCM_PATH": str(folder),  # hip-python 10 would prefer /opt/rocm to a loaded library
        "AUTOTUNE_BINARY_CACHE": str(folder / "binaries"),  # each of these has a twin
    }


@functools.cache
def load(folder, abort_on_bad_addresses=False):
    """hip-python asks for libamdhip64.so by name, and gets one that is loaded already."""
    library = ctypes.CDLL(str(folder / "libamdhip64.so"))
    runtime = Runtime(
        twin_of=lambda image: pickle.loads(_twin_file(folder, image).read_bytes()),
        on_first_stream=library.abort_on_bad_addresses if abort_on_bad_addresses else lambda: None,
    )
    runtime.callbacks = dict(runtime.exports())
    for name, callback in runtime.callbacks.items():
        slot = ctypes.c_void_p.in_dll(library, f"slot_{name}")
        slot.value = ctypes.cast(callback, ctypes.c_void_p).value
    return runtime


def patch(folder, replace):
    """The three places where the stand-in touches the product. ``replace`` acts as setattr."""
    compile_for_amd = {each: each.compile for each in (Hiprtc, Hipcc)}

    def compile_with_twin(compiler, unit):
        binary = compile_for_amd[type(compiler)](compiler, unit)
        file = _twin_file(folder, binary.image)
        if not file.exists():
            wave = next(iter(kernel_notes(binary.image).values()))[".wavefront_size"]
            twin = compiler_for(f"cpu{wave}").compile(unit)
            symbols = {binary.symbols[name]: symbol for name, symbol in twin.symbols.items()}
            variables = {binary.variables[name]: symbol for name, symbol in twin.variables.items()}
            partial = file.with_suffix(f".{os.getpid()}")
            partial.write_bytes(pickle.dumps(Binary(twin.image, symbols, variables=variables)))
            partial.replace(file)
        return binary

    def describe_as_emulated(index):
        """All that it measures is then labelled as the CPU's, and cannot get into cache/."""
        cache_bytes = describe_cpu(64).l2_bytes
        return dataclasses.replace(describe_as_hip_does(index), kind="cpu", l2_bytes=cache_bytes)

    for each in compile_for_amd:
        replace(each, "compile", compile_with_twin)
    replace(hip_runtime, "describe", describe_as_emulated)
    replace(discovery, "AMD_DRIVER", folder / "libamdhip64.so")


def start_from_environment():
    folder = Path(os.environ[FOLDER])
    runtime = load(folder, abort_on_bad_addresses=True)
    runtime.failures = json.loads(os.environ.get(FAILURES, "{}"))
    if re.fullmatch(r"[01](,[01])*", shown := os.environ.get("HIP_VISIBLE_DEVICES", "")):
        runtime.cards = [runtime.cards[int(number)] for number in shown.split(",")]
    patch(folder, setattr)


def _twin_file(folder, image):
    return folder / f"{hashlib.sha256(image).hexdigest()}.twin"
