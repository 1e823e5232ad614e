"""Changing several files of a folder at once, so that old and new ones are never mixed."""

import ctypes
import fcntl
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from autotune.files.atomic import draft_of, replace_file

Changes: TypeAlias = Mapping[str, bytes | None]  # each file's new content; None removes it

_MOST_ENTRIES = 10_000
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def change_folder(folder: Path, changes: Changes, label: str) -> None:
    """Make all of the changes in one step. The folder's other files stay as they are.

    Where the folder cannot be exchanged, the old files all go before the first new one comes.
    A later call with the same ``label`` removes the drafts that a killed one left.
    """
    folder = Path(os.path.realpath(folder))
    folder.parent.mkdir(parents=True, exist_ok=True)
    drafts = draft_of(folder / f"{label}.all")
    with _locked(folder.parent) as alone:
        shutil.rmtree(drafts, ignore_errors=True)
        if alone and _by_exchange(folder, changes):
            return
        if changes:
            _in_place(folder, changes, drafts)


def _may_exchange(folder: Path, changes: Changes) -> bool:
    """Whether a folder may be swapped whole: not a working directory, shared, or a large tree."""
    if not folder.exists():
        return True
    return not (
        any(place.is_relative_to(folder) for place in (Path.cwd(), Path.home()))
        or folder.stat().st_mode & stat.S_ISVTX
        or any((folder / name).is_symlink() for name in changes)
        or any(islice(folder.rglob("*"), _MOST_ENTRIES, None))
    )


def _by_exchange(folder: Path, changes: Changes) -> bool:
    """Let a changed twin, made of hard links, stand in while the folder itself is changed."""
    with _scratch(draft_of(folder.parent / (folder.name or "root"))) as twin:
        try:
            if not (changes and _may_exchange(folder, changes)):
                return False
            if not folder.exists():
                twin.mkdir()
                _apply(twin, changes)
                twin.rename(folder)
                return True
            shutil.copytree(folder, twin, symlinks=True, copy_function=os.link)
            _apply(twin, changes)
            linked = set(twin.rglob("*"))
            _exchange(twin, folder)
        except OSError:
            return False
        try:
            for name, data in changes.items():
                (twin / name).unlink(missing_ok=True)
                if data is not None:
                    os.link(folder / name, twin / name)
            _exchange(twin, folder)
        finally:
            for late in sorted(set(twin.rglob("*")) - linked):  # Another program has made it.
                if not os.path.lexists(place := folder / late.relative_to(twin)):
                    with suppress(OSError):
                        late.rename(place)
    return True


def _in_place(folder: Path, changes: Changes, drafts: Path) -> None:
    folder.mkdir(exist_ok=True)
    with _scratch(drafts):
        drafts.mkdir()
        _apply(drafts, changes)
        for name, data in changes.items():
            old = folder / name
            (old if data is None else Path(os.path.realpath(old))).unlink(missing_ok=True)
        for name, data in changes.items():
            if data is not None and (folder / name).is_symlink():
                replace_file(folder / name, [data])
            elif data is not None:
                (drafts / name).rename(folder / name)


def _apply(folder: Path, changes: Changes) -> None:
    for name, data in changes.items():
        (folder / name).unlink(missing_ok=True)  # It may be a hard link to the old file.
        if data is not None:
            (folder / name).write_bytes(data)


def _exchange(one: Path, other: Path) -> None:
    """Swap two names atomically. Linux does so on local file systems."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    arguments = _AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE
    if renameat2 is None or renameat2(*arguments):
        raise OSError(0, "the folder cannot be exchanged")


@contextmanager
def _scratch(path: Path) -> Iterator[Path]:
    """A name for a folder of drafts, cleared of what a killed writer left."""
    shutil.rmtree(path, ignore_errors=True)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Wait for other writers. Gives False where the file system cannot lock a folder."""
    with ExitStack() as stack:
        locked = False
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            locked = True
        yield locked
