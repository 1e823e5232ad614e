"""The studies in analysis/, run as their docstrings say."""

import os
import subprocess
import sys
from pathlib import Path

from tests.results.files import document, write, write_sweep

ROOT = Path(__file__).parents[2]


def figures_of(script, folder):
    command = [sys.executable, ROOT / "analysis" / script, folder, "-o", folder / "out"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    return sorted(file.stem for file in (folder / "out").glob("*.png"))


def test_the_papers_figures(tmp_path):
    for device in ("A100", "MI250X"):
        write(tmp_path / f"stencil_{device}.json", document(device_name=""))
    expected = ["centrality", "centrality-converged", "portability", "violin"]
    assert figures_of("paper.py", tmp_path) == expected


def test_gpu_sweeps_are_drawn_and_emulation_is_not(tmp_path):
    write_sweep(tmp_path / "a.json")
    write_sweep(tmp_path / "b.json", name="AMD Made-up 2", kind="hip")
    write_sweep(tmp_path / "c.json", kind="cpu")
    stem = "solver-columns-64-levels-8-float64-column-layout-cold-timing"
    kinds = ["centrality", "effects", "flow", "portability", "violin"]
    assert figures_of("gpu_sweeps.py", tmp_path) == [f"{stem}-{kind}" for kind in kinds]
