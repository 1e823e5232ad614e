"""Reading Kernel Tuner's cache format, which is also ours."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from autotune.errors import AutotuneError
from autotune.problem.config import Value, config_key
from autotune.results.journal import read_journal
from autotune.results.json_file import read_json
from autotune.results.records import FORMAT_VERSION, EntryMetadata, Failure, Provenance

ERROR_WORDS = ("InvalidConfig", "CompilationFailedConfig", "RuntimeFailedConfig", "ErrorConfig")
# The oldest caches store this number in place of a failed measurement.
FAILED_VALUE = 1e20
# No timer resolves less, and ratios of smaller numbers overflow.
LEAST_VALUE = 1e-20


@dataclass(frozen=True)
class CacheDocument:
    """Any file of results as a Kernel Tuner document, with what was odd about it."""

    document: dict[str, Any]
    notes: tuple[str, ...] = ()
    cut: bool = False


def read_document(path: Path) -> dict[str, Any]:
    """A cache file as parsed JSON, with the entries of its journal added.

    A file that is unclosed, or cut within an entry, gives its whole entries.
    """
    journal = read_journal(path)
    document = read_json(path).content
    if not isinstance(document.get("cache"), dict):
        raise AutotuneError(f"{path} is not a cache file: it has no 'cache' object.")
    journal.complete(document)
    return document


def provenance_of(document: dict[str, Any], path: Path) -> Provenance | None:
    """The provenance in a header; None for a file that another tool began."""
    facts = document.get("autotune")
    if facts is None:
        return None
    version = facts.get("format") if isinstance(facts, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise AutotuneError(
            f"{path} has format version {version}; this release reads up to {FORMAT_VERSION}.",
            "Upgrade portable-autotune.",
        )
    try:
        return msgspec.convert(facts, Provenance)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise AutotuneError(f"{path} has a damaged 'autotune' header: {error}") from None


def notes_of(entry: dict[str, Any]) -> EntryMetadata:
    """The metadata under an entry's ``autotune`` key."""
    return msgspec.convert(entry.get("autotune", {"foreign": True}), EntryMetadata)


def failure_of(entry: dict[str, Any], objective: str = "time") -> Failure | None:
    """Why an entry has no usable value of the objective; None where it has one.

    A failed time spoils every objective, since a throughput may have been computed from it.
    """
    time, value = entry.get("time"), entry.get(objective)
    word = entry.get("__error__") or next((v for v in (time, value) if isinstance(v, str)), None)
    if word is None and value is None:
        word = next((v for v in entry.values() if v in ERROR_WORDS), None)
    if word is not None:
        return notes_of(entry).failure or Failure(str(word))
    if time is not None and not (is_number(time) and LEAST_VALUE < time < FAILED_VALUE):
        return Failure("RuntimeFailedConfig", f"the stored time is {time}")
    if value is None or not is_number(value) or not abs(value) < FAILED_VALUE:
        return Failure("RuntimeFailedConfig", f"the stored {objective} is {value}")
    return None


def is_number(value: object) -> bool:
    return type(value) is float or (type(value) is int and value.bit_length() < 1024)


def as_value(stored: object) -> Value:
    """A parameter's value. Kernel Tuner also allows tuples and None: those become text."""
    plain = isinstance(stored, bool | int | str) or (
        isinstance(stored, float) and abs(stored) < float("inf")
    )
    return stored if plain else str(stored)  # type: ignore[return-value]


def in_order(values: Iterable[Value]) -> list[Value]:
    """Distinct values: sorted if all are numbers, else as first seen. Order makes neighbours."""
    distinct = list(dict.fromkeys(values))
    try:
        return sorted(distinct, key=float)
    except (ValueError, OverflowError):
        return distinct


def failed_entry(word: str, kind: str) -> dict[str, Any]:
    """The fields that tell Kernel Tuner ``word``, and keep another tool's finer ``kind``."""
    notes = EntryMetadata(foreign=True, failure=Failure(kind))
    return {"__error__": word, "autotune": msgspec.to_builtins(notes)}


def assemble(
    header: dict[str, Any], rows: list[tuple[dict[str, Any], dict[str, Any]]], path: Path
) -> CacheDocument:
    """A document from another format's pairs of a configuration and its measurements."""
    names = list(rows[0][0]) if rows else []
    entries: dict[str, dict[str, Any]] = {}
    for number, (config, measured) in enumerate(rows, 1):
        if config.keys() != set(names):
            raise AutotuneError(
                f"{path}: result {number} has the parameters {list(config)}, "
                f"but the first has {names}.",
                "Keep the results of one kernel in one file.",
            )
        values = {name: as_value(config[name]) for name in names}
        entries.setdefault(config_key(values.values()), {**values, **measured, **values})
    lists = {name: in_order(entry[name] for entry in entries.values()) for name in names}
    repeats = len(rows) - len(entries)
    return CacheDocument(
        {"tune_params_keys": names, "tune_params": lists, **header, "cache": entries},
        (f"{repeats} results repeat a configuration; the first counts.",) if repeats else (),
    )
