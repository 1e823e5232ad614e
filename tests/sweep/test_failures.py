"""Whatever a configuration does, it is recorded with its reason and the sweep goes on."""

import json
import stat
import time
from dataclasses import replace

import numpy as np
import pytest

from autotune import AutotuneError, InPlace, Input, Launch, Output, Scratch, tune
from autotune.frontends.problem import ProblemTunable
from autotune.measure.gpu_executor import GpuExecutor
from autotune.measure.method import Method, Task
from tests.toys import DOUBLE, cover, kinds, outcomes, toy, with_variants


def test_wrong_kernels_fail_and_cannot_win(spec, tmp_path):
    bodies = {
        "sound": "",
        "syntax": "this is not C++;",
        "slightly_off": "if (i == 777) y[i] *= 1.001f;",
        "nan": "if (i == 5) y[i] = (y[i] - y[i]) / (x[i] - x[i]);",
        "infinite": "if (i == 5) y[i] /= x[i] - x[i];",
        "past_the_end": "if (i == 0) y[n] = 1;",
        "before_the_start": "if (i == 0) y[-1] = 1;",
        "guard_to_guard": "if (i == 0) y[n] = x[n];",
        "reads_past_the_end": "y[i] += 0 * x[i + 1];",
        "past_an_input": "if (i == 0) const_cast<float*>(x)[n + 100] = 1;",
        "spoils_an_input": "if (i == 9) const_cast<float*>(x)[i] = 7;",
        "sound_too": ";",
    }
    sweep = tune(with_variants(bodies), device=spec, cache=tmp_path)
    assert kinds(sweep) == {
        "sound": None,
        "syntax": "compile_error",
        "slightly_off": "wrong_answer",
        "nan": "nan",
        "infinite": "wrong_answer",
        "past_the_end": "out_of_bounds",
        "before_the_start": "out_of_bounds",
        "guard_to_guard": "out_of_bounds",
        "reads_past_the_end": "nan",
        "past_an_input": "out_of_bounds",
        "spoils_an_input": "input_modified",
        "sound_too": None,
    }
    assert "y[777]" in outcomes(sweep)["slightly_off"].message
    assert "toy.cu" in outcomes(sweep)["syntax"].message
    assert sweep.best.config["variant"].startswith("sound")
    assert (sweep.measured, sweep.failed) == (12, 10)
    assert len(sweep.results.ranking()) == 2


def test_an_illegal_address_costs_one_configuration(spec, tmp_path):
    bodies = {"first": "", "wild": "((volatile float*)64)[i] = 1;", "b": ";", "c": ";;", "d": ";;;"}
    sweep = tune(
        with_variants(bodies, default={"variant": "wild"}), device=spec, cache=tmp_path, jobs=1
    )
    assert kinds(sweep) == {**dict.fromkeys(bodies), "wild": "illegal_address"}
    assert sweep.best
    assert sweep.default is None
    assert sweep.gain is None


ENDLESS = {
    "cpu": "for (volatile int forever = 1; forever;) {}",
    # It gives up by itself after some seconds, in case its process cannot be killed.
    "cuda": "for (const long long start = clock64(); clock64() - start < 12'000'000'000;) {}",
}


def test_an_endless_kernel_costs_one_configuration(spec, tmp_path):
    problem = with_variants({"endless": ENDLESS[spec], "sound": ""})
    sweep = tune(problem, device=spec, cache=tmp_path, kernel_timeout=2, jobs=1)
    assert kinds(sweep) == {"endless": "timeout", "sound": None}
    assert sweep.best.config == {"variant": "sound"}


