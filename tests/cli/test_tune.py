import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "autotune"]


def autotune(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True, **options
    )


def problem_file(tmp_path, expression):
    file = tmp_path / "problem.py"
    file.write_text(f"from tests.toys import *\nprint('chatter')\nproblem = {expression}\n")
    return file


def test_tune_then_top_and_analyze(tmp_path):
    request = ["tune", "tridiagonal", "--size", "columns=1,030, levels=9", "--layout", "level"]
    request += ["--precision", "float32", "--budget", 5, "--cache", tmp_path]
    answer = autotune(*request, "--json")
    first = json.loads(answer.stdout)
    assert (first["measured"], first["reused"], first["failed"]) == (5, 0, 0)
    assert (first["size"]["columns"], first["emulated"]) == (1030, True)
    assert first["gb_per_s"] == pytest.approx(5 * 1030 * 9 * 4 / first["best"]["time_ms"] / 1e6)
    assert "5/5, best" in answer.stderr
    assert "\x1b" not in answer.stderr

    text = autotune(*request).stdout
    for words in ("CPU emulation", "0 measured, 5 reused", "over the default", "of the copy rate"):
        assert words in text
    (top,) = json.loads(autotune("top", tmp_path, "-n", 1, "--json").stdout)
    assert (top["config"], top["time_ms"]) == (first["best"]["config"], first["best"]["time_ms"])
    assert (
        json.loads(autotune("analyze", first["cache"], "--json").stdout)["spaces"][0]["valid"] == 5
    )


def test_nothing_valid_is_exit_1_with_the_reason(tmp_path):
    answer = autotune("tune", problem_file(tmp_path, "with_variants({'a': 'y[i] = 0;'})"), "--json")
    assert answer.returncode == 1
    assert json.loads(answer.stdout)["best"] is None
    assert "1 × wrong_answer" in answer.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tridiagonl"], "Did you mean 'tridiagonal'"),
        (["tridiagonal", "--budget", "many"], "--budget"),
        (["gone.py"], "does not exist"),
        (["tridiagonal", "--size", "levels=4097"], "1 to 4,096"),
        (["tridiagonal", "--size", "80"], "columns=44528,levels=80"),
        (["tridiagonal", "--size", "levels=8.5"], "whole number"),
        (["tridiagonal", "--size", "levels=8,levels=9"], "twice"),
        (["tridiagonal", "--file", "grid=g.nc"], "input file 'grid'"),
    ],
)
def test_bad_input_is_exit_2_with_no_traceback(arguments, message):
    answer = autotune("tune", *arguments, "--json")
    assert answer.returncode == 2
    assert message in answer.stderr
    assert "Traceback" not in answer.stderr
    assert json.loads(answer.stdout)["error"]


def test_a_terminal_gets_a_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "tune", problem_file(tmp_path, "toy()"), "--cache", tmp_path]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=theirs, stderr=theirs):
        os.close(theirs)
        screen = b""
        while b"results " not in screen:
            screen += os.read(ours, 4096)
    os.close(ours)
    assert "━" in screen.decode()
    assert "3/3, best" in screen.decode()


def test_list_and_devices():
    (listed,) = (
        p for p in json.loads(autotune("list", "--json").stdout) if p["name"] == "tridiagonal"
    )
    assert listed["default"]["algorithm"] == "thomas"
    assert "their hybrid, and pivoting" in autotune("list").stdout
    specs = [device["spec"] for device in json.loads(autotune("devices", "--json").stdout)]
    assert specs[-2:] == ["cpu", "cpu:64"]


def test_a_gpu_without_its_packages_is_an_error_and_not_the_cpu(tmp_path):
    """A stand-in driver reports one GPU, and CuPy is hidden."""
    (tmp_path / "driver.c").write_text(
        "int cuInit(int f) { return 0; } int cuDeviceGetCount(int* n) { *n = 1; return 0; }"
    )
    build = ["g++", "-xc", "-shared", "-fPIC", "driver.c", "-o", "libcuda.so.1"]
    subprocess.run(build, cwd=tmp_path, check=True)
    (tmp_path / "cupy.py").write_text("raise ModuleNotFoundError(\"No module named 'cupy'\")")
    paths = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    environment = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": paths}
    answer = autotune("tune", "tridiagonal", "--device", "auto", env=environment)
    assert answer.returncode == 2
    assert "[cuda13]" in answer.stderr
    assert "[cuda13]" in autotune("devices", env=environment).stderr


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("autotune.cli.main", {"numpy", "kernel_tuner", "matplotlib", "scipy"}),
        ("autotune.measure.worker_main", {"kernel_tuner", "scipy", "pandas"}),
        ("autotune.compile.main", {"numpy"}),
    ],
)
def test_heavy_imports_wait_until_they_are_needed(module, absent):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert module in loaded
    assert not absent & set(loaded)


def test_several_problems_and_sizes_in_one_command(run, tmp_path):
    request = ["tune", "exner", "rayleigh_damping", "--budget=1", "--cache", tmp_path, "--json"]
    sizes = ["--size=columns=40,levels=3", "--size=columns=9,levels=3"]
    assert "columns=0" in run(*request, *sizes, "--size=columns=0", code=2)[0]["error"]
    assert not list(tmp_path.iterdir())
    sweeps, _ = run(*request, *sizes)
    assert [(each["problem"], each["size"]["columns"], each["measured"]) for each in sweeps] == [
        (name, columns, 1) for name in ("exner", "rayleigh_damping") for columns in (40, 9)
    ]
