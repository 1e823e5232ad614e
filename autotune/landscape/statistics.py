"""The spread of performance over a space, and the parameters that cause it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from autotune.landscape.coverage import why_partial
from autotune.problem.config import Value
from autotune.results.table import Results

_NOTABLE_LOSS = 0.05
_MOST_OF = 0.8


@dataclass(frozen=True)
class Distribution:
    """The objective over the valid configurations, in its own unit."""

    min: float
    q1: float
    median: float
    q3: float
    max: float
    mean: float
    std: float


@dataclass(frozen=True)
class Effect:
    """What one parameter does on one device.

    ``variance_share`` is the part of the variance of log fitness that it explains alone (ε², so
    that many values over few rows explain nothing by chance). ``best_efficiency`` is, for each
    value with a valid configuration, the best that tuning all other parameters reaches.
    ``tied_to``, such as ``algorithm=thomas``, is another parameter's value that the worst value
    never occurs without, and that accounts for most of its loss.
    """

    parameter: str
    variance_share: float
    values: tuple[Value, ...]
    best_efficiency: tuple[float, ...]
    tied_to: str | None = None

    @property
    def worst_value(self) -> Value:
        return self.values[int(np.argmin(self.best_efficiency))]

    @property
    def worst_loss(self) -> float:
        """The performance lost by fixing this parameter at its worst value."""
        return 1 - min(self.best_efficiency)


def efficiency_of(results: Results) -> NDArray[np.float64]:
    """Each valid row's performance over the best."""
    fitness = results.fitness[results.valid]
    efficiency: NDArray[np.float64] = fitness.min() / fitness
    return efficiency


def distribution_of(results: Results) -> Distribution:
    values = results.values[results.valid]
    least, q1, median, q3, most = np.quantile(values, [0, 0.25, 0.5, 0.75, 1]).tolist()
    return Distribution(least, q1, median, q3, most, float(values.mean()), float(values.std()))


def effects_of(results: Results) -> tuple[Effect, ...]:
    """An effect for each parameter that varies among the valid rows, the strongest first."""
    valid = results.valid
    efficiency = efficiency_of(results)
    deviation = np.log(efficiency) - np.log(efficiency).mean()
    total, rows = float((deviation**2).sum()), len(deviation)
    whole = why_partial(results.unsliced) is None  # In a sample, values meet by chance.
    effects = []
    for (name, values), places in zip(
        results.parameters.items(), results.indices[valid].T, strict=True
    ):
        seen, groups, counts = np.unique(places, return_inverse=True, return_counts=True)
        if len(seen) < 2:
            continue
        share = 0.0
        if total > 0 and rows > len(seen):
            within = total - (np.bincount(groups, deviation) ** 2 / counts).sum()
            share = float(np.clip(1 - within / (rows - len(seen)) / (total / (rows - 1)), 0, 1))
        best = np.zeros(len(seen))
        np.maximum.at(best, groups, efficiency)
        tie = _tie(results, efficiency, groups == best.argmin()) if whole else None
        effects.append(
            Effect(name, share, tuple(values[i] for i in seen), tuple(best.tolist()), tie)
        )
    return tuple(sorted(effects, key=lambda effect: -effect.variance_share))


def _tie(results: Results, efficiency: NDArray[np.float64], worst: NDArray[np.bool_]) -> str | None:
    """A value that all of the ``worst`` rows and some others have, and that is nearly as bad."""
    loss = 1 - efficiency[worst].max()
    if loss < _NOTABLE_LOSS:
        return None
    columns = results.indices[results.valid].T
    for (name, values), places in zip(results.parameters.items(), columns, strict=True):
        wider = places == (place := places[worst][0])
        encloses = wider[worst].all() and wider.sum() > worst.sum()
        if encloses and 1 - efficiency[wider].max() >= _MOST_OF * loss:
            return f"{name}={values[place]}"
    return None
