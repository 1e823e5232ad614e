"""A script's winner is checked after its timing, and is no lucky sample."""

import json
import random
from collections import Counter
from operator import itemgetter

import kernel_tuner
import numpy as np
import pytest

import autotune
from tests.fakes import FakeExecutor
from tests.frontends.kernel_tuner import stock
from tests.frontends.kernel_tuner.scripts import DOUBLE, X, doubling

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


def test_lucky_samples_give_way_to_the_final_in_the_results_and_the_cache(timings, tmp_path):
    results, env = doubling(
        blocks=[300, 70, 64, *range(900, 910)],
        metrics={"rate": "1 / time"},
        objective="rate",
        objective_higher_is_better=True,
        cache=tmp_path / "c.json",
    )
    assert env["best_config"] is results[2]
    assert [result["time"] for result in results[:3]] == pytest.approx([1.3, 1.07, 1.064])
    second = {result["block_size_x"]: result["time"] for result in env["autotune"]["final"]}
    assert (len(second), second[300], timings[909]) == (8, pytest.approx(1.3), 1)
    stored = json.loads((tmp_path / "c.json").read_text())["cache"]
    assert [entry["time"] for entry in stored.values()] == [result["time"] for result in results]


def test_the_final_decides_a_pareto_front(timings):
    _, env = doubling(
        blocks=[300, 70, 64],
        metrics={"odd": "block_size_x == 70"},
        objectives={"time": False, "odd": True},
    )
    assert {result["block_size_x"] for result in env["best_config"]} == {64, 70}
    assert [result["time"] for result in env["best_config"]] == pytest.approx([1.07, 1.064])


@pytest.mark.parametrize("iterations", [1, 7, 40])
@pytest.mark.parametrize("slowdown", [0.5, 1, 3])
def test_the_least_result_is_the_finals_winner(monkeypatch, tmp_path, iterations, slowdown):
    """Thirty configurations are within noise of each other, and the clocks change for the final."""
    noise, counts = random.Random(iterations), Counter()

    def time_of(config):
        counts[size := config["block_size_x"]] += 1
        return noise.uniform(1, 1.2) * (1 if counts[size] == 1 else slowdown)

    monkeypatch.setattr(
        "autotune.frontends.kernel_tuner.tune_kernel.GpuExecutor", lambda _: FakeExecutor(time_of)
    )
    options = {"iterations": iterations, "cache": tmp_path / "c.json", "seed": 0}
    options |= {"strategy": "genetic_algorithm", "strategy_options": {"max_fevals": 30}}
    results, env = doubling(blocks=range(32, 132), **options)
    least, winner = (min(r, key=itemgetter("time")) for r in (results, env["autotune"]["final"]))
    assert env["best_config"] is least
    assert least["block_size_x"] == winner["block_size_x"]
    assert least["time"] == pytest.approx(winner["time"] * env["autotune"]["final_scale"])
    assert slowdown > 0.5 or env["autotune"]["final_scale"] == 1
    for result in results:
        assert len(result["times"]) == iterations
        assert result["time"] == pytest.approx(np.mean(result["times"]))
    stored = autotune.load(options["cache"])
    assert stored.time_ms[stored.ranking()[0]] == least["time"]
    again, _ = doubling(blocks=range(32, 132), **options)
    assert [r["times"] for r in again] == [r["times"] for r in results]
    assert len(counts) == len(results)


@pytest.mark.parametrize("first_tuner", [autotune.tune_kernel, stock.tune_kernel])
@pytest.mark.parametrize("objectives", [{"time": False}, {"time": False, "size": True}])
def test_a_complete_cache_keeps_its_winners(monkeypatch, tmp_path, first_tuner, objectives):
    noise, file = random.Random(0), tmp_path / "c.json"
    monkeypatch.setattr(
        "autotune.frontends.kernel_tuner.tune_kernel.GpuExecutor",
        lambda _: FakeExecutor(lambda _: noise.uniform(1, 2)),
    )
    options = {"metrics": {"size": "block_size_x"}, "objectives": objectives, "cache": str(file)}

    def winners():
        env = doubling(blocks=range(32, 44), **options)[1]
        best = env["best_config"] if len(objectives) > 1 else [env["best_config"]]
        return [[(r["size"], r["time"]) for r in each] for each in (best, env["autotune"]["final"])]

    doubling(first_tuner, range(32, 44), **options)
    entries = json.loads(file.read_text())["cache"]
    first, written = winners(), file.read_bytes()
    assert [winners() for _ in range(4)] == [first] * 4
    assert (file.read_bytes(), json.loads(written)["cache"]) == (written, entries)
    assert len(kernel_tuner.tune_cache(str(file), objective="time", quiet=True)[0]) == 12
    assert len(doubling(stock.tune_kernel, range(32, 45), **options)[0]) == 13
    assert winners() == first


def test_a_kept_winner_is_checked_and_timed_for_the_code_as_it_is(tmp_path):
    file = str(tmp_path / "c.json")
    doubling(stock.tune_kernel, cache=file)
    first = doubling(cache=file)[1]["best_config"]
    assert doubling(cache=file)[1]["best_config"]["times"] == first["times"]
    with pytest.raises(autotune.AutotuneError, match="3 of 3 configurations failed"):
        doubling(cache=file, answer=[3 * X, None])
    _, env = doubling(cache=file, kernel_source=DOUBLE.replace("*= 2", "+= x[i]"))
    assert first["times"] not in [result["times"] for result in env["autotune"]["final"]]
