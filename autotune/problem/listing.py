"""Finding valid configurations with NumPy: all of them, the first, or a random sample.

The product of the value lists is built one parameter at a time, and each rule is applied as early
as it can be. Keeping only some of the rows at each step gives a sample, and an estimate of what the
whole list would take.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from autotune.problem.batch import Batch, Column
from autotune.problem.restrictions import Rule

# A row for each configuration, with each value's place in its list.
Places: TypeAlias = NDArray[np.integer[Any]]

_ROWS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Listing:
    """Valid rows, in the order of the product. Each stands for ``weight`` of the whole list.

    ``work`` is the number of rows that the whole list would have to try.
    """

    places: Places
    weight: float
    work: float


def list_valid(
    parameters: Mapping[str, Sequence[Any]],
    rules: Sequence[Rule],
    width: int | None = None,
    rng: np.random.Generator | None = None,
) -> Listing:
    """Try ``width`` rows at each step: random ones with ``rng``, and otherwise the first."""
    names = list(parameters)
    dtype = np.min_scalar_type(max(map(len, parameters.values())))
    places: Places = np.zeros((1, 0), dtype)
    weight, work = 1.0, 0.0
    raising: set[Rule] = set()
    pending = list(rules)
    for depth, values in enumerate(parameters.values()):
        total = len(places) * len(values)
        work += weight * total * (len(values) > 1)
        weight *= max(1, total / (width or total or 1))
        kept, undecided = [np.zeros((0, depth + 1), dtype)], set[Rule]()
        for picks in _picks(total, width, rng):
            parents, last = np.divmod(picks, len(values))
            rows = np.column_stack([places[parents], last.astype(dtype)])
            for rule in pending:
                verdict = _batch(parameters, rows).test(rule)
                rows = rows[verdict.passed]
                raising.update([rule] * bool(verdict.raised.any()))
                undecided.update([rule] * (not verdict.final))
            kept.append(rows)
        places, pending = np.concatenate(kept), [rule for rule in pending if rule in undecided]

    # A rule may raise for values that another one rules out. For any others it is an error.
    for rule in rules:
        if rule in raising:
            for row in places[_batch(parameters, places).test(rule).raised][:1].tolist():
                rule.broken_by({n: parameters[n][i] for n, i in zip(names, row, strict=True)})
    return Listing(places, weight, work)


def _picks(total: int, width: int | None, rng: np.random.Generator | None) -> Iterator[Places]:
    if rng and width and width < total:
        yield np.sort(rng.choice(total, width, replace=False))
        return
    end = min(total, width or total)
    for start in range(0, end, _ROWS_AT_ONCE):
        yield np.arange(start, min(start + _ROWS_AT_ONCE, end))


def _batch(parameters: Mapping[str, Sequence[Any]], rows: Places) -> Batch:
    columns = zip(parameters.items(), rows.T, strict=False)
    return Batch(parameters, {n: Column(v, places) for (n, v), places in columns}, len(rows))
