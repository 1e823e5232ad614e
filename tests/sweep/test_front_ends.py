"""The engine takes any tunable, and spaces of any size."""

import time

import numpy as np
import pytest

from autotune import AutotuneError, Case, Output, tune, tune_kernel
from autotune.problem.launch import ResolvedLaunch
from autotune.problem.plan import Plan
from autotune.problem.source import snapshot
from autotune.problem.space import Space
from autotune.problem.tunable import Identity
from autotune.problem.workload import Buffer, Workload
from autotune.results.merge import merge
from autotune.sweep.models import sweep_models
from autotune.sweep.options import TuneOptions
from tests import fakes
from tests.toys import DOUBLE, toy

HUGE = {"block": [32, 64], **{f"p{i}": range(10) for i in range(12)}}
pytestmark = pytest.mark.filterwarnings("ignore:The parameter p")


class Captured:
    """A front end that is no Problem: a kernel and its arrays, with no reference."""

    def __init__(self, device, folder):
        self.space = Space({"block": [32, 64, 100]})
        self._source = snapshot(DOUBLE, "captured.cu", folder)
        self._case = Case(size={}, precision="float32", layout=None, files={}, limits=device.limits)

    def plan(self, config):
        shape = (640 // config["block"], 1, 1), (config["block"], 1, 1)
        launch = ResolvedLaunch("twice", *shape, ("x", "y", np.int32(640)))
        return Plan(self._source.unit({}, ["twice"]), (launch,), {})

    def workload(self):
        x = np.linspace(1, 2, 640, dtype="f")
        buffers = [Buffer("x", x), Buffer("y", expected=np.zeros_like(x))]
        return Workload(buffers, unanswered={"y": Output(640)})

    def identity(self, default):
        digest = self._source.digest
        return Identity(
            name="captured", case=self._case, source=digest, flags=(), default_source=digest
        )


@pytest.mark.parametrize("device", ["cpu", "cpu,cpu"])
def test_a_new_front_end_gets_checks_a_final_and_resuming(device, tmp_path):
    options = TuneOptions(cache=tmp_path, device=device)
    first, again = (sweep_models(lambda gpu: Captured(gpu, tmp_path), options) for _ in range(2))
    assert [failure.kind for failure in first.failures] == ["wrong_answer"]
    assert (first.measured, again.measured, again.reused, again.best) == (3, 0, 3, first.best)


@pytest.fixture
def huge(monkeypatch):
    fakes.install(monkeypatch, lambda gpu, config: 1 + sum(config.values()) / 100)
    return toy(parameters=HUGE, restrictions=["p0 + p1 < 15"])


@pytest.mark.parametrize("strategy", [None, "brute_force", "pso"])
def test_a_huge_space_is_searched_on_a_budget_and_resumed(huge, strategy, tmp_path):
    first, again = (tune(huge, budget=14, strategy=strategy, cache=tmp_path) for _ in range(2))
    assert (first.measured, again.measured, again.reused) == (14, 0, 14)
    assert first.space_size == pytest.approx(1.8e12, rel=0.1)
    assert first.results.provenance.space_size_estimated


def test_a_huge_space_takes_a_time_limit_a_prior_and_shards(huge, tmp_path):
    timed = tune(huge, time_limit=0.5, cache=tmp_path / "timed")
    guided = tune(huge, budget=20, prior=timed.cache, cache=tmp_path / "guided")
    assert 0 < guided.best.time_ms <= timed.best.time_ms
    for number in (1, 2):
        tune(huge, budget=5, shard=f"{number}/2", cache=tmp_path / "shards")
    assert merge([tmp_path / "shards"], tmp_path / "merged").configurations == 10


def test_all_of_a_huge_space_is_refused_before_any_data_is_made(huge, tmp_path):
    with pytest.raises(AutotuneError, match=r"too large to list(?s:.*)budget or a time limit"):
        tune(toy(parameters=HUGE, inputs=lambda *_: time.sleep(600)), cache=tmp_path)
    with pytest.raises(AutotuneError, match="too large to list"):
        tune_kernel("twice", DOUBLE, 64, [np.zeros(64, "f")] * 2 + [np.int32(64)], HUGE)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("strategy", [None, "random_sample", "genetic_algorithm"])
def test_a_script_searches_a_huge_space(strategy):
    arguments = [np.ones(64, "f"), np.zeros(64, "f"), np.int32(64)]
    options = {"strategy": strategy, "strategy_options": {"max_fevals": 5}, "quiet": True}
    results, env = tune_kernel(
        "twice", DOUBLE, 1, arguments, HUGE, restrictions=["p3 > 7"], **options
    )
    assert [result["p3"] > 7 for result in results] == [True] * 5
    assert env["best_config"] in results
