import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import autotune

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
    assert example[example.index("import numpy") :] in (ROOT / "docs/problems.md").read_text()


def block_of(page, start):
    """The manual's fenced block that begins with these words."""
    text = (ROOT / "docs" / page).read_text()
    return start + text.split(f"\n{start}")[1].partition("```")[0]


def test_the_manuals_signature_makes_saxpy_callable():
    names = {"Form": autotune.Form, "Signature": autotune.Signature}
    exec(block_of("calling.md", "def signature"), names)
    problem = autotune.load_problem(ROOT / "examples/saxpy.py")
    saxpy = autotune.kernel(dataclasses.replace(problem, signature=names["signature"]))
    assert saxpy(a=2, x=np.arange(3.0), y=np.ones(3))["y"].tolist() == [1, 3, 5]


def test_the_manuals_assignments_tune(tmp_path):
    files = {"assignments": block_of("fused-map.md", "w, w_tendency").splitlines()}
    with pytest.warns(UserWarning, match="on the half space"):
        sweep = autotune.tune("fused_map", files=files, budget=2, cache=tmp_path)
    assert (sweep.measured, sweep.failed) == (2, 0)


@pytest.mark.gpu
def test_the_manuals_call(monkeypatch):
    monkeypatch.setenv("AUTOTUNE_DEVICE", "cuda")
    exec(block_of("calling.md", "import cupy"), names := {})
    np.testing.assert_allclose(names["out"].get(), (287.04 * 1.2 * 290 / 1e5) ** 0.4)
