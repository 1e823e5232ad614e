"""Reading Kernel Tuner's cache format, which is also ours."""

import gzip
import json
import math
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from autotune.errors import AutotuneError
from autotune.results.journal import read_journal
from autotune.results.records import FORMAT_VERSION, Failure, Notes, Provenance
from autotune.results.table import Results


def read_document(path: Path) -> dict[str, Any]:
    """A cache file as parsed JSON, with the entries of its journal added."""
    pending, _ = read_journal(path)
    try:
        data = path.read_bytes()
        document = json.loads(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data)
    except (OSError, ValueError, EOFError) as error:
        raise AutotuneError(f"Cannot read {path}: {error}") from None
    if not isinstance(document, dict) or not isinstance(document.get("cache"), dict):
        raise AutotuneError(f"{path} is not a cache file: it has no 'cache' object.")
    document["cache"].update(pending)
    return document


def provenance_of(document: dict[str, Any], path: Path) -> Provenance | None:
    """Our own facts in a header; None for a file that another tool began."""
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
    except msgspec.ValidationError as error:
        raise AutotuneError(f"{path} has a damaged 'autotune' header: {error}") from None


def notes_of(entry: dict[str, Any]) -> Notes:
    """Our own facts in an entry."""
    return msgspec.convert(entry.get("autotune", {"foreign": True}), Notes)


def failure_of(entry: dict[str, Any]) -> Failure | None:
    """Why an entry has no usable time; None where it has one."""
    time = entry.get("time")
    if "__error__" in entry or isinstance(time, str):
        return notes_of(entry).failure or Failure(str(entry.get("__error__", time)))
    if not isinstance(time, int | float) or not 0 < time < 1e20:
        return Failure("RuntimeFailedConfig", f"the stored time is {time}")
    return None


def to_results(document: dict[str, Any], path: Path) -> Results:
    provenance = provenance_of(document, path)
    parameters = {
        name: tuple(document["tune_params"][name]) for name in document["tune_params_keys"]
    }
    places = {
        name: {value: i for i, value in enumerate(values)} for name, values in parameters.items()
    }
    entries = list(document["cache"].values())
    failures = {row: failure for row, entry in enumerate(entries) if (failure := failure_of(entry))}
    finals = {final.key: final.time_ms for final in provenance.finals} if provenance else {}
    indices = [[places[name][entry[name]] for name in parameters] for entry in entries]
    return Results(
        problem=document.get("kernel_name", ""),
        device=document.get("device_name") or path.name.split(".")[0],
        parameters=parameters,
        indices=np.array(indices, np.int32).reshape(len(entries), len(parameters)),
        time_ms=np.array(
            [math.nan if row in failures else entry["time"] for row, entry in enumerate(entries)],
            float,
        ),
        final_time_ms=np.array(
            [
                math.nan if row in failures else finals.get(key, math.nan)
                for row, key in enumerate(document["cache"])
            ],
            float,
        ),
        samples_ms=tuple(np.array(entry.get("times", ()), float) for entry in entries),
        dropped=np.array([notes_of(entry).dropped for entry in entries], bool),
        failures=failures,
        path=path,
        provenance=provenance,
    )
