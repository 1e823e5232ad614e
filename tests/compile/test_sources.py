"""Source as it is written for nvcc and hipcc compiles, with the fast compiler where that serves."""

import io
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from autotune.compile.compiler import Binary, CompileError
from autotune.compile.pool import CompilePool
from autotune.compile.samples import samples_of
from autotune.compile.usage import with_usage
from autotune.problem.plan import Plan
from autotune.problem.source import snapshot
from autotune.problem.space import Space
from tests.toolchains import compiler_or_skip

KERNEL = "\n__global__ void k(float* y) { y[threadIdx.x] = sinf(y[0]) / y[1] + y[2] * y[3]; }"
OFFLINE = pytest.mark.parametrize("target", ["sm_90", "gfx90a"])


def unit(text, *flags, kernels=("k",), variables=(), **defines):
    return snapshot(text, "k.cu", Path()).unit(defines, kernels, flags, variables=variables)


def compiled(target, *units):
    """The compiler that a pool chooses for these, and what it makes of each."""
    compiler_or_skip(target)
    with CompilePool(target, 2) as pool:
        pool.choose(units)
        outcomes = [future.result().outcome for future in [*map(pool.submit, units)]]
        return pool.info.name, outcomes


def instructions(binary):
    sections = ELFFile(io.BytesIO(binary.image)).iter_sections()
    return [section.data() for section in sections if section.name.startswith(".text")]


@pytest.mark.parametrize("target", ["sm_90", "gfx942", "cpu32"])
def test_cs_headers_and_either_vendors_need_no_other_compiler(target):
    names = ["stdio", "stdlib", "stddef", "assert", "stdint", "limits", "math", "float"]
    headers = [f"{name}.h" for name in names] + [f"c{name}" for name in names]
    headers += ["hip/hip_runtime.h", "cuda.h", "cuda_runtime.h", "hip/hip_fp16.h", "cuda_fp16.h"]
    lines = [f"#include <{header}>" for header in headers]
    for bits in (8, 16, 32, 64):
        signed, unsigned = np.iinfo(f"int{bits}"), np.iinfo(f"uint{bits}")
        facts = [f"INT{bits}_MAX == {signed.max}", f"INT{bits}_MIN + 1 == {signed.min + 1}"]
        facts += [f"UINT{bits}_MAX == {unsigned.max}u", f"sizeof(std::int{bits}_t) * 8 == {bits}"]
        lines += [f"static_assert({fact});" for fact in facts]
    lines.append("""__global__ void k(half* h, double3* p, uchar4 c) {
      static_assert(sizeof(double3) == 24 && alignof(uchar4) == 4 && INT_MAX == INT32_MAX);
      *h = __float2half(std::sqrt(__half2float(*h)) * M_PI + FLT_EPSILON + p->z + c.w);
    }""")
    assert compiler_or_skip(target).compile(unit("\n".join(lines))).image


@pytest.mark.parametrize("target", ["sm_90", "gfx942", "cpu32"])
@pytest.mark.parametrize("own", ["", "typedef unsigned int uint32_t;"])
def test_sized_integers_need_no_include(target, own):
    text = f"{own} __global__ void k(uint32_t* y) {{ *y = 1; }}"
    assert compiler_or_skip(target).compile(unit(text)).image


@OFFLINE
def test_the_cpp_library_brings_the_offline_compiler_and_names_are_mangled_alike(target):
    compiler_or_skip(target, offline=True)
    text = """namespace n { __constant__ int v[2];
      template <typename T, int N> __global__ void k(T* y) { *y = v[1] + N + SHIFT; } }
      extern "C" __global__ void plain() {}"""
    names = {"kernels": ["n::k<float, size>", "plain"], "variables": ["n::v"], "size": 3}
    host = "#include <hip/hip_runtime.h>\n#include <map>\ninline std::map<int, int> table();\n"
    fast = with_usage(compiler_or_skip(target).compile(unit(text, "-DSHIFT=2", **names)))
    names["kernels"][0], _ = "n::k<float, 3>", names.pop("size")
    name, (slow,) = compiled(target, unit(host + text, "-DSHIFT=2", **names))
    assert name in ("nvcc", "hipcc")
    assert [*slow.symbols.values()] == [*fast.symbols.values()] == ["_ZN1n1kIfLi3EEEvPT_", "plain"]
    assert slow.variables == fast.variables == {"n::v": "_ZN1n1vE"}
    assert slow.usage["n::k<float, 3>"].registers > 0


