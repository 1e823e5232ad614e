"""Scripts as people write them find the same valid configurations under both tuners."""

import json
import logging
import subprocess
import sys
from pathlib import Path

import kernel_tuner
import numpy as np
import pytest
from kernel_tuner.accuracy import AccuracyObserver, Tunable, TunablePrecision
from kernel_tuner.observers import BenchmarkObserver

import autotune
from tests.frontends.kernel_tuner import stock
from tests.frontends.kernel_tuner.scripts import DOUBLE, N, X, doubling, errors
from tests.toolchains import compiler_or_skip

VALUES = np.random.default_rng(0).uniform(1, 2, 1024)
OPTIONS = {"lang": "cupy", "compiler_options": ["--std=c++17"], "quiet": True}


@pytest.fixture
def stock_tuner(spec, monkeypatch):
    """Chooses the device for ours, and gives Kernel Tuner's function for the same one."""
    monkeypatch.setenv("AUTOTUNE_DEVICE", spec)
    return (stock if spec == "cpu" else kernel_tuner).tune_kernel


def valid(results, *names):
    return {tuple(r[name] for name in names) for r in results if "__error__" not in r}


def block_sums(header):
    source = f"""#include <{header}>
    __global__ void total(float* sums, const float* x) {{
      using Reduce = cub::BlockReduce<float, block_size_x>;
      __shared__ typename Reduce::TempStorage storage;
      float own = 0;
      for (int i = threadIdx.x; i < 256; i += block_size_x) own += x[256 * blockIdx.x + i];
      const float sum = Reduce(storage).Sum(own);
      if (threadIdx.x == 0) sums[blockIdx.x] = sum;
    }}"""
    x, blocks = VALUES.astype("f"), {"block_size_x": [64, 256, 2048]}
    options = {"grid_div_x": [], "answer": [x.reshape(4, -1).sum(axis=1), None], "atol": 1e-2}
    return ("total", source, 4, [np.zeros(4, "f"), x], blocks), options


def tensor_cores():
    source = """#include <mma.h>
    using namespace nvcuda::wmma;
    __global__ void product(float* c, const half* a, const half* b) {
      fragment<matrix_a, 16, 16, 16, half, row_major> left;
      fragment<matrix_b, 16, 16, 16, half, row_major> right;
      fragment<accumulator, 16, 16, 16, float> sum;
      const int tile = 256 * ((blockIdx.x * block_size_x + threadIdx.x) / 32);
      fill_fragment(sum, 0.0f);
      load_matrix_sync(left, a + tile, 16);
      load_matrix_sync(right, b + tile, 16);
      mma_sync(sum, left, right, sum);
      store_matrix_sync(c + tile, sum, 16, mem_row_major);
    }"""
    a = VALUES.astype(np.float16).reshape(4, 16, 16)
    b, blocks = a[::-1].copy(), {"block_size_x": [32, 64, 128]}
    options = {"answer": [a.astype("f") @ b.astype("f"), None, None], "atol": 1e-2}
    return ("product", source, 128, [np.zeros(a.shape, "f"), a, b], blocks), options


