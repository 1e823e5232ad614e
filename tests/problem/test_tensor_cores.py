"""What users' own kernels get for tensor cores: tensor maps, clusters, resident grids, 16 bits."""

from dataclasses import replace

import numpy as np
import pytest

import autotune
from autotune import AutotuneError, Input, Launch, Output, TensorMap
from autotune.compile.compiler import compiler_for
from autotune.compile.instructions import matrix_instructions
from autotune.nightly.outputs import changed_outputs, means_of
from autotune.paths import bundled
from autotune.problem.case import Limits
from autotune.problem.planner import Planner
from autotune.problem.reals import BFLOAT16
from autotune.problem.source import snapshot
from autotune.problem.tolerance import Tolerance
from autotune.problem.workload import Buffer
from tests.deploy.programs import export
from tests.toolchains import compiler_or_skip
from tests.toys import kinds, toy

HOPPER = Limits(architecture="sm_90")
# Each block of a cluster doubles one row, which the first block has the TMA bring to both.
SHARED_ROWS = """#include "hopper.cuh"
extern "C" __global__ void twice(const __grid_constant__ hopper::TensorMap x, float* y) {
  alignas(128) __shared__ float rows[2][40];
  __shared__ unsigned long long word;
  const hopper::Barrier landed{hopper::shared_address(&word)};
  if (threadIdx.x == 0) landed.start(1), landed.publish(), landed.arrive_expecting(sizeof rows);
  hopper::sync_cluster();
  if (threadIdx.x == 0 && blockIdx.x % 2 == 0) {
    x.load_for(3, hopper::shared_address(rows), blockIdx.x, 0, landed);
  }
  landed.wait(0);
  y[blockIdx.x * 40 + threadIdx.x] = 2 * rows[blockIdx.x % 2][threadIdx.x];
  hopper::sync_cluster();
}
"""


def mapped(tensor_map=None, **launch):
    tensor_map = tensor_map or TensorMap("x", (10, 40), box=("block // 16", 40))
    launch = {"grid": 10, "block": 40, "cluster": 2, **launch}
    return toy(
        source=SHARED_ROWS,
        include_dirs=[bundled("kernels")],
        parameters={"block": [32]},
        arguments={"x": Input((10, 40)), "y": Output((10, 40))},
        launches=Launch("twice", arguments=[tensor_map, "y"], **launch),
    )


def plan_of(problem):
    return Planner(problem, problem.case(limits=HOPPER)).plan({"block": 32})


@pytest.mark.gpu
def test_a_users_kernel_gets_its_tensor_map_and_its_cluster(tmp_path):
    if not autotune.list_devices()[0].limits.has_clusters:
        pytest.skip("this GPU is older than sm_90")
    assert kinds(autotune.tune(mapped(), device="cuda", cache=tmp_path)) == {32: None}


def test_other_devices_say_why_they_cannot(tmp_path):
    with pytest.raises(AutotuneError, match="from sm_90 on"):
        autotune.tune(mapped(), cache=tmp_path)


@pytest.mark.parametrize(
    ("changes", "launch", "words"),
    [
        ({"strides": [41]}, {}, "strides of a multiple of 16 bytes"),
        ({"box": (257, 40)}, {}, "a box of 1 to 256"),
        ({"box": (2, 3)}, {}, "rows are a multiple of 16 bytes"),
        ({"swizzle": 128}, {}, "within the swizzle"),
        ({"swizzle": 16}, {}, "a swizzle of"),
        ({}, {"cluster": 4}, "whole clusters"),
        ({}, {"cluster": 10}, "8 blocks per cluster"),
    ],
)
def test_what_no_gpu_takes_is_left_out_of_the_space(changes, launch, words):
    tensor_map = replace(TensorMap("x", (10, 40), box=(2, 40)), **changes)
    assert words in plan_of(mapped(tensor_map, **launch)).steps[0].exceeds(HOPPER)


def test_mistakes_in_a_tensor_map_are_named():
    with pytest.raises(AutotuneError, match="2 axes, 1 in its box"):
        TensorMap("x", (10, 40), box=[2])
    with pytest.raises(AutotuneError, match="array of a tensor map: 'z'"):
        plan_of(mapped(TensorMap("z", (10, 40), box=(2, 40))))


def test_each_of_them_makes_another_plan():
    problems = [mapped(), mapped(cluster=1), mapped(blocks_per_multiprocessor=1)]
    problems.append(mapped(TensorMap("x", (10, 40), box=(2, 40), strides=[44])))
    assert len({plan_of(problem).digest for problem in problems}) == 4


@pytest.mark.parametrize(("multiprocessors", "blocks"), [(1, 2), (7, 6), (132, 10)])
def test_a_resident_grid_has_whole_clusters(multiprocessors, blocks):
    (step,) = plan_of(mapped(blocks_per_multiprocessor=1)).steps
    assert step.grid_on(multiprocessors) == (blocks, 1, 1)


