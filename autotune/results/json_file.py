"""Opening a JSON file as people have it: gzipped or not, in any encoding, whole or cut short."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autotune.errors import AutotuneError
from autotune.files.text import decode

MAX_FILE_BYTES = 512 * 2**20

_ENTRY_KEYS = ("cache", "results", "Results")
_SPACE = re.compile(r"\s*")
_HALF_A_TOKEN = re.compile(r"[\w.+\\-]*\Z")
_RECORD = re.compile(r"(?<=[\r\n])[ \t]*(?!#|//)\S[^\r\n]*")
_NOT_ASCII = bytes(range(128, 256))
_DECODER = json.JSONDecoder()


class NotResultsError(AutotuneError):
    """A valid file that holds something other than results."""


@dataclass(frozen=True)
class JsonFile:
    """A file's top-level object. ``cut`` says that its end was missing."""

    content: dict[str, Any]
    cut: bool = False


def read_json(path: Path) -> JsonFile:
    """Parse a file. Of one that was cut short, keep the header and every whole entry."""
    data = bytes(_read_bytes(path)).rstrip(_NOT_ASCII)  # A cut may have split a character.
    text = decode(data, path).strip("\0\x1a\ufeff \t\r\n")
    _refuse_other_kinds(text, path)
    try:
        try:
            return JsonFile(json.loads(text))
        except json.JSONDecodeError:
            return _salvage(text, path)
    except json.JSONDecodeError as error:
        raise AutotuneError(
            f"{path} is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}.",
            "Mend that line, or delete it if it is a torn entry.",
        ) from None
    except (RecursionError, ValueError):
        raise AutotuneError(f"{path} nests too deeply, or has an endless number.") from None


def _read_bytes(path: Path) -> bytearray:
    data = bytearray()
    try:
        too_large = path.stat().st_size > MAX_FILE_BYTES
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            while not too_large and (chunk := stream.read1(2**20)):
                data += chunk
                too_large = len(data) > MAX_FILE_BYTES
    except EOFError:
        return data  # A gzip stream without its end: what came before is still good.
    except (gzip.BadGzipFile, zlib.error) as error:
        raise AutotuneError(f"{path} is a damaged gzip file: {error}.", "Copy it again.") from None
    except OSError as error:
        raise AutotuneError(f"Cannot read {path}: {error.strerror}.") from None
    if too_large:
        raise AutotuneError(
            f"{path} holds more than {MAX_FILE_BYTES // 2**20} MiB, the limit after decompression.",
            "Remove the samples ('times') from its entries, or tune a smaller space.",
        )
    return data


def _refuse_other_kinds(text: str, path: Path) -> None:
    if not text:
        raise AutotuneError(f"{path} is empty.")
    if not text.startswith("{"):
        raise NotResultsError(
            f"{path} is not a file of results: it does not hold a JSON object.",
            "Give a Kernel Tuner cache, a T4 file or KTT's JSON output, plain or gzipped.",
        )


def _with_records(header: dict[str, Any], text: str, start: int) -> JsonFile:
    """Kernel Launcher's wisdom has an object on each line after its header, and comments."""
    records = []
    for line in _RECORD.finditer(text, start):
        try:
            records.append(json.loads(line[0]))
        except json.JSONDecodeError as error:
            if line.end() < len(text):
                raise json.JSONDecodeError(error.msg, text, line.start() + error.pos) from None
            return JsonFile({**header, "records": records}, cut=True)
    return JsonFile({**header, "records": records})


def _salvage(text: str, path: Path) -> JsonFile:
    content: dict[str, Any] = {}
    cursor = _Cursor(text)
    try:
        for key in cursor.members():
            if key in _ENTRY_KEYS and cursor.next_is("{"):
                content[key] = {}
                for name in cursor.members():
                    content[key][name] = cursor.value()
            elif key in _ENTRY_KEYS and cursor.next_is("["):
                content[key] = []
                for _ in cursor.items("[", "]"):
                    content[key].append(cursor.value())
            else:
                content[key] = cursor.value()
    except json.JSONDecodeError as error:
        if not (error.msg.startswith("Unterminated") or _HALF_A_TOKEN.match(text, error.pos)):
            raise
        if not content.keys() & set(_ENTRY_KEYS):
            raise AutotuneError(f"{path} is cut short before its first entry.") from None
        return JsonFile(content, cut=True)
    if cursor.place < len(text):
        if "tunable_parameters" in content:
            return _with_records(content, text, cursor.place)
        raise json.JSONDecodeError("Extra data", text, cursor.place)
    return JsonFile(content)


class _Cursor:
    """Walks the outer two levels of a document, so that a failure loses one entry at most.

    ijson refuses the NaN that Kernel Tuner writes, and jiter keeps a torn entry's half number.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.place = 0

    def next_is(self, mark: str) -> bool:
        if space := _SPACE.match(self.text, self.place):
            self.place = space.end()
        return self.text.startswith(mark, self.place)

    def take(self, mark: str) -> None:
        if not self.next_is(mark):
            raise json.JSONDecodeError(f"Expecting {mark!r}", self.text, self.place)
        self.place += 1

    def value(self) -> Any:
        self.next_is("")
        value, self.place = _DECODER.raw_decode(self.text, self.place)
        return value

    def items(self, opening: str, closing: str) -> Iterator[None]:
        """Stop before each item. A last comma passes: files closed by hand have one."""
        self.take(opening)
        while not self.next_is(closing):
            yield
            if not self.next_is(closing):
                self.take(",")
        self.take(closing)

    def members(self) -> Iterator[str]:
        for _ in self.items("{", "}"):
            if not self.next_is('"'):
                raise json.JSONDecodeError("Expecting a name in quotes", self.text, self.place)
            name = self.value()
            self.take(":")
            yield name
