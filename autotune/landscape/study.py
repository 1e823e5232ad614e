"""From files of results to groups of spaces that can be compared."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from autotune.errors import AutotuneError
from autotune.landscape import grouping
from autotune.landscape.graph import check_limits
from autotune.landscape.neighbours import Neighbours
from autotune.landscape.portability import (
    Correlation,
    Efficiencies,
    Portability,
    RatedConfig,
    correlations_of,
    efficiencies_of,
    portability_of,
    smallest_cover,
)
from autotune.landscape.space import AnalysisOptions, MeasuredSpace
from autotune.landscape.summary import measures_of
from autotune.results.kernel_tuner import LEAST_VALUE
from autotune.results.load import Source, load_all, nothing_valid
from autotune.results.objective import Direction
from autotune.results.slices import Where
from autotune.results.table import Results
from autotune.results.twins import without_twins

if TYPE_CHECKING:
    import pandas as pd

MAX_RESAMPLES = 10_000

_SHOWN = 10
_SUSPICIOUS_RATIO = 100


@dataclass(frozen=True, eq=False, repr=False)
class Group:
    """The spaces of one problem at one size, a device each, with vendors side by side."""

    title: str
    spaces: tuple[MeasuredSpace, ...]
    grouping_notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Group {self.title}, on {_first([space.label for space in self.spaces], ', ')}>"

    def _repr_html_(self) -> str:
        return Study((self,), self.spaces[0].method)._repr_html_()

    @property
    def varies(self) -> bool:
        """Whether any device has two valid configurations."""
        return any(space.effects for space in self.spaces)

    @cached_property
    def efficiencies(self) -> Efficiencies:
        return efficiencies_of(self.spaces)

    @cached_property
    def portability(self) -> Portability | None:
        """The portable configurations; None for one device, or if none is valid on all."""
        return portability_of(self.spaces, self.efficiencies) if len(self.spaces) > 1 else None

    @cached_property
    def cover(self) -> tuple[RatedConfig, ...]:
        """The fewest configurations that give every device 95%; empty for one device."""
        return smallest_cover(self.efficiencies) if len(self.spaces) > 1 else ()

    @cached_property
    def correlations(self) -> tuple[Correlation, ...]:
        """How alike each two devices rank the configurations."""
        return correlations_of(self.spaces, self.efficiencies.table) if self.spaces[1:] else ()

    @property
    def suspicion(self) -> str | None:
        """A warning if the devices are further apart than GPUs ever are on one problem."""
        low, *_, high = sorted([*self.spaces, self.spaces[0]], key=lambda s: s.distribution.median)
        if (ratio := high.distribution.median / low.distribution.median) < _SUSPICIOUS_RATIO:
            return None
        return (
            f"The median {high.results.objective.name} on {high.label} is {ratio:,.0f} times that "
            f"on {low.label}. Check that these files have the same unit and problem size."
        )

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [*self.grouping_notes, *filter(None, [self.suspicion])]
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


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The result of ``analyze``. ``skipped`` says which files were left out, and why."""

    groups: tuple[Group, ...]
    method: AnalysisOptions
    skipped: tuple[str, ...] = ()

    def __repr__(self) -> str:
        lines = _first([repr(group) for group in self.groups], "\n  ")
        return f"<Study of {len(self.spaces):,} spaces:\n  {lines}>"

    def _repr_html_(self) -> str:
        """The first spaces' measures and the first notes, for a notebook."""
        some = [replace(group, spaces=group.spaces[:_SHOWN]) for group in self.groups[:_SHOWN]]
        frame = replace(self, groups=tuple(some)).to_pandas().dropna(axis=1, how="all")
        table = frame.head(_SHOWN).to_html(index=False, na_rep="", float_format="{:.4g}".format)
        more = [f"to_pandas() has all {len(self.spaces):,} spaces."] * (len(self.spaces) > _SHOWN)
        notes = escape(_first([*more, *self.notes], "\n"))
        return f'{table}<p style="white-space: pre-line">{notes}</p>'

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each space, with its measures that are single numbers."""
        import pandas as pd

        rows = ({"problem": g.title, **measures_of(s)} for g in self.groups for s in g.spaces)
        return pd.DataFrame(rows)

    @property
    def spaces(self) -> tuple[MeasuredSpace, ...]:
        return tuple(space for group in self.groups for space in group.spaces)

    @property
    def notes(self) -> tuple[str, ...]:
        """Every caveat once, after the files or the problems that it concerns."""
        subjects: dict[str, list[str]] = {}
        for group in self.groups:
            for note in group.notes:
                subjects.setdefault(note, []).append(group.title)
            for space in group.spaces:
                for note in space.notes:
                    subjects.setdefault(note, []).append(str(space.results.path or space.label))
        return (*self.skipped, *(f"{'; '.join(of)}: {note}" for note, of in subjects.items()))


def _first(texts: list[str], separator: str) -> str:
    more = [f"and {len(texts) - _SHOWN:,} more"] * (len(texts) > _SHOWN)
    return separator.join([*texts[:_SHOWN], *more])


def analyze(
    sources: Source | Iterable[Source],
    *,
    where: Where = None,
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

    Measures are computed on first use. ``skipped`` lists the files that have no valid
    configuration, and those that repeat another's sweep.

    Args:
        sources: Files, folders or Results.
        where: A restriction, or a list of them: see :meth:`Results.where`.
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
        where=where,
    )
    distinct, twins = without_twins(loaded.results)
    usable, skipped = [], [*loaded.skipped, *twins]
    for stored in distinct:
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
            f"{results.origin} has a {results.objective.name} of {least:g}. "
            "The analysis takes ratios, which need values above zero.",
            "Choose another field with --objective.",
        )
