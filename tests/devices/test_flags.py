"""nvcc's and hipcc's usual flags give the same code under either vendor's compiler."""

import re
from io import BytesIO

import pytest
from elftools.elf.elffile import ELFFile

from autotune.compile.flags import RELOCATABLE
from autotune.compile.pool import CompilePool
from autotune.compile.usage import with_usage
from autotune.problem.source import CompileUnit
from tests.deploy import programs
from tests.toolchains import compiler_or_skip

SOURCE = """extern "C" __global__ void wave(float* y) {
  y[threadIdx.x] = sinf(y[0]) / y[1] + y[2] * y[3] + VALUE;
}"""
TARGETS = pytest.mark.parametrize("target", ["sm_90", "gfx942"])


def unit(*flags):
    return CompileUnit(SOURCE, (), ("wave",), (*flags, "-DVALUE=3"), "")


def code(target, *flags):
    """The instructions alone: the rest of a binary repeats its flags."""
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


@pytest.mark.parametrize("offline", [False, True])
def test_relocatable_code_is_what_nvcc_builds_and_links(offline, tmp_path):
    source = 'extern "C" __global__ void ratio(double* y) { y[threadIdx.x] = sqrt(y[0]) / y[1]; }'
    (tmp_path / "k.cu").write_text(source)
    nvcc = [programs.tool("nvcc"), "-arch=sm_90", "-cubin"]
    programs.run(*nvcc, "-rdc=true", "k.cu", "-o", "part.cubin", cwd=tmp_path)
    programs.run(*nvcc, "-dlink", "part.cubin", "-o", "k.cubin", cwd=tmp_path)
    compiler = compiler_or_skip("sm_90", offline)
    whole, linked = (
        ELFFile(BytesIO(compiler.compile(CompileUnit(source, (), ("ratio",), flags, "")).image))
        for flags in ((), (RELOCATABLE,))
    )
    theirs = ELFFile(BytesIO((tmp_path / "k.cubin").read_bytes()))
    texts = [each.get_section_by_name(".text.ratio").data() for each in (whole, linked, theirs)]
    assert texts[0] != texts[1] == texts[2]
    assert linked["e_type"] == "ET_EXEC"


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("target", ["sm_80", "sm_90", "sm_100"])
def test_relocatable_code_counts_what_a_kernel_calls_and_shares(offline, target):
    source = """__shared__ double s[4096];
    extern "C" __global__ void k(double* y) {
      s[threadIdx.x] = y[1];
      __syncthreads();
      y[threadIdx.x] = pow(y[0], s[5]) + sin(y[2]);
    }"""
    compiler = compiler_or_skip(target, offline)
    binary = compiler.compile(CompileUnit(source, (), ("k",), (RELOCATABLE,), ""))
    usage = with_usage(binary).usage["k"]
    assert (usage.shared_bytes, usage.local_bytes > 0) == (8 * 4096, True)
    assert usage.registers > int(re.search(r"Used (\d+) registers", binary.log)[1])


@pytest.mark.parametrize("words", [["-dc"], ["--relocatable-device-code", "true"], [RELOCATABLE]])
def test_relocatable_code_has_other_spellings_and_changes_nothing_for_amd(words):
    assert code("sm_90", *words) == code("sm_90", RELOCATABLE) != code("sm_90")
    assert code("gfx942", *words) == code("gfx942")
