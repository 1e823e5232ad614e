"""A few configurations that between them take every way through a kernel."""

from itertools import combinations

import numpy as np

from autotune.problem.config import Value
from autotune.problem.space import Space

_SWITCH_VALUES = 3


def covering(space: Space) -> list[dict[str, Value]]:
    """Every valid value of every parameter, and every valid pair of values of two switches.

    A switch is a parameter with up to three values, such as the algorithm. The first few
    configurations see to each value of each switch.
    """
    columns = list(space.places.T.astype(int))
    switches = [column for column in columns if column.max() < _SWITCH_VALUES]
    worths = [len(columns) ** 2 if column.max() < _SWITCH_VALUES else 1 for column in columns]
    for first, second in combinations(switches, 2):
        columns.append(first * _SWITCH_VALUES + second)
        worths.append(1)
    fresh = [np.full(len(space), worth) for worth in worths]
    rows: list[int] = []
    while (gains := np.sum(fresh, axis=0)).any():
        rows.append(int(gains.argmax()))
        for column, unseen in zip(columns, fresh, strict=True):
            unseen[column == column[rows[-1]]] = 0
    return [*map(space.config, space.decode(space.places[rows]))]