def test_a_resident_grid_fits_the_device(spec, tmp_path):
    count = next(d.multiprocessors for d in autotune.list_devices() if d.kind == spec)
    problem = toy(
        source='extern "C" __global__ void twice(int* y) { *y = gridDim.x; }',
        parameters={"each": [2]},
        arguments={"y": Output(1, np.int32)},
        launches=Launch("twice", 10_000, 1, blocks_per_multiprocessor="each"),
        reference=lambda *_: {"y": np.array([2 * count])},
    )
    assert kinds(autotune.tune(problem, device=spec, cache=tmp_path)) == {2: None}


HALVED = """#include <cuda_fp16.h>
#include <cuda_bf16.h>
extern "C" __global__ void twice(const REAL* x, REAL* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n - (how == 1)) return;
  y[i] = REAL(float(x[i]) * (how == 2 ? 2.2f : 2) + (how == 3 ? float(y[i]) : 0));
}
"""


def halved(**changes):
    return toy(
        source=HALVED,
        precisions=["float16", "bfloat16"],
        parameters={"how": [0, 1, 2, 3]},
        defines=lambda case, _: {"REAL": case.ctype},
        **changes,
    )


@pytest.mark.parametrize("changes", [{}, {"reference": None}], ids=["reference", "default"])
@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_both_types_of_16_bits_are_checked(spec, precision, changes, tmp_path):
    sweep = autotune.tune(halved(**changes), device=spec, precision=precision, cache=tmp_path)
    assert kinds(sweep) == {0: None, 1: "wrong_answer", 2: "wrong_answer", 3: "nan"}
    assert not sweep.results.provenance.ceilings.matrix_units
    assert autotune.best(tmp_path, device=sweep.device, precision=precision).config == {"how": 0}


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_such_a_source_compiles_for_both_vendors(target):
    problem = halved()
    for precision in problem.precisions:
        unit = Planner(problem, problem.case(precision=precision)).plan({"how": 0}).unit
        assert not matrix_instructions(compiler_or_skip(target).compile(unit), "twice", target)


def test_nightly_sees_a_change_in_bfloat16():
    values = np.random.default_rng(0).standard_normal(5000)
    old, new = (
        [Buffer("y", expected=(values * f).astype(BFLOAT16), tolerance=Tolerance(0.03))]
        for f in (1, 1.5)
    )
    assert changed_outputs(means_of(old), means_of(new)) == ["y"]


def test_a_launcher_does_not_freeze_a_scalar_of_16_bits(tmp_path):
    problem = toy(arguments={"x": Input(9), "y": Output(9), "n": np.float16(9)})
    with pytest.raises(AutotuneError, match="cannot pass the scalar 'n' in float16"):
        export((), "c", tmp_path, problem, ["H100"])


def ptx(instruction, *operands):
    lists = ", ".join(
        "{" + ", ".join(f"{kind}{n}" for n in range(count)) + "}" for kind, count in operands
    )
    head = ".reg .b32 r<4>; .reg .f32 f<4>; .reg .f64 d<2>;"
    kind, size = {"r": ("r", "b32"), "f": ("f", "f32"), "d": ("d", "f64")}[operands[0][0]]
    load = "".join(f"ld.global.{t} {r}0, [%0];" for t, r in (("b32", "r"), ("f64", "d")))
    body = f"{head} {load} mma.sync.aligned.{instruction} {lists}; st.global.{size} [%0], {kind}0;"
    return f'asm volatile("{{{body}}}" :: "l"(p) : "memory");'


@pytest.mark.parametrize(
    ("target", "statement", "found"),
    [
        (
            "sm_80",
            ptx("m8n8k4.row.col.f64.f64.f64.f64", ("d", 2), ("d", 1), ("d", 1), ("d", 2)),
            "DMMA",
        ),
        (
            "sm_90",
            ptx("m8n8k16.row.col.s32.s8.s8.s32", ("r", 2), ("r", 1), ("r", 1), ("r", 2)),
            "IMMA",
        ),
        (
            "sm_89",
            ptx("m16n8k32.row.col.f32.e4m3.e4m3.f32", ("f", 4), ("r", 4), ("r", 2), ("f", 4)),
            "QMMA",
        ),
        ("gfx90a", "p[0] = __builtin_amdgcn_mfma_f64_4x4x4f64(p[1], p[2], p[3], 0, 0, 0);", "MFMA"),
        # The constant has the bits of an MFMA.
        (
            "gfx942",
            "((unsigned*)p)[threadIdx.x] ^= 0xd3cd0000u; ((unsigned*)p)[99] = 0xd3cd0000u;",
            None,
        ),
    ],
)
def test_matrix_instructions_are_told_from_others(target, statement, found, tmp_path):
    compiler_or_skip(target)
    text = f'extern "C" __global__ void k(double* p) {{ {statement} }}'
    binary = compiler_for(target).compile(snapshot(text, "k.cu", tmp_path).unit({}, ["k"]))
    assert matrix_instructions(binary, "k", target) == tuple(filter(None, [found]))


@pytest.mark.gpu
def test_a_product_is_held_against_the_matrix_units(tmp_path):
    request = {"size": "m=2048,n=2048,k=2048", "strategy": "random_sample", "budget": 6}
    sweep = autotune.tune("gemm", device="cuda", cache=tmp_path, **request)
    assert sweep.results.provenance.ceilings.matrix_units
    assert 0.1 < sweep.bound.arithmetic_share < 1
