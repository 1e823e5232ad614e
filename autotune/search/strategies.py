"""Running any strategy on any space, for an exact number of configurations."""

import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import chain, islice
from typing import Any, TypeAlias

import msgspec
import numpy as np

from autotune.errors import AutotuneError
from autotune.problem.space import Point, Space
from autotune.search.options import BRUTE_FORCE, GUIDED, check_strategy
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


def split_strategy(text: str) -> tuple[str, dict[str, Any]]:
    """The name and the options in "pso:popsize=10,w=0.4". A value is JSON, or else text."""
    name, _, listed = str(text).partition(":")
    check_strategy(name)
    settings: dict[str, Any] = {}
    for item in re.split(r",(?=\s*\w+\s*=)", listed) if listed else ():
        key, equals, word = (part.strip() for part in item.partition("="))
        if not equals or key in settings:
            raise AutotuneError(
                f"Cannot read {item!r} in the strategy {text!r}.",
                "Give each option once, as in pso:popsize=10,w=0.4.",
            )
        try:
            settings[key] = msgspec.json.decode(word.lower() if word in ("True", "False") else word)
        except msgspec.DecodeError:
            settings[key] = word
    if settings and name in (GUIDED, BRUTE_FORCE):
        raise AutotuneError(f"The strategy {name} has no options.")
    if settings:
        from autotune.search.kernel_tuner import check_settings

        check_settings(name, settings)
    return name, settings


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
    settings: Mapping[str, Any] | None = None,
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

        spend_budget(space, strategy, count, seed, evaluate, settings)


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
