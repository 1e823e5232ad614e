"""Launches, shapes and scalars written as formulas."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import autotune
from autotune import AutotuneError, Form, InPlace, Input, Launch, Scalar, Scratch, Signature
from autotune.deploy.launch.arrays import View
from autotune.deploy.launch.binding import resolve
from tests.deploy.programs import Launcher

ROOT = Path(__file__).parents[2]
SAXPY = autotune.load_problem(ROOT / "examples/saxpy.py")
RELEASED_SAXPY = ROOT / "tests/release/examples/saxpy.py"

# It is right only if `span`, which differs between configurations, arrives as it should.
STRIDED = """
#include "portable.cuh"
extern "C" __global__ void twice(REAL* y, REAL* kept, int span, int n) {
  const int first = blockIdx.x * blockDim.x + threadIdx.x;
  for (int i = first; i < n; i += span) {
    kept[first] = y[i];
    y[i] += kept[first];
  }
}
"""
BLOCKS = "ceil(n / (3 * threads))"
TWICE = autotune.Problem(
    name="twice",
    source=STRIDED,
    size={"n": 1000},
    parameters={"threads": [32, 64]},
    defines=lambda case, config: {"REAL": case.ctype},
    arguments={
        "y": InPlace("n"),
        "kept": Scratch(f"{BLOCKS} * threads"),
        "span": Scalar(f"{BLOCKS} * threads", np.int32),
        "n": Scalar("n", np.int32),
    },
    launches=[Launch("twice", BLOCKS, "threads")],
    reference=lambda case, inputs: {"y": 2 * inputs["y"]},
    signature=lambda call: Signature({"n": call.shapes["y"][0]}, {"y": Form(call.shapes["y"])}),
)


def command(*words):
    arguments = [sys.executable, "-m", "autotune", *map(str, words)]
    return subprocess.check_output(arguments, cwd=ROOT, text=True)


def test_the_releases_example_runs_unchanged(tmp_path):
    answer = json.loads(command("tune", RELEASED_SAXPY, "--cache", tmp_path, "--json"))
    assert (answer["measured"], answer["failed"]) == (11, 0)


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("order", [1, -1], ids=["formulas first", "functions first"])
def test_formulas_and_functions_resume_each_others_sweeps(tmp_path, precision, order):
    first, second = (
        autotune.tune(problem, size={"n": 1025}, precision=precision, cache=tmp_path)
        for problem in [SAXPY, RELEASED_SAXPY][::order]
    )
    assert (first.measured, first.results.failures) == (11, {})
    assert (second.measured, second.reused, second.cache) == (0, 11, first.cache)


def test_a_changed_formula_is_measured_again(tmp_path):
    autotune.tune(TWICE, cache=tmp_path)
    launch = Launch("twice", BLOCKS, "threads", shared_bytes="itemsize if threads == 64 else 0")
    with pytest.warns(UserWarning, match="not reused"):
        sweep = autotune.tune(replace(TWICE, launches=lambda case, config: launch), cache=tmp_path)
    assert (sweep.measured, sweep.reused) == (2, 0)


def test_a_scalar_may_depend_on_the_configuration(tmp_path):
    sweep = autotune.tune(TWICE, cache=tmp_path)
    assert (sweep.measured, sweep.results.failures) == (2, {})
    frozen = replace(TWICE, arguments={**TWICE.arguments, "span": np.int32(11 * 32)})
    assert len(autotune.tune(frozen, cache=tmp_path / "frozen").results.failures) == 1


@pytest.mark.parametrize("threads", [32, 64])
def test_a_call_at_sizes_that_were_not_tuned(threads):
    twice = autotune.kernel(TWICE, config={"threads": threads})
    for n in (1, 97, 2001):
        np.testing.assert_array_equal(twice(y=np.arange(float(n)))["y"], 2 * np.arange(n))


def test_an_export_at_a_size_that_was_not_tuned(tmp_path, monkeypatch):
    monkeypatch.setenv("FAKE_NAME", "Tesla T4")
    monkeypatch.setenv("FAKE_ARCH", "sm_75")
    problem, folder = tmp_path / "twice.py", tmp_path / "export"
    problem.write_text(f"from {__name__} import TWICE as problem\n")
    request = ["--problem", problem, "--device", "sm_75", "--size", "n=777"]
    command("export", "--format", "c", "--output", folder, *request, "--precision", "float64")
    launcher = Launcher(folder, "twice")
    assert launcher.prepare("float64", None, {"n": 777}) == 0
    y, kept = np.arange(777.0), np.zeros(9 * 32)
    assert (launcher.call.bytes.y, launcher.call.bytes.kept) == (y.nbytes, kept.nbytes)
    launcher.call.arrays.y, launcher.call.arrays.kept = y.ctypes.data, kept.ctypes.data
    assert launcher.launch() == 0
    np.testing.assert_array_equal(y, 2 * np.arange(777))


BY_PITCH = autotune.Problem(
    name="by_pitch",
    source='extern "C" __global__ void count(double* y, long long pitch) { y[0] = gridDim.x; }',
    size={"n": 8},
    parameters={"threads": [4]},
    arguments={"y": InPlace((2, "n")), "pitch": Scalar("n", np.int64, dense="n")},
    launches=Launch("count", "ceil(pitch / threads)", "threads"),
    signature=lambda call: Signature(
        {"n": call.shapes["y"][1]}, {"y": Form(call.shapes["y"], ("pitch", 1))}
    ),
)


def test_a_grid_has_the_stride_that_a_caller_gives(tmp_path, monkeypatch):
    views = {"y": View(0, (2, 8), (21 * 8, 8), np.dtype("f8"), True, False)}
    binding = resolve(BY_PITCH, views, {}, BY_PITCH.case(), lambda _: ({"threads": 4}, None))
    assert binding.launches[0].grid == (6, 1, 1)

    monkeypatch.setenv("FAKE_NAME", "Tesla T4")
    monkeypatch.setenv("FAKE_ARCH", "sm_75")
    (problem := tmp_path / "p.py").write_text(f"from {__name__} import BY_PITCH as problem\n")
    request = ["--problem", problem, "--device", "sm_75", "--precision", "float64"]
    command("export", "--format", "c", "--output", tmp_path / "export", *request)
    launcher, y = Launcher(tmp_path / "export", "by_pitch"), np.zeros(42)
    assert launcher.prepare("float64", None, {"n": 8}) == 0
    launcher.call.arrays.y, launcher.call.integers.pitch = y.ctypes.data, 21
    assert (launcher.launch(), y[0]) == (0, 6)


def test_a_case_evaluates_a_formula():
    assert SAXPY.case(size={"n": 9}, precision="float32").evaluate("ceil(n / itemsize)") == 3


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("ceil(n / thread)", "(?s)Unknown name 'thread'.*Did you mean 'threads'"),
        ("n / threads", "'n / threads' fails at n=1000.*threads=32: 31.25 is not a whole number"),
        ("n // (threads - 32)", "threads=32: .*division.* by zero"),
        ("precision", "'float64' is not a whole number"),
        ("n // 2000", "The grid of twice is 0"),
        ("ceil(n /", "not an expression"),
    ],
)
def test_a_mistake_in_a_launch_is_named(tmp_path, grid, message):
    with pytest.raises(AutotuneError, match=message):
        autotune.tune(replace(TWICE, launches=Launch("twice", grid, "threads")), cache=tmp_path)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (Scalar("m", np.int32), "Unknown name 'm'"),
        (Scalar("1 / 2", np.int32), "fails: 0.5 is not a whole number"),
        (Scalar("n ** 4", np.int32), "'extra'.* is 1000000000000, which int32 cannot hold"),
        (Scalar("-threads", np.uint32), "'extra'.* is -32, which uint32 cannot hold"),
        (Scalar("n * 1e38", np.float32), "'extra'.* which float32 cannot hold"),
        (Scalar("n", bool), "'extra'.* which bool cannot hold"),
        (Scalar("n", "i2,i2"), "'extra' is a formula, which gives a number"),
        (Input(("n", "threads")), "The shape of 'extra' uses the parameter 'threads'"),
        (Input("n - 2000"), "The shape of 'extra' is -1000"),
        (Scratch("threads / 5"), "6.4 is not a whole number"),
    ],
)
def test_a_mistake_in_an_argument_is_named(tmp_path, argument, message):
    problem = replace(TWICE, arguments={**TWICE.arguments, "extra": argument})
    with pytest.raises(AutotuneError, match=message):
        autotune.tune(problem, cache=tmp_path)
