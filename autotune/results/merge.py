"""Joining files of one result set, such as a job array's shards, on one card's scale."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET

from autotune.errors import AutotuneError
from autotune.files.atomic import write_file, writing
from autotune.files.output import OTHER_NAME
from autotune.problem.config import config_key
from autotune.results.columns import to_results
from autotune.results.journal import journal_path, set_aside_foreign_journal
from autotune.results.json_file import NotResultsError
from autotune.results.kernel_tuner import failure_of, notes_of
from autotune.results.load import read_cache, scan
from autotune.results.records import Provenance
from autotune.results.store import document_lines, locked, rounded, widened

_APART = "Merge only what one problem, size, device model and compiler gave. Nothing was written."


@dataclass(frozen=True)
class Merged:
    """The outcome of a merge.

    ``scales`` has each file read, with what its times were multiplied by. ``missing`` counts the
    configurations of the space that none of them holds, and is ``estimated`` if its size is.
    """

    file: Path
    scales: dict[Path, float]
    configurations: int
    missing: int
    estimated: bool
    missing_shards: tuple[int, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Part:
    path: Path
    document: dict[str, Any]
    facts: Provenance
    notes: tuple[str, ...]

    def timing_of(self, key: str) -> float | None:
        if self.facts.calibration and self.facts.calibration.key == key:
            return self.facts.calibration.time_ms
        entry = self.document["cache"].get(key)
        return float(entry["time"]) if entry and not failure_of(entry) else None


def merge(sources: Sequence[Path], output: Path, *, force: bool = False) -> Merged:
    """Join files of one result set, and write them to ``output``.

    Where ``output`` is a folder, the file gets the name under which a sweep resumes it. What that
    file already holds is merged too. If it cannot be, only ``force`` replaces it.
    """
    parts = _read_all(sources)
    _check_alike(parts)
    if output.is_dir() or not re.search(r"\.json(\.gz)?$", output.name, re.IGNORECASE):
        output /= parts[0].path.name.removesuffix(".gz")
    with locked(output):
        parts = _with_output(parts, output, force)
        notes = [f"{part.path}: {note}" for part in parts for note in part.notes]
        scales = {}
        for part in parts:
            if (scale := _scale(part, parts[0])) is None:
                notes.append(f"{part.path} has no timing in common with the first: it is unscaled.")
            scales[part.path] = scale or 1.0
        document = _joined(parts, scales)
        with writing(output):
            set_aside_foreign_journal(output)
            write_file(output, "".join(document_lines(document)).encode())
            journal_path(output).unlink(missing_ok=True)
    held = sum(not notes_of(entry).excluded for entry in document["cache"].values())
    missing = max(0, document["autotune"]["space_size"] - held)
    if estimated := document["autotune"].get("space_size_estimated", False):
        missing = int(float(f"{missing:.2g}"))  # The size has no more digits than these.
    shards = {part.facts.shard for part in parts if part.facts.shard}
    counts = {count for _, count in shards}
    every = range(1, min(counts) + 1) if missing and len(counts) == 1 else ()
    absent = tuple(number for number in every if (number, min(counts)) not in shards)
    return Merged(output, scales, len(document["cache"]), missing, estimated, absent, tuple(notes))


def _with_output(parts: list[_Part], output: Path, force: bool) -> list[_Part]:
    """The parts, after what the output already holds."""
    if not (output.exists() and output.stat().st_size):
        return parts
    try:
        joined = [_read(output), *(part for part in parts if not part.path.samefile(output))]
        _check_alike(joined)
    except AutotuneError as error:
        if force:
            return parts
        raise AutotuneError(error.cause, f"Nothing was written. {OTHER_NAME}") from None
    return joined


def _read_all(sources: Sequence[Path]) -> list[_Part]:
    parts: dict[Path, _Part] = {}
    for source in sources:
        for file in scan(source) if source.is_dir() else [source]:
            try:
                parts.setdefault(file.resolve(), _read(file))
            except NotResultsError:
                if not source.is_dir():
                    raise
    if not parts:
        raise AutotuneError(
            f"No files of results in {', '.join(map(str, sources))}.",
            "Give the shards' files, or the folder that they had as --cache.",
        )
    return list(parts.values())


def _read(path: Path) -> _Part:
    cache = read_cache(path)
    if (facts := to_results(cache, path).provenance) is None:  # This refuses a damaged entry.
        raise AutotuneError(
            f"{path} has no fingerprint, so nothing shows what it may be merged with.",
            "merge takes the files that 'autotune tune' writes.",
        )
    return _Part(path, cache.document, facts, cache.notes)


def _traits(part: _Part) -> Iterator[tuple[str, object]]:
    """What merged files must agree on, most specific first, for the error message."""
    facts = part.facts
    yield "problem", facts.problem
    yield "device", f"{facts.device.name} ({facts.device.architecture})"
    yield "size", facts.size
    yield "precision", facts.precision
    yield "layout", facts.layout
    yield "timing", facts.timing.mode
    yield "input files", {name: file.sha256[:12] for name, file in facts.files.items()}
    yield "compiler", f"{facts.compiler.name} {facts.compiler.version}"
    yield "parameters", part.document.get("tune_params_keys")
    yield "fingerprint (source, flags, arguments or input data)", facts.fingerprint


def _check_alike(parts: Sequence[_Part]) -> None:
    def refuse(one: _Part, other: _Part, what: str) -> AutotuneError:
        return AutotuneError(f"{one.path} and {other.path} differ in {what}.", _APART)

    plans: dict[str, tuple[str, _Part]] = {}
    shards = [part for part in parts if part.facts.shard]
    for part in parts:
        for (name, ours), (_, theirs) in zip(_traits(parts[0]), _traits(part), strict=True):
            if ours != theirs:
                raise refuse(parts[0], part, f"{name}: {ours} against {theirs}")
        run = {key: notes_of(entry).plan for key, entry in part.document["cache"].items()}
        if calibration := part.facts.calibration:
            run.setdefault(calibration.key, calibration.plan)
        for key, plan in run.items():
            if plan and plans.setdefault(key, (plan, part))[0] != plan:
                raise refuse(plans[key][1], part, f"the source or the launches of ({key})")
    for part in shards:
        spaces = [(p.facts.space_size, p.facts.restrictions) for p in (shards[0], part)]
        if spaces[0] != spaces[1]:
            raise refuse(shards[0], part, "the space that they are shards of")


def _scale(part: _Part, first: _Part) -> float | None:
    """The ratio of the two files' times for a configuration that both have timed."""
    one_card = part.facts.device.uuid == first.facts.device.uuid
    calibrations = [p.facts.calibration for p in (first, part) if p.facts.calibration]
    if part is first or (one_card and not calibrations):
        return 1.0
    for key in [*(c.key for c in calibrations), config_key(first.facts.default.values())]:
        if (wanted := first.timing_of(key)) and (own := part.timing_of(key)):
            return float(f"{wanted / own:.5g}")
    return None


