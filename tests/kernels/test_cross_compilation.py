"""Every variant compiles for both vendors, with no GPU. Nothing here runs."""

import re

import pytest

from autotune import problems
from autotune.compile.compiler import CompileError, compiler_for
from autotune.compile.usage import with_usage
from autotune.diagnose.self_test import trials
from autotune.measure.support import support_unit
from autotune.problem.case import Limits
from autotune.problem.covering import covering
from autotune.problem.planner import Planner
from autotune.problem.source import snapshot
from tests.toolchains import compiler_or_skip

WARP_SIZES = {"sm_80": 32, "sm_90": 32, "gfx90a": 64, "gfx942": 64, "gfx1100": 32}
ELF_MACHINES = {"s": 190, "g": 224}  # EM_CUDA, EM_AMDGPU
# Warnings that are let through, unless they come with arrays in scratch memory.
HARMLESS = {("gemm", "gfx1100"): "loop not unrolled"}

EVERY_HELPER = """
#include "portable.cuh"
static_assert(portable::kWarpSize == EXPECTED, "the warp size");
template <typename T>
__global__ void PORTABLE_LAUNCH_BOUNDS(256, 4) all(T* p) {
  using namespace portable;
  T v = fast_reciprocal(load_once(p + threadIdx.x)) + dynamic_shared<T>()[threadIdx.x];
  sync_warp();
  v += shuffle(v, 3) + shuffle_up(v, 1) + shuffle_down(v, 2, 8) + shuffle_xor(v, 4);
  store_once(p + threadIdx.x, v + reinterpret_cast<Vector<T, 2>*>(p)[1].item[1]);
}
"""


@pytest.fixture(params=WARP_SIZES)
def target(request):
    compiler_or_skip(request.param)
    return request.param


def assert_compiles(target, unit, harmless=None):
    binary = compiler_for(target).compile(unit)
    assert binary.image[:4] == b"\x7fELF"
    assert int.from_bytes(binary.image[18:20], "little") == ELF_MACHINES[target[0]]
    assert all(symbol.encode() in binary.image for symbol in binary.symbols.values())
    warnings = re.findall(r"warning[ :](?!generated).*", binary.log)
    assert not [each for each in warnings if not (harmless and harmless in each)]
    if warnings:
        assert not any(
            each.local_bytes > each.spill_bytes for each in with_usage(binary).usage.values()
        )


@pytest.mark.parametrize("problem", problems(), ids=lambda problem: problem.name)
def test_every_variant_compiles(target, problem):
    limits = Limits(warp_size=WARP_SIZES[target], architecture=target)
    for precision, layout, _ in trials(problem):
        planner = Planner(problem, problem.case(layout=layout, precision=precision, limits=limits))
        for config in covering(planner.space):
            assert_compiles(target, planner.plan(config).unit, HARMLESS.get((problem.name, target)))


def test_the_instruments_and_all_of_portable_compile(target, tmp_path):
    assert_compiles(target, support_unit())
    source = snapshot(EVERY_HELPER, "all.cu", tmp_path)
    assert_compiles(
        target, source.unit({"EXPECTED": WARP_SIZES[target]}, ["all<float>", "all<double>"])
    )


def test_an_error_names_the_header_and_the_line(target, tmp_path):
    (tmp_path / "once.h").write_text("#pragma once\nstruct Once {};\n")
    (tmp_path / "broken.h").write_text('#include "once.h"\n#include "once.h"\nint i = missing;\n')
    unit = snapshot('#include "broken.h"\n', "k.cu", tmp_path).unit({"a": 1}, [])
    with pytest.raises(CompileError, match=r"broken\.h[(:]3.*missing") as caught:
        compiler_for(target).compile(unit)
    assert "Once" not in str(caught.value)
