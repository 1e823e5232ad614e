"""Where in a space the configurations fail."""

from collections import Counter
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from autotune.landscape.interactions import MOST_CELLS, crossed
from autotune.problem.config import Value
from autotune.results.records import Failure
from autotune.results.table import Results

_MOST_REGIONS = 5


@dataclass(frozen=True)
class Region:
    """The stored configurations that have one or two given values, and how many of them fail."""

    values: dict[str, Value]
    failed: int
    measured: int


@dataclass(frozen=True)
class Failures:
    """The failures of a space. Restricted configurations are not stored, and do not count.

    Each of ``regions`` best accounts for the failures that those before it leave. ``parameters``
    are the two whose values tell failures from successes best; the one twice, if only one varies.
    """

    count: int
    kinds: dict[str, int]
    regions: tuple[Region, ...]
    parameters: tuple[str, str]


def failures_of(results: Results) -> Failures | None:
    """None where nothing failed."""
    failed = ~results.valid
    if not failed.any():
        return None
    columns = dict(zip(results.parameters, results.indices.T, strict=True))
    names = [name for name, places in columns.items() if np.ptp(places)]
    lengths = {name: len(results.parameters[name]) for name in names}
    pairs = [(a, b) for a, b in combinations(names, 2) if lengths[a] * lengths[b] <= MOST_CELLS]
    # Single parameters come first, so that a pair must do better to be named.
    singles = [(name, name) for name in names]
    measured = {pair: _counts(results, pair) for pair in singles + pairs}

    def weights(among: NDArray[np.bool_]) -> dict[tuple[str, str], NDArray[np.float64]]:
        """For each cell, its failures times their rate: high if it has many and little else."""
        return {p: _counts(results, p, among) ** 2 / np.maximum(n, 1) for p, n in measured.items()}

    first = weights(failed)
    regions: list[Region] = []
    left = failed.copy()
    while left.any() and len(regions) < _MOST_REGIONS:
        tables = weights(left) if regions else first
        pair = max(tables, key=lambda pair: tables[pair].max())
        cell = np.unravel_index(tables[pair].argmax(), tables[pair].shape)
        places = dict(zip(pair[::-1], cell[::-1], strict=True))
        inside = np.all([columns[name] == places[name] for name in pair], axis=0)
        values = {name: results.parameters[name][places[name]] for name in pair}
        regions.append(Region(values, int(failed[inside].sum()), int(inside.sum())))
        left &= ~inside
    kinds = Counter(
        results.failures.get(row, Failure("no value")).kind
        for row in np.flatnonzero(failed).tolist()
    )
    telling = max(pairs or singles, key=lambda pair: first[pair].sum())
    return Failures(int(failed.sum()), dict(kinds.most_common()), tuple(regions), telling)


def _counts(
    results: Results, pair: tuple[str, str], among: NDArray[np.bool_] | None = None
) -> NDArray[np.float64]:
    """How many rows have each pair of values. One parameter named twice gives a single column."""
    one, other = (results.indices[:, list(results.parameters).index(name)] for name in pair)
    return crossed(one, other * (pair[0] != pair[1]), among)


def rates_of(
    results: Results, pair: tuple[str, str]
) -> tuple[list[str], list[str], NDArray[np.float64]]:
    """The values of two parameters, and the share of each pair that fails; NaN if not stored."""
    with np.errstate(invalid="ignore"):
        rates = _counts(results, pair, ~results.valid) / _counts(results, pair)
    down, across = ([*map(str, results.parameters[name])] for name in pair)
    return down[: len(rates)], across[: rates.shape[1]] if pair[0] != pair[1] else [""], rates
