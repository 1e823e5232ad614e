"""nvcc's and hipcc's usual flags give the same code under either vendor's compiler."""

import pytest

from autotune.compile.pool import CompilePool
from autotune.problem.source import CompileUnit
from tests.toolchains import compiler_or_skip

SOURCE = """extern "C" __global__ void wave(float* y) {
  y[threadIdx.x] = sinf(y[0]) / y[1] + y[2] * y[3] + VALUE;
}"""
TARGETS = pytest.mark.parametrize("target", ["sm_90", "gfx942"])


def unit(*flags):
    return CompileUnit(SOURCE, (), ("wave",), (*flags, "-DVALUE=3"), "")


def code(target, *flags):
    """The instructions alone: the rest of a binary repeats its flags."""
    from io import BytesIO

    from elftools.elf.elffile import ELFFile

    sections = ELFFile(BytesIO(compiler_or_skip(target).compile(unit(*flags)).image))
    return [s.data() for s in sections.iter_sections() if s.name.startswith(".text")]


@TARGETS
@pytest.mark.parametrize(
    ("nvcc", "hipcc"),
    [
        (["--use_fast_math"], ["-ffast-math"]),
        (["-fmad", "false"], ["-ffp-contract=off"]),
        (["--ftz=true"], ["-fgpu-flush-denormals-to-zero"]),
    ],
)
def test_both_vendors_words_have_one_effect(target, nvcc, hipcc):
    assert code(target, *nvcc) == code(target, *hipcc) != code(target)


@TARGETS
def test_what_has_no_effect_is_named_and_changes_nothing(target):
    flags = [
        "-O3",
        "-Xcompiler",
        "-Wall",
        "-Xptxas",
        "-v",
        "-arch=sm_80",
        "--expt-relaxed-constexpr",
        *("-rdc=false", "--default-stream", "per-thread", "-gencode", "arch=compute_80,code=sm_80"),
        *("-lcuda", "-x", "cu", "--resource-usage"),
    ]
    assert code(target, *flags, "-std", "c++17") == code(target)
    with (
        CompilePool(target, 1) as pool,
        pytest.warns(UserWarning, match="-Wall.*arch=sm_80.*no eff"),
    ):
        pool.submit(unit(*flags))
