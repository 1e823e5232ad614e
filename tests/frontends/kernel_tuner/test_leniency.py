"""Calls that Kernel Tuner takes, and some that it should."""

import numpy as np
import pytest
from kernel_tuner.observers import BenchmarkObserver

import autotune
from autotune import AutotuneError
from autotune.search.options import STRATEGIES
from tests.fakes import FakeExecutor
from tests.frontends.kernel_tuner.scripts import N, X, doubling


@pytest.fixture
def no_device(monkeypatch):
    executor = "autotune.frontends.kernel_tuner.tune_kernel.GpuExecutor"
    monkeypatch.setattr(executor, lambda _: FakeExecutor(lambda config: config["block_size_x"]))


@pytest.mark.parametrize("text", ["", "\n"])
def test_an_empty_cache_file_is_a_new_one(no_device, tmp_path, text):
    (file := tmp_path / "cache.json").write_text(text)
    assert len(doubling(cache=file)[0]) == len(autotune.load(file)) == 3


@pytest.mark.parametrize(("budget", "count"), [(2, 2), (1e30, 9)])
def test_brute_force_takes_a_budget(no_device, budget, count):
    options = {"strategy": "brute_force", "strategy_options": {"max_fevals": budget}}
    assert len(doubling(blocks=range(32, 41), **options)[0]) == count


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("size", [1, 2, 6])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_takes_a_tiny_space(no_device, strategy, size):
    options = {"strategy": strategy, "strategy_options": {"max_fevals": 50}, "seed": 0}
    results, env = doubling(blocks=range(32, 32 + size), **options)
    assert env["best_config"]["time"] == min(result["time"] for result in results)


def test_a_block_of_no_threads_is_left_out(no_device):
    assert [r["block_size_x"] for r in doubling(blocks=range(0, 96, 32))[0]] == [32, 64]


def test_atol_may_be_none_or_one_for_each_value():
    answer, atol = 2 * X, np.zeros(N)
    assert len(doubling(blocks=[32], atol=None)[0]) == 1
    answer[5], atol[5] = answer[5] + 1, 2
    assert len(doubling(blocks=[32], answer=[answer, None], atol=atol)[0]) == 1
    with pytest.raises(AutotuneError, match=r"1 values of .* are wrong; at \[5\]"):
        doubling(blocks=[32], answer=[answer, None], atol=atol[::-1])
    with pytest.raises(AutotuneError, match="atol has 7 values"):
        doubling(blocks=[32], atol=atol[:7])


@pytest.mark.parametrize("atol", [np.inf, np.full(N, np.inf), np.nan, -1])
def test_an_atol_that_decides_nothing_is_refused(atol):
    with pytest.raises(AutotuneError, match="atol must be a finite number"):
        doubling(blocks=[32], atol=atol)


@pytest.mark.hip
def test_an_observer_reads_the_registers_from_the_function(monkeypatch):
    class Registers(BenchmarkObserver):
        def get_results(self):
            return {"counts": (self.dev.func.num_regs, self.dev.func.attributes["num_regs"])}

    monkeypatch.setenv("AUTOTUNE_DEVICE", "hip")
    ((one, other),) = (
        result["counts"] for result in doubling(blocks=[64], observers=[Registers()])[0]
    )
    assert one == other > 0
