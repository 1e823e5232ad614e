"""Results: what was measured for one problem, size and device, in columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from autotune.problem.config import Value
from autotune.results.objective import TIME, Objective
from autotune.results.records import Failure, KernelResources, Provenance

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False)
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
    the digest of the code and the launches that were measured.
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

    def __len__(self) -> int:
        return len(self.time_ms)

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

    def config(self, row: int) -> dict[str, Value]:
        places = zip(self.parameters.items(), self.indices[row], strict=True)
        return {name: values[place] for (name, values), place in places}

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

    def without_excluded(self) -> "Results":
        """The space as it was last swept: no excluded rows, nor the values that only they have."""
        if not self.excluded:
            return self
        rows = [row for row in range(len(self)) if row not in self.excluded]
        parameters, indices = {}, self.indices[rows]
        for column, (name, values) in enumerate(self.parameters.items()):
            gone = np.setdiff1d(self.indices[:, column], indices[:, column])
            kept = np.setdiff1d(np.arange(len(values)), gone)
            parameters[name] = tuple(values[place] for place in kept)
            indices[:, column] = np.searchsorted(kept, indices[:, column])
        places = {row: place for place, row in enumerate(rows)}
        note = f"Entries outside the space as last swept are left out: {len(self.excluded):,}."
        return replace(
            self,
            parameters=parameters,
            indices=indices,
            time_ms=self.time_ms[rows],
            final_time_ms=self.final_time_ms[rows],
            samples_ms=tuple(self.samples_ms[row] for row in rows),
            dropped=self.dropped[rows],
            failures={places[row]: why for row, why in self.failures.items() if row in places},
            notes=(*self.notes, note),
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
