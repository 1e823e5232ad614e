"""Workers are kept between calls, and large arrays reach them in pieces."""

import gc
import os
import weakref

import numpy as np
import psutil
import pytest

import autotune
from autotune import InPlace, Input, Launch, Output, process, tune
from autotune.measure.lending import WINDOW_BYTES
from tests.toys import kinds, toy, with_variants


def workers():
    children = psutil.Process().children()
    return {child.pid for child in children if "autotune.measure.worker_main" in child.cmdline()}


@pytest.fixture(autouse=True)
def _no_worker_yet():
    process.close_parked()


def test_the_next_call_gets_the_same_worker_and_no_array_is_held(spec, tmp_path):
    x = np.random.default_rng(0).uniform(1, 2, WINDOW_BYTES // 2).astype("f")
    source = f"__global__ void last(float* x, float* y) {{ *y = x[{x.size - 1}]; }}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOTUNE_DEVICE", spec)
        _, y = autotune.run_kernel("last", source, 1, [x, np.zeros(1, "f")], {}, quiet=True)
        assert y == x[-1]
        (first,), held = workers(), weakref.ref(x)
        del x
        gc.collect()
        assert held() is None
        assert tune(toy(), cache=tmp_path).best
    assert workers() == {first}


def test_no_worker_is_kept_after_a_stray_write_or_for_another_environment(tmp_path, monkeypatch):
    tune(with_variants({"sound": "", "stray": "y[n] = 1;"}), cache=tmp_path)
    assert not workers()
    tune(toy(), cache=tmp_path)
    first = workers()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    tune(toy(), cache=tmp_path)
    assert len(workers() - first) == 1


def test_an_idle_or_killed_worker_is_replaced(tmp_path, monkeypatch):
    tune(toy(), cache=tmp_path)
    os.kill(killed := workers().pop(), 9)
    psutil.Process(killed).wait()
    monkeypatch.setattr(process, "IDLE_S", 0.1)
    assert tune(toy(), size={"n": 99}, cache=tmp_path).measured == 3
    assert not psutil.wait_procs([*map(psutil.Process, workers())], timeout=60)[1]


def test_large_arrays_are_checked_masked_and_repaired_to_their_ends(spec, tmp_path):
    n = WINDOW_BYTES // 4 + 1001
    bodies = {
        "sound": "",
        "spoils_the_input": "x[n - 1] = 0;",
        "wrong_at_the_end": "y[n - 2] = 0;",
        "writes_the_masked": "y[n - 1] = 0;",
        "sound_after_the_repair": ";",
    }
    source = """extern "C" __global__ void twice(float* x, float* y, float* z, int n) {{
      for (int i = threadIdx.x; i < n - 1; i += blockDim.x) y[i] = 2 * x[i], z[i] += 1;
      __syncthreads();
      if (!threadIdx.x) {{ {} }}
    }}"""
    last = np.arange(n) == n - 1
    problem = toy(
        source=lambda case, config: source.format(bodies[config["variant"]]),
        parameters={"variant": list(bodies)},
        arguments={"x": Input(n), "y": Output(n), "z": InPlace(n), "n": np.int32(n)},
        launches=Launch("twice", 1, 1 if spec == "cpu" else 1024),
        reference=lambda case, given: {
            "y": np.ma.masked_array(2 * given["x"], last),
            "z": given["z"] + ~last,
        },
    )
    sweep = tune(problem, device=spec, cache=tmp_path, jobs=1)
    failed = ["input_modified", "wrong_answer", "out_of_bounds"]
    assert kinds(sweep) == dict(zip(bodies, [None, *failed, None], strict=True))
    assert any(f"y[{n - 2}] = 0.0, not " in failure.message for failure in sweep.failures)
