"""Replacing one file atomically: a reader, or a crash, finds the old content or the new."""

import fcntl
import gzip
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from autotune.errors import AutotuneError


def replace_file(path: Path, chunks: Iterable[bytes], *, sync: bool = True) -> None:
    """Write a draft and rename it to ``path``, which keeps its permissions. Links are followed.

    ``sync`` waits for the disk, so that a power cut cannot leave an empty file either.
    """
    target = Path(os.path.realpath(path))
    draft = draft_of(target)
    with _opened_alone(draft) as file:
        try:
            file.writelines(chunks)
            file.flush()
            if sync:
                os.fsync(file.fileno())
            with suppress(OSError):  # The file is new, or its file system has no permissions.
                shutil.copymode(target, draft)
            draft.replace(target)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise


def write_file(path: Path, data: bytes) -> None:
    """Write a file whose name is ours alone. For a name that a user gives, see ``output``."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, [packed(path, data)])


def packed(path: Path, data: bytes) -> bytes:
    """The bytes to write: gzipped if the name ends in .gz."""
    return gzip.compress(data, mtime=0) if path.suffix.lower() == ".gz" else data


def draft_of(path: Path) -> Path:
    """A path's temporary file. There is only one, so a writer reuses what a killed one left."""
    return path.with_name(f".autotune-{zlib.crc32(os.fsencode(path.name)):08x}.draft")


@contextmanager
def writing(path: Path, remedy: str = "") -> Iterator[None]:
    """Report the operating system's errors as a failure to write ``path``."""
    try:
        yield
    except OSError as error:
        raise AutotuneError(f"Cannot write {path}: {error.strerror}.", remedy) from None


@contextmanager
def _opened_alone(draft: Path) -> Iterator[BinaryIO]:
    """Open and empty the draft, once no other process is writing it."""
    if not os.access(draft, os.W_OK):
        with suppress(OSError):
            if draft.lstat().st_uid != os.getuid():  # Left by another user of a shared folder.
                draft.unlink()
    while True:
        with os.fdopen(
            os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666), "wb"
        ) as file:
            with suppress(OSError):  # Some cluster file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            if _is_at(file, draft):  # If not, the writer before us has renamed it.
                file.truncate()
                yield file
                return


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False
