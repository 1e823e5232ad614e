"""Exported launchers: run on the emulator, and built by the GPU compilers."""

import re
from pathlib import Path

import numpy as np
import pytest

import autotune
from autotune import InPlace, Launch, Scratch
from autotune.deploy.export.text import identifiers
from autotune.problem.arrays import make_workload
from autotune.problem.planner import Planner
from tests.deploy.programs import EXAMPLES, HERE, Launcher, emulated, export, required, run, tool
from tests.deploy.sweeps import H100, MI250X, scaling, store

BUILT_IN = [problem.name for problem in autotune.problems()]

TWO_STEPS = """
#include "portable.cuh"
struct Pair { short one, other; };
__device__ int place() { return blockIdx.x * blockDim.x + threadIdx.x; }
extern "C" __global__ void keep(REAL* kept, const REAL* y, int n) {
  REAL* shared = portable::dynamic_shared<REAL>() + 50000 / sizeof(REAL);
  shared[threadIdx.x] = place() < n ? y[place()] : 0;
  if (place() < n) kept[place()] = shared[threadIdx.x];
}
template <int Block>
__global__ void add(REAL* y, const REAL* kept, REAL factor, Pair pair, float half, int n) {
  if (place() < n) y[place()] = factor * kept[place()] + pair.other + half + Block * MARK;
}
"""


