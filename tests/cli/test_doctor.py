import getpass
import json
import socket
from pathlib import Path

import pytest

from autotune.devices.cpu import describe_cpu
from autotune.diagnose import doctor
from tests.cli.test_tune import autotune
from tests.stand_in.runtime import LAUNCH_FAILURE
from tests.toolchains import compiler_or_skip
from tests.toys import toy, with_variants


def by_name(checks):
    return {check.name: check for check in checks}


@pytest.fixture
def only(monkeypatch):
    """Puts one problem in place of the built-in ones, with one trial."""

    def install(problem):
        monkeypatch.setattr(doctor, "problems", lambda: [problem])
        monkeypatch.setattr(doctor, "trials", lambda _: [("float32", None, "cold")])

    return install


def test_a_sound_device_passes_in_every_precision_layout_and_timing(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOTUNE_CACHE", str(tmp_path))
    answer = autotune("doctor", "--device", "cpu:64", "--problem", "tridiagonal", "--json")
    report = json.loads(answer.stdout)
    assert (answer.returncode, report["ok"]) == (0, True)
    tests = [check["detail"] for check in report["checks"] if "self-test" in check["name"]]
    for words in ("tridiagonal", "float32", "float64", "column", "level", "cold", "warm"):
        assert any(words in detail for detail in tests)
    assert "GB/s" not in answer.stdout
    assert answer.stderr.endswith("No check failed.\n")
    assert not list(tmp_path.iterdir())


def test_a_missing_compiler_is_exit_1_with_a_remedy_and_names_nobody(monkeypatch):
    user, machine = getpass.getuser(), socket.gethostname()
    monkeypatch.setenv("CXX", f"{Path.home()}/{machine}/{user}/g++")
    answer = autotune("doctor", "--device", "cpu")
    assert answer.returncode == 1
    assert "FAILED  g++ for cpu32" in answer.stdout
    assert "Install g++" in answer.stdout
    assert "'~/HOST/USER/g++'" in answer.stdout


def test_the_uuids_that_a_scheduler_gives_stay_out_of_the_report(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-bb83c30e-85b0-c695,MIG-0a1b2c3d-4e5f")
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0,GPU-0123456789abcdef")
    detail = by_name(doctor.examine(["hip:77"]))["environment"].detail
    assert "CUDA_VISIBLE_DEVICES=GPU-UUID,MIG-UUID ROCR_VISIBLE_DEVICES=0,GPU-UUID" in detail


def test_emulators_that_nobody_asked_for_split_the_trials(monkeypatch):
    monkeypatch.setattr(doctor, "describe_devices", lambda: ([*map(describe_cpu, (32, 64))], []))
    monkeypatch.setattr(
        doctor, "_self_test", lambda _, device, *trial: doctor.Check(device.spec, "ok", trial[2])
    )
    checks = doctor.examine(names=["tridiagonal"])
    ran = [(check.name, check.detail) for check in checks if check.name.startswith("cpu")]
    assert ran == [("cpu", "cold"), ("cpu:64", "warm")]


def test_a_misspelt_device_is_bad_input_and_a_missing_one_is_a_finding():
    assert autotune("doctor", "--device", "gpu").returncode == 2
    assert autotune("doctor", "--problem", "tridiagnal").returncode == 2
    answer = autotune("doctor", "--device", "hip:77")
    assert answer.returncode == 1
    assert "FAILED  device hip:77" in answer.stdout


def test_a_wrong_variant_fails_the_self_test_and_is_named(only):
    only(with_variants({"sound": "", "off": "y[i] += 1;"}))
    check = by_name(doctor.examine(["cpu"]))["self-test on cpu"]
    assert check.status == "failed"
    assert "1 of 2 verified" in check.detail
    assert "variant=off: wrong_answer" in check.detail


def test_a_compiler_that_no_gpu_needs_may_be_absent(only, tmp_path, monkeypatch):
    if doctor.describe_devices()[0][0].vendor == "AMD":
        pytest.skip("this machine's GPU needs hiprtc")
    only(toy())
    (tmp_path / "hip.py").write_text("raise ImportError('hidden')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    check = by_name(doctor.examine())["hiprtc for gfx942"]
    assert check.status == "absent"
    assert "pip install" in check.remedy


def test_a_compiler_that_crashes_on_a_gpus_target_is_a_finding():
    compiler_or_skip("gfx942")
    check = doctor._compiler("hiprtc for gfx999", "gfx999", needed=True)
    assert check.status == "failed"
    assert "supports gfx999" in check.remedy


@pytest.mark.usefixtures("stand_in")
def test_an_amd_device_is_tested_and_a_failing_call_is_named(only, monkeypatch):
    from tests.stand_in.library import FAILURES

    only(toy())
    checks = by_name(doctor.examine(["hip"]))
    assert checks.pop("rocprofv3").status != "failed"
    assert {check.status for check in checks.values()} == {"ok"}
    assert "gfx942:sramecc+:xnack-, driver" in checks["device hip:0"].detail
    assert "3 of 3 verified" in checks["self-test on hip:0"].detail

    monkeypatch.setenv(FAILURES, json.dumps({"hipEventRecord": LAUNCH_FAILURE}))
    only(toy(parameters={"block": [64]}))
    check = by_name(doctor.examine(["hip"]))["self-test on hip:0"]
    assert check.status == "failed"
    assert "hipEventRecord gave hipErrorLaunchFailure" in check.detail
