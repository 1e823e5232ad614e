"""Stored results in the place of a device, and how near to their optimum a search comes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from autotune.errors import AutotuneError
from autotune.results.load import nothing_valid
from autotune.results.table import Results
from autotune.search.grid import Floats, Grid
from autotune.search.priors import Prior

Rows: TypeAlias = Sequence[int] | NDArray[np.intp]

_RANDOM_ORDERS = 2000
_OVERHEADS = ("compile_time", "verification_time", "framework_time")


class Finished(Exception):
    """The optimum is in hand or the time is spent, so the rest of the curve is known."""


@dataclass(frozen=True, eq=False)
class Recording:
    """The stored configurations are the whole space, and their first measurements the truth."""

    results: Results

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.results.parameters, self.results.indices)

    @cached_property
    def efficiency(self) -> Floats:
        """Each row's performance over the best; 0 for a failure."""
        return np.nan_to_num(np.nanmin(self.results.fitness) / self.results.fitness)

    @cached_property
    def ladder(self) -> Floats:
        """The objective's valid values, from the worst to the best."""
        valid = self.results.valid
        return self.results.values[valid][np.argsort(self.efficiency[valid])]

    def ranks_of(self, efficiency: Floats) -> Floats:
        """Places on the ladder, counted from 1; 0 for a failure."""
        steps = np.sort(self.efficiency[self.results.valid])
        return np.searchsorted(steps, efficiency, "right").astype(float)

    @cached_property
    def cost_s(self) -> Floats:
        """What each row took to compile, verify and time. A failure costs the median overhead."""
        results, none = self.results, np.zeros(len(self.results))
        stored = [results.metrics.get(name, none) for name in (*_OVERHEADS, "benchmark_time")]
        *overheads, timing = np.nan_to_num(stored, posinf=0).clip(0)
        timing = np.where(timing > 0, timing, [samples.sum() for samples in results.samples_ms])
        overhead = np.sum(overheads, axis=0)
        failing = np.median(overhead[results.valid])
        return np.asarray(np.where(results.valid, overhead + timing, failing) / 1e3)

    @cached_property
    def _default(self) -> int | None:
        facts = self.results.provenance
        return self.results.row_of(facts.default) if facts else None

    def first(self, seed: int) -> int:
        """Where a search starts: at the default or, where the file names none, at random."""
        if self._default is not None:
            return self._default
        return int(np.random.default_rng(seed % 2**64).integers(len(self.results)))

    def curve(self, rows: Rows, count: int = 0) -> Floats:
        """The fraction of the optimum in hand after each evaluation, drawn out to ``count``."""
        curve = np.maximum.accumulate(self.efficiency[rows])
        return np.pad(curve, (0, max(count - len(rows), 0)), "edge")

    def curve_in_time(self, rows: Rows, seconds: Floats) -> Floats:
        """The same at each of these moments. An evaluation counts once it has ended."""
        ended = np.searchsorted(self.cost_s[rows].cumsum(), seconds, "right")
        return np.append(0, self.curve(rows))[ended]

    def random_curves_in_time(self, count: int, seconds: Floats) -> Floats:
        """Those of many random orders that start as a search does, each paying its own costs."""
        rng, size = np.random.default_rng(0), len(self.results)
        curves = []
        for _ in range(_RANDOM_ORDERS):
            rows = rng.choice(size, count, replace=False)
            if self._default is not None:
                rows = np.append(self._default, rows[rows != self._default])
            curves.append(self.curve_in_time(rows, seconds))
        return np.array(curves)

    def guided_curve(self, count: int, seed: int, priors: Sequence[Prior] = ()) -> Floats:
        from autotune.search.guided import guided_search  # scikit-learn is slow to import

        costs, visited = self.results.fitness, []

        def look_up(rows: list[int]) -> Floats:
            visited.extend(rows)
            if self.efficiency[rows].max() == 1:
                raise Finished
            return costs[rows]

        known = [prior.efficiency for prior in priors]
        with suppress(Finished):
            guided_search(self.grid, count, seed, look_up, first=self.first(seed), priors=known)
        return self.curve(visited, count)

    def random_curve(self, count: int, values: Floats | None = None) -> Floats:
        """The exact mean of the curves of all random orders that start as a search does.

        ``values`` take the place of the rows' efficiencies.
        """
        values, curve = self.efficiency if values is None else values, []
        if self._default is not None:
            curve.append(values[self._default])
            values = np.maximum(np.delete(values, self._default), curve[0])
        steps, size = np.diff(np.sort(values), prepend=0), len(values)
        # The best of a sample misses a step up if all of the sample lies below that step.
        missed = np.ones(size)
        for drawn in range(count - len(curve)):
            missed *= np.maximum(np.arange(size) - drawn, 0) / (size - drawn)
            curve.append(steps @ (1 - missed))
        return np.array(curve)


def recording_of(stored: Results) -> Recording:
    results = stored.without_excluded()
    if not results.valid.any():
        raise AutotuneError(nothing_valid(stored), "Give a sweep that has an optimum to find.")
    if (least := np.nanmin(results.values)) <= 0:
        raise AutotuneError(
            f"{results.origin} has a {results.objective.name} of {least:g}. "
            "A fraction of the optimum needs values above zero.",
            "Choose another field with --objective.",
        )
    return Recording(results)
