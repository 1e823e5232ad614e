"""One device's tuning space. Each measure is worked out when it is first asked for."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autotune.landscape import basins, centrality, coverage, samples, search, statistics
from autotune.landscape.centrality import Vector
from autotune.landscape.failures import Failures, failures_of
from autotune.landscape.graph import FlowGraph, flow_graph, has_whole_product
from autotune.landscape.interactions import Interaction, interactions_of
from autotune.landscape.neighbours import Neighbours
from autotune.landscape.resources import Resources, resources_of
from autotune.landscape.roof import Roof, roof_of
from autotune.problem.config import Value, describe
from autotune.results.bounds import Bound, Floors, Limit, bound_of, floors_of
from autotune.results.table import Results

_LEADING_MINIMA = 16


@dataclass(frozen=True)
class AnalysisOptions:
    """The options of an analysis that its measures depend on."""

    neighbours: Neighbours = "adjacent"
    paper: bool = False
    resamples: int = 200
    seed: int = 0


@dataclass(frozen=True, eq=False, repr=False)
class MeasuredSpace:
    """One device's measured space, and its measures.

    ``label`` is unique within a group. Landscapes use the first timings, bounds the last.
    """

    results: Results
    label: str
    method: AnalysisOptions

    def __repr__(self) -> str:
        return f"<Space on {self.label}: {self.valid:,} valid, the best with {describe(self.best)}>"

    def _repr_html_(self) -> str:
        return self.results._repr_html_()

    @property
    def valid(self) -> int:
        return int(np.count_nonzero(self.results.valid))

    @cached_property
    def best_row(self) -> int:
        return int(self.results.ranking()[0])

    @cached_property
    def default_row(self) -> int | None:
        """The default configuration's row; None unless it is named and validly measured."""
        results = self.results
        if (facts := results.provenance) is None:
            return None
        row = results.row_of(facts.default)
        return row if row is not None and results.valid[row] else None

    @property
    def best(self) -> dict[str, Value]:
        """The winner, as ``autotune top`` names it."""
        return self.results.config(self.best_row)

    @cached_property
    def efficiency(self) -> Vector:
        """Performance over the best, for each valid configuration."""
        return statistics.efficiency_of(self.results)

    @cached_property
    def settled_efficiency(self) -> Vector:
        """For each row, its last measured performance over the winner's; NaN for a failure."""
        return self.results.settled_efficiency()

    @property
    def max_over_median(self) -> float:
        """The tuning impact: the best performance over the median."""
        return float(1 / np.median(self.efficiency))

    @cached_property
    def gain_over_default(self) -> float | None:
        """The default's settled time over the winner's; None unless the default was measured."""
        if self.results.score is not None or self.default_row is None:
            return None
        times = self.results.settled_time_ms
        return float(times[self.default_row] / times[self.best_row])

    @cached_property
    def distribution(self) -> statistics.Distribution:
        return statistics.distribution_of(self.results)

    @cached_property
    def effects(self) -> tuple[statistics.Effect, ...]:
        return statistics.effects_of(self.results)

    @cached_property
    def interactions(self) -> tuple[Interaction, ...]:
        return interactions_of(self.results)

    @cached_property
    def failures(self) -> Failures | None:
        return failures_of(self.results)

    @cached_property
    def partial(self) -> str | None:
        """Why this sweep is taken to be partial, and so not comparable; None if it is whole."""
        return coverage.why_partial(self.results.unsliced)

    @cached_property
    def graph(self) -> FlowGraph:
        return flow_graph(self.results, self.method.neighbours)

    @cached_property
    def _rank(self) -> Vector:
        return centrality.ranker(self.graph.terrain, paper=self.method.paper)(self.graph)

    @cached_property
    def centrality(self) -> Vector:
        """The proportion of centrality within 0%, 1%, ..., 15% of the best."""
        return centrality.proportions(self.graph, self._rank)

    @cached_property
    def centrality_interval(self) -> samples.Interval | None:
        method = self.method
        return samples.interval_of(self.graph, method.resamples, method.seed, paper=method.paper)

    @cached_property
    def minima(self) -> tuple[basins.Minimum, ...]:
        """The fastest local minima and the most central ones."""
        return basins.leading_minima(self.graph, self._rank, _LEADING_MINIMA)

    @cached_property
    def effort(self) -> search.Effort:
        return search.effort_of(self.results, self.method.neighbours, self.method.seed)

    @cached_property
    def noise(self) -> samples.Noise | None:
        return samples.noise_of(self.results)

    @property
    def floors(self) -> Floors | None:
        return floors_of(self.results)

    @property
    def bound(self) -> Bound | None:
        """What binds the winner."""
        return bound_of(self.results, self.best_row)

    @cached_property
    def bound_counts(self) -> dict[Limit, int]:
        """How many configurations each limit binds, the most common first."""
        rows = np.flatnonzero(self.results.valid).tolist() if self.bound else []
        bounds = (bound_of(self.results, row) for row in rows)
        return dict(Counter(bound.by for bound in bounds if bound).most_common())

    @cached_property
    def roof(self) -> Roof | None:
        return roof_of(self.results)

    @cached_property
    def resources(self) -> Resources | None:
        return resources_of(self.results)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader must know before trusting this space's numbers."""
        notes = list(self.results.notes)
        if self.results.emulated:
            notes.append("The kernel was emulated on the CPU: its timings say nothing of a GPU.")
        if self.partial:
            verdict = "A" if self.results.provenance else "Probably a"
            notes.append(
                f"{verdict} partial sweep ({self.partial}). Its minima, centrality and search "
                "effort are not comparable with a whole sweep's."
            )
        if not has_whole_product(self.results):
            notes.append(
                "Its Cartesian product is too large, so the graph has the measured nodes alone. "
                "Its centrality is not comparable with that of a whole product."
            )
        return tuple(notes)

    @property
    def comparable(self) -> bool:
        return self.partial is None and has_whole_product(self.results)
