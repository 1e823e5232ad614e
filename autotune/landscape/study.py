"""From files of results to groups of spaces that can be compared."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autotune.errors import AutotuneError
from autotune.landscape import grouping
from autotune.landscape.graph import check_limits
from autotune.landscape.neighbours import Neighbours
from autotune.landscape.portability import (
    Efficiencies,
    Portability,
    RatedConfig,
    efficiencies_of,
    portability_of,
    smallest_cover,
)
from autotune.landscape.space import AnalysisOptions, MeasuredSpace
from autotune.results.kernel_tuner import LEAST_VALUE
from autotune.results.load import Source, load_all, nothing_valid
from autotune.results.objective import Direction
from autotune.results.table import Results

MAX_RESAMPLES = 10_000


@dataclass(frozen=True, eq=False)
class Group:
    """The spaces of one problem at one size, a device each, with vendors side by side."""

    title: str
    spaces: tuple[MeasuredSpace, ...]
    grouping_notes: tuple[str, ...] = ()

    @property
    def varies(self) -> bool:
        """Whether any device has two valid configurations."""
        return any(space.effects for space in self.spaces)

    @cached_property
    def _efficiencies(self) -> Efficiencies:
        return efficiencies_of(self.spaces)

    @cached_property
    def portability(self) -> Portability | None:
        """The portable configurations; None for one device, or if none is valid on all."""
        return portability_of(self.spaces, self._efficiencies) if len(self.spaces) > 1 else None

    @cached_property
    def cover(self) -> tuple[RatedConfig, ...]:
        """The fewest configurations that give every device 95%; empty for one device."""
        return smallest_cover(self._efficiencies) if len(self.spaces) > 1 else ()

    @property
    def notes(self) -> tuple[str, ...]:
        notes = list(self.grouping_notes)
        if len(self.spaces) == 1:
            return tuple(notes)
        if self.portability is None:
            notes.append(
                "No configuration is valid on all devices: there is no portability matrix."
            )
        elif partial := [space.label for space in self.spaces if space.partial]:
            notes.append(
                f"Portability rests on partial sweeps ({', '.join(partial)}): a device's true "
                "best may be missing."
            )
        facts = [space.results.provenance for space in self.spaces]
        if len({fact.source_hash for fact in facts if fact}) > 1:
            notes.append("These sweeps measured different versions of the kernel's source.")
        return tuple(notes)


@dataclass(frozen=True, eq=False)
class Study:
    """The result of ``analyze``. ``skipped`` says which files were left out, and why."""

    groups: tuple[Group, ...]
    method: AnalysisOptions
    skipped: tuple[str, ...] = ()

    @property
    def spaces(self) -> tuple[MeasuredSpace, ...]:
        return tuple(space for group in self.groups for space in group.spaces)

    @property
    def notes(self) -> tuple[str, ...]:
        """Every caveat, each with the file or the problem that it concerns."""
        notes = list(self.skipped)
        for group in self.groups:
            notes += [f"{group.title}: {note}" for note in group.notes]
            for space in group.spaces:
                notes += [f"{space.results.path or space.label}: {note}" for note in space.notes]
        return tuple(notes)


def analyze(
    sources: Source | Iterable[Source],
    *,
    neighbours: Neighbours = "adjacent",
    paper: bool = False,
    resamples: int = 200,
    seed: int = 0,
    labels: Mapping[str, str] | None = None,
    vendors: Mapping[str, str] | None = None,
    objective: str | None = None,
    direction: Direction | None = None,
) -> Study:
    """Group results by problem and size, to study how hard and how portable tuning is.

    Measures are computed on first use. Files with no valid configuration are listed in ``skipped``.

    Args:
        sources: Files, folders or Results.
        neighbours: "adjacent" moves a parameter one place in its list, "hamming" to any value.
        paper: Stop PageRank early, as "Bringing Auto-Tuning to HIP" did.
        resamples, seed: The draws behind the interval on centrality; 0 resamples give none.
        labels, vendors: Map a file name, a pattern of paths or a present label to a new name.
        objective, direction: As for :func:`load`.

    Example:
        >>> study = autotune.analyze("cache")
        >>> study.groups[0].spaces[0].max_over_median
    """
    if not 0 <= resamples <= MAX_RESAMPLES or seed < 0:
        raise AutotuneError(
            f"resamples must be from 0 to {MAX_RESAMPLES:,}, and the seed must not be negative."
        )
    loaded = load_all(
        [sources] if isinstance(sources, str | os.PathLike | Results) else sources,
        labels=labels,
        vendors=vendors,
        objective=objective,
        direction=direction,
    )
    usable, skipped = [], list(loaded.skipped)
    for stored in loaded.results:
        results = stored.without_excluded()
        if results.valid.any():
            _check_positive(results)
            check_limits(results, neighbours)
            usable.append(results)
        else:
            skipped.append(nothing_valid(stored))
    method = AnalysisOptions(neighbours, paper, resamples, seed)
    drafts = grouping.grouped(usable)
    titles = grouping.numbered([grouping.title_of(draft.members) for draft in drafts])
    groups = []
    for title, draft in zip(titles, drafts, strict=True):
        members = sorted(draft.members, key=lambda results: (not results.vendor, results.vendor))
        named = zip(members, grouping.distinct_labels(members), strict=True)
        spaces = tuple(MeasuredSpace(results, label, method) for results, label in named)
        groups.append(Group(title, spaces, tuple(draft.notes)))
    return Study(tuple(groups), method, tuple(skipped))


def _check_positive(results: Results) -> None:
    if (least := np.nanmin(results.values)) <= LEAST_VALUE:
        raise AutotuneError(
            f"{results.path or results.device} has a {results.objective.name} of {least:g}. "
            "The analysis takes ratios, which need values above zero.",
            "Choose another field with --objective.",
        )
