"""Performance portability: how well one device's configurations do on the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from autotune.landscape.space import MeasuredSpace
from autotune.problem.config import Value

TARGET = 0.95

_MOST_PORTABLE = 5


@dataclass(frozen=True)
class RatedConfig:
    """A configuration and its efficiency on each device: NaN where it is not valid there.

    ``score`` is the harmonic mean on the devices that it was chosen for.
    """

    config: dict[str, Value]
    efficiency: tuple[float, ...]
    score: float


@dataclass(frozen=True)
class Portability:
    """Portable configurations: for each of ``rows``, the best that is valid everywhere."""

    columns: tuple[str, ...]
    rows: tuple[str, ...]
    choices: tuple[RatedConfig, ...]
    common_configurations: int
    most_portable: tuple[RatedConfig, ...]

    @property
    def matrix(self) -> NDArray[np.float64]:
        return np.array([choice.efficiency for choice in self.choices])

    @property
    def worst_move(self) -> tuple[str, str, float]:
        """The device whose best does worst on another, that other, and the efficiency there."""
        carried = self.matrix[: len(self.columns)]
        np.fill_diagonal(carried, np.inf)
        source, target = np.unravel_index(carried.argmin(), carried.shape)
        return self.columns[source], self.columns[target], float(carried.min())


@dataclass(frozen=True)
class Correlation:
    """Spearman's rank correlation of two devices, over the configurations valid on both."""

    devices: tuple[str, str]
    spearman: float
    configurations: int


@dataclass(frozen=True, eq=False, repr=False)
class Efficiencies:
    """``table[configuration, device]``, for every configuration that is valid somewhere.

    ``rows`` has, for each device, where in the table its valid configurations are.
    """

    names: tuple[str, ...]
    configs: tuple[tuple[Value, ...], ...]
    table: NDArray[np.float64]
    rows: list[list[int]]

    def choice(self, row: int, devices: Sequence[int]) -> RatedConfig:
        return RatedConfig(
            dict(zip(self.names, self.configs[row], strict=True)),
            tuple(self.table[row].tolist()),
            float(_harmonic_mean(self.table[[row]][:, devices])[0]),
        )


def efficiencies_of(spaces: Sequence[MeasuredSpace]) -> Efficiencies:
    """Match configurations by their values, on the parameters that all devices have.

    Efficiencies are against each device's winner, so devices that share one are fully portable.
    """
    names = tuple(
        name
        for name in spaces[0].results.parameters
        if all(name in space.results.parameters for space in spaces)
    )
    rows: dict[tuple[Value, ...], int] = {}
    places = []
    for space in spaces:
        results = space.results
        columns = dict(zip(results.parameters, results.indices[results.valid].T, strict=True))
        values = [np.array(results.parameters[name], object)[columns[name]] for name in names]
        configs = zip(*values, strict=True) if names else [()]
        places.append([rows.setdefault(config, len(rows)) for config in configs])
    table = np.full((len(rows), len(spaces)), np.nan)
    for column, space in enumerate(spaces):
        table[places[column], column] = space.settled_efficiency[space.results.valid]
    return Efficiencies(names, tuple(rows), table, places)


def correlations_of(
    spaces: Sequence[MeasuredSpace], table: NDArray[np.float64]
) -> tuple[Correlation, ...]:
    """Compare each two devices on the configurations that are valid on both."""
    import pandas as pd

    ranks = pd.DataFrame(table).corr("spearman", min_periods=3).to_numpy()
    valid = np.isfinite(table).astype(float)
    common = valid.T @ valid
    return tuple(
        Correlation((spaces[a].label, spaces[b].label), float(ranks[a, b]), int(common[a, b]))
        for a, b in combinations(range(len(spaces)), 2)
        if np.isfinite(ranks[a, b])
    )


def portability_of(
    spaces: Sequence[MeasuredSpace], efficiencies: Efficiencies
) -> Portability | None:
    """Find the most portable configurations; None where none is valid on every device."""
    common = np.flatnonzero(np.isfinite(efficiencies.table).all(axis=1))
    if not len(common):
        return None
    vendors = [space.results.vendor for space in spaces]
    everyone = list(range(len(spaces)))
    subsets = [
        *((space.label, [column]) for column, space in enumerate(spaces)),
        *(
            (vendor, [column for column in everyone if vendors[column] == vendor])
            for vendor in dict.fromkeys(filter(None, vendors))
        ),
        ("All", everyone),
    ]
    table = efficiencies.table[common]
    overall = _harmonic_mean(table)

    def best(devices: list[int], count: int) -> list[RatedConfig]:
        # Among equals on these devices, the one that does best on all.
        order = np.lexsort((-overall, -_harmonic_mean(table[:, devices])))
        return [efficiencies.choice(row, devices) for row in common[order[:count]]]

    return Portability(
        columns=tuple(space.label for space in spaces),
        rows=tuple(name for name, _ in subsets),
        choices=tuple(best(devices, 1)[0] for _, devices in subsets),
        common_configurations=len(common),
        most_portable=tuple(best(everyone, _MOST_PORTABLE)),
    )


def smallest_cover(efficiencies: Efficiencies) -> tuple[RatedConfig, ...]:
    """The fewest configurations among which every device finds TARGET of its best. Exact."""
    from scipy.optimize import LinearConstraint, milp

    serves = efficiencies.table >= TARGET
    weakest = np.where(serves, efficiencies.table, 1).min(axis=1)
    # Of the configurations that serve the same devices, only the strongest can be wanted.
    order = np.argsort(-weakest, kind="stable")
    _, firsts = np.unique(serves[order], axis=0, return_index=True)
    candidates = order[firsts]
    # The shortfalls break ties, and together weigh less than one more configuration.
    prices = 1 + (1 - weakest[candidates]) / serves.shape[1]
    solution = milp(
        prices,
        constraints=LinearConstraint(serves[candidates].T.astype(float), lb=1),
        integrality=1,
        bounds=(0, 1),
    )
    chosen = sorted(candidates[solution.x > 0.5], key=lambda row: (~serves[row]).tolist())
    return tuple(efficiencies.choice(row, np.flatnonzero(serves[row]).tolist()) for row in chosen)


def _harmonic_mean(table: NDArray[np.float64]) -> NDArray[np.float64]:
    mean: NDArray[np.float64] = table.shape[1] / (1 / table).sum(axis=1)
    return mean
