import time

import numpy as np
import pytest

from autotune import AutotuneError
from autotune.measure.support import SupportKernels, support_unit
from autotune.measure.timing import Timer
from tests.kernels.harness import compiler, device_for


def timer_on(spec):
    device = device_for(spec)
    support = SupportKernels(device, compiler(device.info.target).compile(support_unit()))
    return support, Timer(support)


@pytest.fixture
def scripted(monkeypatch):
    """A timer on a clock that only the test's own work moves."""
    support, timer = timer_on("cpu")
    now = [0.0]
    monkeypatch.setattr(support.device, "mark", lambda: now[0])

    def taking(ms):
        return lambda: now.__setitem__(0, now[0] + ms / 1000)

    return timer, taking


def test_restoring_is_outside_the_measurement(scripted):
    timer, taking = scripted
    assert timer.cold(taking(2), 3, restore=taking(50)) == pytest.approx([2] * 3)


def test_a_sample_ends_before_the_next_is_queued(monkeypatch):
    (support, timer), events = timer_on("cpu"), []
    monkeypatch.setattr(support.device, "synchronize", lambda: events.append("wait"))
    timer.cold(lambda: events.append("run"), 3)
    assert events == ["wait", *["run", "wait"] * 3]


@pytest.mark.parametrize("run_ms", [0.001, 0.03, 40])
def test_warm_gives_the_time_of_one_run(scripted, run_ms):
    timer, taking = scripted
    assert timer.warm(taking(run_ms), 4, restore=taking(50)) == pytest.approx([run_ms] * 4)


@pytest.mark.gpu
def test_a_slow_host_does_not_enter_the_measurement():
    support, timer = timer_on("cuda")
    launch = support.fill(support.device.allocate(8), 8, 0)
    launch()

    def dawdling():
        time.sleep(0.05)
        launch()

    assert np.median(timer.cold(dawdling, 5)) < 25


@pytest.mark.gpu
def test_work_that_cannot_be_queued_is_refused():
    support, timer = timer_on("cuda")
    with pytest.raises(AutotuneError, match="host's delays"):
        timer.cold(support.device.synchronize, 1)
