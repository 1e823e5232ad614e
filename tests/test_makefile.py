"""What `make demo` would install and run, on machines with and without ROCm."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def recipe(folder):
    """For a machine with AMD's driver and none of NVIDIA's."""
    (folder / "kfd").touch()
    settings = ["CUDA=", f"AMD_DRIVER={folder}/kfd", f"ROCM_PATH={folder}", f"VENV={folder}/venv"]
    command = ["make", "--dry-run", "demo", *settings]
    environment = {"PATH": os.environ["PATH"]}
    return subprocess.check_output(command, cwd=ROOT, env=environment, text=True)


def test_an_amd_gpu_gets_the_hip_python_of_its_rocm(tmp_path):
    (tmp_path / ".info").mkdir()
    (tmp_path / ".info" / "version").write_text("6.4.1-83\n")
    commands = recipe(tmp_path)
    assert "'hip-python==6.4.*'" in commands
    assert "--device cpu" not in commands


def test_integrated_graphics_with_no_rocm_leave_the_demo_to_the_cpu(tmp_path):
    commands = recipe(tmp_path)
    assert "hip-python" not in commands
    assert "--device cpu" in commands
