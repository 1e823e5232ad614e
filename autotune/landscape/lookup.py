"""One configuration in a space: its rank, its samples and its neighbours."""

from dataclasses import dataclass

import numpy as np

from autotune.landscape.space import MeasuredSpace
from autotune.problem.config import Config, Value


@dataclass(frozen=True)
class Standing:
    """How a stored configuration did. A failure has no rank, value or efficiency.

    ``value`` is the objective's last measurement, and ``efficiency`` is against the winner.
    """

    rank: int | None
    value: float | None
    efficiency: float | None
    failure: str | None


@dataclass(frozen=True)
class Neighbour:
    """The stored configuration that has ``parameter`` at ``to``, and is otherwise the same."""

    parameter: str
    to: Value
    standing: Standing


@dataclass(frozen=True)
class Sighting:
    standing: Standing
    message: str
    local_minimum: bool
    samples_ms: list[float]
    neighbours: list[Neighbour]


def look_up(space: MeasuredSpace, config: Config) -> Sighting | None:
    """None if the space does not hold the configuration. Its fixed parameters need no value."""
    results = space.results
    fixed = {name: values[0] for name, values in results.parameters.items() if len(values) == 1}
    if (row := results.row_of({**fixed, **config})) is None:
        return None
    ranks = np.zeros(len(results), int)
    ranks[results.ranking()] = np.arange(1, space.valid + 1)
    values = results.settled_time_ms if results.score is None else results.score

    def standing(row: int) -> Standing:
        if not ranks[row]:
            why = results.failures.get(row)
            return Standing(None, None, None, why.kind if why else "no value")
        efficiency = float(space.settled_efficiency[row])
        return Standing(int(ranks[row]), float(values[row]), efficiency, None)

    steps = results.indices - results.indices[row]
    moves = np.abs(steps) if space.method.neighbours == "adjacent" else steps != 0
    near = np.flatnonzero(moves.sum(axis=1) == 1).tolist()
    near.sort(key=lambda other: (moves[other].argmax(), steps[other].sum()))
    names = [list(results.parameters)[moves[other].argmax()] for other in near]
    return Sighting(
        standing=standing(row),
        message=results.failures[row].message if row in results.failures else "",
        local_minimum=bool(ranks[row] and not (results.fitness[near] < results.fitness[row]).any()),
        samples_ms=results.samples_ms[row].tolist(),
        neighbours=[
            Neighbour(name, results.config(other)[name], standing(other))
            for name, other in zip(names, near, strict=True)
        ],
    )
