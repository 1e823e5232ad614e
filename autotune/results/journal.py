"""The append-only journal beside a cache file: one JSON line for each new entry."""

import os
from pathlib import Path
from typing import Any

import msgspec

_LINE = msgspec.json.Decoder(dict[str, dict[str, Any]])


def journal_path(cache_file: Path) -> Path:
    return cache_file.with_name(cache_file.name + ".journal")


def read_journal(cache_file: Path) -> tuple[dict[str, dict[str, Any]], int]:
    """The whole entries in a cache file's journal, and the number of torn lines passed over.

    Read this before the cache file. A sweep replaces that file and only then removes the
    journal, so in this order no entry is missed.
    """
    try:
        lines = journal_path(cache_file).read_bytes().splitlines()
    except FileNotFoundError:
        return {}, 0
    entries: dict[str, dict[str, Any]] = {}
    torn = 0
    for line in filter(None, lines):
        try:
            entries.update(_LINE.decode(line))
        except (msgspec.DecodeError, UnicodeDecodeError):
            torn += 1
    return entries, torn


def append_to_journal(cache_file: Path, key: str, entry: dict[str, Any]) -> None:
    """Hand one entry to the operating system, so that it outlives this process."""
    # The leading line break keeps this record apart from a torn one before it.
    record = b"\n" + msgspec.json.encode({key: entry})
    descriptor = os.open(journal_path(cache_file), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    try:
        while record:
            record = record[os.write(descriptor, record) :]
    finally:
        os.close(descriptor)