def awkward(**changes):
    """Generated source, two launches, a template, scratch, and scalars of each kind."""

    def launches(case, config):
        block = config["block"]
        grid = -(-case.size["columns"] // block)
        rest = ["default", "pair", np.float32(0.5), "n"]
        return [
            Launch("keep", grid, block, arguments=["kept", "y", "n"], shared_bytes=52000),
            Launch(f"add<{block}>", grid, block, arguments=["y", "kept", *rest]),
        ]

    return scaling(
        source=lambda case, config: TWO_STEPS.replace("MARK", "1000"),
        arguments=lambda case: {
            "y": InPlace(case.size["columns"]),
            "kept": Scratch(lambda config: case.size["columns"] + config["block"]),
            "default": case.dtype.type(3),
            "pair": np.array([(1, 7)], "i2,i2")[0],
            "n": np.int32(case.size["columns"]),
        },
        launches=launches,
        **changes,
    )


def aligned(count_or_array, dtype=np.uint8):
    model = np.zeros(count_or_array, dtype) if isinstance(count_or_array, int) else count_or_array
    block = np.empty(model.nbytes + 256, np.uint8)
    array = block[-block.ctypes.data % 256 :][: model.nbytes].view(model.dtype).reshape(model.shape)
    array[...] = model
    return array


@pytest.fixture
def device(monkeypatch):
    def describe(name, architecture):
        monkeypatch.setenv("FAKE_NAME", name)
        monkeypatch.setenv("FAKE_ARCH", architecture)

    describe("Tesla T4", "sm_75")  # It has as much shared memory as the emulator.
    return describe


def small_export(name, folder, target):
    problem = autotune.load_problem(name)
    case = problem.case(small=True)
    size = ",".join(f"{name}={value}" for name, value in case.size.items())
    request = {"sizes": [size], "precision": case.precision, "layout": case.layout}
    if name != "halo_update":  # Its launches are a function of the size.
        del request["sizes"]
        request["levels"] = [case.size["levels"]] if "levels" in case.size else ()
    export((), "c", folder, problem, [target], **request)
    return Planner(problem, case)


def as_swept(launcher, planner):
    """Prepare a call with a sweep's arrays, strides and scalars. Gives the arrays."""
    case, call = planner.case, launcher.call
    assert launcher.prepare(case.precision, case.layout, case.size) == 0
    buffers, arrays = {each.name: each for each in make_workload(planner).buffers}, {}
    for name, member in identifiers(planner.arguments).items():
        if isinstance(argument := planner.arguments[name], np.generic):
            setattr(call.reals if argument.dtype.kind == "f" else call.integers, member, argument)
        else:
            buffer, dense_bytes = buffers.get(name), getattr(call.bytes, member)
            assert not buffer or 0.9 * buffer.model.nbytes < dense_bytes <= buffer.model.nbytes
            arrays[name] = aligned(buffer.model if buffer else dense_bytes)
            if buffer and buffer.initial is None:
                arrays[name][...] = 0
            setattr(call.arrays, member, arrays[name].ctypes.data)
    return arrays, buffers.values()


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_problem_gives_its_reference_at_another_size(tmp_path, device, name):
    planner = small_export(name, tmp_path, "sm_75")
    launcher = Launcher(tmp_path, name)
    arrays, buffers = as_swept(launcher, planner)
    assert launcher.launch() == 0
    for buffer in buffers:
        if buffer.expected is not None:
            written = ... if buffer.untouched is None else ~buffer.untouched
            got, wanted = arrays[buffer.name][written], buffer.expected[written]
            assert not buffer.tolerance.misses(got.ravel(), wanted.ravel()).any()


def test_what_a_caller_must_give_and_what_it_may_change(tmp_path, device):
    planner = small_export("w_solver", tmp_path, "sm_75")
    launcher = Launcher(tmp_path, "w_solver")
    call, size = launcher.call, planner.case.size
    for wrong in ({"horizontal_end": 0}, {"horizontal_end": 151}, {"columns": 2**40}):
        assert "out of range" in launcher.explain(launcher.prepare("float64", None, size | wrong))
    assert launcher.prepare("float64", None, size | {"horizontal_end": -1}) == 0
    assert (call.integers.pitch, call.integers.horizontal_end, call.reals.rd) == (150, 150, 287.04)
    fresh = {"dt": call.reals.dt, "last_damped_level": call.integers.last_damped_level}

    arrays, _ = as_swept(launcher, planner)
    for group, member, value, words in [
        (call.reals, "dt", fresh["dt"], "not been set"),
        (call.integers, "last_damped_level", fresh["last_damped_level"], "not been set"),
        (call.integers, "pitch", 149, "less than dense"),
        (call.integers, "horizontal_end", 149, "cannot be changed"),
        (call.arrays, "out_rho", call.arrays.rho + 8 * 160 * 79, "overlaps"),
        (call.arrays, "rho", call.arrays.rho + 4, "aligned"),
    ]:
        right = getattr(group, member)
        setattr(group, member, value)
        assert words in launcher.explain(launcher.launch())
        setattr(group, member, right)
    assert not arrays["out_w"].any()

    winds = []
    for level in (3, 5):
        call.integers.last_damped_level = level
        assert launcher.launch() == 0
        winds.append(arrays["out_w"][:, 0].copy())
    assert np.flatnonzero(winds[0] != winds[1]).tolist() == [4, 5]


@pytest.mark.parametrize(("layout", "levels"), [("column", 90), ("level", 65)])
def test_one_program_gives_every_rank_the_same_bits(tmp_path, device, layout, levels):
    request = {"precision": "float64", "layout": layout, "levels": [levels]}
    export((), "c", tmp_path, "tridiagonal", ["T4"], **request)
    sources = ["-xc++", HERE / "ranks.cu", "-xnone", emulated(tmp_path)]
    run("g++", "-O1", "-w", "-I.", f"-I{HERE}", *sources, cwd=tmp_path)
    assert "the same bits" in run("./a.out", layout, levels, 300, cwd=tmp_path)


@pytest.mark.gpu
@pytest.mark.parametrize("layout", ["column", "level"])
def test_one_program_gives_every_rank_the_same_bits_on_a_gpu(tmp_path, layout):
    gpu = autotune.list_devices()[0]
    export((), "c", tmp_path, "tridiagonal", [gpu], precision="float64", layout=layout, levels=[80])
    flags = [f"-arch={gpu.architecture}", "-I.", "-L.", "-ltridiagonal"]
    run("make", "-j4", "-f", "tridiagonal_build.mk", f"ARCH={gpu.architecture}", cwd=tmp_path)
    run(tool("nvcc"), "-O2", HERE / "ranks.cu", *flags, cwd=tmp_path)
    assert "the same bits" in run("./a.out", layout, 80, 150_000, cwd=tmp_path)


def test_that_program_builds_and_links_with_hipcc(tmp_path, monkeypatch):
    monkeypatch.setenv("HIP_PLATFORM", "amd")
    command = [tool("hipcc"), "--offload-arch=gfx90a", "-std=c++17", "-I.", "-L."]
    request = {"precision": "float64", "layout": "column", "levels": [90]}
    export((), "c", tmp_path, "tridiagonal", ["gfx90a"], **request)
    run("make", "-j2", "-f", "tridiagonal_build.mk", "ARCH=gfx90a", cwd=tmp_path)
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)  # It may name another ROCm's libraries.
    run(*command, HERE / "ranks.cu", "-ltridiagonal", cwd=tmp_path)
    assert b"amdgcn-amd-amdhsa--gfx90a" in (tmp_path / "a.out").read_bytes()


