"""What two parameters explain together that neither explains alone."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from autotune.landscape.statistics import efficiency_of
from autotune.results.table import Results

# Two lists with more combinations than this have too few rows in each to say anything.
MOST_CELLS = 1_000_000


@dataclass(frozen=True)
class Interaction:
    """``share`` is the part of the variance of log performance that only the pair explains.

    It is the interaction's ε² in a two-way analysis of variance: what the mean of each pair of
    values explains beyond the best sum of two separate effects, less what chance would give.
    """

    parameters: tuple[str, str]
    share: float


def interactions_of(results: Results) -> tuple[Interaction, ...]:
    """An interaction for each two parameters that vary among the valid rows, the largest first."""
    logs = np.log(efficiency_of(results))
    deviation = logs - logs.mean()
    columns = {}
    for name, places in zip(results.parameters, results.indices[results.valid].T, strict=True):
        if (levels := np.unique(places, return_inverse=True)[1]).any():
            columns[name] = levels
    found = (
        Interaction((a, b), _share(deviation, columns[a], columns[b]))
        for a, b in combinations(columns, 2)
        if (columns[a].max() + 1) * (columns[b].max() + 1) <= MOST_CELLS
    )
    return tuple(sorted(found, key=lambda interaction: -interaction.share))


def crossed(
    one: NDArray[np.integer], other: NDArray[np.integer], weights: NDArray[np.generic] | None = None
) -> NDArray[np.float64]:
    """The count, or the sum of the weights, for each pair of places in two lists."""
    height, width = int(one.max()) + 1, int(other.max()) + 1
    sums = np.bincount(one.astype(np.intp) * width + other, weights, height * width)
    return sums.reshape(height, width).astype(float)


def _share(deviation: NDArray[np.float64], one: NDArray[np.intp], other: NDArray[np.intp]) -> float:
    if not (total := float(np.square(deviation).sum())):
        return 0.0
    if one.max() < other.max():
        one, other = other, one
    counts, sums = crossed(one, other), crossed(one, other, deviation)
    filled = counts > 0
    together = (sums[filled] ** 2 / counts[filled]).sum()
    # Restrictions unbalance the table, so separate effects need least squares. With those of the
    # longer list eliminated, the system is as small as the shorter one.
    means = sums.sum(1) / counts.sum(1)
    system = np.diag(counts.sum(0)) - counts.T @ (counts / counts.sum(1, keepdims=True))
    rest = sums.sum(0) - counts.T @ means
    scales, axes = np.linalg.eigh(system)
    free = scales > 1e-9 * len(deviation)
    apart = means @ sums.sum(1) + ((rest @ axes[:, free]) ** 2 / scales[free]).sum()
    cells = int(filled.sum())
    chance = (total - together) / (len(deviation) - cells) if len(deviation) > cells else 0
    freedom = cells - len(counts) - int(free.sum())
    return float(np.clip((together - apart - freedom * chance) / total, 0, 1)) if freedom else 0.0
