import json

import pytest

from tests.cli.test_tune import autotune, problem_file
from tests.toolchains import compiler_or_skip


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_the_default_of_the_solver(target):
    compiler_or_skip(target)
    document = json.loads(autotune("inspect", "tridiagonal", "--target", target, "--json").stdout)
    (kernel,) = document["kernels"]
    assert (document["target"], document["findings"]) == (target, [])
    assert (kernel["name"], kernel["shared_bytes"], kernel["spill_bytes"]) == ("tridiagonal", 0, 0)
    assert kernel["registers"] > 0
    assert 0 < kernel["occupancy"] <= 1


def test_a_whole_space_for_two_targets_side_by_side(tmp_path):
    for target in ("sm_90", "gfx942"):
        compiler_or_skip(target)
    answer = autotune(
        "inspect", problem_file(tmp_path, "toy()"), "--target", "sm_90,gfx942", "--all"
    )
    lines = [" ".join(line.split()) for line in answer.stdout.splitlines()]
    assert "twice sm_90 gfx942" in lines
    assert "occupancy 50% / 100% / 100% 100% / 100% / 100%" in lines
    assert "sm_90: no findings" in lines
    assert "1 of 3 have such a finding; this is block=32" in lines


def test_a_configuration_that_cannot_run_is_exit_1(tmp_path):
    compiler_or_skip("sm_90")
    answer = autotune("inspect", problem_file(tmp_path, "toy(source='{')"), "--target", "sm_90")
    assert answer.returncode == 1
    assert "error" in answer.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "gfx492"], "Unknown target 'gfx492'"),
        (["--target", "gfx90c"], "Unknown target 'gfx90c'.\nChoose from: sm_70"),
        (["--target", "sm_80a"], "Unknown target 'sm_80a'.\nChoose from: sm_80."),
        (["--target", "sm_90f"], "Choose from: sm_90, sm_90a."),
        (["--target", "gfx1100:xnack+"], "Choose from: gfx1100."),
        (["--target", "gfx942:xnack"], "gfx942:sramecc+:xnack-"),
        (["--target", "sm_90", "--config", "algorithm=lu"], "thomas, pcr, hybrid"),
        (["--target", "sm_90", "--config", "threads_per_column=4"], "breaks the restriction"),
        (["--target", "sm_90", "--config", "unroll_levels=4", "--all"], "cannot go together"),
    ],
)
def test_bad_input_is_exit_2(arguments, message):
    answer = autotune("inspect", "tridiagonal", *arguments)
    assert answer.returncode == 2
    assert message in answer.stderr


def test_a_compiler_that_crashes_is_a_clear_error(tmp_path):
    compiler_or_skip("gfx942")
    file = problem_file(tmp_path, "toy(source=DOUBLE + '#pragma clang __debug crash')")
    answer = autotune("inspect", file, "--target", "gfx942")
    assert answer.returncode == 2
    assert "The compiler for gfx942 crashed" in answer.stderr
    assert "Traceback" not in answer.stderr
