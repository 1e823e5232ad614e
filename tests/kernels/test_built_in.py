"""Every variant of every built-in problem is right at both warp sizes."""

import pytest

from autotune import problems
from autotune.devices.cpu import describe_cpu
from autotune.diagnose.self_test import self_test, trials
from autotune.problem.covering import covering
from autotune.problem.planner import Planner


@pytest.mark.parametrize("warp_size", [32, 64])
@pytest.mark.parametrize("problem", problems(), ids=lambda problem: problem.name)
def test_every_variant_is_right_on_the_cpu_device(problem, warp_size):
    device = describe_cpu(warp_size)
    for trial in trials(problem):
        sweep = self_test(problem, device, *trial)
        assert sweep.failures == ()
        measured = [sweep.results.config(row) for row in range(len(sweep.results))]
        wanted = covering(Planner(problem, sweep.case).space)
        assert [config for config in wanted if config not in measured] == []
