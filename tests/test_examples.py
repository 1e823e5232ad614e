import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*arguments, device="cpu"):
    paths = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    environment = {**os.environ, "PYTHONPATH": paths, "AUTOTUNE_DEVICE": device}
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=ROOT, env=environment, text=True
    )


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_saxpy(spec, precision):
    command = ["-m", "autotune", "tune", "examples/saxpy.py", "--precision", precision, "--json"]
    answer = json.loads(run(*command, "--size", "n=10001", device=spec))
    assert (answer["measured"], answer["failed"]) == (11, 0)
    assert answer["compiled"] <= 3


def test_a_script_with_no_main_guard_runs_once():
    lines = run("examples/sweep_from_python.py").splitlines()
    assert len(lines) == 4
    assert lines[0].startswith("CPU emulator")


def test_the_manual_shows_the_example_as_it_is():
    example = (ROOT / "examples/saxpy.py").read_text()
    assert example[example.index("import math") :] in (ROOT / "docs/problems.md").read_text()
