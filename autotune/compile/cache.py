"""Compiled kernels on disk. Any trouble with a file makes it a miss, never an error."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from autotune.compile.compiler import Binary, CompilerInfo
from autotune.files.atomic import replace_file
from autotune.problem.source import CompileUnit, digest

MAX_BYTES = 2 * 2**30
_CHECKSUM_BYTES = 32


class BinaryCache:
    def __init__(self, folder: Path, compiler: CompilerInfo) -> None:
        self._folder = folder
        self._compiler = (compiler.name, compiler.version, compiler.flags)
        self._grown = False

    def get(self, unit: CompileUnit) -> Binary | None:
        file = self._file(unit)
        with suppress(OSError, msgspec.DecodeError):
            data = file.read_bytes()
            checksum, body = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
            if hashlib.sha256(body).digest() == checksum:
                with suppress(OSError):
                    os.utime(file)
                return msgspec.msgpack.decode(body, type=Binary)
        return None

    def put(self, unit: CompileUnit, binary: Binary) -> None:
        body = msgspec.msgpack.encode(binary)
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            replace_file(self._file(unit), [hashlib.sha256(body).digest(), body], sync=False)
            self._grown = True

    def prune(self, max_bytes: int = MAX_BYTES) -> None:
        """Remove the binaries used longest ago, until the rest fit."""
        if not self._grown:
            return
        with suppress(OSError):
            found = [*self._folder.glob("*.binary"), *self._folder.glob(".autotune-*.draft")]
            files = [(file.stat(), file) for file in found]
            for status, file in sorted(files, key=lambda pair: -pair[0].st_mtime):
                max_bytes -= status.st_size
                if max_bytes < 0:
                    file.unlink()

    def _file(self, unit: CompileUnit) -> Path:
        return self._folder / f"{digest(self._compiler, unit.digest)[:40]}.binary"
