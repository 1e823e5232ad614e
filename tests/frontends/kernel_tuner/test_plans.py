"""Spaces, launch shapes and source, against Kernel Tuner's own or a plain loop."""

import itertools
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from constraint import FunctionConstraint, MaxProdConstraint
from hypothesis import given
from hypothesis import strategies as st
from kernel_tuner import util

from autotune import AutotuneError
from autotune.compile.flags import native
from autotune.devices.cpu import describe_cpu
from autotune.frontends.dialect import BLOCK_NAMES
from autotune.frontends.kernel_tuner.answers import Answers
from autotune.frontends.kernel_tuner.arrays import Arguments
from autotune.frontends.kernel_tuner.flags import read_flags
from autotune.frontends.kernel_tuner.formulas import restrictions_of, value_lists
from autotune.frontends.kernel_tuner.script import Script
from autotune.frontends.kernel_tuner.shape import ScriptShape, block_names
from autotune.frontends.kernel_tuner.source import ScriptKernel
from autotune.problem.space import Space
from tests.toolchains import compiler_or_skip

EXTENT = st.integers(1, 10**7) | st.sampled_from(["tile * 100", "1000 / tile", np.int64(77)])
DIVISOR = st.sampled_from(
    [None, [], 3, "tile", ["block_size_x", "tile"], ["block_size_x / 8"], lambda p: p["tile"] / 2]
)


def plan(source, config, defines=None, flags=(), name="k", target="sm_90"):
    shape = ScriptShape(1000, (None, None, None), BLOCK_NAMES, None)
    kernel = ScriptKernel(
        name=name, source=source, shape=shape, defines=defines, compiler_options=flags
    )
    device = replace(describe_cpu(32), target=target)
    return Script(kernel, Answers(Arguments([], None)), Space({}), device).plan(config)


def preprocessed(text):
    command = ["g++", "-E", "-P", "-xc++", "-"]
    return subprocess.check_output(command, input=text, text=True).split()


@given(
    EXTENT
    | st.lists(EXTENT, min_size=1, max_size=3).map(tuple)
    | st.just(lambda p: (p["tile"], 9)),
    st.tuples(DIVISOR, DIVISOR, DIVISOR),
    st.fixed_dictionaries(
        {"block_size_x": st.integers(8, 99), "tile": st.integers(1, 9)},
        optional={"block_size_y": st.integers(1, 9), "depth": st.integers(1, 9)},
    ),
    st.sampled_from([BLOCK_NAMES, ("depth", "tile", "block_size_z")]),
)
def test_the_launch_shape_is_kernel_tuners(size, divisors, config, names):
    shape = ScriptShape(size, divisors, names, None)
    theirs = util.setup_block_and_grid(size, divisors, config, list(names))
    assert (shape.block(config), shape.grid(config)) == theirs


def test_the_usual_block_names_count_in_capitals():
    assert block_names(None, ["BLOCK_SIZE_Y"]) == ("block_size_x", "BLOCK_SIZE_Y", "block_size_z")


@pytest.mark.parametrize(
    "defines",
    [None, {}, {"A": "tile * 2", "B": lambda p: p["tile"] + 1, "kind": "one \n two", "tile": 9}],
)
def test_the_compiler_sees_the_text_that_it_would_under_kernel_tuner(defines):
    text = "A B tile kind block_size_x block_size_y grid_size_x grid_size_z kernel_tuner;\n"
    config = {"block_size_x": 64, "tile": 3, "kind": "vec<tile>"}
    name, theirs = util.prepare_kernel_string(
        "k<tile>", text, config, (16, 1, 1), (64, 1, 1), BLOCK_NAMES, "CUDA", defines
    )
    ours = plan(text, config, defines, name="k<tile>")
    assert (ours.steps[0].kernel, preprocessed(ours.unit.text)) == (name, preprocessed(theirs))


def test_only_what_the_source_can_see_costs_a_compilation():
    def binaries(text):
        pairs = itertools.product([32, 64], [0, 1])
        return len({plan(text, {"block_size_x": x, "NDEBUG": d}).unit.digest for x, d in pairs})

    assert [binaries(text) for text in (";", "grid_size_x;", "#include <cassert>\n")] == [1, 2, 2]


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_unroll_factors_reach_the_compiler(target):
    text = """__global__ void k(float* x, int n) {
      #pragma unroll loop_unroll_factor_i
      for (int i = 0; i < n; ++i) x[i] = x[i] * x[i + n];
    }"""
    units = [plan(text, {"loop_unroll_factor_i": n}, target=target).unit for n in (0, 1, 32)]
    assert "pragma" not in units[0].text
    _, rolled, unrolled = (len(compiler_or_skip(target).compile(unit).image) for unit in units)
    assert rolled < unrolled


