"""This tuner's guided search, in the form of a Kernel Tuner strategy."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from kernel_tuner import util

from autotune.frontends.kernel_tuner.goals import Goals, Result
from autotune.results.kernel_tuner import as_value
from autotune.search.grid import grid_of
from autotune.search.guided import guided_search


@dataclass
class Guided:
    goals: Goals
    results: list[Result] = field(default_factory=list)

    def tune(self, space: Any, runner: Any, options: Any) -> list[Result]:
        def evaluate(rows: Sequence[int]) -> list[float | None]:
            results = runner.run([space.list[row] for row in rows], options)
            self.results += filter(None, results)
            options.budget.raise_exception_if_done()
            return [self._cost(result) for result in results]

        lists = {name: [*map(as_value, values)] for name, values in space.tune_params.items()}
        grid = grid_of(lists, [[*map(as_value, point)] for point in space.list])
        count, seed = options.budget.max_fevals, random.randrange(2**32)
        with suppress(util.StopCriterionReached):
            guided_search(grid, count, seed, evaluate, first=0)
        return self.results

    def _cost(self, result: Result | None) -> float | None:
        valid = result and self.goals.leaders([result], 1)
        return self.goals.costs(valid[0])[0] if valid else None
