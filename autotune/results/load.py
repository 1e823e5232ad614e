"""Finding and opening files of results."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import TypeAlias, get_args

import msgspec

from autotune.errors import AutotuneError, unknown
from autotune.results.columns import to_results
from autotune.results.journal import read_journal
from autotune.results.json_file import NotResultsError, read_json
from autotune.results.kernel_tuner import CacheDocument
from autotune.results.ktt import from_ktt
from autotune.results.naming import EMULATION, stem_of, vendor_of
from autotune.results.objective import Direction
from autotune.results.slices import Where, restrictions_of
from autotune.results.t4 import from_t4
from autotune.results.table import Results
from autotune.results.wisdom import from_wisdom, only_case

Source: TypeAlias = str | os.PathLike[str] | Results


class _WinnersError(NotResultsError):
    """The file is a list of winners. Those lie beside sweeps, so a scan skips them silently."""


@dataclass(frozen=True)
class Loaded:
    """The results found, and for each file of a folder that was passed over, the reason."""

    results: tuple[Results, ...]
    skipped: tuple[str, ...]


def load(
    path: str | os.PathLike[str],
    *,
    objective: str | None = None,
    direction: Direction | None = None,
) -> Results:
    """Read one file of results, a running sweep's included. The file is never changed.

    Args:
        path: Our cache, Kernel Tuner's, T4, KTT's JSON or wisdom, plain or gzipped.
        objective: The field that ranks configurations, in place of the file's own.
        direction: "min" or "max": which way the objective is better.

    Example:
        >>> results = autotune.load("sweep.json")
        >>> results.config(results.ranking()[0])
    """
    if direction not in (None, *get_args(Direction)):
        raise unknown("direction", direction, get_args(Direction))
    file = Path(path)
    return to_results(read_cache(file), file, objective, direction)


def read_cache(path: Path) -> CacheDocument:
    """A file in any of the formats, told apart by content, as a Kernel Tuner document."""
    if path.is_dir():
        raise AutotuneError(f"{path} is a folder.", "Give one file.")
    journal = read_journal(path)
    file = read_json(path)
    content = file.content
    journal_notes = journal.complete(content)
    try:
        if isinstance(content.get("cache"), dict):
            cache = CacheDocument(content)
        elif isinstance(content.get("results"), list):
            cache = from_t4(content, path)
        elif isinstance(content.get("Results"), list):
            cache = from_ktt(content, path)
        elif "tunable_parameters" in content:
            cache = only_case(from_wisdom(content, path), path)
        else:
            raise _what_else(content.keys(), path)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise AutotuneError(f"{path} is damaged: {error}.") from None
    notes = list(cache.notes)
    if file.cut:
        whole = len(cache.document["cache"])
        notes.append(f"The file is unclosed or cut short; its {whole:,} whole entries are used.")
    return CacheDocument(cache.document, (*notes, *journal_notes), file.cut)


def _what_else(keys: Iterable[str], path: Path) -> NotResultsError:
    if "winners" in keys:
        return _WinnersError(f"{path} lists winners; it is not a sweep.", "Give a sweep's file.")
    if "ConfigurationSpace" in keys:
        return NotResultsError(
            f"{path} is a T1 input: it describes a problem and holds no results.",
            "Give the T4 file or the cache that tuning it wrote.",
        )
    return NotResultsError(
        f"{path} is not a file of results: it has no 'cache', 'results' or 'Results'.",
        "Give a Kernel Tuner cache, a T4 file or KTT's JSON output.",
    )


def load_all(
    sources: Iterable[Source],
    *,
    labels: Mapping[str, str] | None = None,
    vendors: Mapping[str, str] | None = None,
    objective: str | None = None,
    direction: Direction | None = None,
    where: Where = None,
) -> Loaded:
    """Read files, and every ``.json`` and ``.json.gz`` below folders, each once.

    A named file must be readable; one in a folder is passed over with its reason. The keys of
    ``labels`` and ``vendors`` are file names, patterns of paths, or present labels. ``where``
    slices each file, so one in a folder that lacks its parameters is passed over too.
    """
    sources = [case for source in sources for case in _cases_in(source, objective, direction)]
    found: list[Results] = []
    problems: list[AutotuneError] = []
    seen: set[Path] = set()
    for source in sources:
        if isinstance(source, Results):
            found.append(sliced(source, where))
            continue
        scanning = Path(source).is_dir()
        for file in scan(Path(source)) if scanning else [Path(source)]:
            if (real := Path(os.path.realpath(file))) in seen:
                continue
            seen.add(real)
            try:
                found.append(sliced(load(file, objective=objective, direction=direction), where))
            except AutotuneError as error:
                if not scanning:
                    raise
                if not isinstance(error, _WinnersError):
                    problems.append(error)
    if not found:
        raise next(iter(problems), None) or AutotuneError(
            f"No files of results in {', '.join(map(str, sources)) or 'an empty list'}.",
            "Give .json or .json.gz files, or a folder that holds some.",
        )
    skipped = tuple(f"Passed over: {error.cause} {error.remedy}".strip() for error in problems)
    return Loaded(_renamed(found, labels or {}, vendors or {}), skipped)


def sliced(results: Results, where: Where) -> Results:
    """Apply any number of restrictions. An error names the file."""
    try:
        return reduce(Results.where, restrictions_of(where), results)
    except AutotuneError as error:
        raise AutotuneError(f"{results.origin}: {error.cause}", error.remedy) from None


def nothing_valid(results: Results) -> str:
    """What to tell the user of a file in which every configuration failed or is excluded."""
    failure = next(iter(results.failures.values()), None)
    reason = f"the first: {failure.message or failure.kind}" if failure else "it has no entries"
    if results.sliced_by and not len(results):
        reason = f"none has {' and '.join(results.sliced_by)}"
    if results.valid.any():
        reason = "those that ran are outside the space as last swept"
    return f"{results.origin} has no valid configuration ({reason})."


def _cases_in(source: Source, objective: str | None, direction: Direction | None) -> list[Source]:
    """A wisdom file has results for each of its devices and sizes."""
    if isinstance(source, Results) or ".wisdom" not in map(str.lower, Path(source).suffixes):
        return [source]
    path = Path(source)
    if not path.is_file() or len(cases := from_wisdom(read_json(path).content, path)) == 1:
        return [source]
    return [to_results(case, path, objective, direction) for case in cases]


def scan(folder: Path) -> list[Path]:
    return sorted(
        file
        for file in folder.rglob("*")
        if file.name.lower().endswith((".json", ".json.gz"))
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and file.is_file()
    )


def _renamed(
    found: list[Results], labels: Mapping[str, str], vendors: Mapping[str, str]
) -> tuple[Results, ...]:
    renamed = list(found)
    for pattern, label in labels.items():
        for place in _matches(pattern, found):
            marked = f"{label} ({EMULATION})" if found[place].emulated else label
            renamed[place] = replace(renamed[place], label=marked)
    for pattern, vendor in vendors.items():
        for place in _matches(pattern, found):
            if not found[place].emulated:
                renamed[place] = replace(renamed[place], vendor=vendor_of(vendor) or vendor)
    return tuple(renamed)


def _matches(pattern: str, found: list[Results]) -> list[int]:
    def names(results: Results) -> list[str]:
        path = results.path
        of_file = [path.name, stem_of(path), str(path)] if path else []
        return [results.label, results.device, *of_file]

    places = [
        place
        for place, results in enumerate(found)
        if any(pattern == name or fnmatchcase(name, pattern) for name in names(results))
    ]
    if not places:
        known = (name for results in found for name in names(results)[::2])
        raise unknown("file or device", pattern, dict.fromkeys(filter(None, known)))
    return places