def test_the_time_limit_does_not_discard_a_configuration_that_is_already_timed():
    class PastTheLimit:
        """A stopping rule that has enough once the limit has passed."""

        def wanted(self, samples_ms, best_ms):
            time.sleep(max(0, ends - time.monotonic()) if samples_ms else 0)
            return 0 if samples_ms else 3

        was_cut_short = staticmethod(lambda _: False)

    with GpuExecutor("cpu") as executor:
        tunable = ProblemTunable(toy(), toy().case, executor.device)
        executor.load(tunable.workload())
        task = Task({"block": 64}, tunable.plan({"block": 64}), Method())
        executor.compare([task], 1.0)  # so that it is compiled
        executor.submit([replace(task, method=Method(stopping=PastTheLimit()))])
        ends = time.monotonic() + 1.1
        (measurement,) = executor.collect(1.0, 1.0)
    assert (len(measurement.samples_ms), measurement.notes.failure) == (3, None)


def test_the_time_limit_ends_an_endless_kernel_without_blaming_it(tmp_path):
    problem = with_variants({"endless": ENDLESS["cpu"]})
    tune(problem, cache=tmp_path / "compiled ahead", kernel_timeout=0.1)
    with pytest.warns(UserWarning, match=r"cut off \(variant=endless\).* 600 s left"):
        sweep = tune(problem, cache=tmp_path, time_limit=1.5, kernel_timeout=600)
    assert (kinds(sweep), sweep.best) == ({}, None)


def test_faults_that_only_the_emulator_survives_or_sees(tmp_path):
    bodies = {
        "abort": "__builtin_abort();",
        "stack_overflow": "volatile char a[700 << 10]; for (int k = sizeof a; k--;) a[k] = 1;",
        "shared_overrun": "extern __shared__ float none[]; none[3] = 1;",
        "divergent": "if (i % 2) __syncthreads(); else __syncwarp();",
        "race": "__shared__ float s[64]; s[i % 64] = y[i]; __syncwarp();"
        "if (i < 960) y[i] += s[63 - i % 64] - 2 * x[i / 64 * 64 + 63 - i % 64];",
        "sound": "",
    }
    assert kinds(tune(with_variants(bodies), cache=tmp_path)) == {
        "abort": "crash",
        "stack_overflow": "illegal_address",
        "shared_overrun": "out_of_bounds",
        "divergent": "launch_error",
        "race": "wrong_answer",
        "sound": None,
    }


@pytest.fixture
def treacherous_compiler(tmp_path, monkeypatch):
    """g++, except that words in the source make it, or the process that called it, die."""
    script = tmp_path / "cxx"
    script.write_text(
        "#!/bin/sh\n"
        "grep -qs CRASH_ITSELF kernel.cpp && kill -SEGV $$\n"
        "grep -qs CRASH_CALLER kernel.cpp && kill -SEGV $PPID\n"
        "grep -qs DISK_FULL kernel.cpp && echo 'error: No space left on device' && exit 1\n"
        'exec g++ "$@"\n'
    )
    script.chmod(script.stat().st_mode | stat.S_IXUSR)
    monkeypatch.setenv("CXX", str(script))


@pytest.mark.usefixtures("treacherous_compiler")
def test_a_compiler_crash_costs_one_configuration(tmp_path):
    bodies = {"itself": "/* CRASH_ITSELF */", "caller": "/* CRASH_CALLER */", "sound": "/* new */"}
    sweep = tune(with_variants(bodies), cache=tmp_path, jobs=1)
    assert kinds(sweep) == {"itself": "compiler_crash", "caller": "compiler_crash", "sound": None}


@pytest.mark.usefixtures("treacherous_compiler")
def test_a_full_disk_is_not_stored_as_a_compile_error(tmp_path):
    with pytest.raises(AutotuneError, match="no room"):
        tune(with_variants({"sound": "", "unlucky": "/* DISK_FULL */"}), cache=tmp_path, jobs=1)
    (file,) = tmp_path.glob("*.json")
    assert list(json.loads(file.read_text())["cache"]) == ["sound"]


