import platform
import shutil

import pytest

from tests.release.scenarios import STORED, Folder


@pytest.fixture
def empty(tmp_path):
    """A folder with the problems and no results."""
    if platform.machine() != "x86_64":
        pytest.skip("the stored fingerprints are those of the CPU device on x86-64")
    return Folder(tmp_path)


@pytest.fixture
def upgraded(empty):
    """The folder as a user of the release left it."""
    shutil.copytree(STORED, empty.path, dirs_exist_ok=True)
    return empty
