"""The emulator's scalar intrinsics against Python's, and that NVRTC knows the same names."""

import math
import struct
from pathlib import Path

import numpy as np
import pytest

from autotune.problem.launch import ResolvedLaunch
from autotune.problem.source import snapshot
from tests.kernels.harness import compiler, device_for
from tests.toolchains import compiler_or_skip

CALLS = {
    "__expf(0.5f) + __logf(3.f) + __powf(2.f, 1.5f)": math.exp(0.5) + math.log(3) + 2**1.5,
    "__sinf(1.f) - __cosf(2.f) * __tanf(0.5f)": math.sin(1) - math.cos(2) * math.tan(0.5),
    "__exp10f(2.f) + __log2f(8.f) + __log10f(1000.f)": 106,
    "__fdividef(1.f, 8.f) + __saturatef(3.f) + __saturatef(-3.f)": 1.125,
    "__fadd_rn(__fmul_rn(2.f, 3.f), __fsub_rn(__frcp_rn(4.f), __fsqrt_rn(9.f)))": 3.25,
    "__fma_rn(__ddiv_rn(1., 4.), __dsqrt_rn(64.), __fmaf_rn(2.f, 3.f, 4.f))": 12,
    "__popc(0xF0F0u) + 100 * __popcll(~0ull)": 6408,
    "__clz(0) + 100 * __clz(5) + 10000 * __clzll(1)": 632_932,
    "__ffs(0) + 10 * __ffs(12) + 100 * __ffsll(1ll << 40)": 4130,
    "__mulhi(-65536, 3 * 65536) + 10 * int(__umulhi(0x80000000u, 6u))": 27,
    "__float_as_int(1.5f) - __float_as_uint(1.f)": 2**22,
    "__longlong_as_double(__double_as_longlong(2.) + (1ll << 52))": 4,
    "__int_as_float(0x40490fdb)": struct.unpack(">f", bytes.fromhex("40490fdb"))[0],
    "(atomicCAS(word, 1, 9), atomicCAS(word, 0, 6), atomicXor(word, 3), atomicAnd(word, 12))": 5,
    "*word": 4,
}
STATEMENTS = "".join(f"out[{n}] = {call};\n" for n, call in enumerate(CALLS))
SOURCE = f"__global__ void calls(double* out, int* word) {{\n{STATEMENTS}}}"
UNIT = snapshot(SOURCE, "calls.cu", Path()).unit({}, ["calls"])


def test_they_give_pythons_values():
    device, memory = device_for("cpu"), np.zeros(len(CALLS) + 1)
    kernel = device.load(compiler("cpu32").compile(UNIT))["calls"]
    addresses = [np.uint64(memory[n:].ctypes.data) for n in (0, len(CALLS))]
    device.bind(kernel, ResolvedLaunch("calls", (1, 1, 1), (1, 1, 1), ()), addresses)()
    assert dict(zip(CALLS, memory, strict=False)) == pytest.approx(CALLS, rel=5e-7)


def test_nvrtc_takes_the_same_calls():
    compiler_or_skip("sm_90")
    assert compiler("sm_90").compile(UNIT).symbols.keys() == {"calls"}
