import inspect
import subprocess
import sys
from functools import partial
from pathlib import Path

import kernel_tuner
import numpy as np
import pytest
from kernel_tuner.accuracy import Tunable

import autotune
from autotune import AutotuneError
from benchmarks import drop_in
from tests.frontends.kernel_tuner import stock
from tests.frontends.kernel_tuner.scripts import DOUBLE, N, X, doubling, errors
from tests.toolchains import compiler_or_skip

# What it does depends on the size of its block, so one binary serves every case.
MOODY = """__global__ void twice(float* out, const float* x, float* scratch, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, mood = blockDim.x;
  if (i >= n || (mood == 33 && i >= n / 2)) return;
  if (mood != 34) scratch[i] = x[i];
  out[i] += 2 * scratch[i];
  if (mood == 35) out[n] = 1;
  if (mood == 36) *(volatile float*)8 = 1;
}"""


@pytest.mark.parametrize("name", ["tune_kernel", "run_kernel"])
def test_the_signature_is_kernel_tuners(name):
    ours, theirs = (
        [
            (p.name, p.default, p.kind)
            for p in inspect.signature(getattr(m, name)).parameters.values()
        ]
        for m in (autotune, kernel_tuner)
    )
    assert ours == theirs


def test_doubling_in_place_verifies_everywhere_and_returns_what_stock_does(spec, monkeypatch):
    monkeypatch.setenv("AUTOTUNE_DEVICE", spec)
    options = {"blocks": (32, 100, 2048), "iterations": 3, "metrics": {"a": "2*time", "b": "a/2"}}
    x = X.copy()
    results, env = doubling(arguments=[x, np.int32(N)], **options)
    theirs, their_env = doubling(stock.tune_kernel, blocks=(32,), metrics=options["metrics"])
    assert [r["block_size_x"] for r in results] == [32, 100]
    assert np.array_equal(x, X)
    assert their_env.keys() <= env.keys()
    winner = min(env["autotune"]["final"], key=lambda result: result["time"])
    assert [env["best_config"]] == [
        r for r in results if r["block_size_x"] == winner["block_size_x"]
    ]
    for result in results:
        assert list(result) == list(theirs[0])
        assert len(result["times"]) == 3
        assert result["b"] == result["time"] == pytest.approx(np.mean(result["times"]))


@pytest.mark.parametrize("on_the_host", [False, True])
def test_nothing_passes_on_what_its_predecessor_left(on_the_host):
    zeros = np.zeros(N, np.float32)
    with pytest.warns(UserWarning, match="4 of 7 configurations failed: 2 wrong_answer"):
        results, env = doubling(
            blocks=(32, 33, 64, 34, 35, 36, 128),
            kernel_source=MOODY,
            arguments=[zeros, X, zeros, np.int32(N)],
            answer=[2 * X, None, None, None],
            verify=(lambda want, got: np.array_equal(want[0], got[0])) if on_the_host else None,
        )
    kinds = {f["config"]["block_size_x"]: f["kind"] for f in env["autotune"]["failures"]}
    assert kinds == {
        33: "wrong_answer",
        34: "wrong_answer",
        35: "out_of_bounds",
        36: "illegal_address",
    }
    assert errors(results) == dict.fromkeys(kinds, "RuntimeFailedConfig")
    assert not zeros.any()


def test_a_script_with_nothing_valid_ends_with_the_cause():
    with pytest.raises(RuntimeError, match=r"300 values of arguments\[0\] are wrong; at \[0\]"):
        doubling(answer=[3 * X, None])


@pytest.mark.parametrize("name", drop_in.NAMES)
def test_an_example_has_the_valid_set_of_stock(name):
    arguments, options = drop_in.call_of(name, small=True)
    few = {key: values[1:] or values for key, values in arguments[4].items()}
    if name == "in_place":
        few = {"threads": [512, 2048], "items": [1]}
    ours, theirs = (
        tuner(*arguments[:4], few, **options, quiet=True)[0]
        for tuner in (autotune.tune_kernel, stock.tune_kernel)
    )
    outcomes = [
        [(*map(r.get, few), str(r.get("__error__"))) for r in results] for results in (ours, theirs)
    ]
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][0][-1] == "None"


