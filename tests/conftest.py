import functools
import json
import os
import signal
import sys
import warnings

import pytest
from hypothesis import settings

import autotune
from autotune.cli.main import main
from autotune.devices.discovery import AMD_DRIVER
from tests.toolchains import compiler_or_skip

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
# A shell's background job ignores Ctrl-C, and the sweeps that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


# Every layer once, for `pytest -m quick`.
QUICK = (
    *("problem/test_expression", "problem/test_plan", "problem/test_covering", "results/"),
    *("search/test_priors", "search/test_guidance", "measure/test_stopping", "measure/test_timing"),
    *("landscape/test_measures", "landscape/test_study", "report/test_page", "files/"),
    *("frontends/t1/test_reader", "frontends/kernel_tuner/test_answers", "kernels/test_physics"),
    *("deploy/test_targets", "deploy/test_best", "nightly/test_history", "cli/test_compare"),
    *("sweep/test_front_ends", "devices/test_intrinsics"),
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(QUICK):
            item.add_marker("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    """No test reads or writes the user's own results and binaries."""
    os.environ["AUTOTUNE_CACHE"] = str(tmp_path_factory.mktemp("results"))
    os.environ["AUTOTUNE_BINARY_CACHE"] = str(tmp_path_factory.mktemp("binaries"))
    os.environ["AUTOTUNE_DEVICE"] = "cpu"


@functools.cache
def has_gpu(kind="cuda"):
    return any(info.kind == kind for info in autotune.list_devices())


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("no NVIDIA GPU with CuPy here")
    if item.get_closest_marker("hip") and AMD_DRIVER.exists() and not has_gpu("hip"):
        pytest.skip("this machine's AMD GPU has no ROCm or no hip-python")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def spec(request):
    """Each kind of device, as --device names it."""
    return request.param


@pytest.fixture(scope="session")
def _stand_in_folder(tmp_path_factory):
    compiler_or_skip("gfx942")
    if AMD_DRIVER.exists():
        pytest.skip("the stand-in would hide this machine's AMD GPU")
    from tests.stand_in import library

    library.build(folder := tmp_path_factory.mktemp("stand-in"))
    return folder


@pytest.fixture
def stand_in(_stand_in_folder, monkeypatch):
    """Two AMD devices for this process and its children. Gives this process's runtime."""
    from tests.stand_in import library

    for name, value in library.environment(_stand_in_folder).items():
        monkeypatch.setenv(name, value)
    library.patch(_stand_in_folder, monkeypatch.setattr)
    runtime = library.load(_stand_in_folder)
    yield runtime
    misuse, runtime.misuse = runtime.misuse, []
    assert not misuse


@pytest.fixture(autouse=True)
def _amd_gpu_or_stand_in(request):
    """A test marked ``hip`` runs on an AMD GPU where there is one."""
    if request.node.get_closest_marker("hip") and not AMD_DRIVER.exists():
        request.getfixturevalue("stand_in")


@pytest.fixture
def run(monkeypatch, capsys):
    """A command in this process. Gives its output, as JSON if it was asked for, and its remarks."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["autotune", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert (stop.value.code or 0) == code, err
        return json.loads(out) if "--json" in arguments else out, err

    return run
