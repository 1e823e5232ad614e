"""What the stored timings say: how noisy a device is, and how far noise moves centrality."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from autotune.landscape.centrality import Vector, proportions_of_each
from autotune.landscape.graph import FlowGraph
from autotune.results.table import Results

# A configuration that was dropped early has fewer, too few to give a spread.
MIN_SAMPLES = 4


@dataclass(frozen=True, eq=False)
class Noise:
    """How noisy a device's timings are.

    ``spread`` is each configuration's standard deviation over its mean, launch to launch.
    ``remeasured`` is the median relative change between the finalists' two measurements.
    """

    spread: Vector
    remeasured: float | None

    @property
    def median(self) -> float:
        return float(np.median(self.spread))

    @property
    def p95(self) -> float:
        return float(np.quantile(self.spread, 0.95))


@dataclass(frozen=True, eq=False)
class Interval:
    """The central 95% of the centrality over resampled sweeps, at each margin."""

    low: Vector
    high: Vector
    resamples: int


def noise_of(results: Results) -> Noise | None:
    """Estimate timing noise; None where no configuration has enough samples."""
    rows = np.flatnonzero(results.valid & ~results.dropped)
    spreads = [
        block.std(axis=1, ddof=1) / block.mean(axis=1)
        for _, block in _blocks(results, rows, MIN_SAMPLES)
    ]
    if not spreads:
        return None
    change = np.abs(results.final_time_ms / results.time_ms - 1)
    change = change[np.isfinite(change)]
    return Noise(np.concatenate(spreads), float(np.median(change)) if len(change) else None)


def interval_of(
    graph: FlowGraph, resamples: int, seed: int, *, paper: bool = False
) -> Interval | None:
    """Draw each configuration's samples again, with replacement, and rebuild the graph.

    None without samples, or where the objective is no multiple of the time or of its inverse.
    """
    results, rows = graph.terrain.results, graph.terrain.rows
    per_ms = graph.fitness / results.time_ms[rows]
    blocks = list(_blocks(results, rows, 2))
    if not resamples or not blocks or not np.allclose(per_ms, per_ms[0], rtol=1e-4, atol=0):
        return None
    # This tuner stores the median of the samples as the time, and the others store the mean.
    average = _median if results.provenance else _mean
    stored = [average(block) for _, block in blocks]
    random = np.random.default_rng(seed)

    def redrawn() -> Vector:
        fitness = graph.fitness.copy()
        for (places, block), before in zip(blocks, stored, strict=True):
            count = block.shape[1]
            picks = random.integers(count, size=block.shape, dtype=np.int32)
            picks += np.arange(0, block.size, count, dtype=np.int32)[:, None]
            # As a factor, since a stored time need not be the average of its samples.
            fitness[places] = fitness[places] / before * average(block.ravel().take(picks))
        return fitness

    curves = proportions_of_each(graph.terrain, (redrawn() for _ in range(resamples)), paper=paper)
    low, high = np.quantile(curves, [0.025, 0.975], axis=0)
    return Interval(low, high, resamples)


def _mean(block: Vector) -> Vector:
    mean: Vector = block.mean(axis=1)
    return mean


def _median(block: Vector) -> Vector:
    ordered, count = np.sort(block, axis=1), block.shape[1]
    return (ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2


def _blocks(
    results: Results, rows: NDArray[np.intp], least: int
) -> Iterator[tuple[NDArray[np.intp], Vector]]:
    """The samples of ``rows`` as a matrix for each sample count, with its places in ``rows``.

    Other tools time a kernel's very first launch, which warms the GPU up and is no noise, so it is
    left out. This tuner has run a kernel, to verify it, before it takes a sample.
    """
    first = 0 if results.provenance else 1
    counts = np.array([len(results.samples_ms[row]) for row in rows], int)
    for count in np.unique(counts[counts >= max(least, first + 2)]):
        places = np.flatnonzero(counts == count)
        yield places, np.array([results.samples_ms[row][first:] for row in rows[places]])