def _joined(parts: Sequence[_Part], scales: dict[Path, float]) -> dict[str, Any]:
    """Join the files' entries. Of a configuration in several, the latest measurement counts."""
    first, entries = parts[0], dict[str, dict[str, Any]]()
    for part in parts:
        for key, entry in part.document["cache"].items():
            if key not in entries or _when(entry) > _when(entries[key]):
                entries[key] = _rescaled(entry, scales[part.path], part.facts.device.uuid)
    widest = max(parts, key=lambda part: part.facts.space_size)
    calibration = first.facts.calibration
    for part in parts:
        if not calibration and (other := part.facts.calibration):
            calibration = msgspec.structs.replace(other, time_ms=other.time_ms * scales[part.path])
    facts = msgspec.structs.replace(
        first.facts,
        space_size=widest.facts.space_size,
        space_size_estimated=widest.facts.space_size_estimated,
        restrictions=widest.facts.restrictions,
        calibration=calibration,
        shard=UNSET,
        # A final ranks its own file's entries, on its own card.
        finals=first.facts.finals if entries == first.document["cache"] else (),
    )
    lists = {
        name: widened(values, [entry[name] for entry in entries.values()])
        for name, values in widest.document["tune_params"].items()
    }
    header = {"tune_params": lists, "autotune": msgspec.to_builtins(facts)}
    return {**first.document, **header, "cache": entries}


def _when(entry: dict[str, Any]) -> str:
    return str(entry.get("timestamp", ""))


def _rescaled(entry: dict[str, Any], scale: float, card: str) -> dict[str, Any]:
    if scale == 1 or failure_of(entry):
        return entry
    notes = notes_of(entry)
    total = float(f"{notes.scale * scale:.5g}")
    notes = msgspec.structs.replace(notes, card=notes.card or card, scale=total)
    scaled = {**entry, "time": rounded([entry["time"] * scale])[0]}
    if samples := entry.get("times"):
        scaled["times"] = list(rounded([sample * scale for sample in samples]))
    return {**scaled, "autotune": msgspec.to_builtins(notes)}
