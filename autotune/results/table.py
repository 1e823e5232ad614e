"""Results: what was measured for one problem, size and device, in columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autotune.problem.config import Value
from autotune.results.records import Failure, Provenance


@dataclass(frozen=True, kw_only=True, eq=False)
class Results:
    """One row for each stored configuration, whatever file it came from.

    ``indices[row, column]`` is the place of a row's value in that parameter's list.
    ``time_ms`` is the first measurement, NaN where the configuration failed. ``final_time_ms``
    is the finalists' second measurement, NaN for all others. ``provenance`` is there for
    files that this tuner wrote. ``notes`` say what was odd about the file.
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

    def __len__(self) -> int:
        return len(self.time_ms)

    @property
    def valid(self) -> NDArray[np.bool_]:
        """Which rows were measured without a failure."""
        return np.isfinite(self.time_ms)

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
        """
        rows = np.flatnonzero(self.valid)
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
