"""How many configurations a search must measure to come close to the best."""

import math
import random
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from autotune.landscape.graph import shape_of
from autotune.landscape.neighbours import Neighbours, codes_of, symmetric_matrix
from autotune.results.table import Results

MARGIN = 0.05

_RUNS = 1000
_MIN_RUNS = 30
_ENOUGH_EVALUATIONS = 500_000


@dataclass(frozen=True)
class Effort:
    """Expected distinct evaluations until one is within MARGIN of the best fitness.

    Failed configurations cost an evaluation; restricted ones, which no file stores, cost none.
    ``random`` is exact. ``local`` is the mean of ``runs`` searches, with its standard error.
    """

    good: int
    random: float
    local: float
    local_error: float
    runs: int

    @property
    def least(self) -> float:
        """The evaluations of whichever search is cheaper."""
        return min(self.random, self.local)


def effort_of(results: Results, neighbours: Neighbours, seed: int) -> Effort:
    shape = shape_of(results)
    codes = codes_of(results.indices, shape)
    order = np.argsort(codes)
    fitness = np.where(results.valid, results.fitness, math.inf)[order]
    matrix = symmetric_matrix(codes[order], shape, neighbours)
    around = [matrix.indices[start:end].tolist() for start, end in pairwise(matrix.indptr)]
    goal = float((1 + MARGIN) * fitness.min())
    climber = _Climber(fitness.tolist(), around, goal, seed)
    costs: list[int] = []
    while len(costs) < _MIN_RUNS or (len(costs) < _RUNS and sum(costs) < _ENOUGH_EVALUATIONS):
        costs.append(climber.evaluations())
    good = int(np.count_nonzero(fitness <= goal))
    return Effort(
        good=good,
        random=(len(fitness) + 1) / (good + 1),
        local=float(np.mean(costs)),
        local_error=float(np.std(costs, ddof=1) / math.sqrt(len(costs))),
        runs=len(costs),
    )


class _Climber:
    """First-improvement local search: try neighbours in random order, move to the first better
    one, and at a minimum or a failure start again from a configuration not yet measured."""

    def __init__(
        self, fitness: list[float], around: list[list[int]], goal: float, seed: int
    ) -> None:
        self._fitness = fitness
        self._around = around
        self._goal = goal
        self._uniform = random.Random(seed).random

    def evaluations(self) -> int:
        fitness, goal, uniform = self._fitness, self._goal, self._uniform
        measured: set[int] = set()
        while True:
            here = int(uniform() * len(fitness))
            if here in measured:
                continue
            measured.add(here)
            level = fitness[here]
            options = self._around[here] if level < math.inf else []
            untried = len(options)
            while untried and level > goal:
                # One step of a Fisher–Yates shuffle: most lists are left after a few draws.
                pick = int(uniform() * untried)
                untried -= 1
                there = options[pick]
                options[pick], options[untried] = options[untried], there
                measured.add(there)
                if fitness[there] < level:
                    level, options = fitness[there], self._around[there]
                    untried = len(options)
            if level <= goal:
                return len(measured)
