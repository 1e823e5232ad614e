"""compute-sanitizer on every variant. Run as a module, this file is the program that it watches."""

import dataclasses
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from autotune.paths import bundled
from tests.kernels import bare, harness, test_block_tridiagonal

SIZES = [
    {"columns": 77, "levels": 80},
    {"columns": 35, "levels": 33, "rhs": 2, "masked_percent": 30, "padding": 1},
    {"columns": 5, "levels": 1025},
]


def sanitize(tool, *arguments):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not on the PATH")
    program = [sys.executable, "-m", "tests.kernels.test_sanitizer", *arguments]
    command = ["compute-sanitizer", "--tool", tool, "--report-api-errors", "no", *program]
    answer = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    if "Device not supported" in answer.stdout:
        pytest.skip("compute-sanitizer does not support this device")
    return answer.stdout + answer.stderr


@pytest.mark.gpu
@pytest.mark.parametrize("subject", ["column", "level", *bare.AWKWARD])
@pytest.mark.parametrize(
    ("tool", "clean"), [("memcheck", "SUMMARY: 0 errors"), ("racecheck", "(0 errors, 0 warnings)")]
)
def test_every_variant_is_clean(tool, clean, subject):
    """The subject is a layout of the tridiagonal solver, or another problem."""
    output = sanitize(tool, subject)
    assert "all variants ran" in output, output
    assert clean in output, output


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("tool", "sound", "planted", "finding"),
    [
        ("racecheck", "__syncthreads();", "(void)0;", "Race reported"),
        ("memcheck", "i < unsigned(columns) &&", "", "Invalid __global__"),
    ],
)
def test_a_planted_fault_is_found(tool, sound, planted, finding):
    assert finding in sanitize(tool, "level", sound, planted)


def main(layout, *replacement):
    if replacement:
        text = (bundled("kernels") / "tridiagonal.cu").read_text().replace(*replacement)
        problem = dataclasses.replace(harness.PROBLEM, source=text)
        planner = harness.planner_for("cuda", problem, size=SIZES[0], layout=layout)
        rng = np.random.default_rng(0)
        inputs = problem.inputs(planner.case, rng)
        for config in harness.variants(planner, rng):
            harness.run("cuda", planner, config, inputs)
        return
    for seed, size in enumerate(SIZES):
        for precision in harness.PROBLEM.precisions:
            harness.check_variants("cuda", seed, size=size, precision=precision, layout=layout)
    print("all variants ran")


if __name__ == "__main__":
    if sys.argv[1] in bare.AWKWARD:
        bare.check_awkward_cases("cuda", sys.argv[1])
        if sys.argv[1] == "block_tridiagonal":  # Its other layout, and its pivoting.
            for layout in ("column", "level"):
                test_block_tridiagonal.check("cuda", layout, "float64", 33, 3, seed=0, columns=2)
        print("all variants ran")
    else:
        main(*sys.argv[1:])