def test_nothing_passes_on_its_predecessors_output_or_scratch(spec, tmp_path):
    source = """
    extern "C" __global__ void twice(const float* x, float* y, float* held, int n, int skip) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i >= n) return;
      if (skip != 1) held[i] = 2 * x[i];
      if (skip != 2 || i < n / 2) y[i] = held[i];
    }"""
    problem = toy(
        source=source,
        parameters={"omit": [0, 1, 2]},
        arguments=lambda case: {"x": Input(1000), "y": Output(1000), "held": Scratch(1000)},
        launches=lambda case, config: cover(
            "twice",
            case,
            64,
            arguments=["x", "y", "held", np.int32(1000), np.int32(config["omit"])],
        ),
    )
    sweep = tune(problem, device=spec, cache=tmp_path)
    assert kinds(sweep) == {0: None, 1: "nan", 2: "wrong_answer"}
    assert "500 values of 'y' were never written" in outcomes(sweep)[2].message


def test_a_kernel_that_works_on_its_first_run_only_gets_no_time(spec, tmp_path):
    """There are more binaries than a worker keeps loaded, so the final sees a fresh counter."""
    source = DOUBLE.replace("if (i < n)", "if (i < n && !atomicAdd(&runs[i], once))")
    problem = toy(source="__device__ int runs[1000];" + source, parameters={"once": range(19)})
    sweep = tune(problem, device=spec, cache=tmp_path)
    assert kinds(sweep) == {0: None, **dict.fromkeys(range(1, 19), "wrong_answer")}
    assert outcomes(sweep)[1].message.startswith("after it was timed")
    assert sweep.best.config == {"once": 0}


def test_a_kernel_that_skips_what_its_scratch_marks_as_done_gets_no_time(spec, tmp_path):
    """The sound ones' scratch ends within a word, and overlaps each other's guard zones."""
    source = DOUBLE.replace("int n)", "int n, unsigned char* done)").replace(
        "if (i < n)",
        "if (i < n + extra) { if (!extra && done[i] == 1) return; done[i] = 1; } if (i < n)",
    )
    scratch = Scratch(lambda config: 1000 + config["extra"], dtype=np.uint8)
    problem = toy(
        source=source,
        parameters={"extra": [3, 0, 13, 22]},
        arguments=lambda case: {**toy().arguments(case), "done": scratch},
    )
    sweep = tune(problem, device=spec, cache=tmp_path)
    assert kinds(sweep) == {0: "wrong_answer", 3: None, 13: None, 22: None}
    assert outcomes(sweep)[0].message.startswith("after it was timed")


def test_scratch_of_less_than_a_word_is_kept_too(spec, tmp_path):
    source = """
    extern "C" __global__ void twice(const float* x, float* y, int n, int* done) {
      if (skips && *done == 1) return;
      for (int i = 0; i < n; ++i) y[i] = 2 * x[i];
      *done = 1;
    }"""
    problem = toy(
        source=source,
        parameters={"skips": [0, 1]},
        arguments=lambda case: {**toy().arguments(case), "done": Scratch(1, dtype=np.int32)},
        launches=lambda case, config: Launch("twice", 1, 1),
    )
    assert kinds(tune(problem, device=spec, cache=tmp_path)) == {0: None, 1: "wrong_answer"}


def test_a_finalist_that_fails_while_the_final_times_it_cannot_win(tmp_path):
    """The search runs it 24 times at most, and the final 35 times."""
    fault = "(flaky && i == 0 && ++runs > 30)"
    source = DOUBLE.replace("y[i] = 2 * x[i];", f"y[i] = 2 * x[i] + {fault};")
    problem = toy(source="__device__ int runs;" + source, parameters={"flaky": [1, 0]})
    sweep = tune(problem, cache=tmp_path)
    assert kinds(sweep) == {0: None, 1: "wrong_answer"}
    assert outcomes(sweep)[1].message.startswith("in the final: after it was timed")
    assert sweep.best.config == {"flaky": 0}


def test_failures_are_reused_unless_a_retry_is_asked_for(tmp_path):
    problem = with_variants({"sound": "", "wrong": "y[i] = 0;"})
    assert tune(problem, cache=tmp_path).measured == 2
    again = tune(problem, cache=tmp_path)
    assert (again.measured, again.reused, again.failed) == (0, 2, 1)
    retried = tune(problem, cache=tmp_path, retry_failed=True)
    assert (retried.measured, retried.reused, retried.failed) == (1, 1, 1)


