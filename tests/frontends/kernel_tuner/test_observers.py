import threading
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from kernel_tuner.observers import BenchmarkObserver, OutputObserver, PrologueObserver
from kernel_tuner.observers.nvml import NVMLObserver
from kernel_tuner.observers.register import RegisterObserver

from autotune import AutotuneError
from tests.frontends.kernel_tuner import stock
from tests.frontends.kernel_tuner.scripts import DOUBLE, X, doubling


def observers():
    """Local classes, which travel by value as a script's do."""

    class Counting(BenchmarkObserver):
        def register_configuration(self, params):
            self.calls = Counter(size=params["block_size_x"])

        def before_start(self):
            self.calls["before"] += 1

        def after_start(self):
            self.calls["after"] += 1

        def after_finish(self):
            self.calls["finish"] += 1

        def get_results(self):
            return {"calls": dict(self.calls)}

    class First(PrologueObserver):
        before_start = after_finish = lambda self: None

        def get_results(self):
            return {"first": True}

    class Error(OutputObserver):
        def process_output(self, answer, output):
            self.error = np.abs(answer[0] - output[0]).max()

        def get_results(self):
            return {"error": self.error}

    return [Counting(), lambda _: First(), Error()]


def test_observers_see_what_they_would_under_kernel_tuner_also_after_a_crash(tmp_path):
    source = DOUBLE.replace("if (", "if (blockDim.x == 33) *(volatile int*)8 = 1; if (")
    options = {"answer": [2 * X + 1, None], "iterations": 4}
    (theirs,), _ = doubling(stock.tune_kernel, [64], observers=observers(), **options)
    with pytest.warns(UserWarning, match="illegal_address"):
        (_, ours), _ = doubling(
            blocks=[33, 64],
            kernel_source=source,
            observers=observers(),
            cache=tmp_path / "c",
            **options,
        )
    for key in ("calls", "first", "error"):
        assert ours[key] == theirs[key]


def test_a_cache_serves_what_its_observers_found_when_they_are_gone(tmp_path):
    options = {"metrics": {"cost": lambda r: r["calls"]["size"]}, "cache": tmp_path / "c"}
    doubling(observers=observers(), objective="cost", blocks=range(32, 41), **options)
    _, env = doubling(objective="cost", blocks=range(33, 41), **options)
    assert env["best_config"]["cost"] == 33
    assert [result["cost"] for result in env["autotune"]["final"]] == [*range(33, 41)]


@pytest.mark.hip
def test_nvml_energy_and_registers_on_a_device_with_a_queue(monkeypatch):
    """The sensor is a stand-in. The observer and the protocol around it are the real ones."""

    def sensors(_):
        from kernel_tuner.observers import nvml

        card = SimpleNamespace(pwr_usage=lambda: 250_000, temperature=60)
        nvml.nvml = lambda device_uuid, **_: device_uuid.startswith("GPU-") and card
        return NVMLObserver(["nvml_energy", "temperature"])

    monkeypatch.setenv("AUTOTUNE_DEVICE", "hip")
    (result,), _ = doubling(blocks=[64], observers=[sensors, RegisterObserver()])
    assert result["nvml_energy"] == pytest.approx(250 * result["time"] / 1000)
    assert (result["temperature"], result["num_regs"] > 0) == (60, True)


@pytest.mark.gpu
def test_nvml_reads_a_real_card(monkeypatch):
    pytest.importorskip("pynvml")
    monkeypatch.setenv("AUTOTUNE_DEVICE", "cuda")
    (result,), _ = doubling(blocks=[64], observers=[NVMLObserver(["nvml_power"])])
    assert 10 < result["nvml_power"] < 2000


@pytest.mark.parametrize(
    ("observer", "words"),
    [
        (SimpleNamespace(lock=threading.Lock()), "List a function that makes it"),
        (NVMLObserver(["core_freq"], use_locked_clocks=True), "use_locked_clocks"),
    ],
    ids=["unpicklable", "clocks"],
)
def test_an_observer_that_cannot_work_is_named(observer, words):
    with pytest.raises(AutotuneError, match=words):
        doubling(observers=[observer])