@pytest.mark.parametrize(
    "device",
    [pytest.param(d, marks=getattr(pytest.mark, m)) for d, m in [("cuda", "gpu"), ("hip", "hip")]],
)
def test_constant_memory_on_a_gpu(device, monkeypatch):
    monkeypatch.setenv("AUTOTUNE_DEVICE", device)
    source = "#include <hip/hip_runtime.h>\n__constant__ float by[2];" + DOUBLE.replace(
        "2", "by[1]"
    )
    tune = partial(doubling, kernel_source=source, lang="HIP")
    assert not errors(tune(cmem_args={"by": np.float32([0, 2])})[0])


def test_a_constant_that_is_too_large_is_not_copied():
    source = "__constant__ float by;" + DOUBLE.replace("2", "by")
    with pytest.raises(AutotuneError, match="by has 4 bytes, but is given 8"):
        doubling(kernel_source=source, cmem_args={"by": np.float64(2)})


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_variables_are_found_in_namespaces(target):
    from autotune.problem.source import snapshot

    source = snapshot("namespace n { __constant__ int v; }\n" + DOUBLE, "k.cu", Path())
    binary = compiler_or_skip(target).compile(source.unit({}, ["twice"], variables=["n::v"]))
    assert binary.variables == {"n::v": "_ZN1n1vE"}


def test_run_kernel_gives_what_stock_does():
    source = """__global__ void mark(int* a, int start) {
      a[blockIdx.x * block_size_x + threadIdx.x] += start + 100 * grid_size_x + threadIdx.x;
    }"""
    by_columns = np.asfortranarray(np.arange(24, dtype=np.int32).reshape(4, 6))
    script = ("mark", source, 24, [by_columns, np.int32(7)], {"block_size_x": 8})
    ours, theirs = (tuner.run_kernel(*script, quiet=True) for tuner in (autotune, stock))
    assert np.array_equal(ours[0], theirs[0])
    assert (ours[0][1, 0], ours[1], by_columns[1, 0]) == (6 + 7 + 300 + 1, 7, 6)


def test_a_script_needs_no_main_guard_and_no_file():
    script = """
print("started")
from kernel_tuner.observers import BenchmarkObserver
from tests.frontends.kernel_tuner.scripts import doubling
class Lucky(BenchmarkObserver):
    def get_results(self): return {"luck": 7}
limit = 64
print(doubling(restrictions=lambda p: p["block_size_x"] > limit, observers=[Lucky()])[0][0]["luck"])
"""
    printed = subprocess.check_output(
        [sys.executable, "-"], input=script, text=True, cwd=Path(__file__).parents[3]
    )
    assert printed.split() == ["started", "7"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"texmem_args": {"t": X}}, "texmem_args is not supported"),
        ({"kernel_source": "absent.cu"}, "Cannot read absent.cu"),
        ({"kernel_source": [DOUBLE, "absent.h"]}, "'absent.h' in kernel_source"),
        ({"tune_params": {"nvml_gr_clock": [900]}}, "nvml_gr_clock is not supported"),
        ({"tune_params": {"time": [1]}}, "'time' cannot name"),
        ({"tune_params": {"a": [[1]]}}, "A value of a"),
        ({"strategy": "psO"}, "Did you mean 'pso'"),
        ({"strategy": "pso", "strategy_options": {"size": 1}}, "option of pso: 'size'"),
        ({"strategy_options": {"max_fevals": 0}}, "max_fevals must"),
        ({"smem_args": {"banks": 8}}, "smem_args: 'banks'"),
        ({"cmem_args": {"a; b": X}}, "not the name of a variable"),
        ({"arguments": [X, N]}, r"arguments\[1\] is of type int"),
        ({"answer": [X]}, "list of 2 entries"),
        ({"objective": "luck"}, "objective_higher_is_better"),
        ({"restrictions": ["__import__('os')"]}, "not allowed"),
        ({"restrictions": ["block_size_x < 0"]}, "'block_size_x < 0'"),
        ({"parallel": "all"}, "parallel must be"),
        ({"arguments": [Tunable("block_size_x", {32: X}), np.int32(N)]}, r"arguments\[0\]: '64'"),
        ({"iterations": 0}, "iterations"),
        ({"device": "cpu"}, "AUTOTUNE_DEVICE"),
        ({"simulation_mode": True}, "needs a cache"),
    ],
)
def test_a_refusal_names_its_cause(options, words):
    with pytest.raises(AutotuneError, match=words):
        doubling(**options)
