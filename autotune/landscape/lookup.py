"""One configuration in a space: its rank, its samples and its neighbours."""

from dataclasses import dataclass

import numpy as np

from autotune.errors import AutotuneError
from autotune.landscape.space import MeasuredSpace
from autotune.landscape.study import Group
from autotune.problem.config import Config, Value
from autotune.problem.parameters import named_values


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
class Neighbour(Standing):
    """The stored configuration that has ``parameter`` at ``to``, and is otherwise the same."""

    parameter: str
    to: Value


@dataclass(frozen=True)
class Sighting(Standing):
    """A configuration on one device. ``message`` is that of its failure."""

    message: str
    local_minimum: bool
    samples_ms: list[float]
    neighbours: list[Neighbour]


def config_in(group: Group, text: str | None) -> dict[str, Value]:
    """The configuration that ``a=1,b=2`` names; with no text, the first device's winner.

    A parameter that is not named has its default, or its only value.
    """
    if text is None:
        return group.spaces[0].best
    lists: dict[str, dict[Value, None]] = {}
    for space in group.spaces:
        for name, values in space.results.parameters.items():
            lists.setdefault(name, {}).update(dict.fromkeys(values))
    facts = group.spaces[0].results.provenance
    config = {name: next(iter(values)) for name, values in lists.items() if len(values) == 1}
    config = {**(facts.default if facts else {}), **config, **named_values(text, lists)}
    if missing := [name for name in lists if name not in config]:
        raise AutotuneError(
            f"--config gives no value for {', '.join(missing)}, and the file names no default.",
            "Name every parameter that varies.",
        )
    return {name: config[name] for name in lists}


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
        **vars(standing(row)),
        message=results.failures[row].message if row in results.failures else "",
        local_minimum=bool(ranks[row] and not (results.fitness[near] < results.fitness[row]).any()),
        samples_ms=results.samples_ms[row].tolist(),
        neighbours=[
            Neighbour(**vars(standing(other)), parameter=name, to=results.config(other)[name])
            for name, other in zip(names, near, strict=True)
        ],
    )
