"""The matrix product against NumPy, and its vendor layer against the vendors' own descriptions."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autotune
from autotune.diagnose.inspection import Inspector
from autotune.problem.covering import covering
from autotune.problem.reals import BFLOAT16
from tests.kernels import bare
from tests.kernels.harness import planner_for
from tests.toolchains import compiler_or_skip
from tests.toys import toy

GEMM = autotune.load_problem("gemm")
TYPES = [BFLOAT16, np.dtype(np.float16)]
kernel_on = functools.cache(lambda spec: autotune.kernel("gemm", device=spec))


def whole_numbers(dtype, m, n, k, seed=0):
    """Their products and sums are exact in float32, so only the last rounding is left."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(-8, 9, (m, k)), rng.integers(-8, 9, (n, k))
    return a.astype(dtype), b.astype(dtype), (a @ b.T).astype(np.float32).astype(dtype)


@settings(max_examples=12)
@given(
    st.sampled_from(["cpu", "cpu:64"]),
    st.sampled_from(TYPES),
    st.tuples(st.integers(0, 70), st.integers(0, 70), st.integers(0, 80)),
)
def test_any_shape_is_exact_on_both_layouts_of_registers(spec, dtype, shape):
    a, b, c = whole_numbers(dtype, *shape)
    assert kernel_on(spec)(a=a, b=b)["c"].tobytes() == c.tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize(
    ("shape", "path"),
    [
        ((1, 8, 8), "hopper"),
        ((3001, 2504, 200), "hopper"),
        ((777, 333, 64), "hopper"),
        ((130, 136, 1001), "tiled"),
        ((5, 7, 0), "tiled"),
    ],
)
def test_each_shape_takes_the_path_that_it_can(dtype, shape, path):
    a, b, c = whole_numbers(dtype, *shape)
    assert kernel_on("cuda")(a=a, b=b)["c"].tobytes() == c.tobytes()
    if autotune.list_devices()[0].architecture == "sm_90":
        assert kernel_on("cuda").choice.config["path"] == path


@pytest.mark.gpu
@pytest.mark.parametrize("k", [8, 328])
def test_blocks_that_take_several_tasks(k):
    """Sums that are shorter and longer than the ring, and than a deferred epilogue."""
    bare.check("cuda", "gemm", size={"m": 3100, "n": 3208, "k": k})


@pytest.mark.gpu
def test_pytorchs_tensors_and_their_views():
    torch, gemm = pytest.importorskip("torch"), kernel_on("cuda")
    a, b = (torch.randint(-8, 9, (304, 136), device="cuda").bfloat16() for _ in range(2))
    out = torch.zeros(304, 312, dtype=torch.bfloat16, device="cuda")
    for columns in (slice(None), slice(8, 72), slice(1, 65), slice(8, 72)):
        want = (a[:, columns].float() @ b[:, columns].float().T).bfloat16()
        assert torch.equal(gemm(a=a[:, columns], b=b[:, columns])["c"], want)
        for first in (0, 3):
            c = out.zero_()[:, first : first + 304]
            gemm(a=a[:, columns], b=b[:, columns], c=c)
            assert torch.equal(c, want)
            assert out.count_nonzero() == want.count_nonzero()
    with pytest.raises(autotune.AutotuneError, match="the last axis must be the fastest"):
        gemm(a=a, b=b.T.contiguous().T)


@pytest.mark.parametrize(
    ("types", "k", "message"),
    [
        ((np.float32, np.float32), 8, "(?s)holds float32, .*gemm takes bfloat16 or float16"),
        ((BFLOAT16, np.float16), 8, "'b' holds float16, but must hold bfloat16"),
        ((BFLOAT16, BFLOAT16), 9, r"'b' has the shape \(4, 9\), but .* \(4, 8\)"),
    ],
)
def test_operands_that_do_not_fit_are_refused(types, k, message):
    with pytest.raises(autotune.AutotuneError, match=message):
        kernel_on("cpu")(a=np.ones((4, 8), types[0]), b=np.ones((4, k), types[1]))


def test_the_reference_is_the_plain_product():
    case = GEMM.case(size={"m": 600, "n": 520, "k": 9})
    fields = GEMM.inputs(case, np.random.default_rng(0))
    plain = fields["a"].astype(float) @ fields["b"].astype(float).T
    assert GEMM.reference(case, fields)["c"].tobytes() == plain.astype(BFLOAT16).tobytes()


@pytest.mark.parametrize("precision", GEMM.precisions)
def test_a_sweep_notices_one_lost_term(precision, tmp_path):
    text = (autotune.paths.bundled("kernels") / "gemm.cu").read_text()
    lossy = text.replace("m, n}, k, band_rows)", "m, n}, k - 1, band_rows)")
    problem = toy(
        **{**vars(GEMM), "source": lossy, "include_dirs": [autotune.paths.bundled("kernels")]}
    )
    request = {"size": "m=32,n=32,k=1024", "precision": precision, "strategy": "brute_force"}
    sweep = autotune.tune(problem, budget=1, cache=tmp_path, **request)
    assert [failure.kind for failure in sweep.failures] == ["wrong_answer"]


