"""A script's winner is checked after its timing, and is no lucky sample."""

import json
from collections import Counter

import numpy as np
import pytest

import autotune
from tests.fakes import FakeExecutor
from tests.frontends.kernel_tuner.scripts import doubling

WORK_QUEUE = """__device__ unsigned next_item;
__global__ void twice(float* y, const float* x, int n) {
  const unsigned step = queued ? 0 : blockDim.x;
  for (unsigned i = queued ? atomicAdd(&next_item, 1u) : threadIdx.x; i < n;
       i = queued ? atomicAdd(&next_item, 1u) : i + step) y[i] = 2 * x[i];
}"""


@pytest.mark.parametrize("verify", [None, lambda want, got: np.array_equal(want[0], got[0])])
def test_a_kernel_that_is_right_on_its_first_run_only_fails(spec, monkeypatch, verify):
    monkeypatch.setenv("AUTOTUNE_DEVICE", spec)
    x = np.linspace(1, 2, 4096, dtype="f")
    with pytest.warns(UserWarning, match="after it was timed"):
        results, env = autotune.tune_kernel(
            *("twice", WORK_QUEUE, 64, [np.zeros_like(x), x, np.int32(x.size)]),
            {"block_size_x": [64], "queued": [1, 0]},
            answer=[2 * x, None, None],
            verify=verify,
            quiet=True,
        )
    assert ["__error__" in result for result in results] == [True, False]
    assert env["best_config"] is results[1]


@pytest.fixture
def timings(monkeypatch):
    """A block of n threads takes 1 + n / 1000 ms, but 70 and 300 are lucky the first time."""
    counts = Counter()

    def time_of(config):
        counts[size := config["block_size_x"]] += 1
        return {70: 0.9, 300: 0.5}.get(size * (counts[size] == 1), 1 + size / 1000)

    monkeypatch.setattr(
        "autotune.frontends.kernel_tuner.tune_kernel.GpuExecutor", lambda _: FakeExecutor(time_of)
    )
    return counts


def test_lucky_samples_do_not_win_and_the_winner_is_the_best_of_the_results(timings, tmp_path):
    options = {"blocks": [300, 70, 64, 96, 900], "iterations": 5, "cache": tmp_path / "c.json"}
    results, env = doubling(
        metrics={"rate": "1 / time"}, objective="rate", objective_higher_is_better=True, **options
    )
    best = env["best_config"]
    assert (best["block_size_x"], best["times"], best["rate"]) == (64, [1.064] * 5, 1 / 1.064)
    assert best is min(results, key=lambda result: result["time"])
    assert timings[900] == 1 < timings[64]
    stored = json.loads(options["cache"].read_text())["cache"]
    assert [stored[str(r["block_size_x"])]["time"] for r in results] == [r["time"] for r in results]

    before = options["cache"].read_bytes()
    assert doubling(**options)[1]["best_config"]["times"] == best["times"]
    assert options["cache"].read_bytes() == before


def test_a_pareto_front_has_second_measurements_alone(timings):
    _, env = doubling(
        blocks=[300, 70, 64],
        metrics={"size": "block_size_x"},
        objectives={"time": False, "size": True},
    )
    front = {result["block_size_x"]: result["time"] for result in env["best_config"]}
    assert front == pytest.approx({64: 1.064, 70: 1.07, 300: 1.3})
