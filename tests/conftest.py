import functools
import os

import pytest
from hypothesis import settings

import autotune

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    """No test reads or writes the user's own results and binaries."""
    os.environ["AUTOTUNE_CACHE"] = str(tmp_path_factory.mktemp("results"))
    os.environ["AUTOTUNE_BINARY_CACHE"] = str(tmp_path_factory.mktemp("binaries"))
    os.environ["AUTOTUNE_DEVICE"] = "cpu"


@functools.cache
def has_gpu():
    return any(info.kind == "cuda" for info in autotune.list_devices())


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("no NVIDIA GPU with CuPy here")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def spec(request):
    """Each kind of device, as --device names it."""
    return request.param