@pytest.mark.parametrize(
    ("dtype", "ctype"),
    [
        ("f2", "short"),
        ("f8", "long long"),
        ("c8", "long long"),
        ("u1", "char"),
        ("i8", "long long"),
    ],
)
def test_every_type_is_compared_and_masked_values_must_stay(spec, dtype, ctype, tmp_path):
    """The kernel copies bits. `right` is the reference, and `near` the next number after it."""
    source = f"""
    extern "C" __global__ void put(const {ctype}* from, {ctype}* y, int n) {{
      if (threadIdx.x < n) y[threadIdx.x] = from[threadIdx.x];
    }}"""
    right = np.arange(1, 12).astype(dtype)
    near = (right.view(f"u{right.itemsize}") + 1).view(dtype)
    ways = {
        "right": ("right", 9),
        "near": ("near", 9),
        "far": ("far", 9),
        "more": ("right", 10),
        "less": ("right", 8),
    }
    problem = toy(
        source=source,
        size={"n": 11},
        parameters={"way": list(ways)},
        arguments=lambda case: {
            **{name: Input(11, dtype) for name in ("right", "near", "far")},
            "y": Output(11, dtype),
        },
        inputs=lambda case, rng: {"right": right, "near": near, "far": right * 2},
        reference=lambda case, inputs: {"y": np.ma.masked_array(right, np.arange(11) >= 9)},
        launches=lambda case, config: cover(
            "put",
            case,
            32,
            arguments=[ways[config["way"]][0], "y", np.int32(ways[config["way"]][1])],
        ),
    )
    assert kinds(tune(problem, device=spec, cache=tmp_path)) == {
        "right": None,
        "near": None if dtype[0] in "fc" else "wrong_answer",
        "far": "wrong_answer",
        "more": "out_of_bounds",
        "less": "wrong_answer",
    }


def test_an_in_place_update_past_the_end_is_seen(spec, tmp_path):
    problem = toy(
        source="__global__ void twice(double* x, int n) {"
        " if (threadIdx.x < n) x[threadIdx.x] *= 2; }",
        size={"n": 20},
        precisions=["float64"],
        parameters={"count": [20, 21]},
        arguments=lambda case: {"x": InPlace(20)},
        launches=lambda case, config: cover(
            "twice", case, 32, arguments=["x", np.int32(config["count"])]
        ),
        reference=lambda case, inputs: {"x": 2 * inputs["x"]},
    )
    assert kinds(tune(problem, device=spec, cache=tmp_path)) == {20: None, 21: "out_of_bounds"}


@pytest.mark.gpu
def test_a_block_beyond_the_compiled_kernels_limit_is_never_launched(tmp_path):
    source = DOUBLE.replace("void twice", "void __launch_bounds__(64) twice")
    sweep = tune(toy(source=source), device="cuda", cache=tmp_path)
    assert kinds(sweep) == {32: None, 64: None, 128: "does_not_fit"}


def test_a_timeout_is_tried_again_under_a_longer_limit(tmp_path):
    problem = with_variants(
        {"slow": "if (i == 0) for (volatile int k = 0; k < 50'000'000; ++k) {}"}
    )
    assert kinds(tune(problem, cache=tmp_path, kernel_timeout=0.005)) == {"slow": "timeout"}
    assert tune(problem, cache=tmp_path, kernel_timeout=0.005).measured == 0
    assert kinds(tune(problem, cache=tmp_path)) == {"slow": None}


def test_a_huge_fill_value_does_not_loosen_the_default_tolerance(tmp_path):
    problem = with_variants(
        {"sound": "", "wrong": "if (i) y[i] = -777;"},
        inputs=lambda case, rng: {"x": np.r_[1e20, np.ones(999)]},
    )
    assert kinds(tune(problem, cache=tmp_path)) == {"sound": None, "wrong": "wrong_answer"}
