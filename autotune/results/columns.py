"""From the entries of a cache document to the columns of Results."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from autotune.errors import AutotuneError, unknown
from autotune.problem.config import Value
from autotune.results import naming
from autotune.results.kernel_tuner import (
    FAILED_VALUE,
    LEAST_VALUE,
    CacheDocument,
    as_value,
    failure_of,
    in_order,
    is_number,
    notes_of,
    provenance_of,
)
from autotune.results.objective import TIME, Direction, Objective, usual_direction
from autotune.results.records import CHECK_NOTES, Failure
from autotune.results.table import Results
from autotune.results.wisdom import WISDOM_NOTE

Entries = dict[str, dict[str, Any]]


class _Header(msgspec.Struct):
    tune_params: dict[str, list[Any]] = {}
    tune_params_keys: list[str] | None = None
    device_name: str | None = None
    kernel_name: str | None = None
    problem_size: Any = None
    objective: str | list[str] | None = None
    objective_higher_is_better: bool | None = None
    wisdom: bool = False


def to_results(
    cache: CacheDocument,
    path: Path,
    objective: str | None = None,
    direction: Direction | None = None,
) -> Results:
    try:
        return _to_results(cache, path, objective, direction)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise AutotuneError(f"{path} is damaged: {error}.") from None


def _to_results(
    cache: CacheDocument, path: Path, objective_name: str | None, direction: Direction | None
) -> Results:
    header = msgspec.convert(cache.document, _Header)
    provenance = provenance_of(cache.document, path)
    notes = list(cache.notes)
    if provenance and provenance.checked_against in CHECK_NOTES:
        notes.append(CHECK_NOTES[provenance.checked_against])
    if header.wisdom:
        notes.append(WISDOM_NOTE)
    entries = _checked_entries(cache.document["cache"], path)
    entries = _with_values(header, entries)
    parameters, indices = _parameters(header, entries, path, notes)
    samples = tuple(_samples(entry, key, path) for key, entry in entries.items())
    rows = [
        {**entry, "time": float(times.mean())} if "time" not in entry and len(times) else entry
        for entry, times in zip(entries.values(), samples, strict=True)
    ]
    fields = dict.fromkeys(k for row in rows for k, v in row.items() if is_number(v))
    measured = [name for name in fields if name not in parameters]
    objective = _objective(header, objective_name, direction, measured, path, notes)
    failures: dict[int, Failure] = {
        row: failure
        for row, entry in enumerate(rows)
        if (failure := failure_of(entry, objective.name))
    }

    def column(name: str) -> NDArray[np.float64]:
        values = np.array([v if is_number(v := e.get(name)) else math.nan for e in rows], float)
        values[list(failures)] = math.nan
        return values

    time_ms = column("time")
    notes += _disagreement(time_ms, samples)
    finals = {final.key: final.time_ms for final in provenance.finals} if provenance else {}
    if not all(LEAST_VALUE < time < FAILED_VALUE for time in finals.values()):
        raise AutotuneError(f"{path} has a finalist whose second time is not a positive number.")
    final_time_ms = np.array([finals.get(key, math.nan) for key in entries], float)
    final_time_ms[list(failures)] = math.nan
    stored_name = header.device_name or ""
    device = provenance.device.name if provenance else naming.device_of(stored_name, path)
    emulated = provenance is not None and provenance.device.kind == "cpu"
    stated_vendor = provenance.device.vendor if provenance else ""
    ours = {row: notes_of(entry) for row, entry in enumerate(rows) if "autotune" in entry}
    return Results(
        problem=header.kernel_name or "",
        device=device,
        parameters=parameters,
        indices=indices,
        time_ms=time_ms,
        final_time_ms=final_time_ms,
        samples_ms=samples,
        dropped=np.array([row in ours and ours[row].dropped for row in range(len(rows))], bool),
        excluded=frozenset(row for row in ours if ours[row].excluded),
        resources={row: ours[row].resources for row in ours if ours[row].resources},
        plans={row: ours[row].plan for row in ours if ours[row].plan},
        failures=failures,
        path=path,
        provenance=provenance,
        notes=tuple(notes),
        label=naming.EMULATION if emulated else naming.short_name(device),
        vendor="" if emulated else naming.vendor_of(stated_vendor, stored_name, path.name, device),
        size=_size(header.problem_size),
        objective=objective,
        score=None if objective == TIME else column(objective.name),
        metrics={name: column(name) for name in measured if name != "time"},
        cut=cache.cut,
    )


def _checked_entries(entries: dict[str, Any], path: Path) -> Entries:
    for key, entry in entries.items():
        if not isinstance(entry, dict):
            raise AutotuneError(f"{path}: the entry {key!r} is not an object.")
        for name in ("time", "times"):
            # Read as a failure, a number in quotes would vanish from the results unnoticed.
            if isinstance(text := entry.get(name), str) and text[:1].isdigit():
                raise AutotuneError(
                    f"{path}: the entry {key!r} has the text {text!r} as its {name}.",
                    "Write numbers without quotes, in milliseconds.",
                )
    return entries


def _with_values(header: _Header, entries: Entries) -> Entries:
    """An entry that holds no parameter at all has its values in its key, spelt as in the header."""
    names = list(dict.fromkeys(header.tune_params_keys or header.tune_params))
    spelt = [{str(value): value for value in header.tune_params.get(name, ())} for name in names]

    def values_in(key: str) -> dict[str, Any]:
        with suppress(KeyError, ValueError):
            parts = zip(names, spelt, key.split(","), strict=True)
            return {name: values[part.strip()] for name, values, part in parts}
        return {}

    return {
        key: {**values_in(key), **entry} if entry.keys().isdisjoint(names) else entry
        for key, entry in entries.items()
    }


def _parameters(
    header: _Header, entries: Entries, path: Path, notes: list[str]
) -> tuple[dict[str, tuple[Value, ...]], NDArray[np.int32]]:
    names = list(dict.fromkeys(header.tune_params_keys or header.tune_params))
    if entries and not names:
        raise AutotuneError(f"{path} names no parameters: it has no 'tune_params_keys'.")
    parameters = {}
    indices = np.empty((len(entries), len(names)), np.int32)
    for column, name in enumerate(names):
        try:
            stored = [as_value(entry[name]) for entry in entries.values()]
        except KeyError:
            key = next(key for key, entry in entries.items() if name not in entry)
            raise AutotuneError(f"{path}: the entry {key!r} has no value for {name!r}.") from None
        listed = list(dict.fromkeys(map(as_value, header.tune_params.get(name, ()))))
        values = list(dict.fromkeys([*listed, *stored]))
        if len(values) > len(listed):
            values = in_order(values) if listed == in_order(listed) else values
            notes.append(f"Entries have values of {name} that the header does not list.")
        places = {value: place for place, value in enumerate(values)}
        parameters[name] = tuple(values)
        indices[:, column] = [places[value] for value in stored]
    first_key: dict[bytes, str] = {}
    for key, row in zip(entries, indices, strict=True):
        if (first := first_key.setdefault(row.tobytes(), key)) != key:
            raise AutotuneError(
                f"{path}: the entries {first!r} and {key!r} hold the same configuration.",
                "Delete one of them.",
            )
    return parameters, indices


def _samples(entry: dict[str, Any], key: str, path: Path) -> NDArray[np.float64]:
    times = entry.get("times")
    try:
        samples = np.array(times if isinstance(times, list) else (), float).ravel()
    except (ValueError, TypeError, OverflowError):
        raise AutotuneError(f"{path}: the 'times' of entry {key!r} are not numbers.") from None
    return samples[(samples > LEAST_VALUE) & (samples < FAILED_VALUE)]


def _objective(
    header: _Header,
    name: str | None,
    direction: Direction | None,
    measured: list[str],
    path: Path,
    notes: list[str],
) -> Objective:
    stored = [header.objective] if isinstance(header.objective, str) else header.objective or []
    if not name and len(stored) > 1:
        notes.append(f"Of the objectives {', '.join(stored)}, the first is used.")
    own = next(filter(None, stored), "time")
    if name and name not in measured:
        error = unknown("objective", name, measured)
        raise AutotuneError(f"{path}: {error.cause}", error.remedy)
    if not name and own not in measured and "time" in measured:
        notes.append(f"No entry has the objective {own!r}, so time ranks them.")
        name = "time"
    name = name or own
    if direction is None and name == own and header.objective_higher_is_better is not None:
        direction = "max" if header.objective_higher_is_better else "min"
    direction = direction or usual_direction(name)
    if direction is None:
        raise AutotuneError(
            f"{path} does not say whether more {name!r} is better or worse.",
            "Say so with --direction max or --direction min, or choose --objective time.",
        )
    return Objective(name, direction)


def _disagreement(
    time_ms: NDArray[np.float64], samples_ms: tuple[NDArray[np.float64], ...]
) -> list[str]:
    """Check a stored time against its samples: any average lies between their extremes."""
    counts = np.array([len(samples) for samples in samples_ms], int)
    if not counts.any():
        return []
    flat, starts = np.concatenate(samples_ms), (np.cumsum(counts) - counts)[counts > 0]
    times = time_ms[counts > 0]
    least, greatest = np.minimum.reduceat(flat, starts), np.maximum.reduceat(flat, starts)
    odd = np.count_nonzero((times < 0.999 * least) | (times > 1.001 * greatest))
    return [f"In {odd} entries 'time' lies outside its own 'times'; 'time' counts."] if odd else []


def _size(stored: object) -> tuple[Value, ...]:
    if stored is None or stored == "callable":
        return ()
    return tuple(map(as_value, stored if isinstance(stored, list) else [stored]))
