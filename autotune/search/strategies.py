"""Running any strategy on any space, for an exact number of configurations."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import chain, islice
from typing import TypeAlias

import numpy as np

from autotune.problem.space import Point, Space
from autotune.search.options import BRUTE_FORCE, GUIDED
from autotune.search.priors import Prior

# Measures configurations, or looks them up: a cost for each, None for a failure.
Evaluate: TypeAlias = Callable[[Sequence[Point]], Sequence[float | None]]

_AT_ONCE = 4096


@dataclass(frozen=True)
class Guidance:
    """What ``guided`` starts from: priors, the stored points, oldest first, and a least batch."""

    priors: Sequence[Prior] = ()
    stored: Sequence[Point] = ()
    width: int = 1


def preload(strategy: str) -> None:
    """Import what a strategy needs. That takes seconds, which should not count as searching."""
    if strategy != BRUTE_FORCE:
        import_module(f"autotune.search.{'guided' if strategy == GUIDED else 'kernel_tuner'}")


def search(
    space: Space,
    strategy: str,
    count: int,
    seed: int,
    evaluate: Evaluate,
    guidance: Guidance | None = None,
) -> None:
    """Visit exactly ``count`` different configurations, the default first. Revisits are free."""
    # With nothing to choose, some strategies cannot even start.
    if strategy == BRUTE_FORCE or space.size < 3:
        points = islice(shuffled(space, seed), count)
        while batch := list(islice(points, _AT_ONCE)):
            evaluate(batch)
    elif strategy == GUIDED:
        from autotune.search.guided import search_space

        known = guidance or Guidance()
        search_space(space, count, seed, evaluate, known.priors, known.stored, known.width)
    else:
        from autotune.search.kernel_tuner import spend_budget

        spend_budget(space, strategy, count, seed, evaluate)


def shuffled(space: Space, seed: int) -> Iterator[Point]:
    """The default, then all the others in random order.

    A sweep that is cut short is then a fair sample, and drift is not tied to any parameter.
    """
    seen: set[Point] = set()
    for point in chain([space.point(space.default)], _in_random_order(space, seed, seen)):
        if point not in seen:
            seen.add(point)
            yield point


def _in_random_order(space: Space, seed: int, seen: set[Point]) -> Iterator[Point]:
    lots = random.Random(seed)
    # The order is part of what a seed means: a stored sweep with a budget resumes by it.
    rng = np.random.default_rng([lots.randrange(2**32), lots.randrange(2**31)])
    if space.is_listed:
        lots.shuffle(rows := list(range(len(space))))
        for start in range(0, len(rows), _AT_ONCE):
            yield from space.decode(space.places[rows[start : start + _AT_ONCE]])
    else:
        while not seen.issuperset(points := space.sample(_AT_ONCE, rng)):
            yield from points