def through(body, given, dtype):
    """One statement of matrix_instruction.cuh's on each value, on the CPU device."""
    source = f"""#include "matrix_instruction.cuh"
    extern "C" __global__ void twice(const X* x, Y* y, int n) {{
      for (int i = 0; i < n; ++i) {{ {body}; }}
    }}"""
    names = {2: "unsigned short", 4: "float" if given.dtype.kind == "f" else "int"}
    problem = toy(
        source=source,
        include_dirs=[autotune.paths.bundled("kernels")],
        defines=lambda *_: {"X": names[given.itemsize], "Y": "float" if dtype == "f4" else "int"},
        arguments={
            "x": autotune.Input(given.size, given.dtype),
            "y": autotune.Output(given.size, dtype),
            "n": np.int32(given.size),
        },
        launches=autotune.Launch("twice", 1, 1),
    )
    return problem, {"x": given, "y": np.zeros(given.size, dtype)}


def result_of(spec, body, given, dtype):
    problem, arrays = through(body, given, dtype)
    return bare.run(spec, planner_for(spec, problem).plan({"block": 32}), arrays)["y"]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_conversions_are_numpys(spec, dtype):
    bfloat, every = int(dtype == BFLOAT16), np.arange(2**16, dtype=np.uint16)
    values = every.view(dtype).astype(np.float32)
    found = result_of(spec, f"y[i] = matrix::widened<{bfloat}>(x[i])", every, "f4")
    np.testing.assert_array_equal(found, values)
    with np.errstate(all="ignore"):
        ties = values[:-1] / 2 + values[1:] / 2
        wide = np.concatenate([values, ties, *(np.nextafter(ties, to) for to in (0, np.inf))])
        wide = np.append(wide, np.float32([65519.9, 65520, 1e30, 3.4e38, 1e-40]))
        found = result_of(spec, f"y[i] = matrix::rounded<{bfloat}>(x[i])", wide, "i4")
        got, want = found.astype(np.uint16).view(dtype), wide.astype(dtype)
    np.testing.assert_array_equal(got.astype(np.float32), want.astype(np.float32))


def places(spec, function):
    """Of each lane's values, as (lane, value) -> (row, column)."""
    body = f"const auto at = matrix::{function}(i / matrix::kEach, i % matrix::kEach);"
    found = result_of(spec, f"{body} y[i] = 16 * at.row + at.column", np.zeros(256, "i4"), "i4")
    each = 4 if spec == "cpu:64" else 8
    return {divmod(i, each): divmod(int(at), 16) for i, at in enumerate(found)}


def test_the_layouts_are_those_of_the_vendors_manuals():
    """The manuals go from an element to its lane and register; the kernel goes the other way."""
    elements = [(row, column) for row in range(16) for column in range(16)]
    # PTX, mma.m16n8k16: a group of four lanes has rows g and g + 8, and each lane pairs of columns.
    ptx = {(r % 8 * 4 + c % 8 // 2, c // 8 * 4 + r // 8 * 2 + c % 2): (r, c) for r, c in elements}
    assert places("cpu", "in_operand") == places("cpu", "in_sums") == ptx
    # CDNA, v_mfma_f32_16x16x16: A[i][k] is in lane 16 (k / 4) + i, and D[i][j] in 16 (i / 4) + j.
    assert places("cpu:64", "in_operand") == {(k // 4 * 16 + i, k % 4): (i, k) for i, k in elements}
    assert places("cpu:64", "in_sums") == {(i // 4 * 16 + j, i % 4): (i, j) for i, j in elements}


@pytest.mark.parametrize(
    ("target", "kinds"),
    [("sm_75", ()), ("sm_80", ("HMMA",)), ("gfx90a", ("MFMA",)), ("gfx942", ("MFMA",))],
)
@pytest.mark.parametrize("precision", GEMM.precisions)
def test_the_tiled_path_has_matrix_instructions(target, kinds, precision):
    compiler_or_skip(target)
    config = "split_k=2,band=8,stages=2"
    inspector = Inspector(GEMM, target, config=config, size="m=99", precision=precision)
    (found,) = inspector.run(1)
    assert [kernel.matrix_instructions for kernel in found.kernels] == [kinds, ()]


def test_hoppers_variants_are_neither_serialised_nor_spill():
    compiler_or_skip("sm_90")
    inspector = Inspector(GEMM, "sm_90", size="m=512")
    inspector.configs = [c for c in covering(inspector._planner.space) if c["path"] == "hopper"]
    assert {config["epilogue"] for config in inspector.configs} == {"direct", "tma", "deferred"}
    for found in inspector.run(2):
        assert found.kernels[0].matrix_instructions == ("HGMMA",)
        assert {finding.kind for finding in found.findings} <= {"low_occupancy"}, found
