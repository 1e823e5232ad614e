"""Writers that are killed, or that run side by side."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from autotune.files import folder as folders
from autotune.files.atomic import replace_file

OLD = {"a.h": b"old", "b.cu": b"old", "gone.cu": b"old"}
NEW = {"a.h": b"new", "b.cu": b"new", "added.cu": b"new"}
MINE = {"notes.txt": b"mine", "build/a.o": b"mine"}
CHANGES = {**NEW, "gone.cu": None}
# Dies before its Nth call on the file system.
KILLED = f"""
import os, sys
from pathlib import Path
from autotune.files.folder import change_folder
left = [int(sys.argv[2])]
def hook(event, _):
    if event in ("open", "os.link", "os.remove", "os.rename", "os.rmdir", "ctypes.dlopen"):
        left[0] -= 1
        if left[0] == 0:
            os.kill(os.getpid(), 9)
sys.addaudithook(hook)
change_folder(Path(sys.argv[1]), {CHANGES!r}, "a.h")
"""


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def filled(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def after_each_kill(tmp_path, before, inside=False):
    """What the folder holds after a kill at each step. The next write must tidy up."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    for step in count(1):
        folder = filled(tmp_path / str(step) / "tuned", before)
        command = [sys.executable, "-S", "-c", KILLED, folder, str(step)]
        code = subprocess.run(command, cwd=folder if inside else None, env=environment).returncode
        if code == 0:
            return
        assert code == -signal.SIGKILL
        yield contents(folder)
        folders.change_folder(folder, CHANGES, "a.h")
        assert contents(folder) == NEW | {name: MINE[name] for name in before.keys() & MINE}
        assert [*folder.parent.iterdir(), *folder.glob(".*")] == [folder]


@pytest.mark.parametrize(("before", "after"), [(OLD | MINE, NEW | MINE), ({}, NEW)])
def test_a_kill_leaves_the_old_folder_or_the_new(tmp_path, before, after):
    found = list(after_each_kill(tmp_path, before))
    assert all(each in (before, after) for each in found)
    assert before in found


def test_a_folder_that_cannot_be_exchanged_never_mixes_old_and_new(tmp_path):
    found = list(after_each_kill(tmp_path, OLD | MINE, inside=True))
    assert found
    for each in found:
        assert MINE.items() <= each.items()
        assert len({each[name] for name in CHANGES if name in each}) <= 1


def test_the_folder_stays_the_same_and_keeps_a_file_made_meanwhile(tmp_path, monkeypatch):
    folder, exchange, number = filled(tmp_path / "tuned", OLD), folders._exchange, count()

    def busy(one, other):
        (folder / f"late{next(number)}").write_bytes(b"mine")
        exchange(one, other)

    inode = folder.stat().st_ino
    monkeypatch.setattr(folders, "_exchange", busy)
    folders.change_folder(folder, CHANGES, "a.h")
    assert contents(folder) == NEW | {"late0": b"mine", "late1": b"mine"}
    assert folder.stat().st_ino == inode


def test_writers_of_one_file_take_turns_and_keep_its_permissions(tmp_path):
    file = filled(tmp_path, {"a": b"0"}) / "a"
    file.chmod(0o640)

    def write(number):
        replace_file(file, [bytes([number]) * 10_000] * 5, sync=False)
        return len(set(file.read_bytes()))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write, range(100))) == {1}
    assert (list(tmp_path.iterdir()), file.stat().st_mode & 0o777) == ([file], 0o640)
