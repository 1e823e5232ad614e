"""Results: what was measured for one problem, size and device, in columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from autotune.problem.config import Config, Value
from autotune.problem.restrictions import Restriction
from autotune.results.objective import TIME, Objective
from autotune.results.records import Failure, KernelResources, Provenance
from autotune.results.slices import rows_where

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Results:
    """One row for each stored configuration, whatever file it came from.

    ``indices[row, column]`` is the place of a row's value in that parameter's list.
    ``time_ms`` is the first measurement, NaN where the configuration failed. ``final_time_ms``
    is the finalists' second measurement, NaN for all others. ``provenance`` is there for
    files that this tuner wrote. ``notes`` say what was odd about the file.

    Where the ``objective`` is not the least time, ``score`` holds its values (NaN for a
    failure) and ranks the rows. ``metrics`` are the entries' other numbers. ``label`` is the
    device's name in tables and figures. ``cut`` says that the end of the file was missing.
    ``excluded`` are the rows that a later restriction or a shorter value list has ruled out.
    ``resources`` has, for each row that stores them, those of each of its launches, and ``plans``
    the digest of the code and the launches that were measured. A slice has its restrictions in
    ``sliced_by``, and what it was cut from in ``sliced_from``.
    """

    problem: str
    device: str
    parameters: Mapping[str, tuple[Value, ...]]
    indices: NDArray[np.int32]
    time_ms: NDArray[np.float64]
    final_time_ms: NDArray[np.float64]
    samples_ms: tuple[NDArray[np.float64], ...]
    dropped: NDArray[np.bool_]
    failures: Mapping[int, Failure]
    path: Path | None = None
    provenance: Provenance | None = None
    notes: tuple[str, ...] = ()
    label: str = ""
    vendor: str = ""
    size: tuple[Value, ...] = ()
    objective: Objective = TIME
    score: NDArray[np.float64] | None = None
    metrics: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    cut: bool = False
    excluded: frozenset[int] = frozenset()
    resources: Mapping[int, tuple[KernelResources, ...]] = field(default_factory=dict)
    plans: Mapping[int, str] = field(default_factory=dict)
    sliced_by: tuple[str, ...] = ()
    sliced_from: "Results | None" = None

    def __len__(self) -> int:
        return len(self.time_ms)

    def __repr__(self) -> str:
        subject = f"{self.problem or 'a kernel'} on {self.label or self.device}"
        where = "".join(f", where {text}" for text in self.sliced_by)
        counts = f"{len(self):,} configurations, {self.valid.sum():,} valid"
        return f"<Results of {subject}{where}: {counts}>"

    def _repr_html_(self) -> str:
        """The ten best rows, for a notebook."""
        table = self.to_pandas().iloc[self.ranking()[:10]].to_html(na_rep="")
        return f"<p>{escape(repr(self)[1:-1])}. The best:</p>{table}"

    @property
    def origin(self) -> str:
        """What messages call these results: their file, or else their device."""
        return str(self.path or self.device)

    @property
    def unsliced(self) -> "Results":
        return self if self.sliced_from is None else self.sliced_from

    @property
    def valid(self) -> NDArray[np.bool_]:
        """Which rows were measured without a failure."""
        return np.isfinite(self.values)

    @property
    def values(self) -> NDArray[np.float64]:
        """The objective's first measurement, in its own unit."""
        return self.time_ms if self.score is None else self.score

    @property
    def fitness(self) -> NDArray[np.float64]:
        """The first measurement such that less is better: a time, or one over a throughput."""
        return self.values if self.objective.direction == "min" else 1 / self.values

    @property
    def emulated(self) -> bool:
        """Whether the kernel ran on the CPU device, so that its times say nothing of a GPU."""
        return self.provenance is not None and self.provenance.device.kind == "cpu"

    @property
    def checked_against(self) -> str | None:
        """``reference``, or ``default`` for that configuration's output. None if not stored."""
        return self.provenance.checked_against if self.provenance else None

    @property
    def settled_time_ms(self) -> NDArray[np.float64]:
        """The second measurement where there is one, else the first."""
        return np.where(np.isfinite(self.final_time_ms), self.final_time_ms, self.time_ms)

    def settled_efficiency(self) -> NDArray[np.float64]:
        """Each row's performance over the winner's, by the last measurements; NaN for a failure.

        A lucky first timing does not lift a row above one that is ranked before it.
        """
        ranking, shares = self.ranking(), np.full(len(self), np.nan)
        fitness = (self.settled_time_ms if self.score is None else self.fitness)[ranking]
        shares[ranking] = np.minimum.accumulate(fitness[:1] / fitness)
        return shares

    def config(self, row: int) -> dict[str, Value]:
        places = zip(self.parameters.items(), self.indices[row], strict=True)
        return {name: values[place] for (name, values), place in places}

    def row_of(self, config: Config) -> int | None:
        """The row of a configuration that names every parameter; None if it is not stored."""
        lists = self.parameters.items()
        if any(config.get(name) not in values for name, values in lists):
            return None
        same = (self.indices == [values.index(config[name]) for name, values in lists]).all(axis=1)
        return int(same.argmax()) if same.any() else None

    def ranking(self) -> NDArray[np.intp]:
        """The valid rows, best first.

        Finalists lead, by their second measurement: a lucky first timing cannot pass them. With
        them rank only rows that were faster than every finalist at first, since those came too
        late for the final. A default that lost to every other finalist has no such lead.
        Excluded rows come last.
        """
        rows = np.flatnonzero(self.valid)
        out = np.isin(rows, list(self.excluded))
        return np.concatenate([self._ranked(rows[~out]), self._ranked(rows[out])])

    def _ranked(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        if self.score is not None:
            sign = 1 if self.objective.direction == "min" else -1
            return rows[np.argsort(sign * self.score[rows], kind="stable")]
        settled = self.settled_time_ms[rows]
        leading = np.isfinite(self.final_time_ms[rows])
        if leading.any():
            last = np.flatnonzero(leading)[np.argmax(settled[leading])]
            default = self.provenance.default if self.provenance else None
            late = self.time_ms[rows] < self.time_ms[rows][leading].min()
            if leading.sum() > 1 and self.config(rows[last]) == default:
                leading[last] = False
            leading |= late
        return rows[np.lexsort((settled, ~leading))]

    def where(self, restriction: Restriction) -> "Results":
        """The configurations for which a restriction holds, as a space of their own.

        Values that no longer occur leave the parameters' lists, so those that remain become
        neighbours. Excluded rows are left out.

        Args:
            restriction: Text or a function, as a problem's restrictions are. Text is never run
                as Python.

        Example:
            >>> autotune.load("sweep.json").where("block_size_x in (32, 64) and unroll > 1")
        """
        whole = self.without_excluded()
        facts = whole.provenance
        size = facts.size if facts else {}
        rows, label = rows_where(restriction, whole.parameters, whole.indices, size)
        if facts and len(whole) == facts.space_size:
            facts = structs.replace(facts, space_size=len(rows))
        return replace(
            whole._take(rows.tolist(), keep_unmeasured=False),
            provenance=facts,
            sliced_by=(*self.sliced_by, label),
            sliced_from=whole.unsliced,
        )

    def without_excluded(self) -> "Results":
        """The space as it was last swept: no excluded rows, nor the values that only they have."""
        if not self.excluded:
            return self
        rows = [row for row in range(len(self)) if row not in self.excluded]
        note = f"Entries outside the space as last swept are left out: {len(self.excluded):,}."
        return replace(self._take(rows, keep_unmeasured=True), notes=(*self.notes, note))

    def _take(self, rows: list[int], *, keep_unmeasured: bool) -> "Results":
        """Some rows, and the values that they have. A value that no row had at all may stay."""
        parameters, indices = {}, self.indices[rows]
        for column, (name, values) in enumerate(self.parameters.items()):
            kept = np.unique(indices[:, column])
            if keep_unmeasured:
                never = np.setdiff1d(np.arange(len(values)), self.indices[:, column])
                kept = np.union1d(kept, never)
            parameters[name] = tuple(values[place] for place in kept)
            indices[:, column] = np.searchsorted(kept, indices[:, column])
        places = {row: place for place, row in enumerate(rows)}
        return replace(
            self,
            parameters=parameters,
            indices=indices,
            time_ms=self.time_ms[rows],
            final_time_ms=self.final_time_ms[rows],
            samples_ms=tuple(self.samples_ms[row] for row in rows),
            dropped=self.dropped[rows],
            failures={places[row]: why for row, why in self.failures.items() if row in places},
            score=None if self.score is None else self.score[rows],
            metrics={name: column[rows] for name, column in self.metrics.items()},
            excluded=frozenset(),
            resources={places[row]: used for row, used in self.resources.items() if row in places},
            plans={places[row]: plan for row, plan in self.plans.items() if row in places},
        )

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each configuration: its parameters, then what was measured."""
        import pandas as pd

        columns: dict[str, object] = {
            name: [values[place] for place in places]
            for (name, values), places in zip(self.parameters.items(), self.indices.T, strict=True)
        }
        measured = [
            ("time_ms", self.time_ms),
            ("final_time_ms", self.final_time_ms),
            ("samples", [len(samples) for samples in self.samples_ms]),
            ("dropped", self.dropped),
            ("failure", [self.failures.get(row, Failure("")).kind for row in range(len(self))]),
            *self.metrics.items(),
            ("device", [self.label if self.emulated else self.device] * len(self)),
        ]
        for name, column in measured:
            while name in columns:
                name += "_"
            columns[name] = column
        return pd.DataFrame(columns)
