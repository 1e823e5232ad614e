"""What a script optimises, and which of its results are best at it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from kernel_tuner import util

from autotune.errors import AutotuneError, unknown
from autotune.search.kernel_tuner import Result


@dataclass(frozen=True)
class Goals:
    names: list[str]
    higher_is_better: list[bool]

    def costs(self, result: Result) -> list[float]:
        """Lower is better."""
        for name in self.names:
            if name not in result:
                raise unknown("objective", name, result)
            if not isinstance(result[name], Real):
                raise AutotuneError(f"The objective {name} is {result[name]!r}, not a number.")
        pairs = zip(self.names, self.higher_is_better, strict=True)
        return [-float(result[name]) if higher else float(result[name]) for name, higher in pairs]

    def leaders(self, results: Iterable[Result], count: int) -> list[Result]:
        """The best ``count`` for one objective, the Pareto front for several. None has failed."""
        valid = [
            result
            for result in results
            if "__error__" not in result and not any(map(math.isnan, self.costs(result)))
        ]
        if len(self.names) == 1 or not valid:
            return sorted(valid, key=self.costs)[:count]
        return list(util.get_pareto_results(valid, self.names, self.higher_is_better, False))


def goals_of(objective: Any, higher_is_better: Any, objectives: Any) -> Goals:
    if objectives:
        if not isinstance(objectives, Mapping):
            raise AutotuneError(
                "objectives must be a dict: for each name, whether higher is better."
            )
        if objective is not None or higher_is_better is not None:
            raise AutotuneError(
                "Give either objectives, or objective and objective_higher_is_better."
            )
        objective, higher_is_better = list(objectives), list(objectives.values())
    names = list(objective) if isinstance(objective, list | tuple) else [objective or "time"]
    if not names or not all(isinstance(name, str) for name in names):
        raise AutotuneError(f"objective must be a name or a list of names, not {objective!r}.")
    if higher_is_better is None:
        higher_is_better = [util.objective_default_map.get(name) for name in names]
    elif not isinstance(higher_is_better, list | tuple):
        higher_is_better = [higher_is_better]
    if len(higher_is_better) != len(names) or not all(v in (0, 1) for v in higher_is_better):
        raise AutotuneError(
            f"objective_higher_is_better must say True or False for {' and for '.join(names)}."
        )
    return Goals(names, [bool(value) for value in higher_is_better])