def test_fortran_may_leave_out_a_range_but_not_an_extent(tmp_path):
    export((), "c", tmp_path, "nabla4", ["H100"], precision="float64")

    def compiles(members):
        (tmp_path / "p.f90").write_text(
            f"use nabla4_launcher\nprint *, nabla4_size({members})\nend"
        )
        return not run(
            tool("gfortran"), "-c", "nabla4_launch.f90", "p.f90", cwd=tmp_path, check=False
        ).returncode

    assert compiles("edges=30, vertices=12")
    assert not compiles("edges=30")


def test_cmake_links_two_exports_of_one_problem(tmp_path):
    tool("cmake"), tool("gfortran")
    for name, flag in (("one", "-DODD='$<a> b;'"), ("other", "-DEVEN")):
        problem = awkward(flags=[flag])
        file = store(tmp_path, H100, [3, 3, 1, 3], problem=problem, columns=300)
        export(file, "c", tmp_path / "tuned", problem, ["sm_90"], name=name)
    (tmp_path / "model.f90").write_text(
        "use one_launcher\nuse other_launcher\nprint *, one_explain(-1), other_explain(-1)\nend\n"
    )
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.21)
        project(model CXX CUDA Fortran)
        include(tuned/one_build.cmake)
        include(tuned/other_build.cmake)
        add_executable(model model.f90)
        target_link_options(model PRIVATE -Wl,--allow-shlib-undefined)
        target_link_libraries(model PRIVATE one_tuned other_tuned)
    """)
    libraries = Path(tool("nvcc")).resolve().parents[1] / "lib"
    options = ["-DCMAKE_CUDA_ARCHITECTURES=90", f"-DCMAKE_CUDA_FLAGS=-L{libraries}"]
    run("cmake", "-B", "build", *options, cwd=tmp_path)
    run("cmake", "--build", "build", "-j2", cwd=tmp_path)
    assert re.search("one was not.*other was not", run("build/model", cwd=tmp_path))


def test_every_cu_file_of_an_export_is_one_to_compile(tmp_path):
    small_export("fused_map", tmp_path, "sm_90")
    kinds = {file.name.split("_")[2] for file in tmp_path.glob("*.cu")}
    assert kinds == {"launch.cu", "kernel"}


@pytest.mark.parametrize(
    ("name", "architecture", "block"),
    [(H100, "sm_90", 96), ("AMD Instinct MI210", "gfx90a", 128)],
    ids=["cuda", "hip"],
)
def test_it_launches_what_was_tuned_and_refuses_the_rest(
    tmp_path, device, name, architecture, block
):
    problem = awkward()
    store(tmp_path / "results", H100, [3, 3, 1, 3], problem=problem, columns=300)
    store(tmp_path / "results", MI250X, [3, 3, 3, 1], problem=problem, columns=300)
    export(tmp_path / "results", "c", tmp_path, problem, ["sm_90", "gfx90a"])
    launcher = Launcher(tmp_path, "scaling", hip=architecture.startswith("gfx"))
    call, size = launcher.call, {"columns": 300, "levels": 80}

    def refused(status, words):
        assert status < 0
        assert words in launcher.explain(status)

    device("Another", "sm_80" if architecture == "sm_90" else "gfx942")
    refused(launcher.prepare("float64", "column", size), "this device")
    device(name, architecture)
    refused(launcher.prepare("float32", "column", size), "--size")
    refused(launcher.prepare("float64", "column", {"columns": 301, "levels": 80}), "--size")
    refused(launcher.launch(), "prepare")
    assert launcher.prepare("float64", "column", size) == 0
    assert (call.bytes.y, call.bytes.kept) == (2400, 8 * (300 + block))
    assert np.isnan(call.reals.default_2)
    call.reals.default_2 = 3
    y, kept = aligned(np.arange(300.0)), aligned(call.bytes.kept)
    call.arrays.y = y.ctypes.data
    refused(launcher.launch(), "null")
    call.arrays.kept = kept.ctypes.data + 8
    refused(launcher.launch(), "aligned")
    call.arrays.kept, call.integers.n = kept.ctypes.data, 299
    refused(launcher.launch(), "cannot be changed")
    call.integers.n, call.reals.default_2 = 300, -2
    assert launcher.launch() == 0
    np.testing.assert_array_equal(y, -2 * np.arange(300) + 7.5 + 1000 * block)


def test_the_examples_solve_their_systems(tmp_path, device):
    request = {"sizes": ["columns=37,levels=80"], "precision": "float64", "layout": "column"}
    export((), "c", tmp_path, "tridiagonal", ["T4"], **request)
    library = emulated(tmp_path)
    source = re.sub(r"flush<<<.*", "", (EXAMPLES / "solve.cu").read_text())
    run("g++", "-I.", f"-I{HERE}", "-xc++", "-", "-xnone", library, cwd=tmp_path, text=source)
    assert "match: vendor\nalgorithm: hybrid" in run("./a.out", 37, 80, cwd=tmp_path)
    assert "or --size" in run("./a.out", 38, 80, cwd=tmp_path, check=False).stderr

    sources = ["tridiagonal_launch.f90", EXAMPLES / "solve.f90", library]
    flags = ["-std=f2008", "-Wall", "-Werror", "-Wl,--allow-shlib-undefined"]
    run(tool("gfortran"), *flags, *sources, cwd=tmp_path)
    assert "largest_error" in run("./a.out", 37, 80, cwd=tmp_path)
    assert "or --size\n" in run("./a.out", 38, 80, cwd=tmp_path, check=False).stdout


COMPILERS = pytest.mark.parametrize(
    ("compiler", "target"), [("nvcc", "sm_90"), ("hipcc", "gfx90a")]
)


@COMPILERS
def test_variants_get_their_own_flags_and_link_together(tmp_path, compiler, target):
    tool(compiler)
    options = {"compiler_fast_math": [0, 1], "compiler_max_registers": [64]}
    options["compiler_target"] = ["sm_90a"]
    problem = awkward(
        parameters={"block": [64], **options},
        default={"block": 64, **{name: values[0] for name, values in options.items()}},
        flags=["-DODD='$(a) b;'"],
    )
    card = H100 if compiler == "nvcc" else MI250X
    store(tmp_path / "results", card, [1, 2], problem=problem, columns=300)
    store(tmp_path / "results", card, [2, 1], problem=problem, columns=900)
    export(tmp_path / "results", "c", tmp_path / "out", problem, [target])
    log = run("make", "-j3", "-f", "out/scaling_build.mk", f"ARCH={target}", cwd=tmp_path)
    assert (len(re.findall("fast.math", log)), log.count("$(a) b;")) == (1, 2)
    assert log.count("sm_90a") == log.count("--maxrregcount=64") == 2 * (compiler == "nvcc")
    run("ld", "-r", "--whole-archive", "libscaling.a", cwd=tmp_path)


@COMPILERS
@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_problem_builds(tmp_path, compiler, target, name):
    if not required(compiler):
        pytest.skip(f"it takes seconds a problem: name {compiler} in REQUIRE_TOOLS")
    small_export(name, tmp_path, target)
    run("make", "-j2", "-f", f"{name}_build.mk", f"ARCH={target}", cwd=tmp_path)