def shared_with_the_host():
    source = """#include <map>
    #include <string>
    #include <iostream>
    namespace model {
    using Real = float;
    inline std::map<std::string, Real> constants() { return {{"g", 9.81f}}; }
    inline void fail() { throw std::string("no"); }
    __constant__ Real by[2];
    template <typename T, int Step>
    __global__ void scale(T* x) { x[blockIdx.x * Step + threadIdx.x] *= by[1]; }
    }"""
    x, blocks = VALUES.astype("f"), {"block_size_x": [32, 128]}
    options = {"answer": [3 * x], "cmem_args": {"model::by": np.float32([0, 3])}}
    return ("model::scale<float, block_size_x>", source, x.size, [x], blocks), options


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("script", "blocks", "compiler"),
    [
        (block_sums("cub/block/block_reduce.cuh"), [64, 256], "nvrtc"),
        (block_sums("cub/cub.cuh"), [64, 256], "nvcc"),
        (tensor_cores(), [32, 64, 128], "nvrtc"),
        (shared_with_the_host(), [32, 128], "nvcc"),
    ],
    ids=["cub block", "all of cub", "mma", "host header"],
)
def test_libraries_on_a_gpu(script, blocks, compiler, monkeypatch, tmp_path):
    """Whether Kernel Tuner can run a script depends on the headers that CuPy finds."""
    monkeypatch.setenv("AUTOTUNE_DEVICE", "cuda")
    monkeypatch.chdir(tmp_path)
    arguments, options = script
    results, env = autotune.tune_kernel(*arguments, **options, **OPTIONS, parallel=True)
    assert valid(results, "block_size_x") == {(block,) for block in blocks}
    assert env["autotune"]["compiler"].startswith(compiler)
    try:
        theirs, _ = kernel_tuner.tune_kernel(*arguments, **options, **OPTIONS)
    except Exception as error:
        print(f"Kernel Tuner cannot run it: {str(error)[:300]}")
    else:
        assert valid(theirs, "block_size_x") == valid(results, "block_size_x")
        print("Kernel Tuner has the same valid configurations.")


def test_a_header_shared_with_the_host_runs_on_the_cpu():
    arguments, options = shared_with_the_host()
    assert not errors(autotune.tune_kernel(*arguments, **options, quiet=True)[0])


@pytest.mark.gpu
def test_an_observer_reads_the_registers_that_stock_reads(monkeypatch):
    class Registers(BenchmarkObserver):
        def get_results(self):
            return {"registers": self.dev.func.num_regs}

    monkeypatch.setenv("AUTOTUNE_DEVICE", "cuda")
    ours, theirs = (
        valid(doubling(tuner, observers=[Registers()], **OPTIONS)[0], "block_size_x", "registers")
        for tuner in (autotune.tune_kernel, kernel_tuner.tune_kernel)
    )
    assert ours == theirs
    assert len(ours) == 3


SQUARE = """#include <cuda_fp16.h>
template <typename T>
__global__ void square(T* y, const T* x, T shift) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = T(double(x[i]) * double(x[i]) + double(shift) + fault);
}"""
PRECISIONS = {"half": np.float16, "float": np.float32, "double": np.float64}


def squaring(tuner, faults=(0,), **options):
    given = (np.zeros_like(VALUES), VALUES, np.float64(0.5))
    arguments = [TunablePrecision("real", value, PRECISIONS) for value in given]
    lists = {"block_size_x": [64], "real": [*PRECISIONS], "fault": [*faults]}
    options.setdefault("answer", [VALUES**2 + 0.5, None, None])
    return tuner("square<real>", SQUARE, VALUES.size, arguments, lists, **OPTIONS, **options)


def test_precision_is_traded_for_accuracy_as_stock_trades_it(stock_tuner):
    def observed(tuner):
        results, env = squaring(tuner, observers=[AccuracyObserver("max", "error")])
        finalists = env.get("autotune", {"final": results})["final"]
        return [{r["real"]: r["error"] for r in each} for each in (results, finalists)]

    wanted = {
        name: np.abs((VALUES.astype(t).astype("d") ** 2 + 0.5).astype(t) - (VALUES**2 + 0.5)).max()
        for name, t in PRECISIONS.items()
    }
    for found in (*observed(autotune.tune_kernel), *observed(stock_tuner)):
        assert found == pytest.approx(wanted, rel=1e-6, abs=1e-14)


def test_with_no_observer_each_precision_is_held_to_its_own_tolerance():
    with pytest.warns(UserWarning, match="5 wrong_answer"):
        results, _ = squaring(autotune.tune_kernel, faults=[0, 0.001, 0.1])
    passed = {(name, 0) for name in PRECISIONS} | {("half", 0.001)}
    assert valid(results, "real", "fault") == passed


def test_bfloat16_is_checked_too(stock_tuner, spec):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    source = """__global__ void twice(unsigned short* x) {
      x[blockIdx.x * blockDim.x + threadIdx.x] += 128 * doublings;  // the exponent
    }"""
    lists = {"block_size_x": [64], "real": ["bf16"], "doublings": [1, 2]}
    argument = TunablePrecision("real", VALUES, {"bf16": bfloat16})
    with pytest.warns(UserWarning, match="1 wrong_answer"):
        results, _ = autotune.tune_kernel(
            "twice", source, VALUES.size, [argument], lists, answer=[2 * VALUES], quiet=True
        )
    assert valid(results, "doublings") == {(1,)}