@pytest.mark.parametrize("flags", [[], ["-ffast-math"], ["-fmad", "false", "-Xptxas", "-O3", "-g"]])
def test_nvcc_makes_the_instructions_that_nvrtc_makes(flags):
    fast, slow = compiler_or_skip("sm_90"), compiler_or_skip("sm_90", offline=True)
    if not slow.info.version.startswith(fast.info.version):
        pytest.skip("nvcc and NVRTC are of different releases")
    ours, theirs = (with_usage(each.compile(unit(KERNEL, *flags))) for each in (fast, slow))
    assert (instructions(ours), ours.usage) == (instructions(theirs), theirs.usage)


def test_one_configuration_that_needs_nvcc_decides_for_all():
    compiler_or_skip("sm_90", offline=True)
    text = f"#if sorted == 2\n#include <algorithm>\n#endif{KERNEL}"
    space = Space({"block": range(1, 9), "sorted": [0, 1, 2]})
    samples = samples_of(space, lambda config: Plan(unit(text, sorted=config["sorted"]), (), {}))
    name, outcomes = compiled("sm_90", *samples)
    assert (name, [*map(type, outcomes)]) == ("nvcc", [Binary] * 3)
    assert len(samples_of(space, lambda config: Plan(unit(KERNEL, **config), (), {}))) == 1


def test_a_mistake_changes_no_compiler_and_is_told_by_the_one_that_gets_furthest():
    compiler_or_skip("sm_90", offline=True)
    mistaken = KERNEL.replace("y[3]", "typo")
    for header, wanted in (("stdio.h", "nvrtc"), ("vector", "nvcc")):
        name, (failure,) = compiled("sm_90", unit(f"#include <{header}>{mistaken}"))
        assert (name, failure.kind) == (wanted, "compile_error")
        assert failure.message.startswith('k.cu(2): error: identifier "typo"')


def test_with_no_hipcc_the_failure_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    name, (failure,) = compiled("gfx942", unit(f"#include <rocprim/absent.hpp>{KERNEL}"))
    assert name == "hiprtc"
    assert "Install a ROCm that knows gfx942, and put its hipcc on PATH" in failure.message


@OFFLINE
def test_no_flag_runs_a_command(target, tmp_path):
    compiler, mark = compiler_or_skip(target, offline=True), tmp_path / "ran"
    folder = tmp_path / "$(touch ran) `x`"
    folder.mkdir()
    (folder / "a.h").write_text("static_assert(sizeof(TEXT) > 9);")
    flags = [
        f'-DTEXT="$(touch {mark})"',
        f"-I{folder}",
        "-ccbin",
        "touch",
        "-Xcompiler",
        f"-o{mark}",
    ]
    assert compiler.compile(unit(f"#include <a.h>{KERNEL}", *flags)).image
    for flag in (
        "--run",
        f"-o{mark}",
        "-fplugin=x",
        "-Xptxas=--options-file=x",
        f"-w;touch {mark}",
    ):
        if not (flag.startswith("-Xptxas") and target == "gfx90a"):
            with pytest.raises(CompileError, match="is not passed to nvcc or hipcc"):
                compiler.compile(unit(KERNEL, flag))
    assert not mark.exists()


WITH_THE_EXTRA_ALONE = """
import shutil
from autotune.compile.nvrtc import _toolkit_headers
from tests.compile.test_sources import KERNEL, compiled, unit
assert not shutil.which("nvcc") and all("site-packages" in flag for flag in _toolkit_headers()[:2])
for headers in (["mma.h", "cuda_bf16.h", "cooperative_groups.h", "stdint.h"], ["cub/cub.cuh"]):
    text = "".join(f"#include <{name}>\\n" for name in headers) + KERNEL
    name, (binary,) = compiled("sm_90", unit(text))
    print(name, getattr(binary, "message", "compiles"))
"""


def test_the_cuda_extra_needs_no_toolkit(tmp_path):
    if not Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin/nvcc").exists():
        pytest.skip("the compilers of the extra cuda13 are not installed")
    folders = [f for f in os.get_exec_path() if not Path(f, "nvcc").exists()]
    if not any(Path(folder, "g++").exists() for folder in folders):
        pytest.skip("nvcc and g++ share a folder")
    settings = {k: v for k, v in os.environ.items() if not k.startswith("CUDA")}
    printed = subprocess.check_output(
        [sys.executable, "-c", WITH_THE_EXTRA_ALONE],
        env={**settings, "PATH": os.pathsep.join(folders), "AUTOTUNE_BINARY_CACHE": str(tmp_path)},
        cwd=Path(__file__).parents[2],
        text=True,
    )
    assert printed.splitlines() == ["nvrtc compiles", "nvcc compiles"]
