"""Which files guide a search: those that were named, and the nearest of those in folders."""

import math
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.results.index import distance, is_named_for
from autotune.results.load import Source, load, load_all
from autotune.results.records import Provenance
from autotune.results.table import Results
from autotune.search.grid import Grid
from autotune.search.priors import MOST_PRIORS, Prior, prior_of, usable_priors

_MOST_READ = 32


@dataclass(frozen=True)
class PriorSources:
    """The files and folders that ``--prior`` named. Each must be able to guide the search."""

    files: Sequence[Results] = ()
    folders: Mapping[Path, Sequence[Results]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.files or self.folders)


@dataclass(frozen=True)
class Target:
    """What is to be searched. ``path`` is its own file, which no folder may offer as a prior."""

    grid: Grid
    problem: str
    path: Path | None
    provenance: Provenance | None


def read_priors(sources: Source | Iterable[Source] | PriorSources | None) -> PriorSources:
    if isinstance(sources, PriorSources):
        return sources
    if isinstance(sources, str) or not isinstance(sources, Iterable):
        sources = [] if sources is None else [sources]
    files, folders = [], {}
    for source in sources:
        if isinstance(source, Results):
            files.append(source)
        elif not isinstance(source, str | os.PathLike):
            raise AutotuneError(f"A prior must be a file, a folder or Results, not {source!r}.")
        elif (path := Path(source).expanduser()).is_dir():
            folders[path] = load_all([path]).results
        else:
            files.append(load(path))
    return PriorSources(files, folders)


def in_cache(folder: Path, path: Path, facts: Provenance) -> list[Results]:
    """Other sweeps of the problem, precision and layout of ``path``. Damaged ones are ignored."""
    dated = []
    for file in folder.iterdir():
        if file != path and is_named_for(file, facts.problem, facts.precision, facts.layout):
            try:
                dated.append((-file.stat().st_mtime, file))
            except OSError:
                continue
    found = []
    for _, file in sorted(dated)[:_MOST_READ]:
        try:
            results = load(file)
        except AutotuneError:
            continue
        emulated = facts.device.kind == "cpu"
        if results.provenance and (results.problem, results.emulated) == (facts.problem, emulated):
            found.append(results)
    return found


def priors_for(target: Target, given: PriorSources, cached: Sequence[Results] = ()) -> list[Prior]:
    """Named files first, then what named folders hold, then the cache; each file once."""
    emulated = target.provenance is not None and target.provenance.device.kind == "cpu"
    named = _distinct(given.files, set())
    priors = [prior_of(results, target.grid, emulated=emulated) for results in named]
    if len(priors) > MOST_PRIORS:
        message = f"Of {len(priors)} priors, the first {MOST_PRIORS} are used."
        warnings.warn(message, stacklevel=2)

    def nearest(found: Iterable[Results]) -> list[Prior]:
        akin = [
            r for r in found if not (r.problem and target.problem) or r.problem == target.problem
        ]
        akin.sort(key=lambda results: _distance(results.provenance, target.provenance))
        others = _distinct(akin, {_identity(target.path)} if target.path else set())
        return usable_priors(others, target.grid, emulated=emulated)

    for folder, found in given.folders.items():
        if not (usable := nearest(found)):
            raise AutotuneError(
                f"{folder} holds no other results that can guide this search.",
                "Give results of the same kernel from a GPU. A file that is named is taken "
                "whatever its kernel is called.",
            )
        priors += usable
    if len(priors) < MOST_PRIORS:
        priors += nearest(cached)
    by_results = {prior.results: prior for prior in priors}
    return [by_results[results] for results in _distinct(by_results, set())[:MOST_PRIORS]]


def is_same_file(one: Results, other: Results) -> bool:
    identity = _identity(one.path)
    return one is other or (identity is not None and identity == _identity(other.path))


def _identity(path: Path | None) -> str | None:
    return os.path.realpath(path) if path and path.exists() else None


def _distinct(found: Iterable[Results], taken: set[str | None]) -> list[Results]:
    distinct = []
    for results in found:
        if (identity := _identity(results.path)) is None or identity not in taken:
            taken.add(identity)
            distinct.append(results)
    return distinct


def _distance(theirs: Provenance | None, ours: Provenance | None) -> tuple[float, ...]:
    if not (theirs and ours):
        return (math.inf,)
    return (
        theirs.layout != ours.layout,
        theirs.precision != ours.precision,
        theirs.source_hash != ours.source_hash,
        theirs.timing.mode != ours.timing.mode,
        math.log(distance(ours.size, theirs.size)) + (theirs.device.name != ours.device.name),
    )