def test_a_tunable_layout_has_its_own_answer_and_runs_alone():
    source = """__global__ void mark(int* a) { a[threadIdx.x] += threadIdx.x; }"""
    layouts = {"rows": np.zeros((2, 3), "i"), "columns": np.zeros((2, 3), "i", order="F")}
    wanted = {"rows": np.arange(6).reshape(2, 3), "columns": np.arange(6).reshape(3, 2).T}
    script = ("mark", source, 6, [Tunable(lambda p: p["order"], layouts)])
    answer = Tunable("order", {order: [array] for order, array in wanted.items()})
    lists = {"block_size_x": [6], "order": [*layouts]}
    assert not errors(autotune.tune_kernel(*script, lists, answer=answer, quiet=True)[0])
    (marked,) = autotune.run_kernel(*script, {"block_size_x": 6, "order": "columns"}, quiet=True)
    assert np.array_equal(marked, wanted["columns"])


def test_parallel_workers_verify_observe_and_share_a_cache(tmp_path):
    class Process(BenchmarkObserver):
        def get_results(self):
            import os

            return {"process": os.getpid()}

    options = {"blocks": range(32, 44), "cache": tmp_path / "c.json", "parallel": 2}
    options |= {"observers": [Process()], "verify": lambda want, got: (want[0] == got[0]).all()}
    wrong_at_40 = DOUBLE.replace("*= 2", "*= 2 + (blockDim.x == 40)")
    with pytest.warns(UserWarning, match="1 wrong_answer"):
        results, env = doubling(kernel_source=wrong_at_40, **options)
    assert (env["autotune"]["gpus"], [*errors(results)], len(results)) == (2, [40], 12)
    entries = json.loads(options["cache"].read_text())["cache"].values()
    assert {entry["autotune"]["card"] for entry in entries} == {"worker 0", "worker 1"}
    assert all(len(r["times"]) == 7 and r["process"] for r in results if "time" in r)


def test_other_languages_are_passed_to_kernel_tuner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = """extern "C" float twice(float* x, int n) {
      for (int i = 0; i < n; ++i) x[i] *= 2;
      return cost;
    }"""
    script = ("twice", source, N, [X.copy(), np.int32(N)])
    assert np.array_equal(autotune.run_kernel(*script, {"cost": 1}, quiet=True)[0], 2 * X)
    results, _ = autotune.tune_kernel(*script, {"cost": [3, 2]}, lang="C", quiet=True)
    assert [result["time"] for result in results] == [3, 2]


def test_options_for_other_backends_are_taken_and_the_log_is_written(tmp_path):
    (tmp_path / "factor.h").write_text("constexpr int kFactor = 2;")
    script = f"""from tests.frontends.kernel_tuner.scripts import DOUBLE, doubling
doubling(
    blocks=[32], log={logging.DEBUG}, compiler="nvcc", platform=1,
    kernel_source=DOUBLE.replace("2", "kFactor"), compiler_options=["-include", "factor.h"],
    strategy="skopt",
    strategy_options={{"learner": "RF", "searchspace_construction_options": {{}}}},
)"""
    root = str(Path(__file__).parents[3])
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {root!r})\n{script}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "guided takes its place" in done.stderr
    (log,) = tmp_path.glob("twice*.log")
    assert "measured {'block_size_x': 32" in log.read_text()


@pytest.mark.parametrize("script", [block_sums("cub/block/block_reduce.cuh"), tensor_cores()])
def test_the_gpus_scripts_compile(script):
    from tests.frontends.kernel_tuner.test_plans import plan

    (name, source, *_), _ = script
    unit = plan(source, {"block_size_x": 64}, name=name, flags=OPTIONS["compiler_options"]).unit
    assert compiler_or_skip("sm_90").compile(unit).image
