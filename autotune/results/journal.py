"""The append-only journal beside a cache file.

Its first line tells which file it continues. Each further line is a new entry, as JSON.
"""

import hashlib
import json
import os
import warnings
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import msgspec

from autotune.errors import AutotuneError
from autotune.files.atomic import replace_file
from autotune.problem.config import config_key
from autotune.results.json_file import read_json

_LINE = msgspec.json.Decoder(dict[str, dict[str, Any]])


class _CacheStamp(msgspec.Struct, frozen=True):
    """A cache file as it was when its journal began: its number of entries, and a digest."""

    entries: int
    sha256: str


@dataclass(frozen=True)
class Journal:
    """A journal's content. ``torn`` counts unreadable lines. Version 0.1.0 wrote no ``owner``."""

    path: Path
    owner: _CacheStamp | None
    entries: dict[str, dict[str, Any]]
    torn: int

    def continues(self, document: dict[str, Any]) -> bool:
        """Whether this is the document's own journal. Kernel Tuner may have appended entries."""
        if not (self.entries and isinstance(document.get("cache"), dict)):
            return False
        if self.owner:
            return self.owner == _owner(document, self.owner.entries)
        try:
            return _could_follow(self.entries, document)
        except (KeyError, TypeError, AttributeError):
            return False

    def adds_to(self, document: dict[str, Any]) -> bool:
        """Whether it has an entry that the document lacks."""
        held = document.get("cache")
        return not self.entries.items() <= (held if isinstance(held, dict) else {}).items()

    def complete(self, document: dict[str, Any]) -> list[str]:
        """Add the entries to the document, if they are its own. Gives notes for the user."""
        if self.continues(document):
            document["cache"].update(self.entries)
        elif self.adds_to(document):
            return [f"{self.path.name} was left by another file of this name, and is not read."]
        return [f"{self.torn} torn lines of its journal are passed over."] if self.torn else []


def journal_path(cache_file: Path) -> Path:
    return cache_file.with_name(cache_file.name + ".journal")


def read_journal(cache_file: Path) -> Journal:
    """The journal beside a cache file; an empty one where there is none.

    Read this before the cache file. A sweep replaces that file and only then removes the
    journal, so in this order no entry is missed.
    """
    path = journal_path(cache_file)
    try:
        first, *lines = path.read_bytes().split(b"\n")
    except FileNotFoundError:
        return Journal(path, None, {}, 0)
    except OSError as error:
        raise AutotuneError(f"Cannot read {cache_file} or its journal: {error.strerror}.") from None
    try:
        owner = msgspec.json.decode(first, type=_CacheStamp)
    except (msgspec.DecodeError, UnicodeDecodeError):
        owner, lines = None, [first, *lines]
    entries: dict[str, dict[str, Any]] = {}
    torn = 0
    for line in filter(bytes.strip, lines):
        try:
            entries.update(_LINE.decode(line))
        except (msgspec.DecodeError, UnicodeDecodeError):
            torn += 1
    return Journal(path, owner, entries, torn)


def append_to_journal(
    cache_file: Path, document: dict[str, Any], key: str, entry: dict[str, Any]
) -> None:
    """Hand one entry to the operating system, so that it outlives this process.

    ``document`` is the content of the cache file, without this entry.
    """
    path = journal_path(cache_file)
    if not path.exists():
        replace_file(path, [msgspec.json.encode(_owner(document, len(document["cache"])))])
    # The leading line break keeps this record apart from a torn one before it.
    record = b"\n" + msgspec.json.encode({key: entry})
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
    try:
        while record:
            record = record[os.write(descriptor, record) :]
    finally:
        os.close(descriptor)


def set_aside_foreign_journal(cache_file: Path) -> None:
    """Before a cache file is written: rename a journal that another file left beside it."""
    if not journal_path(cache_file).exists():
        return
    journal = read_journal(cache_file)
    try:
        document = read_json(cache_file).content
    except AutotuneError:
        document = {}
    if journal.continues(document):
        return
    if not journal.adds_to(document):
        journal.path.unlink()
        return
    names = (journal.path.with_name(f"{journal.path.name}.{number}") for number in count(1))
    kept = journal.path.rename(next(name for name in names if not os.path.lexists(name)))
    message = f"{journal.path} was left by another file of that name. It is kept as {kept.name}."
    warnings.warn(message, stacklevel=2)


def _owner(document: dict[str, Any], entries: int) -> _CacheStamp:
    """Stamp a document with a digest of its header and first entries, whatever its layout."""
    begun = {**document, "cache": dict(islice(document["cache"].items(), max(entries, 0)))}
    return _CacheStamp(
        entries, hashlib.sha256(json.dumps(begun, sort_keys=True).encode()).hexdigest()
    )


def _could_follow(entries: dict[str, dict[str, Any]], document: dict[str, Any]) -> bool:
    """Whether a sweep of this file could have written a journal that names no owner."""
    ours = {k: e for k, e in document["cache"].items() if e.get("autotune", {}).get("plan")}
    if not (ours or "autotune" in document):
        return False
    last = max((entry.get("timestamp", "") for entry in ours.values()), default="")
    lists = {name: document["tune_params"][name] for name in document["tune_params_keys"]}

    def follows(key: str, entry: dict[str, Any]) -> bool:
        if key.count(",") != config_key(entry[name] for name in lists).count(","):
            return False
        if any(entry[name] not in values for name, values in lists.items()):
            return False
        if key not in ours:
            return key in document["cache"] or bool(entry.get("timestamp", last) >= last)
        # A stored configuration is checked again, or fails, but is never timed anew.
        pair = (ours[key], entry)
        return len({each["autotune"]["plan"] for each in pair}) == 1 and (
            any("__error__" in each for each in pair) or ours[key].get("time") == entry.get("time")
        )

    return all(follows(key, entry) for key, entry in entries.items())