@pytest.mark.parametrize("target", ["sm_90", "gfx942", "cpu32"])
def test_cudas_host_headers_do_not_stop_a_compiler(target):
    names = ["cuda", "cuda_runtime", "cuda_runtime_api", "device_launch_parameters"]
    text = "".join(f"#include <{name}.h>\n" for name in names) + "__global__ void k() {}"
    assert compiler_or_skip(target).compile(plan(text, {}, target=target).unit).image


@pytest.mark.parametrize("target", ["sm_90", "cpu32"])
def test_the_usual_c_headers_mean_to_nvrtc_what_they_do_to_gxx(target):
    names = ["stdio", "stdlib", "stddef", "string", "assert", "stdint", "inttypes", "math", "float"]
    lines = [f"#include <{name}.h>" for name in names * 2]
    for prefix, kind in (("FLT", np.finfo(np.float32)), ("DBL", np.finfo(np.float64))):
        for name, value in (("MAX", kind.max), ("MIN", kind.tiny), ("EPSILON", kind.eps)):
            lines.append(f"static_assert({prefix}_{name} == {float(value)!r});")
    for bits in (8, 16, 32, 64):
        lines.append(f"static_assert(sizeof(int{bits}_t) * 8 == {bits} && int{bits}_t(-1) < 0);")
        lines.append(f"static_assert(uint{bits}_t(-1) == {2**bits - 1}ull);")
    text = "\n".join([*lines, f"static_assert(M_PI == {np.pi!r});"])
    text += """__global__ void k(float* x, size_t n) {
      assert(x != NULL);
      memcpy(x, x + n, 4);
      printf("%f", n ? sqrtf(*x) + INFINITY : NAN);
    }"""
    assert compiler_or_skip(target).compile(plan(text, {}, target=target).unit).image


def test_a_scripts_own_header_is_kept_whatever_its_name(tmp_path):
    (tmp_path / "math.h").write_text("int own;")
    unit = plan("#include <math.h>\n", {}, flags=[f"-I{tmp_path}"]).unit
    assert ["int own;" in text for _, text in unit.headers] == [True]


def test_lists_of_files_search_paths_and_generators(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {
        "src/main.cu": '#include "parts/a.cuh"\n#include <b.cuh>\n',
        "parts/a.cuh": "int a = tile;",
        "lib/b.cuh": "int b = width;",
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    config = {"tile": 2, "width": 3}
    unit = plan(["src/main.cu", "parts/a.cuh"], config, flags=["-I", "lib", "-D", "X=1"]).unit
    assert (len(unit.headers), unit.flags) == (2, ("-DX=1",))
    assert "#define tile 2\n#define width 3\n" in unit.text
    assert "int c = 2;" in plan(lambda p: f"int c = {p['tile']};", config).unit.text


def test_flags_that_cannot_apply_are_named():
    assert read_flags(["-arch=compute_90a"], "sm_90").target == "sm_90a"
    other = plan(";", {}, flags=["--gpu-architecture", "sm_80"]).unit
    assert native(other, "sm_90")[1] == ["--gpu-architecture=sm_80"]
    with pytest.warns(UserWarning, match="no use for -use_fast_math"):
        read_flags(["-use_fast_math", "--std=c++11"], "cpu32")


@pytest.mark.parametrize("value", ["1 // rest", "1 \\", "a\r#include <x>"])
def test_a_value_stays_within_its_macro(value):
    with pytest.raises(AutotuneError, match="beyond its #define"):
        plan("tile;", {"tile": value})


def at_most(limit):
    return lambda p: p["x"] * p["y"] <= limit


@pytest.mark.parametrize(
    "restrictions",
    [
        "x * y <= 12",
        ["0 < x * y <= 12", "not x < 0"],
        ["int(x * y / 13) == 0"],
        at_most(12),
        [at_most(12), "x > 0"],
        [lambda y, x: x * y <= 12],
        [lambda a, b: a * b <= 12],
        [FunctionConstraint(lambda *values: np.prod(values) <= 12)],
        [MaxProdConstraint(12)],
        [(lambda a, b: a <= 12 / b, ["y", "x"])],
    ],
)
def test_every_form_of_restriction(restrictions):
    lists = value_lists({"x": np.arange(1, 9), "y": range(1, 7)})
    wanted = [(x, y) for x in range(1, 9) for y in range(1, 7) if x * y <= 12]
    assert list(Space(lists, restrictions_of(restrictions, ["x", "y"]))) == wanted
